/* An instance and its watches, between epoll.c and epoll_snapshot.c. */
#pragma once

#include "sentry/fs/epoll.h"
#include "sentry/fs/objects.h"
#include "sentry/vfs/user.h"

struct watch {
	struct epoll *ep;
	struct file *file;
	int fd;
	uint32_t events; /* only MODE_BITS once a one-shot watch has fired */
	uint64_t data;
	bool queued;
	bool woke_thread; /* it or one ahead of it, with the last event that it was told of */
	RB_ENTRY(watch) in_tree;
	TAILQ_ENTRY(watch) in_ready;
	struct waiter on_event, on_close;
};

struct epoll {
	RB_HEAD(watch_tree, watch) watches;
	TAILQ_HEAD(, watch) ready; /* may be ready: each is polled before it is reported */
	size_t ready_count;
	struct waitq waitq;
	struct charge watching; /* its maker's, whoever adds the watches */
	uint64_t visited;       /* by this walk, */
	int chain;              /* which found this */
};

/* Makes a file with no ops an empty instance. */
MUST_USE int epoll_attach(struct file *f, struct users *users);

struct watch *epoll_next_watch(struct epoll *ep, struct watch *after); /* NULL starts and ends */

/* Adds one like it, without polling its file. */
MUST_USE int epoll_restore_watch(const struct watch *saved);
