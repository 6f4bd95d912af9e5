/*
 * User and group ids. The rules for the two are the same, so each is written once, over a set of
 * four ids of either kind.
 */
#include <linux/securebits.h>

#include "sentry/sync/heap.h"
#include "syscalls/process.h"

#define CAP_FILE_SET                                                                               \
	(BIT(CAP_CHOWN) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_DAC_READ_SEARCH) | BIT(CAP_FOWNER) |     \
	 BIT(CAP_FSETID) | BIT(CAP_LINUX_IMMUTABLE) | BIT(CAP_MKNOD) | BIT(CAP_MAC_OVERRIDE))

/* As an argument: leave this id as it is. */
#define ID_UNCHANGED ID_INVALID

enum id_kind {
	USER,
	GROUP
};

struct ids {
	uint32_t real, effective, saved, fs;
};

static struct ids ids_of(const struct cred *c, enum id_kind kind)
{
	return kind == USER ? (struct ids){ c->uid, c->euid, c->suid, c->fsuid }
			    : (struct ids){ c->gid, c->egid, c->sgid, c->fsgid };
}

static bool ids_include(struct ids ids, uint32_t id)
{
	return id == ids.real || id == ids.effective || id == ids.saved;
}

static bool may_set_any(const struct task *t, enum id_kind kind)
{
	return cred_ns_capable(t->cred, t->cred->user_ns, kind == USER ? CAP_SETUID : CAP_SETGID);
}

static uint32_t id_shown(const struct task *t, enum id_kind kind, uint32_t id)
{
	return (kind == USER ? uid_to_guest : gid_to_guest)(t->cred->user_ns, id);
}

/* Maps an argument into `*id`, which ID_UNCHANGED leaves alone. */
static int id_in(const struct task *t, enum id_kind kind, uint32_t given, uint32_t *id)
{
	if (given == ID_UNCHANGED)
		return 0;
	*id = (kind == USER ? uid_from_guest : gid_from_guest)(t->cred->user_ns, given);
	return *id == ID_INVALID ? -EINVAL : 0;
}

/* Capabilities follow root's id, unless the securebits say otherwise. */
static void follow_uids(struct cred *c, struct ids old, uid_t root)
{
	if (ids_include(old, root) && !ids_include(ids_of(c, USER), root)) {
		c->cap_ambient = 0;
		if (!(c->securebits & SECBIT_KEEP_CAPS))
			c->cap_permitted = c->cap_effective = 0;
	}
	if ((old.effective == root) != (c->euid == root))
		c->cap_effective = c->euid == root ? c->cap_permitted : 0;
}

static void follow_fsuid(struct cred *c, struct ids old, uid_t root)
{
	if (old.fs == root && c->fsuid != root)
		c->cap_effective &= ~CAP_FILE_SET;
	if (old.fs != root && c->fsuid == root)
		c->cap_effective |= c->cap_permitted & CAP_FILE_SET;
}

static int commit_ids(struct task *t, enum id_kind kind, struct ids ids,
		      void (*follow)(struct cred *c, struct ids old, uid_t root))
{
	struct cred *c = cred_copy(t->cred);

	if (!c)
		return -ENOMEM;
	*(kind == USER ? &c->uid : &c->gid) = ids.real;
	*(kind == USER ? &c->euid : &c->egid) = ids.effective;
	*(kind == USER ? &c->suid : &c->sgid) = ids.saved;
	*(kind == USER ? &c->fsuid : &c->fsgid) = ids.fs;
	if (kind == USER && !(c->securebits & SECBIT_NO_SETUID_FIXUP))
		follow(c, ids_of(t->cred, USER), uid_from_guest(c->user_ns, 0));
	task_set_cred(t, c);
	return 0;
}

static int set_ids(struct task *t, enum id_kind kind, struct ids ids)
{
	ids.fs = ids.effective;
	return commit_ids(t, kind, ids, follow_uids);
}

static int set_one(struct task *t, enum id_kind kind, uint32_t given)
{
	struct ids ids = ids_of(t->cred, kind);

	if (given == ID_UNCHANGED)
		return -EINVAL;
	TRY(id_in(t, kind, given, &ids.effective));
	if (may_set_any(t, kind))
		ids.real = ids.saved = ids.effective;
	else if (ids.effective != ids.real && ids.effective != ids.saved)
		return -EPERM;
	return set_ids(t, kind, ids);
}

static int set_two(struct task *t, enum id_kind kind, uint32_t real, uint32_t effective)
{
	const struct ids old = ids_of(t->cred, kind);
	struct ids ids = old;

	TRY(id_in(t, kind, real, &ids.real));
	TRY(id_in(t, kind, effective, &ids.effective));
	if (!may_set_any(t, kind) && ((ids.real != old.real && ids.real != old.effective) ||
				      !ids_include(old, ids.effective)))
		return -EPERM;
	if (real != ID_UNCHANGED || (effective != ID_UNCHANGED && ids.effective != old.real))
		ids.saved = ids.effective;
	return set_ids(t, kind, ids);
}

