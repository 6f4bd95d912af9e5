#include "sentry/net/transfer.h"

#include "sentry/kernel/task.h"

static long try_send(struct file *f, void *m)
{
	struct socket *s = f->data;

	return s->ops->send(s, m);
}

static long try_receive(struct file *f, void *m)
{
	struct socket *s = f->data;

	return s->ops->receive(s, m);
}

static long transfer(struct socket *s, uint32_t events, struct message *m, struct io *io)
{
	m->io = io;

	long result = socket_wait(s, events, m->flags & MSG_DONTWAIT,
				  events == POLLIN ? try_receive : try_send, m);

	m->io = NULL;
	return result;
}

/* What a call returns that has moved `done` bytes and then met `error`. */
static long cut_short(struct task *t, size_t done, long error, bool resumable)
{
	if (!done)
		return error;
	if (!resumable || (error != -ERESTARTSYS && error != -ERESTARTNOHAND))
		return (long)done;
	t->restart.done = done;
	return error;
}

static long send_datagram(struct socket *s, struct guest_io *io, struct message *m)
{
	SCOPED(stage) struct stage stage = { 0 };

	if (io->left > STAGE_MAX)
		return -EMSGSIZE;
	if (io->left)
		TRY(stage_in(&stage, io, io->left));
	if (stage.len < io->left)
		return -EFAULT;

	struct io src = io_over(stage.bytes, stage.len, 0);

	return transfer(s, POLLOUT, m, &src);
}

/* Sends what one stage holds. */
static int send_stage(struct socket *s, struct guest_io *io, struct stage *stage, struct message *m)
{
	if (io->left)
		TRY(stage_in(stage, io, io->left));

	struct io src = io_over(stage->bytes, stage->len, 0);

	src.beyond = io->left - stage->len;
	do
		guest_io_advance(io, TRY(transfer(s, POLLOUT, m, &src)));
	while (src.left);
	return 0;
}

static long send_stream(struct socket *s, struct guest_io *io, struct message *m, bool resumable)
{
	SCOPED(stage) struct stage stage = { 0 };

	if (resumable && io->task->restart.done) {
		guest_io_seek(io, MIN(io->task->restart.done, io->left));
		message_drop(m);
	}
	do {
		int result = send_stage(s, io, &stage, m);

		if (result < 0)
			return cut_short(io->task, io->done, result, resumable);
	} while (io->left);
	return (long)io->done;
}

long socket_send(struct socket *s, struct guest_io *io, struct message *m, bool resumable)
{
	if (s->file->flags & O_NONBLOCK)
		m->flags |= MSG_DONTWAIT;
	if (m->control.left)
		TRY(message_take_control(m, io->task, s->family == AF_UNIX));
	if (s->type != SOCK_STREAM)
		return send_datagram(s, io, m);

	long result = send_stream(s, io, m, resumable);

	if (result == -EPIPE && !(m->flags & MSG_NOSIGNAL))
		signal_self(io->task, SIGPIPE);
	return result;
}

/* Receives into one stage. The result may exceed what was stored, under MSG_TRUNC. */
static long receive_stage(struct socket *s, struct guest_io *io, struct stage *stage,
			  struct message *m)
{
	size_t wanted = MIN(io->left, STAGE_MAX);

	if (wanted)
		TRY(stage_out(stage, io, wanted));

	struct io dst = io_over(stage->bytes, stage->len, 0);
	long result = TRY(transfer(s, POLLIN, m, &dst));
	size_t stored = stage->len - dst.left;

	if (stored && TRY(stage_commit(stage, io, stored)) != (ssize_t)stored)
		return -EFAULT;
	return stage->len < wanted && (m->result_flags & MSG_TRUNC) ? -EFAULT : result;
}

static long receive_all(struct socket *s, struct guest_io *io, struct message *m, bool resumable)
{
	SCOPED(stage) struct stage stage = { 0 };
	size_t total = io->left;

	m->done = resumable ? MIN(io->task->restart.done, total) : 0;
	do {
		guest_io_seek(io, m->done);

		long result = receive_stage(s, io, &stage, m);

		if (result <= 0)
			return cut_short(io->task, m->done, result, resumable);
		m->done += result;
	} while (m->done < total && !m->ended);
	return (long)m->done;
}

long socket_receive(struct socket *s, struct guest_io *io, struct message *m, bool resumable)
{
	SCOPED(stage) struct stage stage = { 0 };

	if (s->file->flags & O_NONBLOCK)
		m->flags |= MSG_DONTWAIT;
	if (m->flags & MSG_ERRQUEUE && s->family != AF_UNIX)
		m->flags |= MSG_DONTWAIT;
	if (m->flags & MSG_OOB && s->type == SOCK_STREAM)
		m->flags = (m->flags | MSG_DONTWAIT) & ~MSG_WAITALL;

	long result = s->type == SOCK_STREAM && (m->flags & MSG_WAITALL)
			      ? receive_all(s, io, m, resumable)
			      : receive_stage(s, io, &stage, m);

	if (result >= 0 && m->rights)
		message_give_rights(m, io->task);
	return result;
}
