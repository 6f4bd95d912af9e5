/* The life of an open file. Reading and writing are in file_io.c. */
#include "sentry/sync/heap.h"
#include "sentry/vfs/caller.h"
#include "sentry/vfs/locks.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/owner.h"
#include "sentry/vfs/private.h"
#include "sentry/vfs/registry.h"

#define OPEN_TIME_FLAGS (O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC)

static const struct file_ops no_ops;

int file_alloc(const struct path *path, unsigned flags, const struct cred *cred, struct file **ret)
{
	struct file *f = NEW(struct file);
	unsigned access = flags & O_PATH ? O_ACCMODE : flags & O_ACCMODE;

	if (!f)
		return -ENOMEM;
	ref_init(&f->ref);
	f->ops = &no_ops;
	f->path = path_get(path);
	f->inode = path_inode(path);
	f->cred = cred_get(cred);
	f->flags = flags & ~O_CLOEXEC;
	f->readable = access == O_RDONLY || access == O_RDWR;
	f->writable = access == O_WRONLY || access == O_RDWR;
	f->mappable.ops = &file_mappable_ops;
	f->silent = true;
	*ret = f;
	return 0;
}

struct file *file_get(struct file *f)
{
	ref_get(&f->ref);
	return f;
}

static void give_up_access(struct file *f)
{
	if (f->holds_write) {
		f->inode->writers--;
		f->inode->sb->writers--;
		f->path.mount->writers--;
	}
	if (f->holds_read)
		f->inode->readers--;
	if (f->denies_write)
		f->inode->writers++;
}

void file_put(struct file *f)
{
	if (!ref_put(&f->ref))
		return;
	notify_file(f, f->writable ? IN_CLOSE_WRITE : IN_CLOSE_NOWRITE);
	waitq_wake(&f->closed, ALL_EVENTS);
	locks_release(f->inode, f);
	file_owner_release(f);
	if (f->ops->release)
		f->ops->release(f);
	give_up_access(f);
	path_drop(&f->path);
	cred_put(f->cred);
	heap_free(f);
}

int file_pseudo(const struct path *path, const struct file_ops *ops, void *data, unsigned flags,
		struct file **ret)
{
	TRY(file_alloc(path, flags, caller_cred(), ret));
	(*ret)->ops = ops;
	(*ret)->data = data;
	return 0;
}

struct inode *anonymous_inode(void)
{
	static struct inode inode;

	if (!inode.sb)
		inode_init(&inode, superblock_pseudo(PSEUDO_ANON), NULL,
			   &(struct inode_spec){ .mode = S_IRUSR | S_IWUSR });
	return &inode;
}

int file_anonymous(const char *name, const struct file_ops *ops, void *data, unsigned flags,
		   struct file **ret)
{
	SCOPED(path) struct path path = { 0 };
	char shown[64];

	snprintf(shown, sizeof(shown), "anon_inode:%s", name);
	TRY(path_pseudo(anonymous_inode(), shown, &path));
	return file_pseudo(&path, ops, data, flags, ret);
}

static int take_access(struct file *f)
{
	if (!f->writable) {
		f->holds_read = true;
		f->inode->readers++;
		return 0;
	}
	if (f->inode->writers < 0)
		return -ETXTBSY;
	TRY(mount_check_writable(f->path.mount));
	f->holds_write = true;
	f->inode->writers++;
	f->inode->sb->writers++;
	f->path.mount->writers++;
	return 0;
}

static int open_contents(struct file *f)
{
	struct inode *inode = f->inode;

	if (inode_is_regular(inode)) {
		TRY(take_access(f));
		TRY(leases_break(inode, (f->flags & O_ACCMODE) != O_RDONLY, f->flags & O_NONBLOCK));
	}
	/* A node with no name, a pipe or a host's stream say, may have an open of its own. */
	if (inode_is_special(inode) && !(f->path.dentry->pseudo && inode->ops->open))
		return special_open(f);
	return inode->ops->open ? inode->ops->open(f) : -ENXIO;
}

static int opened(struct file *f, int result)
{
	if (result < 0)
		f->ops = &no_ops;
	return result;
}

int file_open_quietly(struct file *f)
{
	return opened(f, open_contents(f));
}

int file_open_uncounted(struct file *f)
{
	return opened(f, f->inode->ops->open ? f->inode->ops->open(f) : -ENXIO);
}

static int finish_open(struct file *f)
{
	unsigned flags = f->flags;

	TRY(file_open_quietly(f));
	f->flags &= ~OPEN_TIME_FLAGS;
	if ((flags & O_DIRECT) && !file_has_storage(f))
		return -EINVAL;
	f->silent = false;
	notify_file(f, IN_OPEN);
	if ((flags & O_TRUNC) && inode_is_regular(f->inode))
		return path_resize(&f->path, f->cred, 0, f->writable ? f : NULL);
	return 0;
}

int file_open(const struct path *path, unsigned flags, const struct cred *cred, struct file **ret)
{
	SCOPED(file) struct file *f = NULL;

	TRY(file_alloc(path, flags & O_PATH ? flags : flags | ABI_O_LARGEFILE, cred, &f));
	if (!file_is_path(f))
		TRY(finish_open(f));
	*ret = MOVE(f);
	return 0;
}

int file_deny_write(struct file *f)
{
	if (f->denies_write)
		return 0;
	if (f->inode->writers > 0)
		return -ETXTBSY;
	f->denies_write = true;
	f->inode->writers--;
	return 0;
}
