/* A context and its requests, between aio.c and aio_snapshot.c. */
#pragma once

#include "sentry/fs/aio.h"
#include "sentry/fs/objects.h"
#include "sentry/sync/events.h"

struct aio {
	struct ref ref;
	struct mappable mappable;
	const struct mm *owner; /* only ever compared: a fork has the mapping but not the context */
	struct store_file *backing;
	struct budget *budget; /* set once the ring is charged to it */
	size_t size;
	struct abi_aio_ring *ring; /* the guest can write to it: we read its head, and its events */
	uint32_t slots, tail;
	uint32_t reserved; /* by requests */
	bool ended;
	TAILQ_HEAD(, aio_request) polls;
	struct waitq waitq;
};

struct aio_request {
	struct aio *aio; /* borrowed: the submitter holds it, or else it holds the request */
	struct abi_io_event event;
	struct file *eventfd;

	struct file *polled; /* set while it is in `polls` */
	uint32_t events;
	struct waiter waiter;
	struct timer check;
	TAILQ_ENTRY(aio_request) link;
};

size_t aio_ring_size(uint32_t events);
MUST_USE int aio_create_sized(const struct mm *mm, size_t size, struct aio **ret);
