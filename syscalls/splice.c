/* sendfile, splice, tee and vmsplice. */
#include "sentry/fs/splice.h"

#include "sentry/kernel/copy.h"
#include "syscalls/path.h"

static int check_flags(unsigned flags)
{
	return flags & ~(SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT)
		       ? -EINVAL
		       : 0;
}

static int position_in(struct task *t, gptr src, struct splice_end *end)
{
	end->pos = IO_FILE_POS;
	if (!src.addr)
		return 0;
	TRY(COPY_IN(t, &end->pos, src));
	return end->pos < 0 ? -EINVAL : 0;
}

static int position_out(struct task *t, gptr dst, const struct splice_end *end)
{
	return dst.addr ? COPY_OUT(t, dst, &end->pos) : 0;
}

SYSCALL(sendfile)
{
	struct splice_end from;

	TRY(position_in(t, ARG_PTR(2), &from));
	FILE_ARG(in, ARG_INT(1));
	from.file = in;
	if (!in->readable)
		return -EBADF;
	if (ARG_ULONG(2) && !file_is_positioned(in))
		return -ESPIPE;
	if (ARG_LONG(3) < 0)
		return -EINVAL;
	FILE_ARG(out, ARG_INT(0));
	ssize_t done = splice_send(&from, out, ARG_ULONG(3));

	TRY(position_out(t, ARG_PTR(2), &from));
	return done;
}

SYSCALL(splice)
{
	if (!ARG_ULONG(4))
		return 0;
	TRY(check_flags(ARG_UINT(5)));
	FILE_ARG(in, ARG_INT(0));
	FILE_ARG(out, ARG_INT(2));
	struct splice_end from = { in }, to = { out };

	if ((ARG_ULONG(1) && file_is_pipe(in)) || (ARG_ULONG(3) && file_is_pipe(out)))
		return -ESPIPE;
	TRY(position_in(t, ARG_PTR(3), &to));
	TRY(position_in(t, ARG_PTR(1), &from));
	ssize_t done = TRY(splice_files(&from, &to, ARG_ULONG(4), ARG_UINT(5) & SPLICE_F_NONBLOCK));

	TRY(position_out(t, ARG_PTR(3), &to));
	TRY(position_out(t, ARG_PTR(1), &from));
	return done;
}

SYSCALL(tee)
{
	TRY(check_flags(ARG_UINT(3)));
	if (!ARG_ULONG(2))
		return 0;
	FILE_ARG(in, ARG_INT(0));
	FILE_ARG(out, ARG_INT(1));
	return splice_tee(in, out, ARG_ULONG(2), ARG_UINT(3) & SPLICE_F_NONBLOCK);
}

static long try_pipe(struct file *f, void *io)
{
	return f->writable ? file_write(f, io) : file_read(f, io);
}

/* Unlike write(), it returns as soon as anything has moved, and O_NONBLOCK is nothing to it. */
static ssize_t splice_memory(struct file *f, struct guest_io *memory, bool nonblock)
{
	SCOPED(stage) struct stage stage = { 0 };

	TRY((f->writable ? stage_in : stage_out)(&stage, memory, memory->left));
	struct io io = io_over(stage.bytes, stage.len, IO_FILE_POS);
	long done = TRY(file_wait(f, f->writable ? POLLOUT : POLLIN, nonblock ? 0 : FOREVER,
				  try_pipe, &io));

	return f->writable || !done ? done : stage_commit(&stage, memory, done);
}

SYSCALL(vmsplice)
{
	SCOPED(guest_io) struct guest_io memory = { 0 };

	TRY(check_flags(ARG_UINT(3)));
	FILE_ARG(f, ARG_INT(0));
	TRY(guest_io_import(&memory, t, ARG_PTR(1), ARG_ULONG(2)));
	if (!memory.left)
		return 0;
	if (!file_is_pipe(f))
		return -EBADF;
	return splice_memory(f, &memory, ARG_UINT(3) & SPLICE_F_NONBLOCK);
}
