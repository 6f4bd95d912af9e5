/* Keys, the tree of waiters, and the words themselves. */
#include "sentry/kernel/copy.h"
#include "sentry/kernel/futex_ops.h"
#include "sentry/mm/layout.h"

static int compare_keys(const struct futex_key *a, const struct futex_key *b)
{
	return COMPARE((uintptr_t)a->object, (uintptr_t)b->object) ?: COMPARE(a->offset, b->offset);
}

static int compare_waiters(const struct futex_waiter *a, const struct futex_waiter *b)
{
	return compare_keys(&a->key, &b->key) ?: COMPARE(a->ticket, b->ticket);
}

static RB_HEAD(futex_tree, futex_waiter) waiters;
RB_DEFINE(futex_tree, futex_waiter, link, compare_waiters)

static uint64_t last_ticket;

static struct futex_key shared_key(const struct mapping *m, uint64_t address)
{
	struct mappable_identity identity;

	m->file->ops->identify(m->file, &identity);
	return (struct futex_key){ identity.object, m->offset + (address - m->range.start),
				   mappable_get(m->file) };
}

int futex_key_of(struct task *t, struct futex_word word, int prot, struct futex_key *ret)
{
	uint64_t address = word.address.addr;

	if (address % sizeof(uint32_t))
		return -EINVAL;
	if (address >= TASK_SIZE)
		return -EFAULT;
	if (word.private) {
		*ret = (struct futex_key){ t->mm, address };
		return 0;
	}

	const struct mapping *m = mm_find(t->mm, address);

	/* Anonymous memory that cannot be written can never change. */
	if (!m || !mm_accessible(t->mm, word.address, 1, m->file ? prot : PROT_WRITE))
		return -EFAULT;
	*ret = m->flags & MAPPING_SHARED ? shared_key(m, address)
					 : (struct futex_key){ t->mm, address + 1 };
	return 0;
}

void futex_key_drop(struct futex_key *key)
{
	mappable_drop(&key->file);
	*key = (struct futex_key){ 0 };
}

bool futex_keys_equal(const struct futex_key *a, const struct futex_key *b)
{
	return compare_keys(a, b) == 0;
}

uint64_t futex_last_ticket(void)
{
	return last_ticket;
}

void futex_dequeue(struct futex_waiter *w)
{
	if (w->state != FUTEX_IDLE && w->state != FUTEX_WOKEN)
		RB_REMOVE(futex_tree, &waiters, w);
	w->state = FUTEX_IDLE;
}

static void enqueue_as(struct futex_waiter *w, enum futex_state state)
{
	w->ticket = ++last_ticket;
	w->state = state;
	RB_INSERT(futex_tree, &waiters, w);
}

void futex_enqueue(struct futex_waiter *w)
{
	futex_dequeue(w);
	w->sleeper = sleeper_current();
	enqueue_as(w, FUTEX_CHECKING);
}

void futex_waiter_move(struct futex_waiter *w, const struct futex_key *key)
{
	futex_waiter_drop(w);
	w->key = *key;
	if (key->file)
		mappable_get(key->file);
	enqueue_as(w, FUTEX_WAITING);
}

void futex_waiter_wake(struct futex_waiter *w)
{
	futex_dequeue(w);
	w->state = FUTEX_WOKEN;
	sleeper_wake(w->sleeper);
}

void futex_waiter_drop(struct futex_waiter *w)
{
	futex_dequeue(w);
	futex_key_drop(&w->key);
}

bool futex_waiter_claim(struct futex_waiter *w)
{
	if (w->state == FUTEX_CHECKING)
		w->state = FUTEX_STALE;
	return w->state == FUTEX_WAITING;
}

static struct futex_waiter *if_on_key(struct futex_waiter *w, const struct futex_key *key)
{
	return w && (!key || futex_keys_equal(&w->key, key)) ? w : NULL;
}

struct futex_waiter *futex_first(const struct futex_key *key)
{
	struct futex_waiter probe = { .key = key ? *key : (struct futex_key){ 0 } };

	return if_on_key(RB_NFIND(futex_tree, &waiters, &probe), key);
}

struct futex_waiter *futex_next(struct futex_waiter *w, const struct futex_key *key)
{
	return if_on_key(RB_NEXT(futex_tree, &waiters, w), key);
}

int futex_read(struct task *t, gptr address, uint32_t *ret)
{
	return copy_in_now(t, ret, address, sizeof(*ret));
}

int futex_exchange(struct task *t, gptr address, uint32_t *expected, uint32_t desired)
{
	uint32_t before = *expected;

	if (!mm_accessible(t->mm, address, sizeof(desired), PROT_WRITE))
		return -EFAULT;
	TRY(context_exchange(t->context, address, expected, desired));
	return *expected == before;
}
