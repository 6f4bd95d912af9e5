#include "sentry/arch/cpuid.h"
#include "sentry/kernel/hold.h"
#include "sentry/kernel/objects_private.h"
#include "sentry/kernel/ptrace_private.h"
#include "sentry/kernel/timers.h"
#include "sentry/mm/mm.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/cred.h"
#include "sentry/vfs/cred_object.h"

#define EXCUSE_TIME (20 * NS_PER_US)
#define EXIT_PATIENCE (200 * NS_PER_MS)
#define TEARDOWN_PATIENCE (2 * NS_PER_SEC)
#define TEARDOWN_POLL (200 * NS_PER_US)
#define EXIT_RESPITE (20 * NS_PER_MS)

enum {
	FEATURES_TEXT_MAX = 2048,
	FPU_FEATURES_FIXED = 0x7, /* x87, SSE and AVX lie in the same place on every processor */
};

static const int monotonic_clocks[] = { CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW,
					CLOCK_MONOTONIC_COARSE, CLOCK_BOOTTIME };

static int refuse_task(const struct task *t, const char *why)
{
	char name[4 * TASK_COMM_SIZE];
	struct writer w = writer_of(name, sizeof(name));

	writer_escaped(&w, t->comm, strlen(t->comm));
	return error_set(-EBUSY, "cannot save task %d (%s): %s",
			 pid_nr(t->pid, t->container->pid_ns), writer_finish(&w), why);
}

/* The host's part of the vDSO differs between kernels, and may be holding the host's time. */
static struct task *next_in_vdso(const struct container *c)
{
	struct task *t;

	TAILQ_FOREACH(t, &c->tasks, in_container)
		if (t->context && !t->call_interrupted &&
		    context_regs(t->context)->rip - GUEST_TOP < GIB(4))
			break;
	return t;
}

static int let_run_briefly(struct task *excused, int64_t deadline)
{
	SCOPED(task) struct task *t = task_get(excused);

	if (t->stopped || ptrace_is_stopped(t) || clock_monotonic() > deadline)
		return refuse_task(t, "it has stopped while reading the clock");
	t->excused = true;
	task_interrupt(t);
	sleep_uninterruptible(deadline_after(EXCUSE_TIME));
	t->excused = false;
	task_interrupt(t);
	TRY_AS(container_await_rest(t->container, deadline), "bring the tasks to rest");
	return 0;
}

static int check_exits(const struct container *c)
{
	const struct task *t;

	TAILQ_FOREACH(t, &c->tasks, in_container)
		if (t->state == TASK_EXITING && ptrace_is_stopped(t))
			return refuse_task(t, "its tracer holds it half way through its exit");
	return 0;
}

static bool has_ended_process(const struct container *c)
{
	const struct task *t;

	TAILQ_FOREACH(t, &c->tasks, in_container)
		if (t->process->zombie || t->process->unsettled)
			return true;
	return false;
}

/* The host tells a stub's peak and faults once it is torn down, which a frozen one never is. */
static void await_teardowns(const struct container *c)
{
	int64_t deadline = deadline_after(TEARDOWN_PATIENCE);

	while (has_ended_process(c) && stubs_are_dying() && clock_monotonic() < deadline)
		sleep_uninterruptible(deadline_after(TEARDOWN_POLL));
}

/*
 * What cannot be asked without yielding. A task's own thread takes its CPU time when it comes to
 * rest, unless a tracer has it; and a copy, being lazy, may never be as large as the original was.
 */
static void note_usage(struct container *c)
{
	struct usage usage;

	await_teardowns(c);
	for (pid_t nr = 1; pid_next(c->pid_ns, nr); nr++) {
		nr = pid_nr(pid_next(c->pid_ns, nr), c->pid_ns);
		SCOPED(task) struct task *t = task_find(c->pid_ns, nr);

		if (t && ptrace_is_stopped(t))
			t->cpu_time_at_rest = task_cpu_time(t);
		if (!t || t != t->process->leader)
			continue;
		process_settle_usage(t->process);
		process_own_usage(t->process, &usage);
	}
}

