/* What the files whose bytes are in a host file have in common. */
#pragma once

#include "sentry/host/fd.h"
#include "sentry/vfs/file.h"

/* Each yields, and advances the cursor. An `offset` of -1 is the descriptor's own. */
MUST_USE ssize_t hostio_read(int fd, struct io *dst, off_t offset, int flags);
MUST_USE ssize_t hostio_write(int fd, struct io *src, off_t offset, int flags);

/* Copies what changes in a file's life, apart from its mode and owner. */
void hostio_take_stat(struct attr *attr, const struct stat *st);

/* Drops cached names until the Sentry has descriptors to spare, or none is left to drop. */
void hostio_make_room(void);
