#include "sentry/mm/list.h"

#include "sentry/sync/heap.h"

bool mapping_may_write_file(const struct mapping *m)
{
	return (m->flags & MAPPING_SHARED) && (m->max_prot & PROT_WRITE);
}

static void count_mapping(const struct mapping *m, int change)
{
	if (m->file->ops->count)
		m->file->ops->count(m->file, change, mapping_may_write_file(m));
}

int vma_create(const struct mapping *mapping, struct vma **ret)
{
	struct vma *v = NEW(struct vma);

	if (!v)
		return -ENOMEM;
	v->is = *mapping;
	if (mapping->file) {
		mappable_get(mapping->file);
		count_mapping(mapping, 1);
	}
	*ret = v;
	return 0;
}

void vma_destroy(struct vma *v)
{
	if (v->is.file) {
		count_mapping(&v->is, -1);
		mappable_put(v->is.file);
	}
	heap_free(v);
}

struct mapping mapping_from(const struct mapping *m, uint64_t start)
{
	struct mapping part = *m;

	if (m->file)
		part.offset += start - m->range.start;
	part.range.start = start;
	return part;
}

bool mapping_is_data(const struct mapping *m)
{
	return (m->prot & PROT_WRITE) && !(m->flags & (MAPPING_SHARED | MAPPING_GROWSDOWN));
}

static void account(struct mm *mm, const struct mapping *m, int sign)
{
	uint64_t bytes = grange_length(m->range) * (uint64_t)sign;

	if (m->flags & MAPPING_PATCH_AREA)
		return;
	mm->sizes.total += bytes;
	mm->sizes.peak = MAX(mm->sizes.peak, mm->sizes.total);
	if (mapping_is_data(m))
		mm->sizes.data += bytes;
	else if (m->flags & MAPPING_GROWSDOWN)
		mm->sizes.stack += bytes;
	else if ((m->prot & (PROT_EXEC | PROT_WRITE)) == PROT_EXEC)
		mm->sizes.code += bytes;
	if (m->flags & MAPPING_STACK)
		mm->sizes.first_stack += bytes;
	if (m->flags & MAPPING_LOCKED)
		mm->sizes.locked += bytes;
	if ((m->flags & MAPPING_SHARED) && (m->prot & PROT_WRITE))
		mm->shared_writable += bytes;
}

static void link_vma(struct mm *mm, struct vma *v)
{
	mm->root = tree_insert(mm->root, v);
	mm->count++;
	account(mm, &v->is, 1);
}

static void unlink_vma(struct mm *mm, struct vma *v)
{
	mm->root = tree_remove(mm->root, v);
	mm->count--;
	account(mm, &v->is, -1);
}

static void set_end(struct mm *mm, struct vma *v, uint64_t end)
{
	unlink_vma(mm, v);
	v->is.range.end = end;
	link_vma(mm, v);
}

struct vma *list_next(const struct mm *mm, uint64_t from, uint64_t end)
{
	struct vma *v = from < end ? tree_next(mm->root, from) : NULL;

	while (v && (v->is.flags & MAPPING_PATCH_AREA))
		v = tree_next(mm->root, v->is.range.end);
	return v && v->is.range.start < end ? v : NULL;
}

struct survey list_survey(const struct mm *mm, struct grange range)
{
	struct survey s = { .first_hole = range.start };

	FOR_EACH_VMA(v, mm, range) {
		struct grange part = grange_common(v->is.range, range);

		s.mapped += grange_length(part);
		s.data += mapping_is_data(&v->is) ? grange_length(part) : 0;
		s.locked += v->is.flags & MAPPING_LOCKED ? grange_length(part) : 0;
		s.flags |= v->is.flags;
		if (part.start == s.first_hole)
			s.first_hole = part.end;
	}
	return s;
}

bool list_is_free(const struct mm *mm, struct grange range)
{
	const struct vma *next = list_next(mm, range.start, range.end + STACK_GUARD_GAP);

	return !next ||
	       (next->is.range.start >= range.end && !(next->is.flags & MAPPING_GROWSDOWN));
}

static int split_at(struct mm *mm, uint64_t address)
{
	struct vma *v = list_next(mm, address, address + 1), *upper;

	if (!v || v->is.range.start == address)
		return 0;
	if (mm->count >= MAX_MAP_COUNT)
		return -ENOMEM;

	struct mapping rest = mapping_from(&v->is, address);

	TRY(vma_create(&rest, &upper));
	set_end(mm, v, address);
	link_vma(mm, upper);
	return 0;
}

