/* The types that this layer's files have in a snapshot (vfs/objects.h). */
#pragma once

#include "sentry/fs/byteq.h"
#include "sentry/vfs/fs_objects.h"

extern const struct object_type tmpfs_object, nameless_inode_object, goferfs_object, overlay_object;
extern const struct object_type stream_object, pipe_end_object, epoll_object, eventfd_object;
extern const struct object_type aio_object;

/* A file that has lost its last name comes back as a private copy in memory. */
extern const struct object_type copied_inode_object;

/* The bytes of a regular file in a tmpfs. Both yield. */
MUST_USE int tmpfs_save_contents(struct saver *s, struct inode *inode);
MUST_USE int tmpfs_load_contents(struct loader *l, struct inode *inode);

/* Has a file system saved though nothing refers to it, if it holds what the host does not. */
void goferfs_save_if_needed(struct saver *s, struct superblock *sb);

void byteq_save(struct saver *s, const struct byteq *q);
MUST_USE int byteq_load(struct loader *l, struct byteq *q);
