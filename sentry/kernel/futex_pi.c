/*
 * Futexes whose word names their owner. Unlocking leaves FUTEX_WAITERS alone in the word, which
 * keeps the guest's fast path out, and wakes the first waiter to take the lock for itself.
 */
#include "sentry/kernel/futex_ops.h"

enum attempt {
	ATTEMPT_AGAIN,
	ATTEMPT_TAKEN,
	ATTEMPT_MUST_WAIT
};

static uint32_t own_tid(const struct task *t)
{
	return (uint32_t)task_sees(t, t->pid);
}

static bool has_waiters(const struct futex_key *key, const struct futex_waiter *except)
{
	FOR_EACH_FUTEX_WAITER(w, key)
		if (w != except)
			return true;
	return false;
}

static void note_owner(const struct futex_key *key, struct task *owner)
{
	owner->futex.awaited = true;
	FOR_EACH_FUTEX_WAITER(w, key)
		w->owner = owner;
}

static void wake_first(const struct futex_key *key)
{
	FOR_EACH_FUTEX_WAITER(w, key) {
		if (futex_waiter_claim(w)) {
			futex_waiter_wake(w);
			return;
		}
	}
}

static int take_lock(struct task *t, struct futex_waiter *w, gptr address, uint32_t value)
{
	uint32_t died = value & FUTEX_TID_MASK ? FUTEX_OWNER_DIED : value & FUTEX_OWNER_DIED;
	uint32_t waiters = has_waiters(&w->key, w) ? FUTEX_WAITERS : 0;

	if (!TRY(futex_exchange(t, address, &value, own_tid(t) | died | waiters)))
		return ATTEMPT_AGAIN;
	note_owner(&w->key, t);
	return ATTEMPT_TAKEN;
}

/* The word names nobody. It may have changed since, if its owner has only just exited. */
static int owner_missing(struct task *t, gptr address, uint32_t value)
{
	uint32_t now;

	TRY(futex_read(t, address, &now));
	return now == value ? -ESRCH : ATTEMPT_AGAIN;
}

static int attempt_lock(struct task *t, struct futex_waiter *w, gptr address)
{
	uint32_t value;

	futex_enqueue(w);
	TRY(futex_read(t, address, &value));

	uint32_t tid = value & FUTEX_TID_MASK;

	if (tid == own_tid(t))
		return -EDEADLK;
	if (!tid)
		return take_lock(t, w, address, value);
	if (!(value & FUTEX_WAITERS) &&
	    !TRY(futex_exchange(t, address, &value, value | FUTEX_WAITERS)))
		return ATTEMPT_AGAIN;
	value |= FUTEX_WAITERS;

	SCOPED(task) struct task *owner = task_find(task_pid_ns(t), (pid_t)tid);

	if (!owner || owner->futex.released)
		return w->owner_died ? take_lock(t, w, address, value)
				     : owner_missing(t, address, value);
	if (w->state == FUTEX_STALE)
		return ATTEMPT_AGAIN;
	note_owner(&w->key, owner);
	w->state = FUTEX_WAITING;
	return ATTEMPT_MUST_WAIT;
}

static int await_lock(struct task *t, struct futex_waiter *w, gptr address, int64_t deadline)
{
	for (;;) {
		if (TRY(attempt_lock(t, w, address)) == ATTEMPT_TAKEN)
			return 0;
		while (w->state == FUTEX_WAITING)
			TRY(sleep_interruptible(deadline));
		if (sleeper_current()->killed)
			return -EINTR;
	}
}

int futex_lock_pi(struct task *t, struct futex_word word, int64_t deadline)
{
	SCOPED(futex_waiter) struct futex_waiter w = { .wants_lock = true };

	TRY(futex_key_of(t, word, PROT_WRITE, &w.key));

	int error = await_lock(t, &w, word.address, deadline);

	/* It may have been this waiter's turn. */
	futex_dequeue(&w);
	if (error)
		wake_first(&w.key);
	return error == -ERESTARTSYS ? -ERESTARTNOINTR : error;
}

int futex_trylock_pi(struct task *t, struct futex_word word)
{
	int error = futex_lock_pi(t, word, 0);

	return error == -ETIMEDOUT ? -EAGAIN : error;
}

int futex_unlock_pi(struct task *t, struct futex_word word)
{
	SCOPED(futex_key) struct futex_key key = { 0 };
	uint32_t value;

	TRY(futex_read(t, word.address, &value));
	do {
		if ((value & FUTEX_TID_MASK) != own_tid(t))
			return -EPERM;
		if (!key.object)
			TRY(futex_key_of(t, word, PROT_WRITE, &key));
	} while (!TRY(futex_exchange(t, word.address, &value,
				     has_waiters(&key, NULL) ? FUTEX_WAITERS : 0)));
	wake_first(&key);
	return 0;
}

int futex_wait_requeue_pi(struct task *t, struct futex_word word, struct futex_word lock,
			  int64_t deadline)
{
	SCOPED(futex_key) struct futex_key lock_key = { 0 };
	SCOPED(futex_waiter) struct futex_waiter w = { .lock_key = &lock_key };

	TRY(futex_key_of(t, lock, PROT_WRITE, &lock_key));
	TRY(futex_key_of(t, word, PROT_READ, &w.key));
	if (futex_keys_equal(&w.key, &lock_key))
		return -EINVAL;

	int error = futex_wait_on(t, &w, &word, 1, deadline);

	if (error)
		return error == -ERESTARTSYS ? -ERESTARTNOINTR : error;
	error = futex_lock_pi(t, lock, deadline);
	return error == -ERESTARTNOINTR ? -EAGAIN : error;
}

void futex_abandon_locks(const struct task *t)
{
	FOR_EACH_FUTEX_WAITER(w, NULL) {
		if (w->owner != t)
			continue;
		w->owner = NULL;
		w->owner_died = true;
		if (futex_waiter_claim(w))
			futex_waiter_wake(w);
	}
}
