/*
 * When the host kills a stub for lack of memory, its private pages are free at once, but its shared
 * ones only when we have seen it die and closed their file. Meanwhile the host kills whoever asks
 * for more than was freed. So a process that may fill the container with shared memory is given
 * some private pages, for the others to live on in that moment.
 */
#include "sentry/kernel/memory.h"

#include "sentry/kernel/task.h"

enum {
	/* As parts of the memory limit. */
	MUCH_SHARED = 4,
	CUSHION = 32,
	CUSHIONS_MAX = 2
};

static bool maps_shared_memory(const struct mmap_call *call)
{
	struct mappable_identity identity = { .in_memory = true };

	if (!(call->flags & MAP_SHARED) || !(call->prot & PROT_WRITE))
		return false;
	if (call->file)
		call->file->ops->identify(call->file, &identity);
	return identity.in_memory;
}

static bool has_room_for_cushion(const struct container *c)
{
	const struct task *t;
	unsigned count = 0;

	TAILQ_FOREACH(t, &c->tasks, in_container)
		count += t->context && t == process_live_task(t->process) &&
			 space_has_cushion(context_space(t->context));
	return count < CUSHIONS_MAX;
}

void memory_cushion_mapping(struct task *t, const struct mmap_call *call)
{
	uint64_t limit = t->container->limits.memory;
	uint64_t shared = mm_shared_writable_size(t->mm) + MIN(call->length, GUEST_TOP);

	if (limit && shared >= limit / MUCH_SHARED && maps_shared_memory(call) &&
	    !space_has_cushion(context_space(t->context)) && has_room_for_cushion(t->container))
		context_add_cushion(t->context,
				    ALIGN_UP(MIN(limit / CUSHION, CUSHION_MAX), PAGE_SIZE));
}
