/* Waiting, waking and requeueing. */
#include "sentry/kernel/futex_ops.h"
#include "sentry/sync/heap.h"

void futex_end_shortcut(struct task *t)
{
	struct task *other;

	if (!t->mm || !mm_futex_shortcut(t->mm))
		return;
	mm_end_futex_shortcut(t->mm);
	TAILQ_FOREACH(other, &t->container->tasks, in_container) {
		if (other->mm != t->mm)
			continue;
		task_update_shortcuts(other);
		if (other->in_guest)
			task_interrupt(other);
	}
}

int64_t futex_deadline(struct task *t, int64_t duration)
{
	int64_t begun_on_host = context_nap_deadline(t->context);

	if (begun_on_host) {
		context_set_nap_deadline(t->context, 0);
		t->restart = (struct restart){ .has_deadline = true, .deadline = begun_on_host };
	}
	return task_deadline(t, duration);
}

/* The key of a word that ordinary waiters may wait on. All of them must then wait here. */
static int meeting_key(struct task *t, struct futex_word word, int prot, struct futex_key *ret)
{
	TRY(futex_key_of(t, word, prot, ret));
	if (word.private)
		futex_end_shortcut(t);
	return 0;
}

static int expect_value(struct task *t, struct futex_word word)
{
	uint32_t value;

	TRY(futex_read(t, word.address, &value));
	return value == word.value ? 0 : -EAGAIN;
}

static int start_waiting(struct task *t, struct futex_waiter *w, struct futex_word word)
{
	do {
		futex_enqueue(w);
		TRY(expect_value(t, word));
	} while (w->state == FUTEX_STALE);
	w->state = FUTEX_WAITING;
	return 0;
}

int futex_wait_on(struct task *t, struct futex_waiter *waiters, const struct futex_word *words,
		  size_t count, int64_t deadline)
{
	int error = 0;

	for (size_t i = 0; i < count && !error; i++)
		error = start_waiting(t, &waiters[i], words[i]);
	for (;;) {
		for (size_t i = count; i--;)
			if (waiters[i].state == FUTEX_WOKEN)
				return (int)i;
		TRY(error);
		error = sleep_interruptible(deadline);
	}
}

int futex_wait(struct task *t, const struct futex_word *words, size_t count, uint32_t bitset,
	       int64_t deadline)
{
	struct futex_waiter one = { 0 };
	SCOPED(heap) struct futex_waiter *many = count > 1 ? heap_array(count, sizeof(one)) : NULL;
	struct futex_waiter *waiters = count > 1 ? many : &one;
	int result = bitset ? 0 : -EINVAL;

	if (!waiters)
		return -ENOMEM;
	for (size_t i = 0; i < count && !result; i++) {
		waiters[i].bitset = bitset;
		result = meeting_key(t, words[i], PROT_READ, &waiters[i].key);
	}
	if (!result)
		result = futex_wait_on(t, waiters, words, count, deadline);
	for (size_t i = 0; i < count; i++)
		futex_waiter_drop(&waiters[i]);
	return result;
}

/* As on Linux, a count of less than one wakes one. */
static int wake_key(const struct futex_key *key, int count, uint32_t bitset)
{
	int woken = 0;

	FOR_EACH_FUTEX_WAITER(w, key) {
		if (!futex_waiter_claim(w))
			continue;
		if (w->wants_lock || w->lock_key)
			return -EINVAL;
		if (!(w->bitset & bitset))
			continue;
		futex_waiter_wake(w);
		if (++woken >= count)
			break;
	}
	return woken;
}

/* Only a read tells whether a word lies beyond the end of its file. */
static int expect_page(struct task *t, struct futex_word word)
{
	uint32_t value;

	if (word.private || !mm_find(t->mm, word.address.addr)->file)
		return 0;
	return futex_read(t, word.address, &value);
}

int futex_wake(struct task *t, struct futex_word word, int count, uint32_t bitset)
{
	SCOPED(futex_key) struct futex_key key = { 0 };

	if (!bitset)
		return -EINVAL;
	TRY(meeting_key(t, word, PROT_READ, &key));
	return wake_key(&key, count, bitset) ?: expect_page(t, word);
}

