#include "sentry/kernel/pid.h"

#include "sentry/sync/heap.h"

/* Where numbers start again once they have wrapped, leaving the low ones to daemons. */
enum {
	PID_WRAP = 300
};

static int compare_numbers(const struct pid_number *a, const struct pid_number *b)
{
	return COMPARE(a->nr, b->nr);
}

RB_DEFINE(pid_numbers, pid_number, link, compare_numbers)

static struct pid *pid_of(struct pid_number *number)
{
	return number ? CONTAINER_OF(number - number->ns->level, struct pid, numbers) : NULL;
}

struct pid *pid_find(struct pid_ns *ns, pid_t nr)
{
	return pid_of(RB_FIND(pid_numbers, &ns->numbers, &(struct pid_number){ .nr = nr }));
}

struct pid *pid_next(struct pid_ns *ns, pid_t nr)
{
	return pid_of(RB_NFIND(pid_numbers, &ns->numbers, &(struct pid_number){ .nr = nr }));
}

pid_t pid_nr(const struct pid *pid, const struct pid_ns *ns)
{
	if (!pid || ns->level > pid->level || pid->numbers[ns->level].ns != ns)
		return 0;
	return pid->numbers[ns->level].nr;
}

struct pid *pid_get(struct pid *pid)
{
	if (pid)
		ref_get(&pid->ref);
	return pid;
}

void pid_put(struct pid *pid)
{
	if (!pid || !ref_put(&pid->ref))
		return;
	pid_ns_put(pid_ns_of(pid));
	heap_free(pid);
}

/* The bound on tasks, and so on groups and sessions, leaves most numbers free. */
static pid_t next_free(struct pid_ns *ns)
{
	pid_t nr = ns->last;

	do
		nr = nr + 1 < PID_MAX ? nr + 1 : PID_WRAP;
	while (pid_find(ns, nr));
	return nr;
}

static int check_wanted(struct pid_ns *ns, pid_t nr)
{
	if (nr < 1 || nr >= PID_MAX || (nr != 1 && !ns->init))
		return -EINVAL;
	return pid_find(ns, nr) ? -EEXIST : 0;
}

static int choose_numbers(struct pid *pid, struct pid_ns *ns, const pid_t *wanted, size_t count)
{
	for (size_t i = 0; ns; ns = ns->parent, i++) {
		if (ns->closed)
			return -ENOMEM;
		if (i < count)
			TRY(check_wanted(ns, wanted[i]));
		pid->numbers[ns->level].ns = ns;
		pid->numbers[ns->level].nr = i < count ? wanted[i] : next_free(ns);
	}
	return 0;
}

static uint64_t last_serial;

int pid_create(struct pid_ns *ns, const pid_t *wanted, size_t count, struct pid **ret)
{
	SCOPED(heap)
	struct pid *pid = heap_alloc(sizeof(*pid) + (ns->level + 1) * sizeof(pid->numbers[0]));

	if (!pid)
		return -ENOMEM;
	if (count > ns->level + 1)
		return -EINVAL;
	TRY(choose_numbers(pid, ns, wanted, count));
	ref_init(&pid->ref);
	pid->serial = ++last_serial;
	pid->level = pid_ns_get(ns)->level;
	for (unsigned level = 0; level <= pid->level; level++) {
		struct pid_number *number = &pid->numbers[level];

		RB_INSERT(pid_numbers, &number->ns->numbers, number);
		if (pid->level - level >= count)
			number->ns->last = number->nr;
	}
	*ret = MOVE(pid);
	return 0;
}

int pid_recreate(struct pid_ns *ns, const pid_t *numbers, uint64_t serial, struct pid **ret)
{
	struct pid *pid = heap_alloc(sizeof(*pid) + (ns->level + 1) * sizeof(pid->numbers[0]));

	if (!pid)
		return -ENOMEM;
	ref_init(&pid->ref);
	pid->serial = serial;
	last_serial = MAX(last_serial, serial);
	for (pid->level = pid_ns_get(ns)->level; ns; ns = ns->parent)
		pid->numbers[ns->level] = (struct pid_number){ .ns = ns, .nr = numbers[ns->level] };
	*ret = pid;
	return 0;
}

int pid_enter(struct pid *pid)
{
	for (unsigned level = 0; level <= pid->level; level++)
		if (pid_find(pid->numbers[level].ns, pid->numbers[level].nr))
			return -EEXIST;
	for (unsigned level = 0; level <= pid->level; level++)
		RB_INSERT(pid_numbers, &pid->numbers[level].ns->numbers, &pid->numbers[level]);
	return 0;
}

void pid_detach(struct pid *pid)
{
	if (!pid->task && !pid->group && !pid->session)
		for (unsigned level = 0; level <= pid->level; level++)
			RB_REMOVE(pid_numbers, &pid->numbers[level].ns->numbers,
				  &pid->numbers[level]);
	pid_put(pid);
}

int pid_ns_create(struct pid_ns *parent, struct user_ns *owner, struct pid_ns **ret)
{
	struct pid_ns *ns;

	if (parent && parent->level == PID_NS_MAX_LEVEL)
		return -ENOSPC;
	ns = NEW(struct pid_ns);
	if (!ns)
		return -ENOMEM;
	namespace_init(&ns->ns, NS_PID, owner);
	if (parent) {
		ns->parent = pid_ns_get(parent);
		ns->level = parent->level + 1;
	}
	*ret = ns;
	return 0;
}

struct pid_ns *pid_ns_get(struct pid_ns *ns)
{
	namespace_get(&ns->ns);
	return ns;
}

void pid_ns_put(struct pid_ns *ns)
{
	namespace_put(&ns->ns);
}

bool pid_ns_contains(const struct pid_ns *outer, const struct pid_ns *inner)
{
	while (inner->level > outer->level)
		inner = inner->parent;
	return inner == outer;
}