int list_split(struct mm *mm, struct grange range)
{
	int error = split_at(mm, range.start) ?: split_at(mm, range.end);

	if (error)
		list_merge(mm, range);
	return error;
}

static bool continues(const struct mapping *lower, const struct mapping *upper)
{
	return lower->range.end == upper->range.start && lower->file == upper->file &&
	       mapping_from(lower, upper->range.start).offset == upper->offset &&
	       lower->flags == upper->flags && !(lower->flags & MAPPING_PATCH_AREA) &&
	       lower->prot == upper->prot && lower->max_prot == upper->max_prot &&
	       lower->policy == upper->policy;
}

void list_merge(struct mm *mm, struct grange range)
{
	struct vma *v = tree_next(mm->root, range.start ? range.start - 1 : 0);

	while (v && v->is.range.end <= range.end) {
		struct vma *next = tree_next(mm->root, v->is.range.end);

		if (next && continues(&v->is, &next->is)) {
			uint64_t end = next->is.range.end;

			list_delete(mm, next);
			set_end(mm, v, end);
		} else {
			v = next;
		}
	}
}

void list_insert(struct mm *mm, struct vma *v)
{
	link_vma(mm, v);
	list_merge(mm, v->is.range);
}

void list_delete(struct mm *mm, struct vma *v)
{
	unlink_vma(mm, v);
	vma_destroy(v);
}

void list_remove(struct mm *mm, struct grange range)
{
	struct vma *v;

	while ((v = list_next(mm, range.start, range.end)))
		list_delete(mm, v);
	restored_forget(&mm->restored, range);
}

/* What was copied before a failure hangs from `*ret`, for list_destroy(). */
static int copy_subtree(const struct vma *v, struct vma **ret)
{
	struct vma *copy;

	if (!v)
		return 0;
	TRY(vma_create(&v->is, &copy));
	*copy = *v;
	copy->is.flags &= ~MAPPING_ANY_LOCK;
	copy->left = NULL;
	copy->right = NULL;
	*ret = copy;
	TRY(copy_subtree(v->left, &copy->left));
	return copy_subtree(v->right, &copy->right);
}

int list_copy_for_fork(struct mm *child, const struct mm *parent)
{
	child->count = parent->count;
	child->shared_writable = parent->shared_writable;
	child->sizes = parent->sizes;
	child->sizes.peak = parent->sizes.total;
	child->sizes.locked = 0;
	child->reckoning = parent->reckoning;
	return copy_subtree(parent->root, &child->root);
}

static void destroy_subtree(struct vma *v)
{
	if (!v)
		return;
	destroy_subtree(v->left);
	destroy_subtree(v->right);
	vma_destroy(v);
}

void list_destroy(struct mm *mm)
{
	destroy_subtree(MOVE(mm->root));
}

static struct mapping changed(struct mapping m, struct change change)
{
	m.flags = (m.flags & ~change.clear) | change.set;
	if (change.new_prot)
		m.prot = change.prot;
	if (change.new_policy)
		m.policy = change.policy;
	return m;
}

/* From the first byte that a change would alter to the last; empty if there is none. */
static struct grange affected_range(const struct mm *mm, struct grange range, struct change change)
{
	struct grange affected = { 0 };

	FOR_EACH_VMA(v, mm, range) {
		struct mapping after = changed(v->is, change);
		struct grange part = grange_common(v->is.range, range);

		if (after.flags != v->is.flags || after.prot != v->is.prot ||
		    after.policy != v->is.policy)
			affected = (struct grange){ affected.end ? affected.start : part.start,
						    part.end };
	}
	return affected;
}

static void apply_change(struct mm *mm, struct grange range, struct change change)
{
	FOR_EACH_VMA(v, mm, range) {
		account(mm, &v->is, -1);
		v->is = changed(v->is, change);
		account(mm, &v->is, 1);
	}
}

int change_range(const struct mm_caller *caller, struct grange range, struct change change,
		 const struct map_order *order)
{
	struct grange affected = affected_range(caller->mm, range, change);

	if (!affected.end)
		return 0;
	TRY(list_split(caller->mm, affected));

	int error = order ? order_change(caller, order, 1) : 0;

	if (!error)
		apply_change(caller->mm, affected, change);
	list_merge(caller->mm, affected);
	return error;
}
