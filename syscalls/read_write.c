/* read, write and their kin: staging the guest's buffers, a chunk at a time. */
#include "syscalls/read_write.h"

#include <sys/uio.h>

#include "sentry/abi/file.h"
#include "sentry/kernel/task.h"
#include "syscalls/path.h"

struct transfer {
	struct file *file;
	int64_t pos;    /* of the first byte, or IO_FILE_POS */
	unsigned flags; /* IO_ bits */
	struct guest_io *guest;
	struct stage *stage;
	bool more; /* after a chunk: whether to go on */
};

static size_t chunk_limit(const struct transfer *x)
{
	if (x->file->ops->per_vector && x->guest->left)
		return guest_io_piece(x->guest).len;
	return x->guest->left;
}

static struct io staged_io(const struct transfer *x)
{
	int64_t pos = x->pos == IO_FILE_POS ? IO_FILE_POS : x->pos + (int64_t)x->guest->done;
	struct io io = io_over(x->stage->bytes, x->stage->len, pos);

	io.flags = x->flags;
	io.beyond = chunk_limit(x) - x->stage->len;
	return io;
}

/* A bad buffer goes unnoticed when there is nothing to put in it. */
static ssize_t read_into_nothing(const struct transfer *x)
{
	struct file *f = x->file;
	char byte;

	if (!f->waitq && file_is_positioned(f))
		return TRY(file_pread(f, &byte, 1, x->pos == IO_FILE_POS ? f->pos : x->pos))
			       ? -EFAULT
			       : 0;
	return (f->flags & O_NONBLOCK) && !file_poll(f, POLLIN) ? -EAGAIN : -EFAULT;
}

static ssize_t read_chunk(struct transfer *x)
{
	struct file *f = x->file;
	int err = stage_out(x->stage, x->guest, chunk_limit(x));

	if (err < 0)
		return err == -EFAULT && !x->guest->done ? read_into_nothing(x) : err;
	struct io io = staged_io(x);
	ssize_t done = TRY(file_read_wait(f, &io));

	x->more = !io.left && (file_is_positioned(f) || f->ops->per_vector);
	return done ? stage_commit(x->stage, x->guest, (size_t)done) : 0;
}

static ssize_t write_chunk(struct transfer *x)
{
	if (x->file->ops->discards) {
		guest_io_advance(x->guest, x->guest->left);
		return 0;
	}
	TRY(stage_in(x->stage, x->guest, chunk_limit(x)));
	struct io io = staged_io(x);
	ssize_t done;

	do {
		done = TRY(file_write_some(x->file, &io));
		guest_io_advance(x->guest, (size_t)done);
	} while (done && io.left && file_write_continues(x->file, &io));
	x->more = !io.left;
	return done;
}

static int io_flags_of(const struct file *f, unsigned rwf)
{
	const unsigned both_appends = RWF_APPEND | ABI_RWF_NOAPPEND;

	if (rwf & ~(RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_NOWAIT | both_appends))
		return -EOPNOTSUPP;
	if ((rwf & both_appends) == both_appends)
		return -EINVAL;
	/* We cannot tell whether the host would wait for a disk. */
	if ((rwf & RWF_NOWAIT) && inode_is_regular(f->inode))
		return -EOPNOTSUPP;
	return (rwf & RWF_DSYNC ? IO_DSYNC : 0) | (rwf & RWF_SYNC ? IO_SYNC : 0) |
	       (rwf & RWF_NOWAIT ? IO_NONBLOCK : 0) | (rwf & RWF_APPEND ? IO_APPEND : 0) |
	       (rwf & ABI_RWF_NOAPPEND ? IO_NOAPPEND : 0);
}

int transfer_check(const struct file *f, enum io_direction direction, int64_t pos)
{
	if (pos != IO_FILE_POS && !file_is_positioned(f))
		return -ESPIPE;
	return (direction == READING ? f->readable : f->writable) ? 0 : -EBADF;
}

