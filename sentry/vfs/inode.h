/*
 * Inodes and superblocks: what a file system implements. It embeds each in a structure of its own.
 *
 * The VFS checks permissions, types and mount flags before it calls an op, and keeps timestamps,
 * modes and owners up to date in `attr`; the file system keeps `nlink`, `size` and `blocks`. Ops
 * may yield, except the destructors. Those that change a directory run under its mutex.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "sentry/sync/mutex.h"
#include "sentry/vfs/audit.h"
#include "sentry/vfs/cred.h"

struct dentry;
struct file;
struct inode;
struct mount;
struct object_type;
struct path;
struct superblock;
struct writer;

struct attr {
	uint64_t ino;
	dev_t dev, rdev;
	mode_t mode;
	uint32_t nlink;
	uid_t uid;
	gid_t gid;
	int64_t size, blocks; /* blocks of 512 bytes */
	uint32_t blksize;
	struct abi_timespec atime, mtime, ctime, btime; /* a btime of zero is unknown */
};

enum attr_mask {
	ATTR_MODE = 1 << 0,
	ATTR_UID = 1 << 1,
	ATTR_GID = 1 << 2,
	ATTR_SIZE = 1 << 3,
	ATTR_ATIME = 1 << 4,
	ATTR_MTIME = 1 << 5,
	ATTR_ATIME_NOW = 1 << 6, /* with ATTR_ATIME: the time given is the present */
	ATTR_MTIME_NOW = 1 << 7,
};

struct attr_change {
	unsigned mask;
	mode_t mode; /* permission bits only */
	uid_t uid;
	gid_t gid;
	int64_t size;
	struct abi_timespec atime, mtime;
	struct file *file; /* of ftruncate or O_TRUNC, or NULL */
};

/* An inode to make. The umask and a set-group-id directory are already applied. */
struct inode_spec {
	mode_t mode; /* with the type */
	uid_t uid;
	gid_t gid;
	dev_t rdev;
	const char *target; /* of a symbolic link */
	bool will_open;     /* a hint: an open with `open_flags` follows */
	unsigned open_flags;
};

enum may {
	MAY_EXEC = 1,
	MAY_WRITE = 2,
	MAY_READ = 4,
};

/*
 * As a lookup's `rest`, this very pointer says that `create` follows a miss. A file system whose
 * `create` reports EEXIST itself may then answer -ENOENT unasked, if that never revalidates.
 */
extern const char LOOKUP_REST_CREATING[];

/* Every op is optional but `lookup` on a directory. A missing change is EPERM. */
struct inode_ops {
	/*
	 * Finds d->name in d->parent->inode: a reference, or -ENOENT. `rest` is the text of the
	 * path after this component ("" at the end), for dentry_prime(). May set d->stamp.
	 */
	int (*lookup)(struct dentry *d, const char *rest, struct inode **ret);
	/*
	 * Of the parent: whether its cached child, positive or negative, still holds. If not,
	 * `lookup` runs again, and the dentry survives if that finds the same inode.
	 */
	bool (*revalidate)(struct dentry *d);
	/* Of the parent; `d` is negative and `spec` is of any type. */
	int (*create)(struct dentry *d, const struct inode_spec *spec, struct inode **ret);
	int (*link)(struct dentry *d, struct dentry *existing);
	int (*remove)(struct dentry *d); /* unlink or rmdir, which checks ENOTEMPTY */
	/* Of `from`'s parent; `to` may be negative, and `flags` are RENAME_ bits. */
	int (*rename)(struct dentry *from, struct dentry *to, unsigned flags);
	int (*tmpfile)(struct dentry *dir, const struct inode_spec *spec, struct inode **ret);

	/* Sets f->ops, and f->data and f->waitq if need be. For regular files and directories. */
	int (*open)(struct file *f);
	/* Brings `attr` up to date, before stat and before access is refused. */
	int (*refresh)(struct dentry *d);
	/* Does what storing into `attr` would not, or refuses. Without it, a size is ignored. */
	int (*setattr)(struct dentry *d, const struct attr_change *change);
	/* Replaces inode_mode_permission(). `may` holds MAY_ bits. */
	int (*permission)(struct inode *inode, const struct cred *cred, unsigned may);
	/* The target's length; it is cut at `size` and not terminated. */
	ssize_t (*readlink)(struct dentry *d, char *buffer, size_t size);
	/* A magic link leads straight to a path, whatever `readlink` shows. */
	int (*jump)(struct dentry *d, struct path *ret);

