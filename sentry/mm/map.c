/* Mappings come and go: mmap, munmap, brk, and stacks that grow. */
#include "sentry/mm/list.h"

#ifndef MAP_DROPPABLE
#define MAP_DROPPABLE 0x08
#endif

/* The flags that MAP_SHARED_VALIDATE knows. */
#define VALID_FLAGS                                                                                \
	(MAP_TYPE | MAP_FIXED | MAP_ANONYMOUS | MAP_32BIT | MAP_GROWSDOWN | MAP_DENYWRITE |        \
	 MAP_EXECUTABLE | MAP_LOCKED | MAP_NORESERVE | MAP_POPULATE | MAP_NONBLOCK | MAP_STACK |   \
	 MAP_HUGETLB | MAP_HUGE_2MB | MAP_HUGE_1GB)

/*
 * A loader maps a whole library, and then each segment over its own bytes. The host has such a
 * mapping already, if it is the last that was made: a file's descriptor may change in the long run.
 */
static bool is_mapped_already(const struct mm *mm, const struct mapping *m, int fd)
{
	const struct mapping *old = mm_find(mm, m->range.start);
	struct grange last = mm->last_mapped.range;

	return m->file && m->file == mm->last_mapped.file && fd == mm->last_mapped.fd &&
	       m->range.start >= last.start && m->range.end <= last.end && old &&
	       old->file == m->file && old->range.end >= m->range.end && !old->flags && !m->flags &&
	       mapping_from(old, m->range.start).offset == m->offset;
}

/* These orders bypass the gate. A stub that left out the first could make its own bytes code. */
static int refresh(const struct mm_caller *caller, const struct mapping *m)
{
	struct map_order orders[] = { order_to_advise(m->range, MADV_DONTNEED),
				      order_for(MEMORY_PROTECT, m->range) };

	orders[1].prot = host_prot(m->prot);
	return order_change(caller, orders, ARRAY_SIZE(orders));
}

static int order_mapping(const struct mm_caller *caller, const struct mapping *m, int fd,
			 bool resident)
{
	struct mm *mm = caller->mm;
	struct map_order order = order_to_map(m, fd);

	if (resident || (m->flags & MAPPING_ANY_LOCK) == MAPPING_LOCKED)
		order.flags |= MAP_POPULATE;
	else if (space_bypasses(mm->space) == BYPASSES_ALL && is_mapped_already(mm, m, fd))
		return refresh(caller, m);
	TRY(order_change(caller, &order, 1));
	if (m->file)
		mm->last_mapped = (typeof(mm->last_mapped)){ m->file, fd, m->range };
	return 0;
}

/* Maps `m`, from `fd` if it has a file, in place of whatever is there. */
static int install(const struct mm_caller *caller, const struct mapping *m, int fd, bool resident)
{
	SCOPED(vma) struct vma *v = NULL;

	TRY(vma_create(m, &v));
	TRY(patches_evict(caller, m->range));
	TRY(list_split(caller->mm, m->range));

	int error = order_mapping(caller, m, fd, resident);

	if (error) {
		list_merge(caller->mm, m->range);
		return error;
	}
	list_remove(caller->mm, m->range);
	list_insert(caller->mm, MOVE(v));
	return 0;
}

static int choose_range(const struct mm *mm, const struct mmap_call *call, uint64_t len,
			struct grange *ret)
{
	uint64_t start = call->address;

	if (!(call->flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)))
		TRY(place_mapping(mm, call->address, len, call->flags, &start));
	if (start > GUEST_TOP - len)
		return -ENOMEM;
	if (start % PAGE_SIZE)
		return -EINVAL;
	if (start < GUEST_BOTTOM)
		return -EPERM;
	if ((call->flags & MAP_FIXED_NOREPLACE) && list_next(mm, start, start + len))
		return -EEXIST;
	*ret = (struct grange){ start, start + len };
	return 0;
}

/* The mapping flags that go with the call's MAP_TYPE. */
static int type_flags(const struct mmap_call *call)
{
	switch (call->flags & MAP_TYPE) {
	case MAP_PRIVATE:
		return 0;
	case MAP_SHARED:
		return MAPPING_SHARED;
	case MAP_SHARED_VALIDATE:
		if (!call->file)
			return -EINVAL;
		return call->flags & ~VALID_FLAGS ? -EOPNOTSUPP : MAPPING_SHARED;
	case MAP_DROPPABLE:
		if (call->file || (call->flags & (MAP_LOCKED | MAP_GROWSDOWN)))
			return -EINVAL;
		return MAPPING_NORESERVE | MAPPING_WIPEONFORK | MAPPING_DONTDUMP;
	default:
		return -EINVAL;
	}
}

