/* The credentials of a new program: set-id bits, and what root is given. Files carry no
 * capabilities. */
#include <linux/personality.h>
#include <linux/securebits.h>

#include "sentry/kernel/exec_private.h"
#include "sentry/kernel/ptrace.h"
#include "sentry/vfs/context.h"
#include "sentry/vfs/file.h"

static void apply_set_id(struct exec *e)
{
	const struct file *f = e->program.file;
	const struct attr *attr = &f->inode->attr;
	const struct user_ns *ns = e->cred->user_ns;

	if (e->task->no_new_privs || (f->path.mount->flags & MOUNT_NOSUID) ||
	    !user_ns_within(ns, f->inode->sb->user_ns) ||
	    id_map_inside(&ns->uid_map, attr->uid) == ID_INVALID ||
	    id_map_inside(&ns->gid_map, attr->gid) == ID_INVALID)
		return;
	if (attr->mode & S_ISUID)
		e->cred->euid = attr->uid;
	if ((attr->mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP))
		e->cred->egid = attr->gid;
}

bool exec_is_unsafe(const struct task *t)
{
	const struct task *other;
	int64_t sharers = 0;

	TAILQ_FOREACH(other, &t->process->tasks, in_process)
		sharers += other->fs == t->fs;
	return t->no_new_privs || !ptrace_allows_privilege(t) || ref_count(&t->fs->ref) > sharers;
}

static void withhold_privilege(const struct task *t, struct cred *cred)
{
	if (t->no_new_privs || !cred_ns_capable(t->cred, cred->user_ns, CAP_SETUID)) {
		cred->euid = cred->uid;
		cred->egid = cred->gid;
	}
	cred->cap_permitted &= t->cred->cap_permitted;
}

static void settle(struct cred *cred, bool set_id, bool effective)
{
	cred->suid = cred->fsuid = cred->euid;
	cred->sgid = cred->fsgid = cred->egid;
	if (set_id)
		cred->cap_ambient = 0;
	cred->cap_permitted |= cred->cap_ambient;
	cred->cap_effective = effective ? cred->cap_permitted : cred->cap_ambient;
	cred->securebits &= ~(unsigned)SECBIT_KEEP_CAPS;
}

int exec_prepare_cred(struct exec *e)
{
	const struct task *t = e->task;
	struct cred *cred = e->cred = cred_copy(t->cred);

	if (!cred)
		return -ENOMEM;
	apply_set_id(e);

	uid_t root =
		cred->securebits & SECBIT_NOROOT ? ID_INVALID : uid_from_guest(cred->user_ns, 0);
	bool set_id = cred->euid != cred->uid || cred->egid != cred->gid;
	bool effective = cred->euid == root;

	cred->cap_permitted =
		effective || cred->uid == root ? cred->cap_bounding | cred->cap_inheritable : 0;

	bool gains = set_id || (cred->cap_permitted & ~t->cred->cap_permitted);

	e->gains_privilege = gains && !exec_is_unsafe(t);
	if (gains && !e->gains_privilege)
		withhold_privilege(t, cred);
	settle(cred, set_id, effective);
	e->secure = set_id;
	e->personality =
		t->personality & ~(uint32_t)(gains ? PER_CLEAR_ON_SETID : READ_IMPLIES_EXEC);
	return 0;
}
