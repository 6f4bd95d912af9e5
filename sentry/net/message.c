#include "sentry/net/message.h"

#include "sentry/kernel/pidfd.h"
#include "sentry/kernel/task.h"
#include "sentry/net/rights.h"
#include "sentry/vfs/fdtable.h"

struct credentials credentials_get(const struct credentials *c)
{
	return (struct credentials){ pid_get(c->pid), c->cred ? cred_get(c->cred) : NULL, c->uid,
				     c->gid };
}

void credentials_drop(struct credentials *c)
{
	pid_put(c->pid);
	cred_drop(&c->cred);
	*c = (struct credentials){ 0 };
}

struct ucred credentials_show(const struct credentials *c, const struct task *viewer, uid_t nobody)
{
	const struct user_ns *ns = viewer->cred->user_ns;

	if (!c->pid)
		return (struct ucred){ 0, nobody, nobody };
	return (struct ucred){ task_sees(viewer, c->pid), uid_to_guest(ns, c->uid),
			       gid_to_guest(ns, c->gid) };
}

void message_drop(struct message *m)
{
	rights_free(MOVE(m->rights));
	credentials_drop(&m->sender);
}

int control_next(struct reader *r, struct control *ret)
{
	struct abi_cmsghdr header;
	struct reader padding;

	if (READ(r, &header) < 0)
		return 0;
	if (header.len < sizeof(header) ||
	    reader_take(r, header.len - sizeof(header), &ret->data) < 0)
		return -EINVAL;
	TRY(reader_take(r, MIN(CMSG_ALIGN(header.len) - header.len, r->left), &padding));
	ret->level = header.level;
	ret->type = header.type;
	return 1;
}

/* How many bytes of data one more control message could hold. */
static size_t control_room(const struct message *m)
{
	size_t left = m->ancillary.capacity - m->ancillary.wanted;

	return left > sizeof(struct abi_cmsghdr) ? left - sizeof(struct abi_cmsghdr) : 0;
}

void control_put(struct message *m, int level, int type, const void *data, size_t len)
{
	static const uint8_t zeroes[sizeof(uint64_t)];
	struct writer *w = &m->ancillary;
	size_t kept = MIN(len, control_room(m));
	struct abi_cmsghdr header = { sizeof(header) + kept, level, type };

	if (kept < len)
		m->result_flags |= MSG_CTRUNC;
	if (w->capacity - w->wanted < sizeof(header))
		return;
	WRITE(w, &header);
	writer_bytes(w, data, kept);
	writer_bytes(w, zeroes, MIN(CMSG_ALIGN(kept) - kept, w->capacity - w->wanted));
}

static int take_rights(struct message *m, struct task *t, struct reader data)
{
	int fd;

	TRY(rights_reserve(&m->rights, data.left / sizeof(fd)));
	while (READ(&data, &fd) == 0) {
		TRY(fd_lookup_any(t->files, fd, &m->rights->files[m->rights->count]));
		m->rights->count++;
	}
	return 0;
}

static bool may_claim(const struct task *t, pid_t nr, uid_t uid, gid_t gid)
{
	const struct cred *c = t->cred;

	return (nr == task_sees(t, t->process->pid) ||
		cred_ns_capable(c, task_pid_ns(t)->ns.owner, CAP_SYS_ADMIN)) &&
	       (uid == c->uid || uid == c->euid || uid == c->suid ||
		cred_ns_capable(c, c->user_ns, CAP_SETUID)) &&
	       (gid == c->gid || gid == c->egid || gid == c->sgid ||
		cred_ns_capable(c, c->user_ns, CAP_SETGID));
}

static int take_credentials(struct message *m, struct task *t, struct reader data)
{
	struct ucred claim;

	if (READ(&data, &claim) < 0 || data.left)
		return -EINVAL;

	uid_t uid = uid_from_guest(t->cred->user_ns, claim.uid);
	gid_t gid = gid_from_guest(t->cred->user_ns, claim.gid);
	struct pid *pid = pid_find(task_pid_ns(t), claim.pid);

	if (uid == ID_INVALID || gid == ID_INVALID)
		return -EINVAL;
	if (!may_claim(t, claim.pid, uid, gid))
		return -EPERM;
	if (!pid)
		return -ESRCH;
	credentials_drop(&m->sender);
	m->sender = (struct credentials){ pid_get(pid), NULL, uid, gid };
	return 0;
}

int message_take_control(struct message *m, struct task *t, bool unix_family)
{
	struct reader rest = m->control;
	struct control c;

	while (TRY(control_next(&rest, &c))) {
		if (c.level != SOL_SOCKET)
			continue;
		if (c.type != SCM_RIGHTS && c.type != SCM_CREDENTIALS)
			return -EINVAL;
		if (unix_family)
			TRY((c.type == SCM_RIGHTS ? take_rights : take_credentials)(m, t, c.data));
	}
	return 0;
}

static int give_file(struct task *t, struct file *f, bool cloexec)
{
	return fd_add(t->files, f, cloexec, task_rlimit(t, RLIMIT_NOFILE));
}

void message_give_rights(struct message *m, struct task *t)
{
	int fds[ABI_SCM_MAX_FD];
	size_t room = MIN(m->rights->count, control_room(m) / sizeof(*fds));
	size_t given = 0;

	while (given < room && (fds[given] = give_file(t, m->rights->files[given],
						       m->flags & MSG_CMSG_CLOEXEC)) >= 0)
		given++;
	if (given)
		control_put(m, SOL_SOCKET, SCM_RIGHTS, fds, given * sizeof(*fds));
	if (given < m->rights->count)
		m->result_flags |= MSG_CTRUNC;
}

void message_give_credentials(struct message *m, const struct credentials *sender)
{
	struct ucred shown = credentials_show(sender, task_current(), ID_OVERFLOW);

	CONTROL_PUT(m, SOL_SOCKET, SCM_CREDENTIALS, &shown);
}

void message_give_pidfd(struct message *m, struct pid *pid)
{
	SCOPED(file) struct file *f = NULL;
	int fd;

	if (control_room(m) < sizeof(fd)) {
		m->result_flags |= MSG_CTRUNC;
		return;
	}
	fd = (pid ? pidfd_create(pid, 0, &f) : -ESRCH) ?: give_file(task_current(), f, true);
	CONTROL_PUT(m, SOL_SOCKET, ABI_SCM_PIDFD, &fd);
}
