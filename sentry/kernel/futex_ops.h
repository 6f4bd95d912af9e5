/*
 * The operations on futexes. Waiters are on their threads' stacks, in one tree ordered by key and
 * then by arrival. Reading a futex word yields, so a waiter joins the tree first and checks the
 * word after; a wake-up that finds it still checking passes it by and makes it check again.
 *
 * Deadlines are on clock_monotonic(). Whatever takes a task yields.
 */
#pragma once

#include <linux/futex.h>

#include "sentry/kernel/task.h"
#include "sentry/mm/mm.h"

/* A word as a call names it. `value` is what it is expected to hold, where that matters. */
struct futex_word {
	gptr address;
	bool private;
	uint32_t value;
};

/* Returns the index of a word that was woken. */
MUST_USE int futex_wait(struct task *t, const struct futex_word *words, size_t count,
			uint32_t bitset, int64_t deadline);

/* Each returns how many waiters it woke or moved. */
MUST_USE int futex_wake(struct task *t, struct futex_word word, int count, uint32_t bitset);
MUST_USE int futex_wake_op(struct task *t, struct futex_word first, int first_count,
			   struct futex_word second, int second_count, uint32_t operation);

struct futex_requeue {
	struct futex_word from, to;
	int wake_count, move_count;
	bool compare;
	bool to_lock; /* FUTEX_CMP_REQUEUE_PI */
};

MUST_USE int futex_requeue(struct task *t, const struct futex_requeue *r);

/* Locks that name their owner. The host does the scheduling, so no priority is in fact lent. */
MUST_USE int futex_lock_pi(struct task *t, struct futex_word word, int64_t deadline);
MUST_USE int futex_trylock_pi(struct task *t, struct futex_word word);
MUST_USE int futex_unlock_pi(struct task *t, struct futex_word word);
MUST_USE int futex_wait_requeue_pi(struct task *t, struct futex_word word, struct futex_word lock,
				   int64_t deadline);

/* The rest is shared by the futex_ files. */

/* All zeroes is no key. */
struct futex_key {
	const void *object;    /* an address space, or the bytes behind a shared mapping */
	uint64_t offset;       /* odd for a word in private memory that is not named as private */
	struct mappable *file; /* a reference, which keeps `object` from being reused */
};

/* `prot` is the access that the operation needs. Does not yield. */
MUST_USE int futex_key_of(struct task *t, struct futex_word word, int prot, struct futex_key *ret);
void futex_key_drop(struct futex_key *key);
bool futex_keys_equal(const struct futex_key *a, const struct futex_key *b);

enum futex_state {
	FUTEX_IDLE,     /* not in the tree */
	FUTEX_CHECKING, /* has yet to see whether it must wait */
	FUTEX_STALE,    /* was passed by while checking */
	FUTEX_WAITING,
	FUTEX_WOKEN, /* and taken out of the tree */
};

/* All zeroes is idle. */
struct futex_waiter {
	RB_ENTRY(futex_waiter) link;
	struct futex_key key;
	uint64_t ticket;
	enum futex_state state;
	uint32_t bitset;
	struct sleeper *sleeper;
	bool wants_lock;                  /* is in FUTEX_LOCK_PI */
	const struct futex_key *lock_key; /* is in FUTEX_WAIT_REQUEUE_PI, for this lock */
	const struct task *owner;         /* of the lock that it wants; only ever compared */
	bool owner_died;
};

void futex_enqueue(struct futex_waiter *w);
void futex_dequeue(struct futex_waiter *w);
void futex_waiter_move(struct futex_waiter *w, const struct futex_key *key);
void futex_waiter_wake(struct futex_waiter *w);
void futex_waiter_drop(struct futex_waiter *w);

/* The waiters on a key, in order of arrival; with no key, all waiters. */
struct futex_waiter *futex_first(const struct futex_key *key);
struct futex_waiter *futex_next(struct futex_waiter *w, const struct futex_key *key);
uint64_t futex_last_ticket(void);

/* The body may take the waiter out of the tree, but must not yield. */
#define FOR_EACH_FUTEX_WAITER(w, key)                                                              \
	for (struct futex_waiter *w = futex_first(key), *next_;                                    \
	     w && (next_ = futex_next(w, key), true); w = next_)

/* Whether it waits. If it is still checking, it will have to check again. */
bool futex_waiter_claim(struct futex_waiter *w);

/* Waits until one of the waiters, whose keys are set, is woken; returns its index. */
MUST_USE int futex_wait_on(struct task *t, struct futex_waiter *waiters,
			   const struct futex_word *words, size_t count, int64_t deadline);

MUST_USE int futex_read(struct task *t, gptr address, uint32_t *ret);

/* 1 if the word held `*expected` and was replaced; else 0, and `*expected` is what it holds. */
MUST_USE int futex_exchange(struct task *t, gptr address, uint32_t *expected, uint32_t desired);

/* Wakes those who wait for a lock of the task's. Does not yield. */
void futex_abandon_locks(const struct task *t);