static int settle(struct container *c, int64_t deadline)
{
	for (struct task *t; (t = next_in_vdso(c));)
		TRY(let_run_briefly(t, deadline));
	note_usage(c);
	return 0;
}

static int check_running(const struct container *c)
{
	const struct process *init = c->pid_ns->init;

	return init && !init->exiting ? 0 : error_set(-ESRCH, "container not running");
}

static bool any_exiting(const struct container *c)
{
	const struct task *t;

	TAILQ_FOREACH(t, &c->tasks, in_container)
		if (t->state == TASK_EXITING)
			return true;
	return false;
}

/* An exit may be waiting for a task that is at rest: a tracer, or a parent that has yet to reap. */
static int bring_to_rest(struct container *c, int64_t deadline)
{
	for (container_request_rest(c);
	     container_await_rest(c, deadline_after(EXIT_PATIENCE)) < 0;) {
		bool late = clock_monotonic() > deadline;

		if (!late && !any_exiting(c))
			continue;
		container_resume(c);
		container_end_hold(c);
		if (late)
			return error_set(-ETIMEDOUT,
					 "cannot save a task that does not come to rest: "
					 "it is exiting, or stuck in a call");
		sleep_uninterruptible(deadline_after(EXIT_RESPITE));
		TRY(check_exits(c));
		container_request_rest(c);
	}
	return 0;
}

int container_settle(struct container *c, int64_t deadline)
{
	TRY(check_running(c));
	FOR_EACH_SANDBOX_TASK(t)
		if (t->container != c && pid_nr(t->pid, c->pid_ns))
			return error_set(-EOPNOTSUPP, "cannot save a container that shares its pid "
						      "namespace with another");
	TRY(check_exits(c));
	TRY(bring_to_rest(c, deadline));
	int error = check_running(c) ?: settle(c, deadline);

	if (error)
		container_resume(c);
	return error;
}

static const struct field container_fields[] = {
	FIELD(struct container, forks),
	FIELD_IN(struct container, generation, 0, INT64_MAX - 1),
	{ 0 },
};

static int save_container(struct saver *s, void *object)
{
	struct container *c = object;
	char features[FEATURES_TEXT_MAX];
	struct writer w = writer_of(features, sizeof(features));
	int64_t now;

	cpu_list_instructions(&w);
	save_string(s, writer_finish(&w));
	save_uint(s, fpu_features());
	save_uint(s, fpu_size());
	for (size_t i = 0; i < ARRAY_SIZE(monotonic_clocks); i++)
		save_int(s, clock_read(monotonic_clocks[i], &now) ? now : 0);
	save_int(s, clock_realtime());
	save_body(s);
	save_fields(s, c, container_fields);
	save_usage(s, &c->ended_usage);
	return 0;
}

static int check_instructions(const char *needed)
{
	for (size_t len; *needed; needed += len + (needed[len] == ' ')) {
		len = strcspn(needed, " ");
		if (!cpu_has_flag(needed, len))
			return error_set(-ENOEXEC,
					 "the snapshot was taken on a processor with %.*s, which "
					 "this one lacks",
					 (int)MIN(len, (size_t)TASK_COMM_SIZE * 2), needed);
	}
	return 0;
}

static int check_processor(struct loader *l)
{
	const char *instructions = load_string(l, FEATURES_TEXT_MAX);
	uint64_t features = load_uint(l, UINT64_MAX), size = load_uint(l, UINT64_MAX);

	TRY(load_status(l) ?: check_instructions(instructions));
	if (features & ~fpu_features() ||
	    (features > FPU_FEATURES_FIXED && features == fpu_features() && size != fpu_size()))
		return error_set(-ENOEXEC, "the snapshot was taken on a processor with vector "
					   "registers that this one lacks, or lays out otherwise");
	return 0;
}

