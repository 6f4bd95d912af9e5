#include <linux/magic.h>

#include "sentry/host/fd.h"
#include "sentry/mm/list.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"

#define PATIENCE (5 * NS_PER_SEC)
#define PAUSE (2 * NS_PER_MS)

enum {
	UNREVIEWED_MAX = 1024
};

struct loan {
	RB_ENTRY(loan) by_file, by_host_inode;
	struct writer_identity is;
	struct host_file host;
	bool device_differs; /* between fstat and the host's list of mappings, or may */
	bool in_use;         /* during a review */
};

/* The oldest first, so that a parent is rid of a loan before it can pass it to ever more forks. */
static TAILQ_HEAD(, mm) borrowers = TAILQ_HEAD_INITIALIZER(borrowers);

static int compare_files(const struct loan *a, const struct loan *b)
{
	return COMPARE(a->is.inode, b->is.inode) ?:
	       COMPARE(a->is.device, b->is.device) ?:
	       COMPARE((uintptr_t)a->is.file_system, (uintptr_t)b->is.file_system);
}

static int compare_host_inodes(const struct loan *a, const struct loan *b)
{
	return COMPARE(a->host.inode, b->host.inode) ?: compare_files(a, b);
}

RB_DEFINE(loan_tree, loan, by_file, compare_files)
RB_HEAD(host_tree, loan);
RB_DEFINE(host_tree, loan, by_host_inode, compare_host_inodes)

static struct loan *find(struct mm *mm, struct writer_identity is)
{
	return RB_FIND(loan_tree, &mm->loans.by_file, &(struct loan){ .is = is });
}

static int enter(struct mm *mm, const struct loan *terms)
{
	struct loan *l = heap_copy(terms, sizeof(*terms));

	if (!l)
		return -ENOMEM;
	RB_INSERT(loan_tree, &mm->loans.by_file, l);
	if (!mm->loans.count++)
		TAILQ_INSERT_TAIL(&borrowers, mm, loans.in_borrowers);
	return 0;
}

static void strike(struct mm *mm, struct loan *l)
{
	RB_REMOVE(loan_tree, &mm->loans.by_file, l);
	heap_free(l);
	if (!--mm->loans.count)
		TAILQ_REMOVE(&borrowers, mm, loans.in_borrowers);
}

static bool identify(struct mappable *file, struct writer_identity *ret)
{
	return file->ops->identify_writer && file->ops->identify_writer(file, ret);
}

/* The host may not have these yet, since the list runs ahead of a parting order. */
static void mark_listed(struct mm *mm)
{
	FOR_EACH_VMA(v, mm, WHOLE_SPACE) {
		struct writer_identity is;
		bool may_write = mapping_may_write_file(&v->is) && identify(v->is.file, &is);
		struct loan *l = may_write ? find(mm, is) : NULL;

		if (l) {
			l->is = is;
			l->in_use = true;
		}
	}
}

static void mark_mapped(void *tree, struct host_file file)
{
	struct loan *l = RB_NFIND(host_tree, tree, &(struct loan){ .host = file });

	for (; l && l->host.inode == file.inode; l = RB_NEXT(host_tree, tree, l))
		l->in_use |= l->device_differs || l->host.device == file.device;
}

/* With the layout held, so that no mapping is moved or inherited while the host lists them. */
static int review(struct mm *mm)
{
	struct host_tree by_host_inode = RB_INITIALIZER();
	struct loan *l, *next;

	RB_FOREACH(l, loan_tree, &mm->loans.by_file) {
		l->in_use = false;
		RB_INSERT(host_tree, &by_host_inode, l);
	}
	mark_listed(mm);
	TRY(space_writable_files(mm->space, mark_mapped, &by_host_inode));
	RB_FOREACH_SAFE(l, loan_tree, &mm->loans.by_file, next)
		if (!l->in_use)
			strike(mm, l);
	return 0;
}

static void shed_old_loans(struct mm *mm)
{
	if (mm->loans.count < 2 * mm->loans.count_reviewed + UNREVIEWED_MAX)
		return;
	IGNORE(review(mm));
	mm->loans.count_reviewed = mm->loans.count;
}

/* `terms` may be an earlier loan's. That saves the statfs, which can be a call to a server. */
static int describe_host_file(int fd, struct loan *terms)
{
	struct stat status;
	struct statfs fs;

	TRY(host_stat(fd, &status));
	if (status.st_dev == terms->host.device && status.st_ino == terms->host.inode)
		return 0;
	TRY(host_statfs(fd, &fs));
	terms->host = (struct host_file){ status.st_dev, status.st_ino };
	terms->device_differs =
		fs.f_type == BTRFS_SUPER_MAGIC || fs.f_type == OVERLAYFS_SUPER_MAGIC;
	return 0;
}

int loans_add(struct mm *mm, struct mappable *file, int fd)
{
	struct writer_identity is;

	if (!stubs_can_disobey() || !identify(file, &is))
		return 0;
	BUG_ON(!mm->layout.held);
	shed_old_loans(mm);

	struct loan *earlier = find(mm, is);
	struct loan terms = earlier ? *earlier : (struct loan){ 0 };

	terms.is = is;
	TRY(UNLOCKED(describe_host_file(fd, &terms)));
	if (!earlier)
		return enter(mm, &terms);
	earlier->is = is;
	earlier->host = terms.host;
	earlier->device_differs = terms.device_differs;
	return 0;
}

int loans_copy(struct mm *child, struct mm *parent)
{
	struct loan *l;

	RB_FOREACH(l, loan_tree, &parent->loans.by_file)
		TRY(enter(child, l));
	return 0;
}

void loans_forget(struct mm *mm)
{
	while (mm->loans.count)
		strike(mm, RB_ROOT(&mm->loans.by_file));
}

static bool writes_through(const struct mm *mm, const struct mappable *file)
{
	FOR_EACH_VMA(v, mm, WHOLE_SPACE)
		if (v->is.file == file && mapping_may_write_file(&v->is))
			return true;
	return false;
}

static bool has_loan(struct mm *mm, struct writer_identity which)
{
	struct loan *l;

	if (which.file)
		return find(mm, which) && !writes_through(mm, which.file);
	RB_FOREACH(l, loan_tree, &mm->loans.by_file)
		if (l->is.mount == which.mount || l->is.file_system == which.file_system)
			return true;
	return false;
}

static struct mm *find_borrower(struct writer_identity which)
{
	struct mm *mm;

	TAILQ_FOREACH(mm, &borrowers, loans.in_borrowers)
		if (has_loan(mm, which))
			break;
	return mm;
}

bool loans_exist(struct writer_identity which)
{
	return find_borrower(which);
}

/* One with no space is that of a fork under way. */
static int settle_with(struct mm *borrower, struct writer_identity which, int64_t deadline)
{
	SCOPED(mm) struct mm *mm = mm_get(borrower);

	TRY(mm->space ? mutex_lock_by(&mm->layout, deadline) : -EAGAIN);
	SCOPED(mutex) struct mutex *held = &mm->layout;

	TRY(review(mm));
	return has_loan(mm, which) ? -EBUSY : 0;
}

int loans_settle(struct writer_identity which)
{
	int64_t deadline = 0;

	for (struct mm *mm; (mm = find_borrower(which));) {
		deadline = deadline ?: deadline_after(PATIENCE);

		int error = settle_with(mm, which, deadline);

		if (error == -EBUSY || (error && clock_monotonic() >= deadline))
			return -EBUSY;
		if (error && sleep_killable(deadline_after(PAUSE)) == -EINTR)
			return -EINTR;
		if (!error)
			deadline = 0;
	}
	return 0;
}
