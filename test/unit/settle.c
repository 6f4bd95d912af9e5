/* A host's file that is looked at half way through a chown: root's already, and still set-id. */
#include <fcntl.h>
#include <unistd.h>

#include "sentry/sync/lock.h"
#include "sentry/vfs/dentry.h"
#include "sentry/vfs/file.h"
#include "sentry/vfs/mount.h"
#include "test/unit/harness.h"

#define PROGRAM (S_IFREG | 0755)

static struct attr host;
static bool is_in_chown;

static int64_t wait_for_chown(struct file *f, int64_t offset, int whence)
{
	if (whence == SEEK_DATA && is_in_chown)
		host.mode = PROGRAM;
	return 0;
}

static int look(struct dentry *d)
{
	d->inode->attr = host;
	return 0;
}

static mode_t settled_mode(bool in_chown)
{
	static const struct inode_ops inode_ops = { .refresh = look };
	static const struct file_ops file_ops = { .seek = wait_for_chown };
	static struct inode inode;
	static struct path path;
	static struct file *f;

	kernel_lock();
	inode_init(&inode, superblock_pseudo(PSEUDO_ANON), &inode_ops,
		   &(struct inode_spec){ PROGRAM | S_ISUID });
	host = inode.attr;
	is_in_chown = in_chown;
	ck_assert_int_eq(path_pseudo(&inode, "program", &path), 0);
	ck_assert_int_eq(file_pseudo(&path, &file_ops, NULL, O_RDONLY, &f), 0);
	ck_assert_int_eq(file_settle_set_id(f), 0);
	return inode.attr.mode;
}

TEST(a_chown_that_was_seen_half_done_is_waited_for)
{
	ck_assert_int_eq(settled_mode(true), PROGRAM);
}

TEST(roots_own_program_stays_set_id)
{
	ck_assert_int_eq(settled_mode(false), PROGRAM | S_ISUID);
}
