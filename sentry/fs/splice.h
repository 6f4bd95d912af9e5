/*
 * Moving bytes from one file to another without passing them through the guest. They are copied,
 * never shared, and none leaves its source before the destination has
 * taken it. All of these sleep, and make Linux's checks in Linux's order.
 */
#pragma once

#include "sentry/vfs/file.h"

struct splice_end {
	struct file *file;
	int64_t pos; /* advanced past the bytes that moved, unless it is IO_FILE_POS */
};

/* `nonblock` is about the pipes only. */
MUST_USE ssize_t splice_files(struct splice_end *in, struct splice_end *out, size_t len,
			      bool nonblock);
MUST_USE ssize_t splice_tee(struct file *in, struct file *out, size_t len, bool nonblock);
MUST_USE ssize_t splice_send(struct splice_end *in, struct file *out, size_t len);

/* One of ours, or one of the host's. */
static inline bool file_is_pipe(const struct file *f)
{
	return S_ISFIFO(f->inode->attr.mode);
}