	/* Names are whole ("user.x") and a `size` of 0 asks for the length. EOPNOTSUPP. */
	ssize_t (*getxattr)(struct dentry *d, const char *name, void *value, size_t size);
	ssize_t (*listxattr)(struct dentry *d, char *names, size_t size);
	int (*setxattr)(struct dentry *d, const char *name, const void *value, size_t size,
			int flags);
	int (*removexattr)(struct dentry *d, const char *name);

	/* For changes made outside the sandbox: a watch is about to be set; the last one is gone.
	 */
	int (*watch)(struct inode *inode, uid_t watcher);
	void (*unwatch)(struct inode *inode); /* does not yield */

	/* For a snapshot (fs_objects.h): the inode's type, unless it is found by its name. */
	const struct object_type *(*object)(struct inode *inode);
	/* Of the parent: the type of its names, if they cannot just be looked up again. */
	const struct object_type *entry_object;
	/* Makes a name on the host stand for a device of the guest's again. */
	void (*make_device)(struct inode *inode, mode_t type, dev_t rdev);

	/* Frees the containing structure. Without it the inode itself is a heap block. */
	void (*destroy)(struct inode *inode);
};

struct inode {
	struct ref ref;
	const struct inode_ops *ops;
	struct superblock *sb;
	struct attr attr;
	/* The pipe of an open FIFO, or the socket bound here. Borrowed: its owner clears it. */
	void *attached;
	/*
	 * If other file systems have inodes for the same file, the one that holds `attached` and
	 * `locks` for them all, and that shared futexes meet on. The file system's reference.
	 */
	struct inode *common;

	uint16_t alias; /* the place in the rules of another name of it, which is denied; or 0 */
	/* In the common one: writers that may put back the set-id bits that the host takes away. */
	unsigned set_id_keepers;

	/* The rest is the VFS's own. */
	struct mutex lock;             /* for a directory's names, and inode_attr_lock() */
	unsigned flags;                /* FS_NODUMP_FL and FS_NOATIME_FL */
	uint64_t version;              /* counts those changes */
	const struct sleeper *changer; /* the thread that is making one */
	int64_t writers;               /* negative while it is being executed */
	int64_t readers;               /* files open for reading only */
	bool dead;                     /* a directory that was removed */
	bool linkable;                 /* made by O_TMPFILE without O_EXCL */
	bool has_capabilities;         /* the guest has set security.capability */
	struct tap tap;
	struct inode_locks *locks;
	struct dentry *name; /* borrowed: one that is cached, or NULL */
	size_t name_holders; /* it stays cached for these, so that a snapshot can name the inode */
	LIST_HEAD(, mark) marks;
};

struct fs_stats {
	uint64_t blocks, blocks_free, blocks_available, files, files_free;
	uint32_t block_size;
	uint64_t magic;
};

/* All optional. */
struct superblock_ops {
	/* `ret` comes with the type's magic, blocks of a page and zeroes. */
	int (*statfs)(struct dentry *d, struct fs_stats *ret);
	int (*sync)(struct superblock *sb);
	int (*remount)(struct superblock *sb, const char *options);
	void (*show_options)(struct superblock *sb, struct writer *out); /* each as ",name=value" */
	/* The last mount is gone: drop the inodes that the file system itself holds. */
	void (*shutdown)(struct superblock *sb);
	/* The last inode is gone too. Without it the superblock itself is a heap block. */
	void (*destroy)(struct superblock *sb);
};

struct fs_request {
	const char *source;
	const char *options; /* separated by commas; never NULL */
	const struct cred *cred;
	void *data; /* from a caller in the Sentry; NULL when the guest mounts */
};

