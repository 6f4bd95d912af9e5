/*
 * Host descriptors, and the calls that the Sentry may make on them. Each open descriptor is charged
 * to one budget, which is below the host's limit; running out is -ENFILE. These functions know
 * nothing of the kernel lock: wrap one that can block in UNLOCKED().
 */
#pragma once

#include <sys/stat.h>
#include <sys/statfs.h>

#include "lib/budget.h"

enum {
	HOST_FDS_PER_MESSAGE = 64,
	HOST_FD_LIMIT = 1 << 17,
};

struct host_fds_payer {
	struct budget *share;
	uint64_t process;
};

/* Sizes the budget and the descriptor table. Before any other thread or stub exists. */
MUST_USE int host_fds_init(void);

/*
 * What the calling thread opens from now on counts in `share` too, until it is closed; NULL is
 * none. A share may hold three times as many as are free, so it never takes the last from the
 * others. Its `limit` is not used.
 *
 * The last descriptors are a reserve, of which one `process` may hold a third as many as it leaves.
 * That is any number that is never reused, or 0 for the Sentry itself. Returns who paid before.
 */
struct host_fds_payer host_fds_charge_to(struct budget *share, uint64_t process);

/* How many more this thread may open. A cache of descriptors shrinks when this runs low. */
size_t host_fds_left(void);

/*
 * Growing a table that is shared waits for an RCU grace period, so it is done ahead of need. The
 * first gives the next size, once, when the table is filling; else 0.
 */
size_t host_fds_plan_table(void);
void host_fds_grow_table(size_t size);

/* Takes over a descriptor that was inherited, so that host_close() may be called on it. */
MUST_USE int host_adopt(int fd);

MUST_USE int host_dup(int fd);
MUST_USE int host_replace(int fd, int target); /* dup2 onto a descriptor of ours */
MUST_USE int host_memfd(const char *name, off_t size);
void host_close(int fd);

/*
 * Of the runtime, for which a few descriptors are kept. Beyond those its callers are hung up on.
 * After any error but -EAGAIN a caller may still be waiting.
 */
MUST_USE int host_accept(int listener);

static inline void host_fd_drop(const int *fd)
{
	if (*fd >= 0)
		host_close(*fd);
}

/* An offset of -1 is the descriptor's own; `flags` are RWF_ bits. */
MUST_USE ssize_t host_read(int fd, void *buffer, size_t len, off_t offset, int flags);
MUST_USE ssize_t host_write(int fd, const void *buffer, size_t len, off_t offset, int flags);

MUST_USE off_t host_seek(int fd, off_t offset, int whence);
MUST_USE int host_stat(int fd, struct stat *ret);
MUST_USE int host_statfs(int fd, struct statfs *ret);
MUST_USE int host_truncate(int fd, off_t size);
MUST_USE int host_allocate(int fd, int mode, off_t offset, off_t len);
MUST_USE int host_sync(int fd, bool data_only);
MUST_USE int host_status_flags(int fd); /* F_GETFL */
MUST_USE int host_add_seals(int fd, unsigned seals);
MUST_USE int host_bytes_ready(int fd); /* FIONREAD */

/* TCGETS, TCSETS, TCSETSW, TCSETSF, TIOCGWINSZ or TIOCSWINSZ: the filter allows no other. */
MUST_USE int host_terminal(int fd, unsigned request, void *argument);

/* Which of the poll bits hold now. */
uint32_t host_poll(int fd, uint32_t events);

/* Waits at most so long, and says whether a receive would return at once. */
bool host_poll_input(int fd, int milliseconds);

/* Waits until a write would return at once. False if the host cannot tell. */
bool host_await_room(int fd);

/* One message, with descriptors; `flags` may be MSG_DONTWAIT. */
MUST_USE ssize_t host_send(int socket, const void *bytes, size_t len, const int *fds,
			   size_t fd_count, int flags);

/*
 * `*fd_count` is the room in `fds` before and the number received after. A message that does not
 * fit is -EMSGSIZE, and one whose descriptors cannot be charged is -ENFILE; both are consumed.
 */
MUST_USE ssize_t host_receive(int socket, void *bytes, size_t capacity, int *fds, size_t *fd_count,
			      int flags);
