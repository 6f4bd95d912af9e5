/* No cached name keeps a file system alive once it is unmounted. */
#include "sentry/vfs/dentry.h"

#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"
#include "test/unit/harness.h"

static struct superblock sb;
static bool destroyed;

static void note_destruction(struct superblock *unused)
{
	destroyed = true;
}

static struct inode *new_folder(void)
{
	struct inode *inode = heap_alloc(sizeof(*inode));

	ck_assert_ptr_nonnull(inode);
	inode_init(inode, &sb, NULL, &(struct inode_spec){ S_IFDIR });
	return inode;
}

static struct dentry *name_in(struct dentry *parent, const char *name)
{
	SCOPED(inode) struct inode *inode = new_folder();
	struct dentry *d = dentry_prime(parent, name, inode, 0);

	ck_assert_ptr_nonnull(d);
	return d;
}

static void mount_it(void)
{
	static const struct fs_type type = { "test" };
	static const struct superblock_ops ops = { .destroy = note_destruction };

	kernel_lock();
	superblock_init(&sb, &type, &ops);
	SCOPED(inode) struct inode *root = new_folder();

	ck_assert_int_eq(superblock_set_root(&sb, root), 0);
}

/* As when the host renames a folder above a working directory. */
static struct dentry *name_out_of_reach(void)
{
	SCOPED(dentry) struct dentry *moved = name_in(sb.root, "moved");
	SCOPED(dentry) struct dentry *in_use = name_in(moved, "in use");

	dentry_invalidate(moved);
	return name_in(in_use, "leaf");
}

TEST(names_below_an_invalidated_folder_go_at_the_unmount)
{
	mount_it();
	dentry_put(name_out_of_reach());
	ck_assert_uint_eq(sb.unused_names, 1);
	superblock_deactivate(&sb);
	ck_assert(destroyed);
}

TEST(one_that_is_held_beyond_the_unmount_goes_with_its_holder)
{
	mount_it();
	struct dentry *leaf = name_out_of_reach();
	struct inode *inode = inode_get(leaf->inode);

	inode_hold_name(inode);
	dentry_put(leaf);
	superblock_deactivate(&sb);
	inode_release_name(inode);
	inode_put(inode);
	ck_assert(destroyed);
}
