/* The names in a directory, for the Sentry's own walks over a tree. */
#pragma once

#include "sentry/vfs/mount.h"

/* All zeroes is empty. */
struct name_list {
	char **at;
	size_t count, capacity;
	size_t taken;
};

MUST_USE int name_list_add(struct name_list *list, const char *name);

/* Adds a directory's names, without "." and "..". Yields. */
MUST_USE int name_list_read(struct name_list *list, const struct path *dir);

/* Each different name in sorted order, and then NULL. Nothing may be added after the first. */
const char *name_list_next(struct name_list *list);

void name_list_drop(struct name_list *list); /* and empties it */
