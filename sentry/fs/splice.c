#include "sentry/fs/splice.h"

#include <signal.h>

#include "lib/log.h"
#include "sentry/fs/pipe.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/caller.h"

#define COPY_CHUNK KIB(128)

struct transfer {
	struct splice_end *in, *out;
	size_t len;
	bool nonblock;
	bool keep;            /* tee: the source keeps the bytes */
	struct file *blocker; /* which end an attempt's -EAGAIN is about */
};

typedef ssize_t attempt_fn(struct transfer *x);

static ssize_t try_end(struct transfer *x, struct splice_end *end, void *buffer, size_t len)
{
	struct io io = io_over(buffer, len, end->pos);

	io.flags = IO_NONBLOCK;
	x->blocker = end->file;
	ssize_t done = TRY(end == x->in ? file_read(end->file, &io) : file_write(end->file, &io));

	end->pos = io.pos;
	return done;
}

/* 1 if the source, a pipe, has bytes; 0 if it never will. */
static int find_bytes(struct transfer *x)
{
	const struct pipe *p = pipe_of(x->in->file);

	x->blocker = x->in->file;
	return p->bytes.length ? 1 : p->writers ? -EAGAIN : 0;
}

static int find_room(struct transfer *x)
{
	int error = pipe_check_room(pipe_of(x->out->file));

	x->blocker = x->out->file;
	if (error == -EPIPE)
		caller_raise(SIGPIPE);
	return error;
}

static ssize_t copy_slots(const struct pipe *from, struct pipe *to, size_t len)
{
	const struct byteq_chunk *slot = from->bytes.first;
	size_t done = 0;

	for (; slot && done < len && pipe_free_slots(to); slot = byteq_chunk_next(slot)) {
		struct reader bytes = byteq_chunk_bytes(slot);
		size_t part = MIN(bytes.left, len - done);
		bool packet = byteq_chunk_kind(slot) == BYTEQ_PACKET;

		if (!pipe_may_fill(to, 1) || byteq_push(&to->bytes, bytes.at, part,
							packet ? BYTEQ_PACKET : BYTEQ_CLOSED) < 0)
			break;
		done += part;
	}
	return done ? (ssize_t)done : -ENOMEM;
}

static ssize_t pipe_to_pipe(struct transfer *x)
{
	struct pipe *from = pipe_of(x->in->file), *to = pipe_of(x->out->file);

	HOLD(&from->reading);
	HOLD(&to->writing);
	if (!TRY(find_bytes(x)))
		return 0;
	TRY(find_room(x));
	ssize_t done = TRY(copy_slots(from, to, x->len));

	if (!x->keep)
		pipe_consume(from, done);
	waitq_wake(&to->waitq, POLL_READABLE);
	return done;
}

static ssize_t pipe_to_file(struct transfer *x)
{
	struct pipe *p = pipe_of(x->in->file);

	HOLD(&p->reading);
	if (!TRY(find_bytes(x)))
		return 0;
	size_t len = MIN(MIN(x->len, p->bytes.length), IO_MAX_CHUNK);
	SCOPED(heap) void *buffer = heap_buffer(len);

	if (!buffer)
		return -ENOMEM;
	byteq_peek(&p->bytes, 0, buffer, len);
	ssize_t done = TRY(try_end(x, x->out, buffer, len));

	pipe_consume(p, done);
	return done;
}

static ssize_t file_to_pipe(struct transfer *x)
{
	struct pipe *p = pipe_of(x->out->file);

	HOLD(&p->writing);
	TRY(find_room(x));
	size_t slots = pipe_free_slots(p);

	while (slots && !pipe_may_fill(p, slots))
		slots /= 2;
	size_t len = MIN(MIN(x->len, slots * BYTEQ_CHUNK), IO_MAX_CHUNK);
	SCOPED(heap) void *buffer = slots ? heap_buffer(len) : NULL;

	if (!buffer)
		return -ENOMEM;
	ssize_t done = TRY(try_end(x, x->in, buffer, len));

	TRY(byteq_append(&p->bytes, buffer, done));
	if (done)
		waitq_wake(&p->waitq, POLL_READABLE);
	return done;
}

/* The source has an explicit position, so what the destination leaves can be read again. */
static ssize_t file_to_file(struct transfer *x)
{
	size_t len = MIN(x->len, COPY_CHUNK);
	SCOPED(heap) void *buffer = heap_buffer(len);
	int64_t start = x->in->pos;

	if (!buffer)
		return -ENOMEM;
	len = TRY(try_end(x, x->in, buffer, len));
	ssize_t done = len ? try_end(x, x->out, buffer, len) : 0;

	x->in->pos = start + MAX(done, 0);
	return done;
}

/* A host's pipe cannot be looked into, so the destination must be one that never waits. */
static ssize_t host_pipe_to_file(struct transfer *x)
{
	size_t len = MIN(x->len, COPY_CHUNK);
	SCOPED(heap) void *buffer = heap_buffer(len);

	if (x->out->file->waitq) {
		log_unsupported("splice from a pipe of the host's to a file that can block");
		return -EINVAL;
	}
	if (!buffer)
		return -ENOMEM;
	len = TRY(try_end(x, x->in, buffer, len));
	return len ? try_end(x, x->out, buffer, len) : 0;
}

