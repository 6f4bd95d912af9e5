/* An open file as the memory manager sees it. */
#include <linux/falloc.h>
#include <linux/magic.h>
#include <sys/mman.h>

#include "sentry/mm/loans.h"
#include "sentry/vfs/caller.h"
#include "sentry/vfs/objects.h"
#include "sentry/vfs/policy.h"
#include "sentry/vfs/private.h"

#define FILE_OF(m) CONTAINER_OF(m, struct file, mappable)

struct file *file_of_mappable(struct mappable *m)
{
	return m->ops == &file_mappable_ops ? FILE_OF(m) : NULL;
}

static void map_get(struct mappable *m)
{
	file_get(FILE_OF(m));
}

static void map_put(struct mappable *m)
{
	file_put(FILE_OF(m));
}

static int map_grant(struct mappable *m, const struct map_request *request, struct map_grant *ret)
{
	struct file *f = FILE_OF(m);
	struct map_grant grant = { .fd = -1, .max_prot = PROT_READ | PROT_WRITE | PROT_EXEC };

	if (request->shared && !f->writable)
		grant.max_prot &= ~PROT_WRITE;
	if (!f->readable || (request->prot & ~grant.max_prot & PROT_WRITE))
		return -EACCES;
	if (f->path.mount->flags & MOUNT_NOEXEC)
		grant.max_prot &= ~PROT_EXEC;
	if (request->prot & ~grant.max_prot & PROT_EXEC)
		return -EPERM;
	if (request->prot & PROT_EXEC)
		TRY(policy_check(&f->path, MAY_EXEC));
	else if (!policy_permits(&f->path, MAY_EXEC))
		grant.max_prot &= ~PROT_EXEC;
	if (!f->ops->map)
		return -ENODEV;
	TRY(f->ops->map(f, request, &grant));
	file_touch_accessed(f);
	*ret = grant;
	return 0;
}

static void map_refused(struct mappable *m, int prot)
{
	if (prot & PROT_EXEC)
		IGNORE(policy_check(&FILE_OF(m)->path, MAY_EXEC));
}

static void map_identify(struct mappable *m, struct mappable_identity *ret)
{
	const struct inode *inode = FILE_OF(m)->inode;

	*ret = (struct mappable_identity){ inode_common(inode), inode->attr.dev, inode->attr.ino,
					   inode->sb->type->magic == TMPFS_MAGIC };
}

static struct loan_identity identity_of(const struct file *f)
{
	const struct inode *inode = f->inode;

	return (struct loan_identity){ f->path.mount, inode->sb, inode->attr.dev, inode->attr.ino,
				       &f->mappable };
}

static bool map_identify_loan(struct mappable *m, struct loan_identity *ret)
{
	*ret = identity_of(FILE_OF(m));
	return FILE_OF(m)->holds_write;
}

int file_settle_loans(const struct file *f, bool readers_too)
{
	return loans_settle(identity_of(f), readers_too ? LOAN_TO_READ : LOAN_TO_WRITE);
}

static void map_name(struct mappable *m, struct writer *w)
{
	char text[PATH_MAX];
	struct path root = caller_root();
	ssize_t len = path_to_string(&FILE_OF(m)->path, &root, text, sizeof(text));

	if (len > 0)
		write_mangled(w, text, "\n");
}

static void map_count(struct mappable *m, int change, bool may_write)
{
	struct file *f = FILE_OF(m);

	if (f->ops->map_count)
		f->ops->map_count(f, change, may_write);
}

static int map_sync(struct mappable *m)
{
	return FILE_OF(m)->ops->sync ? file_sync(FILE_OF(m), true) : 0;
}

static int map_punch(struct mappable *m, uint64_t offset, uint64_t length)
{
	return file_allocate(FILE_OF(m), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			     (int64_t)offset, (int64_t)length);
}

static void map_save(struct saver *s, struct mappable *m)
{
	save_ref(s, &file_mapping_object, m);
}

const struct mappable_ops file_mappable_ops = {
	.get = map_get,
	.put = map_put,
	.grant = map_grant,
	.refused = map_refused,
	.identify = map_identify,
	.identify_loan = map_identify_loan,
	.name = map_name,
	.count = map_count,
	.sync = map_sync,
	.punch = map_punch,
	.save = map_save,
};
