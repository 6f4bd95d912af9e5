#include "sentry/abi/futex.h"

#include <time.h>

#include "sentry/kernel/copy.h"
#include "sentry/kernel/futex_ops.h"
#include "sentry/sync/clock.h"
#include "syscalls/syscall.h"

/* An absolute time on either clock, or none. */
static int deadline_in(struct task *t, gptr timeout, bool realtime, int64_t *ret)
{
	*ret = FOREVER;
	if (!timeout.addr)
		return 0;
	TRY(timespec_in(t, timeout, ret));
	if (realtime && *ret != FOREVER)
		*ret = deadline_after(*ret - clock_realtime());
	return 0;
}

static int timeout_of_command(struct task *t, int command, bool realtime, gptr timeout,
			      int64_t *ret)
{
	switch (command) {
	case FUTEX_WAIT:
		TRY(deadline_in(t, timeout, false, ret));
		if (timeout.addr)
			*ret = futex_deadline(t, *ret);
		return realtime ? -ENOSYS : 0;
	case FUTEX_LOCK_PI:
		TRY(deadline_in(t, timeout, true, ret));
		return realtime ? -ENOSYS : 0;
	case FUTEX_WAIT_BITSET:
	case FUTEX_WAIT_REQUEUE_PI:
	case FUTEX_LOCK_PI2:
		return deadline_in(t, timeout, realtime, ret);
	default:
		return realtime ? -ENOSYS : 0;
	}
}

/* A wait with a timeout is not restarted after a handler. */
static int wait_once(struct task *t, struct futex_word word, uint32_t bitset, int64_t deadline)
{
	int result = futex_wait(t, &word, 1, bitset, deadline);

	return result == -ERESTARTSYS && deadline != FOREVER ? -ERESTART_RESTARTBLOCK : result;
}

static int requeue(struct task *t, const struct sys_args *args, int command, bool private)
{
	struct futex_requeue r = {
		.from = { ARG_PTR(0), private, ARG_UINT(5) },
		.to = { ARG_PTR(4), private },
		.wake_count = ARG_INT(2),
		.move_count = ARG_INT(3),
		.compare = command != FUTEX_REQUEUE,
		.to_lock = command == FUTEX_CMP_REQUEUE_PI,
	};

	return futex_requeue(t, &r);
}

SYSCALL(futex)
{
	int command = ARG_INT(1) & FUTEX_CMD_MASK;
	bool private = ARG_INT(1) & FUTEX_PRIVATE_FLAG;
	struct futex_word word = { ARG_PTR(0), private, ARG_UINT(2) };
	struct futex_word second = { ARG_PTR(4), private };
	int64_t deadline = FOREVER;

	TRY(timeout_of_command(t, command, ARG_INT(1) & FUTEX_CLOCK_REALTIME, ARG_PTR(3),
			       &deadline));
	switch (command) {
	case FUTEX_WAIT:
		return wait_once(t, word, FUTEX_BITSET_MATCH_ANY, deadline);
	case FUTEX_WAIT_BITSET:
		return wait_once(t, word, ARG_UINT(5), deadline);
	case FUTEX_WAKE:
		return futex_wake(t, word, ARG_INT(2), FUTEX_BITSET_MATCH_ANY);
	case FUTEX_WAKE_BITSET:
		return futex_wake(t, word, ARG_INT(2), ARG_UINT(5));
	case FUTEX_WAKE_OP:
		return futex_wake_op(t, word, ARG_INT(2), second, ARG_INT(3), ARG_UINT(5));
	case FUTEX_REQUEUE:
	case FUTEX_CMP_REQUEUE:
	case FUTEX_CMP_REQUEUE_PI:
		return requeue(t, args, command, private);
	case FUTEX_LOCK_PI:
	case FUTEX_LOCK_PI2:
		return futex_lock_pi(t, word, deadline);
	case FUTEX_TRYLOCK_PI:
		return futex_trylock_pi(t, word);
	case FUTEX_UNLOCK_PI:
		return futex_unlock_pi(t, word);
	case FUTEX_WAIT_REQUEUE_PI:
		return futex_wait_requeue_pi(t, word, second, deadline);
	default:
		return -ENOSYS;
	}
}

