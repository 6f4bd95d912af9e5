/* What the files whose bytes are in a host file have in common. */
#pragma once

#include "sentry/host/fd.h"
#include "sentry/vfs/file.h"

/* Each yields, and advances the cursor. An `offset` of -1 is the descriptor's own. */
MUST_USE ssize_t hostio_read(int fd, struct io *dst, off_t offset, int flags);
MUST_USE ssize_t hostio_write(int fd, struct io *src, off_t offset, int flags);

/*
 * Before the Sentry fills part of a file in the host's memory. The host counts a page against
 * whoever brings it in, and the Sentry is outside the cgroup of a pod's member. So the member's
 * gofer does that, and then this yields. A lack of space is left for the write to find.
 *
 * `*paid` is where the file's last payment ended. It spares small appends a request.
 */
MUST_USE int hostio_prepay(int fd, int64_t offset, int64_t len, int64_t *paid);

/* Copies what changes in a file's life, apart from its mode and owner. */
void hostio_take_stat(struct attr *attr, const struct stat *st);

/* Drops cached names until the Sentry has descriptors to spare, or none is left to drop. */
void hostio_make_room(void);

/* For a descriptor whose close may wait for a server. Does not yield. */
void hostio_close_later(int fd);

/*
 * The same, for one whose close hands data to the server, which the guest may count on. Between the
 * other two, the calling thread keeps it for hostio_finish_closes(), which yields.
 */
void hostio_close_soon(int fd);
void hostio_gather_closes(void);
void hostio_finish_closes(void);