enum fs_flags {
	FS_OWN_ATTRS =
		1 << 0, /* the ops keep all of `attr`, timestamps too: the VFS stores nothing */
	FS_NO_CACHE = 1 << 1,    /* a dentry is dropped as soon as it is unused */
	FS_INTERNAL = 1 << 2,    /* the guest cannot mount it */
	FS_USER_NS = 1 << 3,     /* root of a user namespace can */
	FS_NO_DEVICES = 1 << 4,  /* device nodes on it do not open */
	FS_HOST_FILES = 1 << 5,  /* it shows the host's files */
	FS_OWN_DEVICES = 1 << 6, /* only the Sentry makes its device nodes */
};

struct fs_type {
	const char *name;
	uint64_t magic;
	unsigned flags;
	/* Returns an active superblock with a root: a new one, or superblock_activate() of an old.
	 */
	int (*create)(const struct fs_request *request, struct superblock **ret);
	const struct object_type *object; /* of its superblocks, in a snapshot */
};

struct superblock {
	struct ref ref; /* one for each inode, and one while it is active */
	int64_t active; /* mounts, and others who need the root */
	const struct fs_type *type;
	const struct superblock_ops *ops;
	struct dentry *root;
	char root_name[NAME_MAX + 1]; /* of a host directory that is its root; only shown */
	dev_t dev;
	bool read_only;
	unsigned flags;          /* MS_SYNCHRONOUS and kin, which are only shown */
	struct user_ns *user_ns; /* whose root administers it */
	uint64_t last_ino;
	size_t unused_names;        /* cached, and free to be reclaimed */
	char *given_at;             /* where the config mounts it; NULL if the guest made it */
	bool restored;              /* from a snapshot */
	int64_t writers;            /* files open for writing */
	struct file_policy *policy; /* a reference, or NULL */
	uint16_t place;             /* of its root, in that */
	struct mutex rename_lock;
	struct mount *internal_mount; /* of its pseudo files; borrowed */
	LIST_HEAD(, mark) marks;
	LIST_ENTRY(superblock) link;
};

/* Makes it active once, with a device number of its own. `ops` may be NULL. */
void superblock_init(struct superblock *sb, const struct fs_type *type,
		     const struct superblock_ops *ops);
MUST_USE int superblock_set_root(struct superblock *sb, struct inode *root); /* takes a new ref */
struct superblock *superblock_activate(struct superblock *sb);
void superblock_deactivate(struct superblock *sb);
void superblock_renumber(struct superblock *sb, dev_t dev);
DEFINE_DROP(superblock, superblock_deactivate)

/* The active superblocks in turn, borrowed; NULL starts and ends the list. */
struct superblock *superblock_next(const struct superblock *sb);

/* One reference, the next inode number, the present time, and 1 link (2 for a directory). */
void inode_init(struct inode *inode, struct superblock *sb, const struct inode_ops *ops,
		const struct inode_spec *spec);
struct inode *inode_get(struct inode *inode);
void inode_put(struct inode *inode);
DEFINE_DROP(inode, inode_put)

struct abi_timespec inode_now(void);
void inode_touch_modified(struct inode *inode); /* mtime and ctime */
void inode_touch_changed(struct inode *inode);  /* ctime */

/* 0 or -EACCES, by the cached attributes. The first may yield, in the op. */
MUST_USE int inode_permission(struct inode *inode, const struct cred *cred, unsigned may);
MUST_USE int inode_mode_permission(const struct inode *inode, const struct cred *cred,
				   unsigned may);
bool inode_owner_or_capable(const struct inode *inode, const struct cred *cred);

static inline struct inode *inode_common(const struct inode *inode)
{
	return inode->common ?: (struct inode *)inode;
}

/*
 * Held from a check of the mode or owner until the change that rests on it is made, since a file
 * system may yield in between. A pod's members share it, so most writes do without it.
 */
static inline struct mutex *inode_attr_lock(const struct inode *inode)
{
	return &inode_common(inode)->lock;
}

static inline bool inode_is_dir(const struct inode *inode)
{
	return S_ISDIR(inode->attr.mode);
}

static inline bool inode_is_regular(const struct inode *inode)
{
	return S_ISREG(inode->attr.mode);
}

/* -EOVERFLOW unless its user namespace maps both ids. ID_INVALID stands for one that is not set. */
MUST_USE int superblock_check_owner(const struct superblock *sb, uid_t uid, gid_t gid);
