#include "sentry/mm/list.h"
#include "sentry/sync/heap.h"

int mm_allocate(struct mm **ret)
{
	struct mm *mm = NEW(struct mm);

	if (!mm)
		return -ENOMEM;
	ref_init(&mm->ref);
	ref_init(&mm->watchers);
	loans_init(mm);
	*ret = mm;
	return 0;
}

int mm_create(struct space *space, struct mm **ret)
{
	TRY(mm_allocate(ret));
	(*ret)->space = space_get(space);
	(*ret)->mmap_base = GUEST_TOP;
	return 0;
}

struct mm *mm_get(struct mm *mm)
{
	ref_get(&mm->ref);
	return mm;
}

void mm_put(struct mm *mm)
{
	if (!ref_put(&mm->ref))
		return;
	loans_forget(mm);
	list_destroy(mm);
	mm_set_executable(mm, (struct mm_executable){ 0 });
	if (mm->space)
		space_put(mm->space);
	heap_free(mm->restored.ranges);
	heap_free(mm->once_restored.ranges);
	heap_free(mm->plan);
	mm_unwatch(mm);
}

struct mm *mm_watch(struct mm *mm)
{
	ref_get(&mm->watchers);
	return mm;
}

void mm_unwatch(struct mm *mm)
{
	if (ref_put(&mm->watchers))
		heap_free(mm);
}

struct mm *mm_get_watched(struct mm *mm)
{
	return ref_count(&mm->ref) ? mm_get(mm) : NULL;
}

bool mm_is_shared(const struct mm *mm)
{
	return ref_count(&mm->ref) > 1;
}

bool mm_is_changing(const struct mm *mm)
{
	return mm->layout.held;
}

static int mm_fork(struct mm *mm, struct context *parent, struct context **ret_context,
		   struct mm **ret_mm)
{
	SCOPED(mm) struct mm *child = NULL;

	HOLD(&mm->layout);
	TRY(mm_allocate(&child));
	TRY(list_copy_for_fork(child, mm));
	TRY(loans_copy(child, mm));
	TRY(restored_copy(&child->restored, &mm->restored));
	TRY(restored_copy(&child->once_restored, &mm->once_restored));
	TRY(context_clone(parent, CLONE_KIND_FORK, ret_context));
	child->space = space_get(context_space(*ret_context));
	child->mmap_base = mm->mmap_base;
	child->snapshot = mm->snapshot;
	child->has_fork_advice = mm->has_fork_advice;
	child->fork_unfinished = true;
	child->inherits_cushion = space_has_cushion(mm->space);
	child->futexes_in_sentry = mm->futexes_in_sentry;
	child->program = mm->program;
	mm_set_executable(child, mm->executable);
	*ret_mm = MOVE(child);
	return 0;
}

int mm_clone(struct mm *mm, struct context *parent, enum clone_kind kind,
	     struct context **ret_context, struct mm **ret_mm)
{
	if (kind == CLONE_KIND_FORK)
		return mm_fork(mm, parent, ret_context, ret_mm);
	TRY(context_clone(parent, kind, ret_context));
	*ret_mm = mm_get(mm);
	return 0;
}

static int follow_fork_advice(const struct mm_caller *caller, struct vma *v)
{
	if (!(v->is.flags & (MAPPING_DONTFORK | MAPPING_WIPEONFORK)))
		return 0;
	space_unpatch(caller->mm->space, v->is.range);
	if (!(v->is.flags & MAPPING_DONTFORK))
		return order_one(caller, order_to_map(&v->is, -1));
	TRY(order_one(caller, order_for(MEMORY_UNMAP, v->is.range)));
	list_delete(caller->mm, v);
	return 0;
}

static int follow_all_fork_advice(struct mm *mm, struct context *child)
{
	struct mm_caller caller = { .mm = mm, .context = child };
	struct vma *v;

	HOLD(&mm->layout);
	for (uint64_t at = 0; (v = list_next(mm, at, GUEST_TOP));) {
		at = v->is.range.end;
		TRY(follow_fork_advice(&caller, v));
	}
	return 0;
}

int mm_finish_fork(struct mm *mm, struct context *child)
{
	if (!mm->fork_unfinished)
		return 0;
	mm->fork_unfinished = false;
	if (mm->inherits_cushion)
		context_drop_cushion(child);
	return mm->has_fork_advice ? follow_all_fork_advice(mm, child) : 0;
}

/* The layout's mutex may be held by a thread that waits for a hostile stub, so it comes second. */
int mm_close_bypasses(struct mm *mm, struct context *c, unsigned which)
{
	if (space_close_bypasses(mm->space, which) == 0)
		return 0;
	HOLD(&mm->layout);
	return context_close_bypasses(c, which);
}

struct space *mm_space(struct mm *mm)
{
	return mm->space;
}

struct mm_program *mm_program(struct mm *mm)
{
	return &mm->program;
}

void mm_sizes(const struct mm *mm, struct mm_sizes *ret)
{
	*ret = mm->sizes;
}

const struct mapping *mm_next(const struct mm *mm, uint64_t address)
{
	const struct vma *v = list_next(mm, address, GUEST_TOP);

	return v ? &v->is : NULL;
}

bool mm_is_restored(const struct mm *mm, uint64_t page)
{
	return restored_touches(&mm->restored, (struct grange){ page, page + PAGE_SIZE });
}

const struct mapping *mm_find(const struct mm *mm, uint64_t address)
{
	const struct mapping *m = mm_next(mm, address);

	return m && m->range.start <= address ? m : NULL;
}

static size_t readable_in_vdso(uint64_t start, size_t len)
{
	struct grange vdso = platform_vdso();

	return start >= vdso.start && start < vdso.end ? MIN(len, vdso.end - start) : 0;
}

size_t mm_accessible(const struct mm *mm, gptr start, size_t len, int prot)
{
	size_t reached = 0;

	if (start.addr >= GUEST_TOP)
		return prot == PROT_WRITE ? 0 : readable_in_vdso(start.addr, len);
	while (reached < len) {
		const struct mapping *m = mm_find(mm, start.addr + reached);

		if (!m || (prot & ~host_prot(m->prot)))
			return reached;
		reached = m->range.end - start.addr;
	}
	return len;
}

uint64_t mm_shared_writable_size(const struct mm *mm)
{
	return mm->shared_writable;
}

bool mm_has_shared_writable(const struct mm *mm)
{
	return mm->shared_writable > 0;
}

void *mm_executable(const struct mm *mm)
{
	return mm->executable.file;
}

void mm_set_executable(struct mm *mm, struct mm_executable executable)
{
	struct mm_executable old = mm->executable;

	if (executable.file)
		executable.get(executable.file);
	mm->executable = executable;
	if (old.file)
		old.put(old.file);
}

bool mm_futex_shortcut(const struct mm *mm)
{
	return !mm->futexes_in_sentry;
}

void mm_end_futex_shortcut(struct mm *mm)
{
	mm->futexes_in_sentry = true;
}