static int64_t watch_end(const struct transfer *x, struct file *f, uint32_t events,
			 struct waiter *w)
{
	if (!f->waitq)
		return 0;
	waiter_subscribe(w, f->waitq, events | POLLERR | POLLHUP);
	return file_deadline(f, events, x->nonblock && file_is_pipe(f));
}

/* As file_wait(), for whichever end is in the way. */
static ssize_t run(struct transfer *x, attempt_fn *attempt)
{
	SCOPED(waiter) struct waiter for_bytes = { 0 };
	SCOPED(waiter) struct waiter for_room = { 0 };
	int64_t in_deadline = watch_end(x, x->in->file, POLLIN, &for_bytes);
	int64_t out_deadline = watch_end(x, x->out->file, POLLOUT, &for_room);
	ssize_t done;

	while ((done = attempt(x)) == -EAGAIN) {
		int64_t deadline = x->blocker == x->in->file ? in_deadline : out_deadline;
		int slept = deadline ? sleep_interruptible(deadline) : -ETIMEDOUT;

		if (slept < 0)
			return slept == -ETIMEDOUT ? -EAGAIN : slept;
	}
	return done;
}

/* Goes on until the length or the end of the source, or with `once` until anything has moved. */
static ssize_t copy_from_position(struct transfer *x, bool once)
{
	const struct sleeper *self = sleeper_current();
	bool own_position = x->in->pos == IO_FILE_POS;
	ssize_t total = 0, done;

	if (own_position)
		x->in->pos = x->in->file->pos;
	do {
		done = run(x, file_to_file);
		total += MAX(done, 0);
		x->len -= MAX(done, 0);
	} while (done > 0 && x->len && !once && !self->interrupted && !self->killed);
	if (own_position && total)
		x->in->file->pos = x->in->pos;
	return total ?: done;
}

static int check_modes(const struct file *in, const struct file *out)
{
	return in->readable && out->writable ? 0 : -EBADF;
}

/* Descriptors such as eventfd's deal in records, not in a stream of bytes. */
static bool carries_bytes(const struct file *f)
{
	mode_t mode = f->inode->attr.mode;

	return f->inode->sb != superblock_pseudo(PSEUDO_ANON) &&
	       (S_ISREG(mode) || S_ISCHR(mode) || S_ISSOCK(mode) || S_ISFIFO(mode));
}

static int check_positions(const struct transfer *x)
{
	const struct file *in = x->in->file, *out = x->out->file;

	if ((x->in->pos != IO_FILE_POS && !file_is_positioned(in)) ||
	    (x->out->pos != IO_FILE_POS && !file_is_positioned(out)))
		return -EINVAL;
	return out->flags & O_APPEND && !file_is_pipe(out) ? -EINVAL : 0;
}

static int check_kinds(const struct file *in, const struct file *out)
{
	return carries_bytes(in) && in->ops->read && carries_bytes(out) && out->ops->write
		       ? 0
		       : -EINVAL;
}

static ssize_t between_pipes(struct transfer *x)
{
	if (pipe_of(x->in->file) == pipe_of(x->out->file))
		return -EINVAL;
	x->nonblock |= (x->in->file->flags | x->out->file->flags) & O_NONBLOCK;
	return run(x, pipe_to_pipe);
}

ssize_t splice_files(struct splice_end *in, struct splice_end *out, size_t len, bool nonblock)
{
	struct transfer x = { in, out, len, nonblock };

	TRY(check_modes(in->file, out->file));
	TRY(check_positions(&x));
	TRY(check_kinds(in->file, out->file));
	if (pipe_of(in->file))
		return pipe_of(out->file) ? between_pipes(&x) : run(&x, pipe_to_file);
	if (pipe_of(out->file))
		return run(&x, file_to_pipe);
	if (file_is_pipe(in->file))
		return run(&x, host_pipe_to_file);
	if (file_is_pipe(out->file) && file_is_positioned(in->file))
		return copy_from_position(&x, true);
	return -EINVAL;
}

ssize_t splice_tee(struct file *in, struct file *out, size_t len, bool nonblock)
{
	struct splice_end from = { in }, to = { out };

	TRY(check_modes(in, out));
	if (!pipe_of(in) || !pipe_of(out))
		return -EINVAL;
	return between_pipes(&(struct transfer){ &from, &to, len, nonblock, .keep = true });
}

ssize_t splice_send(struct splice_end *in, struct file *out, size_t len)
{
	struct splice_end to = { out, IO_FILE_POS };
	struct transfer x = { in, &to, MIN(len, IO_MAX_TOTAL) };

	TRY(check_modes(in->file, out));
	TRY(check_positions(&x));
	if (file_is_pipe(in->file) || (!pipe_of(out) && !file_is_positioned(in->file)))
		return -EINVAL;
	if (!len)
		return 0;
	TRY(check_kinds(in->file, out));
	return pipe_of(out) ? run(&x, file_to_pipe) : copy_from_position(&x, false);
}
