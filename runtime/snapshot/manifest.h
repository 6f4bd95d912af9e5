/*
 * A snapshot's folder (docs/snapshot-format.md), for this directory only. The manifest names the
 * other files by a generation of their own, so putting it in place is what makes a snapshot.
 */
#pragma once

#include "lib/json.h"

#define MANIFEST_NAME "redoubt-snapshot.json"
#define PART_PREFIX "redoubt-part."

enum {
	SNAPSHOT_VERSION = 1,
	SNAPSHOT_FILES_MAX = 8192,
	ATTACHMENTS_MAX = 16,
	ATTACHMENT_SIZE_MAX = 1 << 20,
};

struct part {
	const char *name; /* of an attachment */
	uint64_t size;
	uint32_t crc32;
};

struct manifest {
	uint32_t version, generation;
	uid_t owner;                /* of the file that it was loaded from */
	bool unchecked;             /* only the first file and the attachments have checksums */
	LIST_OF(struct part) files; /* the Sentry's: the objects, and then bulk data */
	LIST_OF(struct part) attachments;
};

/* Each leaves a message. This gives a descriptor for reading, or -ENOENT if there is no such name.
 */
MUST_USE int folder_open_file(struct arena *a, int dir, const char *name);
MUST_USE int manifest_load(struct arena *a, int dir, struct manifest *ret);
MUST_USE int manifest_publish(struct arena *a, int dir, const struct manifest *m, bool durable);

/* `part` is in one of the manifest's lists. */
const char *part_file_name(struct arena *a, const struct manifest *m, const struct part *part);

/* Of the first `size` bytes. A bare errno; -ENODATA if there are fewer. */
MUST_USE int file_crc32(int fd, uint64_t size, uint32_t *ret);
