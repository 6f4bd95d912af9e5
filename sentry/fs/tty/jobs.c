/* Job control, from the terminal's side: whose it is, and who is in the foreground. */
#include "sentry/fs/tty/tty.h"
#include "sentry/kernel/copy.h"
#include "sentry/kernel/task.h"
#include "sentry/sync/clock.h"

#define RETRY_PAUSE (10 * NS_PER_MS)

enum {
	STEAL = 1 /* TIOCSCTTY's argument, to take a terminal from another session */
};

int tty_check_foreground(struct tty *tty, int signal)
{
	const struct task *t = task_current();

	if (tty_controlling(t) != tty || !tty->control.foreground ||
	    tty->control.foreground == t->process->group->pid)
		return 0;
	if (signal_blocked_or_ignored(t, signal))
		return signal == SIGTTIN ? -EIO : 0;
	if (pgroup_orphaned(t->process->group))
		return -EIO;
	signal_group_kernel(t->process->group, signal);
	/* An init is not stopped, and must not try again and again without ever yielding. */
	IGNORE(sleep_interruptible(deadline_after(RETRY_PAUSE)));
	return -ERESTARTSYS;
}

static bool is_callers(const struct tty_request *r)
{
	return tty_controlling(r->task) == r->tty;
}

static int acquire(const struct tty_request *r)
{
	struct process *p = r->task->process;
	const struct session *holder = r->tty->control.session;
	bool privileged = cred_capable(r->task->cred, CAP_SYS_ADMIN);

	if (process_leads_session(p) && holder == p->group->session)
		return 0;
	if (!process_leads_session(p) || process_terminal(p))
		return -EPERM;
	if ((holder && !(privileged && r->arg.addr == STEAL)) || !(r->file->readable || privileged))
		return -EPERM;
	terminal_acquire(&r->tty->control, p);
	return 0;
}

static int renounce(const struct tty_request *r)
{
	if (r->from_device || !is_callers(r))
		return -ENOTTY;
	terminal_renounce(r->task->process);
	return 0;
}

static int reply_pid(const struct tty_request *r, const struct pid *pid)
{
	if (!r->from_device && !is_callers(r))
		return -ENOTTY;
	return tty_reply(r, pid ? task_sees(r->task, pid) : 0);
}

static int set_foreground(const struct tty_request *r)
{
	int allowed = tty_check_foreground(r->tty, SIGTTOU);
	int32_t number;

	TRY(allowed == -EIO ? -ENOTTY : allowed);
	TRY(COPY_IN(r->task, &number, r->arg));
	if (number < 0)
		return -EINVAL;
	if (!is_callers(r))
		return -ENOTTY;
	const struct pid *pid = pid_find(task_pid_ns(r->task), number);

	if (!pid)
		return -ESRCH;
	if (!pid->group || pid->group->session != r->tty->control.session)
		return -EPERM;
	terminal_set_foreground(&r->tty->control, pid->group);
	return 0;
}

long tty_job_ioctl(const struct tty_request *r)
{
	const struct controlling_terminal *control = &r->tty->control;

	switch (r->number) {
	case TIOCSCTTY:
		return acquire(r);
	case TIOCNOTTY:
		return renounce(r);
	case TIOCGPGRP:
		return reply_pid(r, control->foreground);
	case TIOCSPGRP:
		return set_foreground(r);
	case TIOCGSID:
		return control->session ? reply_pid(r, control->session->pid) : -ENOTTY;
	default:
		return -ENOTTY;
	}
}