static int create_container(struct loader *l, void **ret)
{
	int64_t behind = INT64_MIN, now;

	TRY(load_require(l, TAILQ_EMPTY(&loader_container(l)->tasks), "it comes too late"));
	TRY(check_processor(l));
	for (size_t i = 0; i < ARRAY_SIZE(monotonic_clocks); i++)
		if (clock_read(monotonic_clocks[i], &now))
			behind = MAX(behind, load_int(l, 0, FOREVER / 4) - now);
	int64_t downtime = clock_realtime() - load_int(l, 0, FOREVER);

	TRY(load_status(l));
	behind += loader_terms(l)->counts_downtime ? MAX(downtime, 0) : 0;
	if (behind > 0)
		TRY_AS(platform_advance_clocks(behind), "set the guest's clocks forward");
	*ret = loader_container(l);
	return 0;
}

static int fill_container(struct loader *l, void *object)
{
	struct container *c = object;

	load_fields(l, c, container_fields);
	load_usage(l, &c->ended_usage);
	c->generation++;
	return 0;
}

OBJECT_TYPE(container_object) = {
	"container", NULL, save_container, create_container, fill_container,
};

static size_t count_resting(const struct container *c)
{
	const struct task *t;
	size_t count = 0;

	TAILQ_FOREACH(t, &c->tasks, in_container)
		count += t->state == TASK_ALIVE && !t->killed;
	return count;
}

int container_save(struct saver *s, const struct seccomp *profile,
		   int (*name_more)(struct saver *s))
{
	struct container *c = saver_container(s);
	const struct task *t;

	TRY_AS(saver_set_note(s, &seccomp_object, (void *)profile, NULL), "begin the snapshot");
	save_also(s, &container_object, c);
	TAILQ_FOREACH(t, &c->tasks, in_container) {
		if (t->killed && t->state < TASK_ZOMBIE)
			return refuse_task(t, "it was killed meanwhile");
		save_also(s, &task_object, t);
	}
	size_t resting = count_resting(c);

	TRY_AS(name_more(s), "begin the snapshot");
	TRY(saver_run(s));
	return count_resting(c) < resting
		       ? error_set(-EINTR, "a process was killed while it was being saved")
		       : 0;
}

/* The newest first, so that children and threads go before those that they hang from. */
static void dismantle(struct container *c)
{
	struct task *t;

	TAILQ_FOREACH(t, &c->tasks, in_container) {
		while (!LIST_EMPTY(&t->process->tracees))
			ptrace_untie(LIST_FIRST(&t->process->tracees));
		timers_exit(t->process);
		task_release_resources(t);
		mm_drop(&t->dormant->mm);
		if (t->dormant->context)
			context_destroy(t->dormant->context);
		heap_free(MOVE(t->dormant));
	}
	while ((t = TAILQ_LAST(&c->tasks, container_tasks))) {
		if (t == t->process->leader)
			process_reap(t->process);
		else
			task_reap(t);
	}
}

static int load_and_revive(struct loader *l, const struct restore_terms *terms,
			   struct process **init)
{
	struct container *c = loader_container(l);
	size_t cursor = 0;

	if (c->pid_ns->init)
		return error_set(-EOPNOTSUPP,
				 "cannot restore into another container's pid namespace");
	TRY_AS(loader_set_note(l, &container_object, (void *)terms, NULL), "begin the restore");
	TRY(loader_run(l));
	TRY(load_require(l, c->pid_ns->init && loader_next(l, &container_object, &cursor),
			 "there is no first process"));
	TRY_AS(launch_adopt(c->pid_ns->init, terms->config), "restore the first process");
	*init = process_get(c->pid_ns->init);
	return tasks_revive(c);
}

int container_load(struct loader *l, const struct restore_terms *terms, struct process **ret)
{
	struct container *c = loader_container(l);
	SCOPED(heap) char *message = NULL;
	SCOPED(process) struct process *init = NULL;
	int error = load_and_revive(l, terms, &init);

	message = heap_string(error_message());
	loader_destroy(l);
	if (!error) {
		*ret = MOVE(init);
		return 0;
	}
	dismantle(c);
	return error_set(error, "%s", message ?: "restore: cannot allocate memory");
}

void container_release(struct container *c, struct process *init)
{
	struct task *t;

	TAILQ_FOREACH(t, &c->tasks, in_container) {
		if (t->process->launch && t->process != init)
			continue;
		t->held = false;
		task_interrupt(t);
	}
}
