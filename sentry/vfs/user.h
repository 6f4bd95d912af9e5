/*
 * What each user holds of the things that Linux counts by user. A user is an id of the first user
 * namespace, so that entering another gains it nothing. Nothing here yields.
 */
#pragma once

#include <sys/types.h>

#include "lib/base.h"
#include "lib/list.h"

enum holding {
	HOLDING_SIGNALS,         /* queued ones and POSIX timers: RLIMIT_SIGPENDING */
	HOLDING_FILES_IN_FLIGHT, /* RLIMIT_NOFILE */
	HOLDING_QUEUE_BYTES,     /* RLIMIT_MSGQUEUE */
	HOLDING_LOCKED_BYTES,    /* of System V segments: RLIMIT_MEMLOCK */
	HOLDING_HOST_WATCHES,
	HOLDING_INOTIFY_INSTANCES,
	HOLDING_INOTIFY_WATCHES,
	HOLDING_EPOLL_WATCHES,
	HOLDING_PIPE_PAGES, /* that its pipes have room for */
	HOLDING_PIPE_PAGES_FILLED,
	HOLDINGS
};

/* The limits that are sysctls on Linux, and so the same for every user. */
enum quota {
	QUOTA_INOTIFY_INSTANCES,
	QUOTA_INOTIFY_WATCHES,
	QUOTA_EPOLL_WATCHES,
	QUOTA_PIPE_PAGES_SOFT,
	QUOTA_PIPE_PAGES_HARD, /* none */
	QUOTA_PIPE_PAGES_FILLED,
};

/* In a container with so many bytes of memory. No one of them fills its budget for the heap. */
uint64_t quota_for(enum quota quota, uint64_t memory_size);

/* Those who hold anything; all zeroes is nobody. It must stay until it is empty. */
RB_HEAD(users, user);

/* Kept in the thing that is held, so that it goes back to whoever took it. All zeroes is none. */
struct charge {
	struct user *user;
	enum holding kind;
	uint64_t amount;
};

uint64_t user_holds(struct users *users, uid_t uid, enum holding kind);

/* Whether it could take `amount` more, and hold no more than `limit`. */
bool user_has_room(struct users *users, uid_t uid, enum holding kind, uint64_t amount,
		   uint64_t limit);

/* Checks no limit: the only error is -ENOMEM. */
MUST_USE int user_charge(struct users *users, uid_t uid, enum holding kind, uint64_t amount,
			 struct charge *ret);
void charge_drop(struct charge *c);

/* For one that grows and shrinks, whoever causes that: as user_has_room(), for a new `amount`. */
bool charge_fits(const struct charge *c, uint64_t amount, uint64_t limit);
void charge_resize(struct charge *c, uint64_t amount);
