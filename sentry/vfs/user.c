#include "sentry/vfs/user.h"

#include "sentry/sync/heap.h"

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
