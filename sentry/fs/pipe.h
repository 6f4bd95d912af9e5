/*
 * Pipes and FIFOs. As in Linux, a pipe's capacity is a number of slots of up to a page each, so
 * how much it holds depends on how the bytes were written.
 */
#pragma once

#include "sentry/fs/byteq.h"
#include "sentry/vfs/file.h"
#include "sentry/vfs/user.h"

#define PIPE_MAX_SIZE MIB(1)   /* fs.pipe-max-size */
#define PIPE_SIZE_LIMIT GIB(2) /* with CAP_SYS_RESOURCE */

struct pipe {
	struct byteq bytes;   /* a chunk for each slot in use */
	struct charge slots;  /* its maker's, whoever changes their `amount` */
	struct charge filled; /* the same, for those in use */
	size_t readers, writers;
	uint64_t read_opens, write_opens; /* ever, so that open() sees a peer that came and went */
	struct waitq waitq;
	/* Held while a splice yields, to keep the bytes or the room that it has found. */
	struct mutex reading, writing;
};

/* An open file's hold on a pipe, which lasts as long as it has one. */
struct pipe_end {
	struct pipe *pipe;
	uint64_t quiet_until; /* no POLLHUP while the pipe's `write_opens` is this */
};

/* Makes `f` an end of the pipe on its inode, which the first end brings into being. */
MUST_USE int pipe_attach(struct file *f, struct users *users);

/* The read end, then the write end. `flags` may be O_NONBLOCK and O_DIRECT. */
MUST_USE int pipe_create(unsigned flags, const struct cred *cred, struct file *ret[2]);

/* The driver for every FIFO. Sleeps until there is a peer. */
MUST_USE int fifo_open(struct file *f);

/* Borrowed from the file; NULL if it is not one of our pipes. */
struct pipe *pipe_of(const struct file *f);

/* Whether its maker's quota has room for so many more slots in use. */
bool pipe_may_fill(const struct pipe *p, size_t slots);

static inline size_t pipe_free_slots(const struct pipe *p)
{
	return p->slots.amount - MIN(p->slots.amount, p->bytes.chunks);
}

/* Drops bytes from the front, and wakes writers if that frees a slot in a full pipe. */
void pipe_consume(struct pipe *p, size_t len);

/* 0 if there is a free slot, -EAGAIN if not, or -EPIPE. */
MUST_USE int pipe_check_room(const struct pipe *p);
