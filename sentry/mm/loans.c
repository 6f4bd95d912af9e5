#include <linux/magic.h>

#include "sentry/host/fd.h"
#include "sentry/mm/list.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"

#define PATIENCE (5 * NS_PER_SEC)
#define BRIEF_PATIENCE NS_PER_SEC
#define PAUSE (2 * NS_PER_MS)

enum {
	UNREVIEWED_MAX = 1024
};

struct loan {
	RB_ENTRY(loan) by_file, by_host_inode;
	struct loan_identity is;
	struct host_file host;
	bool device_differs; /* between fstat and the host's list of mappings, or may */
	bool in_use;         /* during a review */
};

/* The oldest first, so that a parent is rid of a loan before it can pass it to ever more forks. */
static TAILQ_HEAD(, loans) borrowers[LOAN_KINDS] = {
	TAILQ_HEAD_INITIALIZER(borrowers[LOAN_TO_WRITE]),
	TAILQ_HEAD_INITIALIZER(borrowers[LOAN_TO_READ]),
};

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

void loans_init(struct mm *mm)
{
	for (enum loan_kind kind = 0; kind < LOAN_KINDS; kind++)
		mm->loans[kind] = (struct loans){ .mm = mm, .kind = kind };
}

static struct loan *find(struct loans *set, struct loan_identity is)
{
	return RB_FIND(loan_tree, &set->by_file, &(struct loan){ .is = is });
}

static int enter(struct loans *set, const struct loan *terms)
{
	struct loan *l = heap_copy(terms, sizeof(*terms));

	if (!l)
		return -ENOMEM;
	RB_INSERT(loan_tree, &set->by_file, l);
	if (!set->count++)
		TAILQ_INSERT_TAIL(&borrowers[set->kind], set, in_borrowers);
	return 0;
}

static void strike(struct loans *set, struct loan *l)
{
	RB_REMOVE(loan_tree, &set->by_file, l);
	heap_free(l);
	if (!--set->count)
		TAILQ_REMOVE(&borrowers[set->kind], set, in_borrowers);
}

/* The loan that a listed mapping is a use of, or NULL. */
static struct loan *loan_of(struct loans *set, const struct mapping *m, struct loan_identity *ret)
{
	if (!m->file || !m->file->ops->identify_loan)
		return NULL;

	bool writes = m->file->ops->identify_loan(m->file, ret) && mapping_may_write_file(m);

	return writes || set->kind == LOAN_TO_READ ? find(set, *ret) : NULL;
}

/* The host may not have these yet, since the list runs ahead of a parting order. */
static void mark_listed(struct loans *set)
{
	FOR_EACH_VMA(v, set->mm, WHOLE_SPACE) {
		struct loan_identity is;
		struct loan *l = loan_of(set, &v->is, &is);

		if (l) {
			l->is = is;
			l->in_use = true;
		}
	}
}

static void mark_mapped(void *tree, const struct host_mapping *m)
{
	struct loan *l = RB_NFIND(host_tree, tree, &(struct loan){ .host = m->file });

	for (; l && l->host.inode == m->file.inode; l = RB_NEXT(host_tree, tree, l))
		l->in_use |= l->device_differs || l->host.device == m->file.device;
}

/* With the layout held, so that no mapping is moved or inherited while the host lists them. */
static int review(struct loans *set)
{
	struct host_tree by_host_inode = RB_INITIALIZER();
	struct loan *l, *next;

	RB_FOREACH(l, loan_tree, &set->by_file) {
		l->in_use = false;
		RB_INSERT(host_tree, &by_host_inode, l);
	}
	mark_listed(set);
	TRY(space_visit_mappings(set->mm->space,
				 (struct mapping_visitor){ mark_mapped, &by_host_inode,
							   set->kind == LOAN_TO_WRITE }));
	RB_FOREACH_SAFE(l, loan_tree, &set->by_file, next)
		if (!l->in_use)
			strike(set, l);
	return 0;
}

static void shed_old_loans(struct loans *set)
{
	if (set->count < MAX(2 * set->count_reviewed, set->mm->count) + UNREVIEWED_MAX)
		return;
	IGNORE(review(set));
	set->count_reviewed = set->count;
}

/* A statfs can be a call to a server, so one serves for a run of files on a device. Yields. */
static int describe_host_file(struct loans *set, int fd, struct loan *terms)
{
	struct stat status;
	struct statfs fs;

	TRY(UNLOCKED(host_stat(fd, &status)));
	if (status.st_dev != set->last_device) {
		TRY(UNLOCKED(host_statfs(fd, &fs)));
		set->last_device = status.st_dev;
		set->last_device_differs =
			fs.f_type == BTRFS_SUPER_MAGIC || fs.f_type == OVERLAYFS_SUPER_MAGIC;
	}
	terms->host = (struct host_file){ status.st_dev, status.st_ino };
	terms->device_differs = set->last_device_differs;
	return 0;
}

