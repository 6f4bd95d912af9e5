/* A task's five sets of capabilities, its securebits, and the list of security modules. */
#include <linux/prctl.h>
#include <linux/securebits.h>

#include "syscalls/process.h"

enum {
	LSM_ID_CAPABILITY = 100,
	LSM_ID_LANDLOCK = 110
};

struct cap_header {
	uint32_t version;
	int32_t pid;
};

/* The sets cross in halves of 32 bits, the lower first. */
struct cap_half {
	uint32_t effective, permitted, inheritable;
};

struct cap_sets {
	uint64_t effective, permitted, inheritable, bounding, ambient;
	unsigned securebits;
};

static struct cap_sets sets_of(const struct cred *c)
{
	return (struct cap_sets){ c->cap_effective, c->cap_permitted, c->cap_inheritable,
				  c->cap_bounding,  c->cap_ambient,   c->securebits };
}

static int commit_sets(struct task *t, const struct cap_sets *sets)
{
	struct cred *c = cred_copy(t->cred);

	if (!c)
		return -ENOMEM;
	c->cap_effective = sets->effective;
	c->cap_permitted = sets->permitted;
	c->cap_inheritable = sets->inheritable;
	c->cap_bounding = sets->bounding;
	c->cap_ambient = sets->ambient & sets->permitted & sets->inheritable;
	c->securebits = sets->securebits;
	task_set_cred(t, c);
	return 0;
}

static bool may_set_caps(const struct task *t)
{
	return cred_ns_capable(t->cred, t->cred->user_ns, CAP_SETPCAP);
}

/* Gives how many halves the version has. A guest that names an unknown one is told ours. */
static int header_in(struct task *t, gptr src, struct cap_header *ret)
{
	const uint32_t ours = _LINUX_CAPABILITY_VERSION_3;

	TRY(COPY_IN(t, ret, src));
	if (ret->version == _LINUX_CAPABILITY_VERSION_1)
		return 1;
	if (ret->version == _LINUX_CAPABILITY_VERSION_2 || ret->version == ours)
		return 2;
	TRY(COPY_OUT(t, src, &ours));
	return -EINVAL;
}

static int sets_out(struct task *t, pid_t nr, gptr dst, int count)
{
	TASK_ARG(target, nr);
	const struct cap_sets sets = sets_of(target->cred);
	struct cap_half halves[2];

	for (int i = 0; i < count; i++)
		halves[i] = (struct cap_half){ (uint32_t)(sets.effective >> 32 * i),
					       (uint32_t)(sets.permitted >> 32 * i),
					       (uint32_t)(sets.inheritable >> 32 * i) };
	return copy_out(t, dst, halves, count * sizeof(*halves));
}

SYSCALL(capget)
{
	struct cap_header header;
	int count = header_in(t, ARG_PTR(0), &header);

	if (!ARG_ULONG(1) && count != -EFAULT)
		return 0;
	TRY(count);
	return header.pid < 0 ? -EINVAL : sets_out(t, header.pid, ARG_PTR(1), count);
}

static uint64_t join(uint32_t low, uint32_t high)
{
	return ((uint64_t)high << 32 | low) & CAP_FULL_SET;
}

SYSCALL(capset)
{
	const struct cap_sets old = sets_of(t->cred);
	uint64_t addable = old.bounding & (may_set_caps(t) ? CAP_FULL_SET : old.permitted);
	struct cap_half halves[2] = { 0 };
	struct cap_sets sets = old;
	struct cap_header header;
	int count = TRY(header_in(t, ARG_PTR(0), &header));

	if (header.pid && header.pid != task_sees(t, t->pid))
		return -EPERM;
	TRY(copy_in(t, halves, ARG_PTR(1), count * sizeof(*halves)));
	sets.effective = join(halves[0].effective, halves[1].effective);
	sets.permitted = join(halves[0].permitted, halves[1].permitted);
	sets.inheritable = join(halves[0].inheritable, halves[1].inheritable);
	if ((sets.inheritable & ~(old.inheritable | addable)) ||
	    (sets.permitted & ~old.permitted) || (sets.effective & ~sets.permitted))
		return -EPERM;
	return commit_sets(t, &sets);
}

