#include "sentry/sync/heap.h"

struct block {
	struct budget *budget;
	size_t size;
	_Alignas(16) char bytes[];
};

/* Our header and the allocator's. */
#define OVERHEAD (sizeof(struct block) + 16)

/* For what the Sentry allocates on nobody's behalf, before there is a container. */
static struct budget own_budget = { .limit = GIB(1) };
static _Thread_local struct budget *current = &own_budget;

void heap_charge_to(struct budget *budget)
{
	current = budget ? budget : &own_budget;
}

struct budget *heap_budget(void)
{
	return current;
}

static void *allocate(size_t size, bool zeroed)
{
	if (size > PTRDIFF_MAX / 2 || budget_charge(current, size + OVERHEAD) < 0)
		return NULL;
	/* Small blocks avoid calloc, which bypasses the allocator's per-thread cache. */
	bool lazily = zeroed && size >= KIB(64);
	struct block *block = lazily ? __builtin_calloc(1, sizeof(*block) + size)
				     : __builtin_malloc(sizeof(*block) + size);

	if (!block) {
		budget_refund(current, size + OVERHEAD);
		return NULL;
	}
	block->budget = current;
	block->size = size;
	if (zeroed && !lazily)
		memset(block->bytes, 0, size);
	return block->bytes;
}

void *heap_alloc(size_t size)
{
	return allocate(size, true);
}

void *heap_buffer(size_t size)
{
	return allocate(size, false);
}

void *heap_array(size_t count, size_t each)
{
	size_t size;

	return __builtin_mul_overflow(count, each, &size) ? NULL : heap_alloc(size);
}

void *heap_resize(void *bytes, size_t size)
{
	if (!bytes)
		return heap_alloc(size);
	struct block *old = CONTAINER_OF(bytes, struct block, bytes);
	struct budget *budget = old->budget;
	size_t old_size = old->size, growth = size > old_size ? size - old_size : 0;

	if (size > PTRDIFF_MAX / 2 || (growth && budget_charge(budget, growth) < 0))
		return NULL;
	struct block *block = __builtin_realloc(old, sizeof(*block) + size);

	if (!block) {
		budget_refund(budget, growth);
		return NULL;
	}
	if (growth)
		memset(block->bytes + old_size, 0, growth);
	else
		budget_refund(budget, old_size - size);
	block->size = size;
	return block->bytes;
}

void *heap_copy(const void *bytes, size_t size)
{
	void *copy = heap_buffer(size);

	return copy && size ? memcpy(copy, bytes, size) : copy;
}

char *heap_string(const char *text)
{
	return heap_copy(text, strlen(text) + 1);
}

void heap_free(void *bytes)
{
	if (!bytes)
		return;
	struct block *block = CONTAINER_OF(bytes, struct block, bytes);

	budget_refund(block->budget, block->size + OVERHEAD);
	free(block);
}