static int mapping_flags(const struct mm_caller *caller, const struct mmap_call *call)
{
	if ((call->flags & MAP_LOCKED) && !caller->lock_limit)
		return -EPERM;

	int flags = TRY(type_flags(call)) | (int)caller->mm->future_flags;

	if (call->flags & MAP_GROWSDOWN) {
		if (call->file || (flags & MAPPING_SHARED))
			return -EINVAL;
		flags |= MAPPING_GROWSDOWN;
	}
	if (call->flags & MAP_LOCKED)
		flags |= MAPPING_LOCKED;
	if (call->flags & MAP_NORESERVE)
		flags |= MAPPING_NORESERVE;
	return flags;
}

int ask_file(struct mm *mm, struct mappable *file, const struct mapping *m, struct map_grant *ret)
{
	struct map_request request = {
		.offset = m->offset,
		.length = grange_length(m->range),
		.prot = m->prot,
		.shared = m->flags & MAPPING_SHARED,
	};

	if (request.offset > INT64_MAX - request.length)
		return -EOVERFLOW;
	TRY(file->ops->grant(file, &request, ret));
	return loans_add(mm, file, &request, ret);
}

static int back_and_install(const struct mm_caller *caller, const struct mmap_call *call,
			    struct mapping m)
{
	SCOPED(mappable) struct mappable *memory = NULL;
	struct map_grant grant = { .max_prot = PROT_ALL, .anonymous = !call->file };
	bool resident = (call->flags & (MAP_POPULATE | MAP_NONBLOCK)) == MAP_POPULATE;

	if (call->file)
		TRY(ask_file(caller->mm, call->file, &m, &grant));
	m.max_prot = (uint8_t)grant.max_prot;
	if (grant.anonymous) {
		m.file = NULL;
		m.offset = 0;
	}
	if (grant.anonymous && (m.flags & MAPPING_SHARED)) {
		TRY(call->create_shared(grange_length(m.range), &memory));
		TRY(ask_file(caller->mm, memory, &m, &grant));
		m.file = memory;
	}
	return install(caller, &m, m.file ? grant.fd : -1, resident);
}

long mm_map(const struct mm_caller *caller, const struct mmap_call *call)
{
	struct mapping m = { .offset = call->offset, .file = call->file };

	/* The sandbox has no pool of huge pages. */
	if (call->flags & MAP_HUGETLB)
		return call->file ? -EINVAL : -ENOMEM;
	if (!call->length)
		return -EINVAL;
	if (call->length > GUEST_TOP)
		return -ENOMEM;
	HOLD(&caller->mm->layout);
	TRY(choose_range(caller->mm, call, ALIGN_UP(call->length, PAGE_SIZE), &m.range));
	m.prot = call->prot & PROT_ALL;
	m.flags = (uint32_t)TRY(mapping_flags(caller, call));

	struct survey replaced = list_survey(caller->mm, m.range);

	if (replaced.flags & MAPPING_SEALED)
		return -EPERM;
	TRY(check_growth(caller, &m, replaced));
	TRY(back_and_install(caller, call, m));
	if (m.flags & MAPPING_WIPEONFORK)
		caller->mm->has_fork_advice = true;
	return (long)m.range.start;
}

int mm_rearrange(const struct mm_caller *caller, uint64_t address, uint64_t length, uint64_t page)
{
	struct grange range;
	struct map_grant grant;

	if (page_range(ALIGN_DOWN(address, PAGE_SIZE), ALIGN_DOWN(length, PAGE_SIZE), &range) < 0 ||
	    range.start == range.end || page > INT64_MAX / PAGE_SIZE)
		return -EINVAL;
	HOLD(&caller->mm->layout);

	struct survey s = list_survey(caller->mm, range);

	if (s.first_hole < range.end)
		return -EINVAL;

	struct mapping m = *mm_find(caller->mm, range.start);

	FOR_EACH_VMA(v, caller->mm, range)
		if (!(v->is.flags & MAPPING_SHARED) || v->is.file != m.file || v->is.prot != m.prot)
			return -EINVAL;
	if (s.flags & MAPPING_SEALED)
		return -EPERM;
	m.range = range;
	m.offset = page * PAGE_SIZE;
	TRY(ask_file(caller->mm, m.file, &m, &grant));
	m.max_prot &= (uint8_t)grant.max_prot;
	return install(caller, &m, grant.fd, false);
}

/* From `first` to the last mapping that comes before both `end` and the next patch area. */
static struct grange run_from(const struct mm *mm, const struct vma *first, uint64_t end)
{
	struct grange run = first->is.range;
	const struct vma *v;

	while ((v = tree_next(mm->root, run.end)) && v->is.range.start < end &&
	       !(v->is.flags & MAPPING_PATCH_AREA))
		run.end = v->is.range.end;
	return run;
}

