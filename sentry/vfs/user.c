#include "sentry/vfs/user.h"

#include "sentry/sync/heap.h"

enum {
	MAX_INOTIFY_INSTANCES = 1024,
	MAX_INOTIFY_WATCHES = 1048576,
	SOFT_PIPE_PAGES = 16384,
};

#define MEMORY_PER_INOTIFY_WATCH KIB(8)
#define MEMORY_PER_EPOLL_WATCH KIB(2)
#define MEMORY_PER_FILLED_PIPE_PAGE KIB(16)

struct user {
	RB_ENTRY(user) link;
	struct users *among;
	uid_t uid;
	uint64_t charges;
	unsigned __int128 held[HOLDINGS]; /* two segments can have 2^64 bytes */
};

static int compare_users(const struct user *a, const struct user *b)
{
	return COMPARE(a->uid, b->uid);
}

RB_DEFINE(users, user, link, compare_users)

static struct user *find(struct users *users, uid_t uid)
{
	struct user key = { .uid = uid };

	return RB_FIND(users, users, &key);
}

static struct user *add(struct users *users, uid_t uid)
{
	struct user *u = NEW(struct user);

	if (!u)
		return NULL;
	u->among = users;
	u->uid = uid;
	RB_INSERT(users, users, u);
	return u;
}

uint64_t user_holds(struct users *users, uid_t uid, enum holding kind)
{
	const struct user *u = find(users, uid);

	return u ? (uint64_t)MIN(u->held[kind], (unsigned __int128)UINT64_MAX) : 0;
}

bool user_has_room(struct users *users, uid_t uid, enum holding kind, uint64_t amount,
		   uint64_t limit)
{
	return limit == UINT64_MAX ||
	       (amount <= limit && user_holds(users, uid, kind) <= limit - amount);
}

int user_charge(struct users *users, uid_t uid, enum holding kind, uint64_t amount,
		struct charge *ret)
{
	struct user *u = find(users, uid) ?: add(users, uid);

	if (!u)
		return -ENOMEM;
	u->charges++;
	u->held[kind] += amount;
	*ret = (struct charge){ u, kind, amount };
	return 0;
}

void charge_drop(struct charge *c)
{
	struct user *u = MOVE(c->user);

	if (!u)
		return;
	u->held[c->kind] -= c->amount;
	if (--u->charges)
		return;
	RB_REMOVE(users, u->among, u);
	heap_free(u);
}

bool charge_fits(const struct charge *c, uint64_t amount, uint64_t limit)
{
	return c->user->held[c->kind] - c->amount + amount <= limit;
}

void charge_resize(struct charge *c, uint64_t amount)
{
	c->user->held[c->kind] -= c->amount;
	c->user->held[c->kind] += amount;
	c->amount = amount;
}

uint64_t quota_for(enum quota quota, uint64_t memory_size)
{
	const uint64_t quotas[] = {
		[QUOTA_INOTIFY_INSTANCES] = MAX_INOTIFY_INSTANCES,
		[QUOTA_INOTIFY_WATCHES] =
			MIN(memory_size / MEMORY_PER_INOTIFY_WATCH, (uint64_t)MAX_INOTIFY_WATCHES),
		[QUOTA_EPOLL_WATCHES] = memory_size / MEMORY_PER_EPOLL_WATCH,
		[QUOTA_PIPE_PAGES_SOFT] = SOFT_PIPE_PAGES,
		[QUOTA_PIPE_PAGES_FILLED] = memory_size / MEMORY_PER_FILLED_PIPE_PAGE,
	};

	return quotas[quota];
}
