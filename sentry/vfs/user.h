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
	HOLDINGS
};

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
