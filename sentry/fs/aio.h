/*
 * Linux AIO. A context is a ring of completions that both the guest and the Sentry map, and its id
 * is the guest's address for it: so it is found through the mapping, and goes when that does.
 *
 * Reads, writes and syncs are carried out as they are submitted, as Linux does for buffered files.
 * Only polls stay pending. Nothing here yields but aio_create().
 */
#pragma once

#include "sentry/abi/aio.h"
#include "sentry/vfs/file.h"

enum {
	AIO_MAX_EVENTS = 65536 /* fs.aio-max-nr, which we apply to each context */
};

struct aio;
struct mm;

/* A context for `mm`, which is to map all of aio_ring(). */
MUST_USE int aio_create(const struct mm *mm, uint32_t events, struct aio **ret);
struct mappable *aio_ring(struct aio *aio, size_t *ret_size);

/* A reference, or -EINVAL. */
MUST_USE int aio_find(const struct mm *mm, uint64_t id, struct aio **ret);
void aio_put(struct aio *aio);
DEFINE_DROP(aio, aio_put)

/* Cancels what is pending. It can no longer be found, and those who wait on it are woken. */
void aio_end(struct aio *aio);

/* Woken when there is a completion, and at the end. */
struct waitq *aio_waitq(struct aio *aio);

/* How many completions are in the ring; -EINVAL once it has ended. */
MUST_USE int aio_completed(const struct aio *aio);

/* Takes up to `room` of them and returns how many. */
size_t aio_take(struct aio *aio, struct abi_io_event *events, size_t room);

/* A request has a place in the ring from its creation on. -EAGAIN if there is none. */
struct aio_request;
MUST_USE int aio_request_create(struct aio *aio, gptr iocb, uint64_t data,
				struct aio_request **ret);
void aio_request_destroy(struct aio_request *r);
DEFINE_DROP(aio_request, aio_request_destroy)

/* The eventfd is signalled with the completion. */
void aio_request_notify(struct aio_request *r, struct file *eventfd);

/* Each takes over the request. The second completes it with the events, once any holds. */
void aio_complete(struct aio_request *r, int64_t result);
void aio_poll(struct aio_request *r, struct file *f, uint32_t events);

/* Completes a pending poll with no events, or returns -EINVAL. */
MUST_USE int aio_cancel(struct aio *aio, gptr iocb);