SYSCALL(set_robust_list)
{
	if (ARG_ULONG(1) != sizeof(struct abi_robust_list))
		return -EINVAL;
	t->futex.robust_list = ARG_PTR(0);
	return 0;
}

SYSCALL(get_robust_list)
{
	SCOPED(task) struct task *target = task_find_or_self(t, ARG_INT(0));
	uint64_t size = sizeof(struct abi_robust_list);

	if (!target)
		return -ESRCH;
	if (!task_may_inspect(t, target, false))
		return -EPERM;

	gptr list = target->futex.robust_list;

	TRY(COPY_OUT(t, ARG_PTR(2), &size));
	return COPY_OUT(t, ARG_PTR(1), &list);
}

static int futex2_word(struct abi_futex_waiter waiter, struct futex_word *ret)
{
	if ((waiter.flags & ~ABI_FUTEX2_PRIVATE) != ABI_FUTEX2_SIZE_U32 || waiter.reserved ||
	    waiter.value > UINT32_MAX)
		return -EINVAL;
	*ret = (struct futex_word){ waiter.address, waiter.flags & ABI_FUTEX2_PRIVATE,
				    (uint32_t)waiter.value };
	return 0;
}

static int futex2_words_in(struct task *t, gptr list, size_t count, struct futex_word *ret)
{
	struct abi_futex_waiter waiters[FUTEX_WAITV_MAX];

	TRY(copy_in(t, waiters, list, count * sizeof(*waiters)));
	for (size_t i = 0; i < count; i++)
		TRY(futex2_word(waiters[i], &ret[i]));
	return 0;
}

static int futex2_deadline_in(struct task *t, gptr timeout, int clock, int64_t *ret)
{
	if (timeout.addr && clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC)
		return -EINVAL;
	return deadline_in(t, timeout, clock == CLOCK_REALTIME, ret);
}

SYSCALL(futex_waitv)
{
	struct futex_word words[FUTEX_WAITV_MAX];
	size_t count = ARG_UINT(1);
	int64_t deadline;

	if (ARG_UINT(2) || !count || count > FUTEX_WAITV_MAX || !ARG_ULONG(0))
		return -EINVAL;
	TRY(futex2_deadline_in(t, ARG_PTR(3), ARG_INT(4), &deadline));
	TRY(futex2_words_in(t, ARG_PTR(0), count, words));
	return futex_wait(t, words, count, FUTEX_BITSET_MATCH_ANY, deadline);
}

SYSCALL(futex_wake)
{
	struct futex_word word;

	/* The mask must fit the word, just as a value must. */
	TRY(futex2_word((struct abi_futex_waiter){ ARG_ULONG(1), ARG_PTR(0), ARG_UINT(3) }, &word));
	if (word.value && !ARG_INT(2))
		return 0;
	return futex_wake(t, word, ARG_INT(2), word.value);
}

SYSCALL(futex_wait)
{
	struct futex_word word;
	int64_t deadline;

	TRY(futex2_word((struct abi_futex_waiter){ ARG_ULONG(1), ARG_PTR(0), ARG_UINT(3) }, &word));
	if (ARG_ULONG(2) > UINT32_MAX)
		return -EINVAL;
	TRY(futex2_deadline_in(t, ARG_PTR(4), ARG_INT(5), &deadline));
	return futex_wait(t, &word, 1, ARG_UINT(2), deadline);
}

SYSCALL(futex_requeue)
{
	struct futex_word words[2];

	if (ARG_UINT(1) || !ARG_ULONG(0))
		return -EINVAL;
	TRY(futex2_words_in(t, ARG_PTR(0), ARRAY_SIZE(words), words));
	return futex_requeue(
		t, &(struct futex_requeue){ words[0], words[1], ARG_INT(2), ARG_INT(3), true });
}