static int unmap_runs(const struct mm_caller *caller, struct grange range)
{
	const struct vma *first;

	while ((first = list_next(caller->mm, range.start, range.end))) {
		struct grange run = run_from(caller->mm, first, range.end);
		struct mm_caller step = midway(caller, run.end < range.end);
		struct map_order order = order_for(MEMORY_UNMAP, run);

		space_unpatch(caller->mm->space, run);
		TRY(order_change(&step, &order, 1));
		list_remove(caller->mm, run);
	}
	return 0;
}

int unmap_range(const struct mm_caller *caller, struct grange range)
{
	if (list_survey(caller->mm, range).flags & MAPPING_SEALED)
		return -EPERM;
	TRY(list_split(caller->mm, range));

	int error = unmap_runs(caller, range);

	if (error)
		list_merge(caller->mm, range);
	return error;
}

int mm_unmap(const struct mm_caller *caller, uint64_t address, uint64_t length)
{
	struct grange range;

	if (!length || page_range(address, length, &range) < 0 || range.end > TASK_SIZE)
		return -EINVAL;
	HOLD(&caller->mm->layout);
	return unmap_range(caller, range);
}

static int grow_heap(const struct mm_caller *caller, struct grange range)
{
	struct mapping m = {
		.range = range,
		.flags = MAPPING_HEAP | caller->mm->future_flags,
		.prot = PROT_READ | PROT_WRITE,
		.max_prot = PROT_ALL,
	};

	if (!list_is_free(caller->mm, (struct grange){ range.start, range.end + PAGE_SIZE }))
		return -ENOMEM;
	TRY(check_growth(caller, &m, (struct survey){ 0 }));
	return install(caller, &m, -1, false);
}

static int move_break(const struct mm_caller *caller, uint64_t brk)
{
	const struct mm_program *program = &caller->mm->program;
	uint64_t old_end = ALIGN_UP(program->brk, PAGE_SIZE), new_end = ALIGN_UP(brk, PAGE_SIZE);

	if (brk < program->brk_start || MAX(brk, program->brk) > GUEST_TOP ||
	    MIN(old_end, new_end) < GUEST_BOTTOM ||
	    brk - program->brk_start + grange_length(program->data) > caller->data_limit)
		return -ENOMEM;
	if (new_end > old_end)
		return grow_heap(caller, (struct grange){ old_end, new_end });
	return new_end < old_end ? unmap_range(caller, (struct grange){ new_end, old_end }) : 0;
}

long mm_brk(const struct mm_caller *caller, uint64_t brk)
{
	HOLD(&caller->mm->layout);
	if (move_break(caller, brk) == 0)
		caller->mm->program.brk = brk;
	return (long)caller->mm->program.brk;
}

/* How far down a stack may grow: to its limit, but not into the guard above another mapping. */
static uint64_t stack_floor(const struct mm_caller *caller, const struct mapping *stack)
{
	const struct vma *below = tree_previous(caller->mm->root, stack->range.start);
	uint64_t limit = ALIGN_DOWN(MIN(caller->stack_limit, stack->range.end), PAGE_SIZE);
	uint64_t floor = MAX(stack->range.end - limit, GUEST_BOTTOM);

	if (!below)
		return floor;

	bool guarded = below->is.prot && !(below->is.flags & MAPPING_GROWSDOWN);

	return MAX(floor, below->is.range.end + (guarded ? STACK_GUARD_GAP : 0));
}

/* The first thread's stack takes long strides: no fault tells us of a system call's use. */
static uint64_t stride_below(const struct mm_caller *caller, struct grange needed, uint64_t floor)
{
	uint64_t allowed = caller->address_limit - caller->mm->sizes.total - grange_length(needed);
	uint64_t room = MIN(allowed, needed.start - floor);

	return ALIGN_DOWN(MIN(room, MIB(8)), PAGE_SIZE);
}

int mm_grow_stack(const struct mm_caller *caller, uint64_t address)
{
	HOLD(&caller->mm->layout);

	const struct mapping *stack = mm_next(caller->mm, address);

	if (!stack || !(stack->flags & MAPPING_GROWSDOWN) || address >= stack->range.start)
		return -EFAULT;

	struct mapping m = *stack;
	uint64_t floor = stack_floor(caller, stack);

	if (address < floor)
		return -EFAULT;
	m.range.end = stack->range.start;
	m.range.start = ALIGN_DOWN(address, PAGE_SIZE);
	TRY(check_growth(caller, &m, (struct survey){ 0 }));
	if (m.flags & MAPPING_STACK)
		m.range.start -= stride_below(caller, m.range, floor);
	return install(caller, &m, -1, false);
}