static int set_three(struct task *t, enum id_kind kind, const struct sys_args *args)
{
	const struct ids old = ids_of(t->cred, kind);
	struct ids ids = old;

	TRY(id_in(t, kind, ARG_UINT(0), &ids.real));
	TRY(id_in(t, kind, ARG_UINT(1), &ids.effective));
	TRY(id_in(t, kind, ARG_UINT(2), &ids.saved));
	if (ARG_UINT(1) == ID_UNCHANGED && !memcmp(&ids, &old, sizeof(ids)))
		return 0;
	if (!may_set_any(t, kind) && !(ids_include(old, ids.real) && ids_include(old, ids.saved) &&
				       ids_include(old, ids.effective)))
		return -EPERM;
	return set_ids(t, kind, ids);
}

/* Gives the old id, whether or not it was changed. */
static long set_fs(struct task *t, enum id_kind kind, uint32_t given)
{
	const struct ids old = ids_of(t->cred, kind);
	struct ids ids = old;

	if (!id_in(t, kind, given, &ids.fs) && ids.fs != old.fs &&
	    (ids_include(old, ids.fs) || may_set_any(t, kind)))
		commit_ids(t, kind, ids, follow_fsuid);
	return id_shown(t, kind, old.fs);
}

static int get_three(struct task *t, enum id_kind kind, const struct sys_args *args)
{
	const struct ids ids = ids_of(t->cred, kind);
	const uint32_t shown[] = { id_shown(t, kind, ids.real), id_shown(t, kind, ids.effective),
				   id_shown(t, kind, ids.saved) };

	for (size_t i = 0; i < ARRAY_SIZE(shown); i++)
		TRY(COPY_OUT(t, ARG_PTR(i), &shown[i]));
	return 0;
}

SYSCALL(getuid)
{
	return id_shown(t, USER, t->cred->uid);
}

SYSCALL(geteuid)
{
	return id_shown(t, USER, t->cred->euid);
}

SYSCALL(getresuid)
{
	return get_three(t, USER, args);
}

SYSCALL(setuid)
{
	return set_one(t, USER, ARG_UINT(0));
}

SYSCALL(setreuid)
{
	return set_two(t, USER, ARG_UINT(0), ARG_UINT(1));
}

SYSCALL(setresuid)
{
	return set_three(t, USER, args);
}

SYSCALL(setfsuid)
{
	return set_fs(t, USER, ARG_UINT(0));
}

SYSCALL(getgid)
{
	return id_shown(t, GROUP, t->cred->gid);
}

SYSCALL(getegid)
{
	return id_shown(t, GROUP, t->cred->egid);
}

SYSCALL(getresgid)
{
	return get_three(t, GROUP, args);
}

SYSCALL(setgid)
{
	return set_one(t, GROUP, ARG_UINT(0));
}

SYSCALL(setregid)
{
	return set_two(t, GROUP, ARG_UINT(0), ARG_UINT(1));
}

SYSCALL(setresgid)
{
	return set_three(t, GROUP, args);
}

SYSCALL(setfsgid)
{
	return set_fs(t, GROUP, ARG_UINT(0));
}

SYSCALL(getgroups)
{
	const struct groups *groups = t->cred->groups;
	size_t count = groups ? groups->count : 0;
	SCOPED(heap) gid_t *shown = NULL;

	if (ARG_INT(0) < 0 || (ARG_INT(0) && ARG_UINT(0) < count))
		return -EINVAL;
	if (!ARG_INT(0) || !count)
		return (long)count;
	shown = heap_array(count, sizeof(*shown));
	if (!shown)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		shown[i] = id_shown(t, GROUP, groups->gid[i]);
	TRY(copy_out(t, ARG_PTR(1), shown, count * sizeof(*shown)));
	return (long)count;
}

static int groups_in(struct task *t, gptr src, size_t count, struct cred *c)
{
	SCOPED(heap) gid_t *gids = NULL;

	if (count)
		TRY(copy_block_in(t, src, count * sizeof(*gids), (void **)&gids));
	for (size_t i = 0; i < count; i++) {
		gids[i] = gid_from_guest(c->user_ns, gids[i]);
		if (gids[i] == ID_INVALID)
			return -EINVAL;
	}
	return cred_set_groups(c, gids, count);
}

SYSCALL(setgroups)
{
	const struct user_ns *ns = t->cred->user_ns;
	SCOPED(cred) struct cred *c = NULL;

	if (!may_set_any(t, GROUP) || ns->setgroups_denied || !ns->gid_map.count)
		return -EPERM;
	if (ARG_UINT(0) > NGROUPS_MAX)
		return -EINVAL;
	c = cred_copy(t->cred);
	if (!c)
		return -ENOMEM;
	TRY(groups_in(t, ARG_PTR(1), ARG_UINT(0), c));
	task_set_cred(t, MOVE(c));
	return 0;
}