/* Returns what the last chunk did. */
static ssize_t move_chunks(struct file *f, enum io_direction direction, struct guest_io *guest,
			   int64_t pos, unsigned rwf)
{
	SCOPED(stage) struct stage stage = { 0 };
	struct transfer x = { f, pos, TRY(io_flags_of(f, rwf)), guest, &stage };
	ssize_t done;

	TRY(direction == READING ? file_check_readable(f) : file_check_writable(f));
	do
		done = direction == READING ? read_chunk(&x) : write_chunk(&x);
	while (done > 0 && x.more && guest->left && !guest->task->killed);
	return done;
}

long transfer_run(struct file *f, enum io_direction direction, struct guest_io *guest, int64_t pos,
		  unsigned rwf)
{
	ssize_t last = move_chunks(f, direction, guest, pos, rwf);

	return guest->done ? (long)guest->done : last;
}

static long counted(struct process *p, enum io_direction direction, long result)
{
	__auto_type totals = direction == READING ? &p->reads : &p->writes;

	totals->calls++;
	totals->bytes += (uint64_t)MAX(result, 0);
	return result;
}

/* A write that was brought to rest half way carries on where it was. */
static long run_restartable(struct file *f, enum io_direction direction, struct guest_io *guest,
			    int64_t pos, unsigned rwf)
{
	struct restart *restart = &guest->task->restart;

	if (restart->done)
		guest_io_seek(guest, MIN(restart->done, guest->left));
	ssize_t last = move_chunks(f, direction, guest, pos, rwf);

	if (last != -ERESTARTSYS || direction == READING)
		return counted(guest->task->process, direction,
			       guest->done ? (long)guest->done : last);
	restart->done = guest->done;
	return last;
}

static long transfer_single(struct task *t, const struct sys_args *args,
			    enum io_direction direction, int64_t pos)
{
	SCOPED(guest_io) struct guest_io guest = { 0 };

	FILE_ARG(f, ARG_INT(0));
	TRY(transfer_check(f, direction, pos));
	TRY(guest_io_single(&guest, t, ARG_PTR(1), ARG_ULONG(2)));
	return run_restartable(f, direction, &guest, pos, 0);
}

static long transfer_vector(struct task *t, const struct sys_args *args,
			    enum io_direction direction, int64_t pos, unsigned rwf)
{
	SCOPED(guest_io) struct guest_io guest = { 0 };

	if (pos < IO_FILE_POS)
		return -EINVAL;
	FILE_ARG(f, ARG_INT(0));
	TRY(transfer_check(f, direction, pos));
	TRY(guest_io_import(&guest, t, ARG_PTR(1), ARG_UINT(2)));
	return guest.left ? run_restartable(f, direction, &guest, pos, rwf) : 0;
}

SYSCALL(read)
{
	return transfer_single(t, args, READING, IO_FILE_POS);
}

SYSCALL(write)
{
	return transfer_single(t, args, WRITING, IO_FILE_POS);
}

SYSCALL(pread64)
{
	return ARG_LONG(3) < 0 ? -EINVAL : transfer_single(t, args, READING, ARG_LONG(3));
}

SYSCALL(pwrite64)
{
	return ARG_LONG(3) < 0 ? -EINVAL : transfer_single(t, args, WRITING, ARG_LONG(3));
}

SYSCALL(readv)
{
	return transfer_vector(t, args, READING, IO_FILE_POS, 0);
}

SYSCALL(writev)
{
	return transfer_vector(t, args, WRITING, IO_FILE_POS, 0);
}

SYSCALL(preadv)
{
	return ARG_LONG(3) < 0 ? -EINVAL : transfer_vector(t, args, READING, ARG_LONG(3), 0);
}

SYSCALL(pwritev)
{
	return ARG_LONG(3) < 0 ? -EINVAL : transfer_vector(t, args, WRITING, ARG_LONG(3), 0);
}

SYSCALL(preadv2)
{
	return transfer_vector(t, args, READING, ARG_LONG(3), ARG_UINT(5));
}

SYSCALL(pwritev2)
{
	return transfer_vector(t, args, WRITING, ARG_LONG(3), ARG_UINT(5));
}

SYSCALL(lseek)
{
	FILE_ARG(f, ARG_INT(0));
	return file_seek(f, ARG_LONG(1), ARG_INT(2));
}