static int drop_bound(struct task *t, struct cap_sets sets, uint64_t cap)
{
	if (!may_set_caps(t))
		return -EPERM;
	if (cap > CAP_LAST_CAP)
		return -EINVAL;
	sets.bounding &= ~BIT(cap);
	return commit_sets(t, &sets);
}

/* Each lock is the bit above the one that it fixes. */
static int set_securebits(struct task *t, struct cap_sets sets, uint64_t bits)
{
	uint64_t locks = sets.securebits & SECURE_ALL_LOCKS;

	if (((bits ^ sets.securebits) & (locks | locks >> 1)) || !may_set_caps(t) ||
	    (bits & ~(uint64_t)(SECURE_ALL_BITS | SECURE_ALL_LOCKS)))
		return -EPERM;
	sets.securebits = (unsigned)bits;
	return commit_sets(t, &sets);
}

static int set_keep_caps(struct task *t, struct cap_sets sets, uint64_t keep)
{
	if (keep > 1)
		return -EINVAL;
	if (sets.securebits & SECBIT_KEEP_CAPS_LOCKED)
		return -EPERM;
	sets.securebits = (sets.securebits & ~SECBIT_KEEP_CAPS) | (keep ? SECBIT_KEEP_CAPS : 0);
	return commit_sets(t, &sets);
}

static int ambient(struct task *t, struct cap_sets sets, uint64_t operation, uint64_t cap)
{
	if (cap > CAP_LAST_CAP)
		return -EINVAL;
	if (operation == PR_CAP_AMBIENT_IS_SET)
		return !!(sets.ambient & BIT(cap));
	if (operation == PR_CAP_AMBIENT_CLEAR_ALL && !cap)
		sets.ambient = 0;
	else if (operation == PR_CAP_AMBIENT_LOWER)
		sets.ambient &= ~BIT(cap);
	else if (operation != PR_CAP_AMBIENT_RAISE)
		return -EINVAL;
	else if (!(sets.permitted & sets.inheritable & BIT(cap)) ||
		 (sets.securebits & SECBIT_NO_CAP_AMBIENT_RAISE))
		return -EPERM;
	else
		sets.ambient |= BIT(cap);
	return commit_sets(t, &sets);
}

long prctl_capabilities(struct task *t, const struct sys_args *args)
{
	const struct cap_sets sets = sets_of(t->cred);
	uint64_t value = ARG_ULONG(1);

	switch (ARG_INT(0)) {
	case PR_CAPBSET_READ:
		return value > CAP_LAST_CAP ? -EINVAL : !!(sets.bounding & BIT(value));
	case PR_CAPBSET_DROP:
		return drop_bound(t, sets, value);
	case PR_GET_SECUREBITS:
		return sets.securebits;
	case PR_SET_SECUREBITS:
		return set_securebits(t, sets, value);
	case PR_GET_KEEPCAPS:
		return !!(sets.securebits & SECBIT_KEEP_CAPS);
	case PR_SET_KEEPCAPS:
		return set_keep_caps(t, sets, value);
	case PR_CAP_AMBIENT:
		return ARG_ULONG(3) || ARG_ULONG(4) ? -EINVAL
						    : ambient(t, sets, value, ARG_ULONG(2));
	default:
		return -ENOSYS;
	}
}

SYSCALL(lsm_list_modules)
{
	static const uint64_t modules[] = { LSM_ID_CAPABILITY, LSM_ID_LANDLOCK };
	const uint32_t needed = sizeof(modules);
	uint32_t room;

	if (ARG_UINT(2))
		return -EINVAL;
	TRY(COPY_IN(t, &room, ARG_PTR(1)));
	TRY(COPY_OUT(t, ARG_PTR(1), &needed));
	if (room < needed)
		return -E2BIG;
	TRY(COPY_OUT(t, ARG_PTR(0), &modules));
	return ARRAY_SIZE(modules);
}