int loans_add(struct mm *mm, struct mappable *file, const struct map_request *request,
	      const struct map_grant *grant)
{
	struct loan terms = { 0 };

	if (!stubs_can_disobey() || !file->ops->identify_loan || grant->anonymous)
		return 0;

	bool writes = file->ops->identify_loan(file, &terms.is) && request->shared &&
		      (grant->max_prot & PROT_WRITE);
	struct loans *set = &mm->loans[writes ? LOAN_TO_WRITE : LOAN_TO_READ];

	if (mm->layout.held)
		shed_old_loans(set);
	TRY(describe_host_file(set, grant->fd, &terms));

	struct loan *earlier = find(set, terms.is);

	if (!earlier)
		return enter(set, &terms);
	earlier->is = terms.is;
	earlier->host = terms.host;
	earlier->device_differs = terms.device_differs;
	return 0;
}

int loans_copy(struct mm *child, struct mm *parent)
{
	struct loan *l;

	for (enum loan_kind kind = 0; kind < LOAN_KINDS; kind++)
		RB_FOREACH(l, loan_tree, &parent->loans[kind].by_file)
			TRY(enter(&child->loans[kind], l));
	return 0;
}

void loans_forget(struct mm *mm)
{
	for (struct loans *set = mm->loans; set < mm->loans + LOAN_KINDS; set++)
		while (set->count)
			strike(set, RB_ROOT(&set->by_file));
}

/* Whoever asks has counted a listed reader already, and a writer through its own open file. */
static bool is_accounted_for(struct loans *set, const struct loan *l, const struct mappable *asker)
{
	struct loan_identity is;

	FOR_EACH_VMA(v, set->mm, WHOLE_SPACE)
		if ((set->kind == LOAN_TO_READ || v->is.file == asker) &&
		    loan_of(set, &v->is, &is) == l)
			return true;
	return false;
}

static bool has_loan(struct loans *set, struct loan_identity which)
{
	struct loan *l;

	if (which.file)
		return (l = find(set, which)) && !is_accounted_for(set, l, which.file);
	RB_FOREACH(l, loan_tree, &set->by_file)
		if (l->is.mount == which.mount || l->is.file_system == which.file_system)
			return true;
	return false;
}

static struct loans *find_borrower(struct loan_identity which, enum loan_kind last)
{
	struct loans *set;

	for (enum loan_kind kind = 0; kind <= last; kind++)
		TAILQ_FOREACH(set, &borrowers[kind], in_borrowers)
			if (has_loan(set, which))
				return set;
	return NULL;
}

bool loans_exist(struct loan_identity which)
{
	return find_borrower(which, LOAN_TO_WRITE);
}

/* One with no space is that of a fork under way. */
static int settle_with(struct loans *set, struct loan_identity which, int64_t deadline)
{
	SCOPED(mm) struct mm *mm = mm_get(set->mm);

	TRY(mm->space ? mutex_lock_by(&mm->layout, deadline) : -EAGAIN);
	SCOPED(mutex) struct mutex *held = &mm->layout;

	TRY(review(set));
	return has_loan(set, which) ? -EBUSY : 0;
}

int loans_settle(struct loan_identity which, enum loan_kind last)
{
	int64_t deadline = 0;

	for (struct loans *set; (set = find_borrower(which, last));) {
		deadline = deadline ?: deadline_after(PATIENCE);

		int error = settle_with(set, which, deadline);

		if (error == -EBUSY || (error && clock_monotonic() >= deadline))
			return -EBUSY;
		if (error && sleep_killable(deadline_after(PAUSE)) == -EINTR)
			return -EINTR;
		if (!error)
			deadline = 0;
	}
	return 0;
}

/* An address space is asked once for all the questions of a call, and not waited for twice running.
 */
bool loans_seem_kept(struct loan_identity which, int64_t asked)
{
	for (struct loans *set; (set = find_borrower(which, LOAN_TO_READ));) {
		SCOPED(mm) struct mm *mm = mm_get(set->mm);
		int64_t deadline = set->has_stalled ? asked : asked + BRIEF_PATIENCE;

		if (set->settled > asked || clock_monotonic() > asked + PATIENCE)
			return true;

		int error = settle_with(set, which, deadline);

		if (error == -EAGAIN && sleep_killable(deadline_after(PAUSE)) != -EINTR)
			continue;
		set->has_stalled = error == -ETIMEDOUT;
		set->settled = clock_monotonic();
		if (error)
			return true;
	}
	return false;
}
