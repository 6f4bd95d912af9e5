/*
 * A space has one mailbox file, which no other space ever maps. The stub maps all of it; we map
 * each slot as a thread needs it, and reuse it once the host says that the thread is gone. The
 * file is only as long as those slots need, since a hostile stub could fill all that there is.
 */
#include "sentry/host/fd.h"
#include "sentry/host/system.h"
#include "sentry/platform/trap/trap.h"
#include "sentry/sync/heap.h"

enum {
	SLOTS_PER_GROWTH = 16,
	RETIRED_TRIED = 4,
	/* The host limits our mappings, and nothing limits the slots that no task holds. */
	RETIRED_MAPPED_MAX = 256
};

static unsigned retired_mapped;

static int map_slot(const struct trap_space *s, struct slot *slot)
{
	void *box;

	TRY(host_map(s->mailbox_fd, (off_t)(slot->index * SLOT_SIZE), sizeof(*slot->box), true,
		     &box));
	slot->box = box;
	return 0;
}

static void unmap_slot(struct slot *slot)
{
	if (slot->box)
		host_unmap(MOVE(slot->box), sizeof(*slot->box));
}

static void retire(struct trap_space *s, struct slot *slot)
{
	if (retired_mapped == RETIRED_MAPPED_MAX)
		unmap_slot(slot);
	retired_mapped += slot->box != NULL;
	TAILQ_INSERT_TAIL(&s->retired, slot, retired);
}

static struct slot *take_retired(struct trap_space *s)
{
	struct slot *slot = TAILQ_FIRST(&s->retired);

	TAILQ_REMOVE(&s->retired, slot, retired);
	retired_mapped -= slot->box != NULL;
	return slot;
}

int trap_space_create(size_t first_index, struct space **ret)
{
	SCOPED(heap) struct trap_space *s = NEW(struct trap_space);

	if (!s)
		return -ENOMEM;
	s->file_slots = first_index + 1;
	s->mailbox_fd = TRY(host_memfd("mailbox", (off_t)(s->file_slots * SLOT_SIZE)));
	s->inherited_index = first_index;
	TAILQ_INIT(&s->retired);
	space_init(&s->space);
	*ret = &MOVE(s)->space;
	return 0;
}

void trap_space_destroy(struct space *space)
{
	struct trap_space *s = trap_space(space);
	struct slot *slot, *next;

	spare_threads_forget(space);
	while (!TAILQ_EMPTY(&s->retired))
		take_retired(s);
	LIST_FOREACH_SAFE(slot, &s->slots, all, next) {
		unmap_slot(slot);
		heap_free(slot);
	}
	patches_free(&s->patches);
	host_close(s->mailbox_fd);
	heap_free(s);
}

static struct slot *reuse_slot(struct trap_space *s)
{
	for (int i = 0; i < RETIRED_TRIED && !TAILQ_EMPTY(&s->retired); i++) {
		struct slot *slot = take_retired(s);

		if ((slot->box || map_slot(s, slot) == 0) && !slot->box->alive) {
			/* The trap counters stay, so that short-lived threads make a site hot too.
			 */
			memset(slot->box, 0, offsetof(struct mailbox, site_traps));
			return slot;
		}
		retire(s, slot);
	}
	return NULL;
}

static int lengthen_file(struct trap_space *s, size_t slots)
{
	if (slots <= s->file_slots)
		return 0;
	slots = MIN(ALIGN_UP(slots, SLOTS_PER_GROWTH), (size_t)SLOT_COUNT);
	TRY(host_truncate(s->mailbox_fd, (off_t)(slots * SLOT_SIZE)));
	s->file_slots = slots;
	return 0;
}

static struct slot *new_slot(struct trap_space *s)
{
	bool first = LIST_EMPTY(&s->slots);
	size_t index =
		first ? s->inherited_index : s->next_index + (s->next_index == s->inherited_index);
	SCOPED(heap) struct slot *slot = index < SLOT_COUNT ? NEW(struct slot) : NULL;

	if (!slot)
		return NULL;
	slot->index = index;
	if (lengthen_file(s, index + 1) < 0 || map_slot(s, slot) < 0)
		return NULL;
	if (!first)
		s->next_index = index + 1;
	LIST_INSERT_HEAD(&s->slots, slot, all);
	return MOVE(slot);
}

static void use_slot(struct trap_context *t, struct slot *slot)
{
	*t = (struct trap_context){
		.context = { .page = &slot->box->page, .window.bytes = slot->box->window },
		.slot = slot,
		.box = slot->box,
	};
	load_add(t);
}

void trap_context_reset(struct trap_context *t)
{
	const struct seating seating = { .held = t->seating.held, .held_on = t->seating.held_on };

	load_remove(t);
	use_slot(t, t->slot);
	t->seating = seating;
}

int trap_context_create(struct space *space, struct trap_context **ret)
{
	SCOPED(heap) struct trap_context *t = NEW(struct trap_context);

	if (!t)
		return -ENOMEM;
	struct slot *slot = reuse_slot(trap_space(space)) ?: new_slot(trap_space(space));

	if (!slot)
		return -EAGAIN;
	use_slot(t, slot);
	*ret = MOVE(t);
	return 0;
}

void trap_context_free(struct trap_context *t, struct space *s, bool reusable)
{
	if (reusable)
		retire(trap_space(s), t->slot);
	load_remove(t);
	heap_free(t);
}
