/* Inodes: one for each host file that the Sentry knows, made from the gofer's replies. */
#include "sentry/fs/gofer/internal.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"

enum {
	DEVICE_INDEX_SHIFT = 44, /* numbers stay below 2^52, which a double holds exactly */
	/* A deleted file of this many blocks gives its space back to the host at once. */
	LARGE_BLOCKS = 256,
	MAX_CACHED_INODES = 63 << 10,
	INODES_PER_SPARE_FD = 32,
	RECLAIM_STEP = 64,
};

_Static_assert((int)GOFER_MAX_HANDLES >= (int)HOST_FD_LIMIT, "one process could take every handle");

static size_t inode_count;

static int compare_inodes(const struct gofer_inode *a, const struct gofer_inode *b)
{
	return COMPARE(a->host_ino, b->host_ino) ?: COMPARE(a->host_dev, b->host_dev);
}

RB_DEFINE(inode_tree, gofer_inode, link, compare_inodes)

struct gofer_inode *gofer_inode_find(struct gofer_fs *fs, dev_t host_dev, ino_t host_ino)
{
	struct gofer_inode key = { .host_dev = host_dev, .host_ino = host_ino };

	return RB_FIND(inode_tree, &fs->inodes, &key);
}

/* An export may span several host file systems, which the guest sees as one. */
uint64_t gofer_ino(const struct gofer_inode *near, uint64_t host_ino)
{
	struct gofer_fs *fs = gofer_fs(near->inode.sb);
	uint64_t index = 0;

	while (index < fs->host_dev_count && fs->host_devs[index] != near->host_dev)
		index++;
	if (index == fs->host_dev_count && index < ARRAY_SIZE(fs->host_devs))
		fs->host_devs[fs->host_dev_count++] = near->host_dev;
	return host_ino ^ index << DEVICE_INDEX_SHIFT;
}

static void take_stat(struct gofer_inode *gi, const struct stat *st)
{
	struct attr *attr = &gi->inode.attr;

	if (S_ISDIR(attr->mode) &&
	    (attr->ctime.sec != st->st_ctim.tv_sec || attr->ctime.nsec != st->st_ctim.tv_nsec)) {
		gi->seen_at = stamp_now();
		gi->vain_asks = 0;
	}
	hostio_take_stat(attr, st);
	attr->dev = gi->inode.sb->dev;
	attr->mode = (attr->mode & S_IFMT) | (st->st_mode & ALLPERMS);
	attr->uid = st->st_uid;
	attr->gid = st->st_gid;
	inode_common(&gi->inode)->attr.mode = attr->mode;
}

static int stat_node(int fd, uint32_t flags, struct stat *ret)
{
	return flags & GOFER_NODE_LOCAL ? host_stat(fd, ret) : UNLOCKED(host_stat(fd, ret));
}

int gofer_refresh(struct inode *inode)
{
	struct gofer_inode *gi = gofer_inode(inode);
	struct stat st;

	TRY(stat_node(gi->fd, gi->flags, &st));
	take_stat(gi, &st);
	gi->quiet.attrs_hold = true;
	return 0;
}

/* The gofer has as many descriptors as we do, and holds on to each until its release arrives. */
static bool gofer_is_nearly_full(void)
{
	return inode_count > MAX_CACHED_INODES ||
	       host_fds_left() < inode_count / INODES_PER_SPARE_FD;
}

int inode_call(struct call *c, const struct inode *inode, enum gofer_op op)
{
	hostio_make_room();
	if (gofer_is_nearly_full())
		dentries_reclaim(RECLAIM_STEP);
	return call_begin(c, gofer_of(inode), op, gofer_inode(inode)->handle);
}

/* A node from a reply. Its handle and descriptor are given up unless an inode takes them. */
struct arrival {
	struct gofer *gofer;
	struct gofer_node node;
	struct reader target;
	int fd;
	struct stat st;
};

