/*
 * Open files on their way through a Unix socket.
 *
 * A socket can be sent through itself, or two through each other, and then closed, which leaves a
 * cycle that nothing can reach. Those are collected shortly after any Unix socket closes. Nothing
 * here yields.
 */
#pragma once

#include "lib/base.h"
#include "lib/list.h"
#include "sentry/vfs/user.h"

struct task;

struct rights {
	SLIST_ENTRY(rights) link;
	struct charge in_flight; /* none unless they are queued */
	size_t count;
	struct file *files[]; /* references */
};

/* Makes room for more in `*r`, which may be NULL. -EINVAL beyond what one message may carry. */
MUST_USE int rights_reserve(struct rights **r, size_t more);

/* A copy that is not in flight, or NULL. */
MUST_USE struct rights *rights_copy(const struct rights *r);

/* Before they are queued, and when they leave the queue. -ETOOMANYREFS beyond RLIMIT_NOFILE. */
MUST_USE int rights_take_off(struct rights *r, struct task *sender);
void rights_land(struct rights *r);
MUST_USE int rights_board(struct rights *r, struct users *users, uid_t sender); /* with no limit */

/* Accepts NULL. Closing one socket may free the rights in its queue, to any depth. */
void rights_free(struct rights *r);

void rights_collect_soon(void);
void rights_collect(void);
