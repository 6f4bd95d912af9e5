/*
 * What processes have used. The host has its last word on a stub only once that is torn down, which
 * a parent should not have to wait for: so the child last reaped is entered as far as is known, and
 * settled when someone asks or the next is reaped.
 */
#include "sentry/kernel/internal.h"

#include "sentry/kernel/system.h"

static void usage_add_times(struct usage *sum, const struct usage *more, int sign)
{
	sum->user_time += sign * more->user_time;
	sum->system_time += sign * more->system_time;
	sum->minor_faults += sign * more->minor_faults;
	sum->major_faults += sign * more->major_faults;
	sum->voluntary_switches += sign * more->voluntary_switches;
	sum->forced_switches += sign * more->forced_switches;
}

void usage_add(struct usage *sum, const struct usage *more)
{
	usage_add_times(sum, more, 1);
	sum->peak_resident = MAX(sum->peak_resident, more->peak_resident);
}

void process_usage(struct process *p, struct usage *ret)
{
	*ret = (struct usage){ 0 };
	if (p->stub)
		stub_usage(p->stub, ret);
	usage_add(ret, &p->past_usage);
}

int64_t process_cpu_time(struct process *p)
{
	int64_t past = p->past_usage.user_time + p->past_usage.system_time;

	return past + (p->stub ? stub_cpu_time(p->stub) : 0);
}

int64_t task_cpu_time(struct task *t)
{
	if (!t->process->had_threads)
		return process_cpu_time(t->process);
	return t->past_cpu_time + (t->context ? context_cpu_time(t->context) : 0);
}

void process_settle_usage(struct process *p)
{
	SCOPED(stub) struct stub *stub = MOVE(p->unsettled);
	struct usage used;

	if (!stub)
		return;
	stub_usage(stub, &used);
	usage_add_times(&p->children_usage, &p->unsettled_usage, -1);
	usage_add(&p->children_usage, &used);
}

void process_account_child(struct process *parent, struct process *child)
{
	process_settle_usage(parent);
	process_settle_usage(child);
	usage_add(&parent->children_usage, &child->children_usage);
	usage_add(&parent->children_usage, &child->past_usage);
	if (!child->stub)
		return;
	parent->unsettled = stub_get(child->stub);
	stub_usage(child->stub, &parent->unsettled_usage);
	usage_add(&parent->children_usage, &parent->unsettled_usage);
}

void process_children_usage(struct process *p, struct usage *ret)
{
	SCOPED(stub) struct stub *stub = p->unsettled ? stub_get(p->unsettled) : NULL;

	if (stub)
		stub_wait(stub);
	process_settle_usage(p);
	*ret = p->children_usage;
}

/* The host tells a peak only at the end, so until then it is the most that was seen. */
void process_own_usage(struct process *p, struct usage *ret)
{
	struct resident now = process_resident(p);

	p->past_usage.peak_resident = MAX(p->past_usage.peak_resident, now.anonymous + now.file);
	process_usage(p, ret);
}

void task_usage(struct task *t, struct usage *ret)
{
	process_own_usage(t->process, ret);
	if (t->process->had_threads)
		*ret = (struct usage){ task_cpu_time(t), .peak_resident = ret->peak_resident };
}
