/* Moving bytes between a file and the guest's buffers, for read, write and AIO. */
#pragma once

#include "sentry/kernel/copy.h"
#include "sentry/vfs/file.h"

enum io_direction {
	READING,
	WRITING
};

/* -ESPIPE or -EBADF, if the file cannot be used so. `pos` may be IO_FILE_POS. */
MUST_USE int transfer_check(const struct file *f, enum io_direction direction, int64_t pos);

/* Waits as the file's flags and the RWF_ bits say, and returns the count. Yields. */
MUST_USE long transfer_run(struct file *f, enum io_direction direction, struct guest_io *guest,
			   int64_t pos, unsigned rwf);