/* The operation of FUTEX_WAKE_OP, from its lowest bits. */
struct wake_op {
	int32_t compared : 12, operand : 12;
	uint32_t comparison : 4, change : 3, shift : 1;
};

static uint32_t changed_value(struct wake_op op, uint32_t old)
{
	uint32_t operand = op.shift ? 1u << (op.operand & 31) : (uint32_t)op.operand;
	const uint32_t results[] = {
		[FUTEX_OP_SET] = operand,       [FUTEX_OP_ADD] = old + operand,
		[FUTEX_OP_OR] = old | operand,  [FUTEX_OP_ANDN] = old & ~operand,
		[FUTEX_OP_XOR] = old ^ operand,
	};

	return results[op.change];
}

static int comparison_holds(struct wake_op op, int32_t old)
{
	const bool results[] = {
		[FUTEX_OP_CMP_EQ] = (old == op.compared), [FUTEX_OP_CMP_NE] = (old != op.compared),
		[FUTEX_OP_CMP_LT] = (old < op.compared),  [FUTEX_OP_CMP_LE] = (old <= op.compared),
		[FUTEX_OP_CMP_GT] = (old > op.compared),  [FUTEX_OP_CMP_GE] = (old >= op.compared),
	};

	return op.comparison < ARRAY_SIZE(results) ? results[op.comparison] : -ENOSYS;
}

/* Changes the word, and says whether its old value passes the comparison. */
static int apply_operation(struct task *t, gptr address, uint32_t operation)
{
	struct wake_op op;
	uint32_t old = 0;

	memcpy(&op, &operation, sizeof(op));
	if (op.change > FUTEX_OP_XOR)
		return -ENOSYS;
	while (!TRY(futex_exchange(t, address, &old, changed_value(op, old))))
		continue;
	return comparison_holds(op, (int32_t)old);
}

int futex_wake_op(struct task *t, struct futex_word first, int first_count,
		  struct futex_word second, int second_count, uint32_t operation)
{
	SCOPED(futex_key) struct futex_key first_key = { 0 };
	SCOPED(futex_key) struct futex_key second_key = { 0 };

	TRY(meeting_key(t, first, PROT_READ, &first_key));
	TRY(meeting_key(t, second, PROT_WRITE, &second_key));

	bool both = TRY(apply_operation(t, second.address, operation));
	int woken = TRY(wake_key(&first_key, first_count, FUTEX_BITSET_MATCH_ANY));

	return both ? woken + TRY(wake_key(&second_key, second_count, FUTEX_BITSET_MATCH_ANY))
		    : woken;
}

static bool may_requeue(const struct futex_waiter *w, const struct futex_key *to, bool to_lock)
{
	return to_lock ? w->lock_key && futex_keys_equal(w->lock_key, to)
		       : !w->lock_key && !w->wants_lock;
}

/* Those that are bound for a lock are all woken, and queue for it by themselves. */
static int requeue_waiters(const struct futex_requeue *r, const struct futex_key *from,
			   const struct futex_key *to, uint64_t last_ticket)
{
	int done = 0;

	FOR_EACH_FUTEX_WAITER(w, from) {
		if (w->ticket > last_ticket || done - r->wake_count >= r->move_count)
			break;
		if (!futex_waiter_claim(w))
			continue;
		if (!may_requeue(w, to, r->to_lock))
			return -EINVAL;
		if (++done <= r->wake_count || r->to_lock)
			futex_waiter_wake(w);
		else
			futex_waiter_move(w, to);
	}
	return done;
}

int futex_requeue(struct task *t, const struct futex_requeue *r)
{
	SCOPED(futex_key) struct futex_key from = { 0 };
	SCOPED(futex_key) struct futex_key to = { 0 };
	/* Whoever comes while we read the word may have seen a later value. */
	uint64_t last_ticket = futex_last_ticket();

	if (r->wake_count < 0 || r->move_count < 0 || (r->to_lock && r->wake_count != 1))
		return -EINVAL;
	TRY(meeting_key(t, r->from, PROT_READ, &from));
	TRY(meeting_key(t, r->to, r->to_lock ? PROT_WRITE : PROT_READ, &to));
	if (r->to_lock && futex_keys_equal(&from, &to))
		return -EINVAL;
	if (r->compare)
		TRY(expect_value(t, r->from));
	return requeue_waiters(r, &from, &to, last_ticket);
}
