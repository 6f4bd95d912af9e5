/*
 * Files and mounts in a snapshot (snapshot/object.h).
 *
 * The restorer's config has built a tree of mounts before anything is loaded. Those mounts and
 * their file systems are *given*: a snapshot names them and never replaces them, so that a host
 * file is found again by its path, under the restorer's flags and masks.
 */
#pragma once

#include "sentry/snapshot/object.h"
#include "sentry/vfs/file.h"

struct fdtable;
struct pid;

/* What the restorer's config gives. */
struct restorer {
	struct mount_ns *mounts;
	struct fdtable *streams; /* the descriptors that a fresh init would have */
	bool administers;        /* its init has CAP_SYS_ADMIN, and so could change any mount */
	bool overrides_modes;    /* its init has CAP_DAC_OVERRIDE */
};

/* Takes references of its own. */
MUST_USE int restorer_set(struct loader *l, const struct restorer *given);
const struct restorer *restorer_of(const struct loader *l);

/* At the end of boot: the mounts so far are the given ones. */
MUST_USE int mount_ns_give(struct mount_ns *ns);

extern const struct object_type fdtable_object, fs_context_object, mount_ns_object;
extern const struct object_type landlock_domain_object;

/* Bases, for load_ref(). Each function picks the type, and accepts NULL. */
extern const struct object_type file_object, mappable_object, inode_object, dentry_object;
extern const struct object_type superblock_object, mount_object;
void save_file(struct saver *s, const struct file *f);
void save_superblock(struct saver *s, const struct superblock *sb);
void save_mount(struct saver *s, const struct mount *m);

/* These two yield. An inode that cannot be found again is saved as none. */
void save_inode(struct saver *s, struct inode *inode);
void save_dentry(struct saver *s, struct dentry *d);

/* What a mappable's `save` has referred to. Borrowed. */
static inline struct mappable *load_mappable(struct loader *l)
{
	return load_ref(l, &mappable_object);
}

/* The result is borrowed. */
void save_path(struct saver *s, const struct path *path);
MUST_USE int load_path(struct loader *l, struct path *ret);

/*
 * For a type of open file. Its record starts with file_save_head() and its body with
 * file_save_body(). file_load_head() gives a file with no ops, for `create` to open.
 */
#define FILE_OBJECT(type_name, save_op, create_op, ...)                                            \
	{                                                                                          \
		.name = type_name, .base = &file_object, .save = save_op, .create = create_op,     \
		__VA_ARGS__                                                                        \
	}
#define PLAIN_FILE_OBJECT(type_name, save_op, create_op)                                           \
	FILE_OBJECT(type_name, save_op, create_op, .fill = file_fill, .finish = file_finish)
void file_save_head(struct saver *s, const struct file *f);
int file_save_body(struct saver *s, const struct file *f);
MUST_USE int file_load_head(struct loader *l, struct file **ret);

/* For a file that is not opened again: whether the restorer's rules would let it be. Yields. */
MUST_USE int file_check_allowed(struct loader *l, const struct file *f);

int file_fill(struct loader *l, void *file);
int file_finish(struct loader *l, void *file);

/* The same as file_load_head(), for a file on a pseudo inode of this kind. */
MUST_USE int file_load_pseudo(struct loader *l, enum pseudo_fs kind, struct file **ret);

/* And for one from file_anonymous(), which gets its ops and a zeroed block as its `data`. */
MUST_USE int file_load_anonymous(struct loader *l, const struct file_ops *ops, size_t size,
				 struct file **ret);

/* For a file that has no state of its own: it is opened again. */
extern const struct object_type opened_file_object;
extern const struct object_type file_mapping_object;

/* The locks of a file or a descriptor table on the inode of `f`. */
void locks_save(struct saver *s, const struct file *f, const void *owner);
MUST_USE int locks_load(struct loader *l, struct file *f, const void *owner);
void dnotify_save(struct saver *s, const struct file *f, const struct fdtable *table, int fd);
MUST_USE int dnotify_load(struct loader *l, struct file *f, const struct fdtable *table, int fd);

/* A process that is remembered; one of another container is forgotten. The kernel defines both. */
void save_pid(struct saver *s, const struct pid *pid);
struct pid *load_pid(struct loader *l); /* borrowed, or NULL */

/* Those of the container that is being restored. The kernel defines this too. */
struct users *loader_users(const struct loader *l);
