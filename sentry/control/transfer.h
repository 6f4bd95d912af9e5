/*
 * Moving trees in and out of a sandbox, and listing what it has changed.
 *
 * CONTROL_TRANSFER brings a SOCK_SEQPACKET socket on which *records* travel, one to a message. The
 * runtime's first record is the request, and the Sentry's last is always TRANSFER_END.
 *
 *   TRANSFER_OUT   the Sentry sends a tree
 *   TRANSFER_IN    the runtime sends a tree
 *   TRANSFER_DIFF  the Sentry sends changes
 *
 * A tree is one item. An item is a LINK or a SPECIAL; or a FILE, its DATA and LEAVE; or a
 * DIRECTORY, its items and LEAVE. Names are single components and the receiver ignores the first,
 * so a sender cannot say where its tree goes.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "lib/reader.h"
#include "lib/writer.h"

enum {
	TRANSFER_MAX_DATA = 64 * 1024,
	TRANSFER_MAX_RECORD = TRANSFER_MAX_DATA + 1024,
	TRANSFER_MAX_DEPTH = 200,
	TRANSFER_MODES = ACCESSPERMS | S_ISVTX, /* no copy is set-id */
};

enum transfer_kind {
	/* `text` is a path in the guest, or empty. */
	TRANSFER_OUT = 1,
	TRANSFER_IN, /* `name` is the tree's in a directory that is there, or "." to merge them */
	TRANSFER_DIFF,

	TRANSFER_DIRECTORY,
	TRANSFER_FILE,    /* `number` is its size */
	TRANSFER_LINK,    /* `text` is its target */
	TRANSFER_SPECIAL, /* what has no contents to copy, such as a device */
	TRANSFER_DATA,    /* `number` is the offset of `data`; what is never sent is a hole */
	TRANSFER_LEAVE,
	TRANSFER_CHANGE, /* `name` is "A", "C" or "D", and `text` the path */
	TRANSFER_END,    /* `number` is 0, or a negative errno that `text` explains */
};

/* In a record that is written, a NULL string is an empty one. */
struct transfer_record {
	struct transfer_head {
		uint32_t kind, mode;
		int64_t number, mtime_sec, mtime_nsec;
	} head;
	const char *name, *text;
	struct reader data;
};

void transfer_encode(struct writer *w, const struct transfer_record *record);

/* Checks all that one record can show, and clears other modes. The result points into `bytes`. */
MUST_USE int transfer_decode(struct reader bytes, struct transfer_record *ret);

/* The head of an item, by the type in `mode`. */
struct transfer_head transfer_item(mode_t mode, int64_t size, int64_t sec, int64_t nsec);

/* Whether `data` lies within a file that was announced by `file`. */
bool transfer_data_fits(const struct transfer_head *file, const struct transfer_record *data);