static void arrival_drop(struct arrival *a)
{
	if (a->fd < 0)
		return;
	host_close(a->fd);
	gofer_release(a->gofer, a->node.handle, false);
}

static int read_arrival(struct call *c, struct arrival *a)
{
	if (READ(&c->results, &a->node) < 0 || a->node.handle < -GOFER_MAX_ERRNO)
		return call_reject(c);
	TRY(a->node.handle);
	if (reader_blob(&c->results, &a->target) < 0 || a->target.left >= PATH_MAX)
		return call_reject(c);
	a->fd = TRY(call_take_fd(c));
	return stat_node(a->fd, a->node.flags, &a->st);
}

/* Two names of a file in an overlay's lower layer part ways when either is changed. */
static bool has_identity(const struct arrival *a)
{
	return !(a->node.flags & GOFER_NODE_LAYERED) || !S_ISREG(a->st.st_mode) ||
	       a->st.st_nlink <= 1;
}

static struct gofer_inode *recognise(struct gofer_fs *fs, const struct arrival *a,
				     struct inode *known)
{
	struct gofer_inode *gi = known ? gofer_inode(known) : NULL;

	if (gi && gi->host_dev == a->st.st_dev && gi->host_ino == a->st.st_ino)
		return gi;
	gi = has_identity(a) ? gofer_inode_find(fs, a->st.st_dev, a->st.st_ino) : NULL;
	/* A handle has the rights of the name by which it was found. */
	return gi && !((gi->flags ^ a->node.flags) & GOFER_NODE_RULES) ? gi : NULL;
}

static void fill_inode(struct gofer_inode *gi, const struct arrival *a, uint64_t stamp)
{
	gi->host_dev = a->st.st_dev;
	gi->host_ino = a->st.st_ino;
	gi->handle = a->node.handle;
	gi->flags = a->node.flags;
	gi->inode.alias = (uint16_t)(gi->flags >> GOFER_NODE_ALIAS_SHIFT);
	gi->fd = a->fd;
	gi->write_fd = gi->remote_fd = -1;
	gi->target_len = a->target.left;
	gi->inode.attr.ino = gofer_ino(gi, gi->host_ino);
	gi->inode.attr.btime =
		gi->flags & GOFER_NODE_BIRTH
			? (struct abi_timespec){ a->node.birth_sec, a->node.birth_nsec }
			: (struct abi_timespec){ 0 };
	take_stat(gi, &a->st);
	/* The names below it that came in the same reply hold, if it had been quiet before. */
	gi->seen_at = stamp > settles_at(&gi->inode) ? 0 : stamp_now();
}

static int make_inode(struct gofer_fs *fs, struct arrival *a, uint64_t stamp, struct inode **ret)
{
	const struct inode_spec spec = { .mode = a->st.st_mode, .rdev = a->st.st_rdev };
	SCOPED(heap) struct gofer_inode *gi = NEW(struct gofer_inode);
	SCOPED(inode) struct inode *common = fs->shared ? gofer_common_inode(&a->st) : NULL;

	if (!gi || (fs->shared && !common))
		return -ENOMEM;
	if (a->target.left && !(gi->target = heap_copy(a->target.at, a->target.left)))
		return -ENOMEM;
	inode_init(&gi->inode, &fs->sb, &gofer_inode_ops, &spec);
	gi->inode.common = MOVE(common);
	fill_inode(gi, a, stamp);
	a->fd = -1;
	gi->in_tree = has_identity(a) && !RB_INSERT(inode_tree, &fs->inodes, gi);
	inode_count++;
	*ret = &MOVE(gi)->inode;
	return 0;
}

int take_inode(struct call *c, struct gofer_fs *fs, struct inode *known, uint64_t stamp,
	       struct inode **ret)
{
	SCOPED(arrival) struct arrival a = { .gofer = fs->gofer, .fd = -1 };
	SCOPED(inode) struct inode *held = known ? inode_get(known) : NULL;

