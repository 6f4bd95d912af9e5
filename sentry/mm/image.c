#include "sentry/mm/image.h"

#include "sentry/host/system.h"
#include "sentry/mm/list.h"

#define PIE_BASE UINT64_C(0x555555554000)

/* How far each part of the layout may be moved at random. */
#define STACK_SPREAD GIB(16)
#define MMAP_SPREAD GIB(1024)
#define BRK_SPREAD GIB(1)

/* The room kept for the stack, should its limit be raised, and the most that is mapped at first. */
#define STACK_ROOM_MIN MIB(128)
#define STACK_ROOM_MAX GIB(16384)
#define STACK_MAPPED_MAX GIB(1)

static uint64_t shift(uint64_t random, uint64_t spread)
{
	return ALIGN_DOWN(random % spread, PAGE_SIZE);
}

void image_begin(struct image *image, const struct mm_caller *caller, bool randomised)
{
	struct {
		uint64_t stack, mmap, pie, brk;
	} random = { 0 };
	uint64_t room = MIN(MAX(caller->stack_limit, STACK_ROOM_MIN), STACK_ROOM_MAX);

	if (randomised)
		host_random(&random, sizeof(random));
	image->caller = *caller;
	image->count = 0;
	image->stack_top = GUEST_TOP - PAGE_SIZE - shift(random.stack, STACK_SPREAD);
	image->pie_base = PIE_BASE + shift(random.pie, MMAP_SPREAD);
	image->brk_gap = shift(random.brk, BRK_SPREAD);
	caller->mm->mmap_base = ALIGN_DOWN(image->stack_top - room, PAGE_SIZE) - STACK_GUARD_GAP -
				shift(random.mmap, MMAP_SPREAD);
}

int image_flush(struct image *image)
{
	size_t count = image->count;

	image->count = 0;
	return count ? context_order(image->caller.context, image->orders, count, NULL) : 0;
}

static int queue_order(struct image *image, struct map_order order)
{
	if (image->count == ARRAY_SIZE(image->orders))
		TRY(image_flush(image));
	image->orders[image->count++] = order;
	return 0;
}

/* The order, if it is still queued, that maps the part of a file just before that of `next`. */
static struct map_order *order_before(struct image *image, const struct map_order *next)
{
	struct map_order *o = image->orders + image->count;

	while (o != image->orders && (--o)->op == MEMORY_PROTECT)
		continue;
	return image->count && o->op == MEMORY_MAP && next->fd >= 0 && o->fd == next->fd &&
			       o->start + o->length == next->start &&
			       o->offset + o->length == next->offset
		       ? o
		       : NULL;
}

/* Segments that follow each other in the file and in memory pass the gate as one. */
static int queue_mapping(struct image *image, struct map_order order)
{
	struct map_order *before = order_before(image, &order);

	if (before) {
		before->length += order.length;
		order.op = MEMORY_PROTECT;
	}
	return queue_order(image, order);
}

static int add_mapping(struct image *image, const struct mapping *m, int fd)
{
	SCOPED(vma) struct vma *v = NULL;
	struct mm *mm = image->caller.mm;

	TRY(check_growth(&image->caller, m, (struct survey){ 0 }));
	TRY(vma_create(m, &v));
	TRY(list_split(mm, m->range));
	list_remove(mm, m->range);
	list_insert(mm, MOVE(v));
	return queue_mapping(image, order_to_map(m, fd));
}

int image_map_stack(struct image *image, uint64_t used, bool executable)
{
	uint64_t limit = ALIGN_DOWN(MIN(image->caller.stack_limit, STACK_MAPPED_MAX), PAGE_SIZE);
	uint64_t size = MAX(limit, ALIGN_UP(used, PAGE_SIZE));
	struct mapping m = {
		.range = { image->stack_top - size, image->stack_top },
		.flags = MAPPING_STACK | MAPPING_GROWSDOWN | MAPPING_NORESERVE,
		.prot = executable ? PROT_ALL : PROT_READ | PROT_WRITE,
		.max_prot = PROT_ALL,
	};

	return add_mapping(image, &m, -1);
}

int image_find_room(const struct image *image, uint64_t len, uint64_t alignment, uint64_t *ret)
{
	uint64_t start;

	if (len > GUEST_TOP || alignment > GUEST_TOP)
		return -ENOMEM;
	TRY(place_mapping(image->caller.mm, 0, len + alignment - PAGE_SIZE, 0, &start));
	*ret = ALIGN_UP(start, alignment);
	return 0;
}

int image_map(struct image *image, struct grange range, int prot, struct mappable *file,
	      uint64_t offset)
{
	struct mapping m = {
		.range = range, .offset = offset, .file = file, .prot = (uint8_t)prot
	};
	struct map_grant grant = { .fd = -1, .max_prot = PROT_ALL };

	if (range.start < GUEST_BOTTOM)
		return -EPERM;
	if (file)
		TRY(ask_file(image->caller.mm, file, &m, &grant));
	if (grant.anonymous)
		return -ENOEXEC;
	m.max_prot = (uint8_t)grant.max_prot;
	return add_mapping(image, &m, grant.fd);
}

int image_zero(struct image *image, struct grange range)
{
	return queue_order(image, order_for(MEMORY_ZERO, range));
}

void image_set_break(struct image *image, uint64_t address)
{
	struct mm_program *program = &image->caller.mm->program;

	program->brk_start = ALIGN_UP(address, PAGE_SIZE) + image->brk_gap;
	program->brk = program->brk_start;
}
