/* An AIO context in a snapshot: its ring, and the polls that are pending. */
#include "sentry/fs/aio_private.h"
#include "sentry/fs/eventfd.h"
#include "sentry/kernel/container.h"
#include "sentry/kernel/objects.h"
#include "sentry/kernel/task.h"

/* The owner may be gone, and is then only an address. */
static const struct mm *owner_of(const struct saver *s, const struct aio *aio)
{
	const struct task *t;

	TAILQ_FOREACH(t, &saver_container(s)->tasks, in_container)
		if (t->mm && t->mm == aio->owner && !aio->ended)
			return t->mm;
	return NULL;
}

static int aio_save(struct saver *s, void *object)
{
	const struct aio *aio = CONTAINER_OF(object, struct aio, mappable);
	const struct aio_request *r;

	save_bytes(s, aio->ring, aio->size);
	save_uint(s, aio->tail);
	save_body(s);
	save_ref(s, &mm_object, owner_of(s, aio));
	TAILQ_FOREACH(r, &aio->polls, link) {
		save_file(s, r->polled);
		save_file(s, r->eventfd);
		save_uint(s, r->event.iocb.addr);
		save_uint(s, r->event.data);
		save_uint(s, r->events);
	}
	save_file(s, NULL);
	return 0;
}

/* The ring's bytes are the guest's own memory, in Linux's layout. */
static int aio_load(struct loader *l, void **ret)
{
	struct reader ring = load_bytes(l, aio_ring_size(AIO_MAX_EVENTS));
	SCOPED(aio) struct aio *aio = NULL;

	TRY(load_require(l, ring.left && ring.left % PAGE_SIZE == 0, "a ring is not whole pages"));
	TRY(aio_create_sized(NULL, ring.left, &aio));
	TRY(reader_copy(&ring, aio->ring, aio->size));
	aio->tail = (uint32_t)load_uint(l, aio->slots - 1);
	*ret = &MOVE(aio)->mappable;
	return 0;
}

static int load_poll(struct loader *l, struct aio *aio, struct file *polled)
{
	struct file *eventfd = load_optional(l, &file_object);
	gptr iocb = GPTR(load_uint(l, UINT64_MAX));
	uint64_t data = load_uint(l, UINT64_MAX);
	uint32_t events = (uint32_t)load_uint(l, UINT32_MAX);
	struct aio_request *r;

	TRY(load_require(l, !eventfd || file_is_eventfd(eventfd), "a poll has no eventfd"));
	TRY(aio_request_create(aio, iocb, data, &r));
	if (eventfd)
		aio_request_notify(r, eventfd);
	aio_poll(r, polled, events);
	return 0;
}

static int aio_fill(struct loader *l, void *object)
{
	struct aio *aio = CONTAINER_OF(object, struct aio, mappable);

	aio->owner = load_optional(l, &mm_object);
	for (struct file *polled; (polled = load_optional(l, &file_object));)
		TRY(load_poll(l, aio, polled));
	return 0;
}

/* What is polled may have been filled since. */
static int aio_finish(struct loader *l, void *object)
{
	struct aio *aio = CONTAINER_OF(object, struct aio, mappable);
	struct aio_request *r;

	TAILQ_FOREACH(r, &aio->polls, link)
		timer_arm(&r->check, 0);
	return 0;
}

OBJECT_TYPE(aio_object) = { "aio", &mappable_object, aio_save, aio_load, aio_fill, aio_finish };
