/* Saving and loading a whole graph of objects (object.h). Whatever fails leaves a message. */
#pragma once

#include "sentry/snapshot/object.h"

/* Where the files of a snapshot go. `create` yields, and returns a descriptor for host_close(). */
struct file_source {
	int (*create)(void *argument);
	void *argument;
};

MUST_USE int saver_create(struct container *c, struct file_source files, struct saver **ret);
void saver_destroy(struct saver *s);
DEFINE_DROP(saver, saver_destroy)

/* Saves all that save_also() has named, and all that it leads to, in the first file. Yields. */
MUST_USE int saver_run(struct saver *s);

/* The descriptors, which stay the caller's, are of the snapshot's files in order. */
MUST_USE int loader_create(struct container *c, const int *files, size_t count,
			   struct loader **ret);
void loader_destroy(struct loader *l); /* runs every `put` */
DEFINE_DROP(loader, loader_destroy)

/* Runs every `create`, `fill` and `finish`. Yields. */
MUST_USE int loader_run(struct loader *l);

/* For going through the created objects of a type: `*cursor` starts at 0. Borrowed, or NULL. */
void *loader_next(const struct loader *l, const struct object_type *type, size_t *cursor);
