#include "sentry/kernel/pidfd.h"

#include "lib/writer.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/file.h"

static uint32_t pidfd_poll(struct file *f, uint32_t wanted)
{
	const struct task *t = pidfd_pid(f)->task;
	bool whole_process;

	/* A child that is being made has no task yet, but nobody has its descriptor either. */
	if (!t)
		return POLL_READABLE | POLLHUP;
	whole_process = !(f->flags & ABI_PIDFD_THREAD) || t == t->process->leader;
	return (whole_process ? t->process->zombie : t->state == TASK_ZOMBIE) ? POLL_READABLE : 0;
}

static void pidfd_fdinfo(struct file *f, struct writer *out)
{
	const struct pid *pid = pidfd_pid(f);
	const struct pid_ns *ns = task_pid_ns(task_current());
	pid_t nr = pid->task ? pid_nr(pid, ns) : -1;

	writer_printf(out, "Pid:\t%d\nNSpid:\t%d", nr, nr);
	for (unsigned level = ns->level + 1; nr > 0 && level <= pid->level; level++)
		writer_printf(out, "\t%d", pid->numbers[level].nr);
	writer_text(out, "\n");
}

static void pidfd_release(struct file *f)
{
	pid_put(f->data);
}

static const struct file_ops pidfd_ops = {
	.poll = pidfd_poll,
	.fdinfo = pidfd_fdinfo,
	.release = pidfd_release,
};

int pidfd_create(struct pid *pid, unsigned flags, struct file **ret)
{
	TRY(file_anonymous("[pidfd]", &pidfd_ops, pid, O_RDWR, ret));
	(*ret)->flags |= flags;
	(*ret)->waitq = &pid_get(pid)->exited;
	return 0;
}

struct pid *pidfd_pid(const struct file *f)
{
	return f->ops == &pidfd_ops ? f->data : NULL;
}
