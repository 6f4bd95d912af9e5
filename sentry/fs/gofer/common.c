/*
 * The members of a pod reach one volume through gofers of their own, so each has its own inode for
 * a file there, with its own rights. What those must agree on lies in one common inode. It is found
 * by the host's numbers, which cannot be reused while a descriptor of ours holds the file.
 */
#include "sentry/fs/gofer/internal.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/mount.h"

struct common {
	struct inode inode;
	RB_ENTRY(common) link;
	dev_t host_dev;
	ino_t host_ino;
	struct mutex end_lock;
};

static int compare_commons(const struct common *a, const struct common *b)
{
	return COMPARE(a->host_ino, b->host_ino) ?: COMPARE(a->host_dev, b->host_dev);
}

static RB_HEAD(common_tree, common) commons;
RB_DEFINE(common_tree, common, link, compare_commons)

static void common_destroy(struct inode *inode)
{
	struct common *c = CONTAINER_OF(inode, struct common, inode);

	RB_REMOVE(common_tree, &commons, c);
	heap_free(c);
}

struct inode *gofer_common_inode(const struct stat *host)
{
	static const struct inode_ops ops = { .destroy = common_destroy };
	struct common key = { .host_dev = host->st_dev, .host_ino = host->st_ino };
	struct common *c = RB_FIND(common_tree, &commons, &key);

	if (c)
		return inode_get(&c->inode);
	c = heap_copy(&key, sizeof(key));
	if (!c)
		return NULL;
	inode_init(&c->inode, superblock_pseudo(PSEUDO_ANON), &ops,
		   &(struct inode_spec){ host->st_mode });
	RB_INSERT(common_tree, &commons, c);
	return &c->inode;
}

struct mutex *gofer_end_lock(struct inode *common)
{
	return &CONTAINER_OF(common, struct common, inode)->end_lock;
}