	TRY(read_arrival(c, &a));
	struct gofer_inode *gi = recognise(fs, &a, held);

	if (!gi)
		return make_inode(fs, &a, stamp, ret);
	take_stat(gi, &a.st);
	*ret = inode_get(&gi->inode);
	return 0;
}

void gofer_device_make(struct inode *inode, mode_t type, dev_t rdev)
{
	struct gofer_inode *gi = gofer_inode(inode);

	if (gi->device_type || !S_ISSOCK(inode->attr.mode))
		return;
	gi->device_type = type;
	inode->attr.mode = type | (inode->attr.mode & ALLPERMS);
	inode->attr.rdev = rdev;
	inode_hold_name(inode_get(inode));
	LIST_INSERT_HEAD(&gofer_fs(inode->sb)->devices, gi, in_devices);
}

void gofer_device_forget(struct gofer_inode *gi)
{
	if (!gi->device_type)
		return;
	gi->device_type = 0;
	LIST_REMOVE(gi, in_devices);
	inode_release_name(&gi->inode);
	inode_put(&gi->inode);
}

static void gofer_destroy(struct inode *inode)
{
	struct gofer_inode *gi = gofer_inode(inode);
	struct gofer_fs *fs = gofer_fs(inode->sb);

	if (gi->in_tree)
		RB_REMOVE(inode_tree, &fs->inodes, gi);
	inode_count--;
	relay_unwatch(inode);
	quiet_forget(gi);
	if (gi->write_fd >= 0)
		gofer_close_writer(gi, gi->write_fd);
	host_close(gi->fd);
	fs->gofer->freeing |= !inode->attr.nlink;
	gofer_release(fs->gofer, gi->handle,
		      !inode->attr.nlink && inode->attr.blocks >= LARGE_BLOCKS);
	listing_drop(&gi->listing);
	inode_drop(&inode->common);
	heap_free(gi->target);
	heap_free(gi);
}

static int gofer_open(struct file *f)
{
	if (inode_is_regular(f->inode))
		return gofer_open_regular(f);
	f->ops = &gofer_directory_ops;
	return 0;
}

static int refresh_dentry(struct dentry *d)
{
	return gofer_refresh(d->inode);
}

/* The host may have taken a right away, which matters unless the caller overrides modes. */
static int gofer_permission(struct inode *inode, const struct cred *cred, unsigned may)
{
	bool matters = !cred_capable(cred, CAP_DAC_OVERRIDE) ||
		       (inode_is_regular(inode) && (may & MAY_EXEC));

	if (matters && !(may == MAY_EXEC && quiet_attrs_hold(gofer_inode(inode))))
		TRY(gofer_refresh(inode));
	return inode_mode_permission(inode, cred, may);
}

static ssize_t gofer_readlink(struct dentry *d, char *buffer, size_t size)
{
	const struct gofer_inode *gi = gofer_inode(d->inode);
	struct io dst = io_over(buffer, size, 0);

	return (ssize_t)io_put(&dst, gi->target, gi->target_len);
}

const struct inode_ops gofer_inode_ops = {
	.lookup = gofer_lookup,
	.revalidate = gofer_revalidate,
	.create = gofer_create,
	.link = gofer_link,
	.remove = gofer_remove,
	.rename = gofer_rename,
	.tmpfile = gofer_tmpfile,
	.open = gofer_open,
	.refresh = refresh_dentry,
	.setattr = gofer_setattr,
	.permission = gofer_permission,
	.readlink = gofer_readlink,
	.getxattr = gofer_getxattr,
	.listxattr = gofer_listxattr,
	.setxattr = gofer_setxattr,
	.removexattr = gofer_removexattr,
	.watch = relay_watch,
	.unwatch = relay_unwatch,
	.destroy = gofer_destroy,
	.object = gofer_inode_object,
	.make_device = gofer_device_make,
};
