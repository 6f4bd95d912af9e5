/* What a task leaves for others to find when it leaves its address space. */
#include "sentry/abi/futex.h"
#include "sentry/kernel/copy.h"
#include "sentry/kernel/futex_ops.h"

/* The low bit of a link says that the lock it leads to inherits priority. */
#define LINK_IS_PI UINT64_C(1)

static void wake_one(struct task *t, gptr address)
{
	IGNORE(futex_wake(t, (struct futex_word){ address }, 1, FUTEX_BITSET_MATCH_ANY));
}

static int store(struct task *t, gptr address, uint32_t value)
{
	return copy_to_mm(t->mm, address, &value, sizeof(value), false) ? 0 : -EFAULT;
}

/*
 * A task that was killed has no thread to do the exchange. A plain store can lose only a
 * FUTEX_WAITERS that was just set, and the wake-up that follows makes up for that.
 */
static int mark_owner_died(struct task *t, gptr address, uint32_t *value)
{
	uint32_t marked = (*value & FUTEX_WAITERS) | FUTEX_OWNER_DIED;
	int exchanged = futex_exchange(t, address, value, marked);

	if (exchanged != -ESRCH)
		return exchanged;
	TRY(store(t, address, marked));
	return 1;
}

/* `pending`: the task may have died between changing the word and waking a waiter. */
static int release_lock(struct task *t, uint64_t link, int64_t offset, bool pending)
{
	gptr address = GPTR((link & ~LINK_IS_PI) + offset);
	uint32_t value, tid = (uint32_t)task_sees(t, t->pid);
	bool marked = false;

	if (address.addr % sizeof(value))
		return -EINVAL;
	TRY(futex_read(t, address, &value));
	while (!marked && (value & FUTEX_TID_MASK) == tid)
		marked = TRY(mark_owner_died(t, address, &value));
	if (!(link & LINK_IS_PI) && (marked || (pending && !(value & FUTEX_TID_MASK))))
		wake_one(t, address);
	return 0;
}

static int release_robust_list(struct task *t, gptr list)
{
	struct abi_robust_list head;

	TRY(copy_in_now(t, &head, list, sizeof(head)));
	for (uint64_t link = head.first, count = 0;
	     (link & ~LINK_IS_PI) != list.addr && count < ROBUST_LIST_LIMIT; count++) {
		uint64_t next;
		int error = copy_in_now(t, &next, GPTR(link & ~LINK_IS_PI), sizeof(next));

		if (link != head.pending)
			TRY(release_lock(t, link, head.word_offset, false));
		TRY(error);
		link = next;
	}
	return head.pending ? release_lock(t, head.pending, head.word_offset, true) : 0;
}

void futex_release_task(struct task *t)
{
	struct task_futex state = t->futex;

	if (t->mm && state.robust_list.addr &&
	    (mm_is_shared(t->mm) || mm_has_shared_writable(t->mm)))
		IGNORE(release_robust_list(t, state.robust_list));
	if (t->futex.awaited)
		futex_abandon_locks(t);
	t->futex = (struct task_futex){ .released = t->state != TASK_ALIVE };
	if (t->mm && state.clear_child_tid.addr && mm_is_shared(t->mm)) {
		IGNORE(store(t, state.clear_child_tid, 0));
		wake_one(t, state.clear_child_tid);
	}
}
