/* poll and select. */
#include "sentry/fs/poll.h"

#include <sys/personality.h>

#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"
#include "syscalls/syscall.h"
#include "syscalls/timeout.h"

enum {
	WORD_BITS = 64,
	SETS = 3, /* for reading, for writing and for exceptions */
};

static int poll_array(struct task *t, gptr array, unsigned count, int64_t deadline)
{
	if (count > task_rlimit(t, RLIMIT_NOFILE))
		return -EINVAL;
	SCOPED(heap) struct abi_pollfd *fds = heap_array(2 * (size_t)count, sizeof(*fds));

	if (!fds)
		return -ENOMEM;
	struct abi_pollfd *asked = fds + count;

	TRY(copy_in(t, fds, array, count * sizeof(*fds)));
	for (size_t i = 0; i < count; i++)
		asked[i] = (struct abi_pollfd){ fds[i].fd, fds[i].events | POLLERR | POLLHUP };
	int ready = poll_descriptors(t->files, asked, count, deadline);

	for (size_t i = 0; i < count; i++)
		fds[i].revents = asked[i].revents;
	TRY(copy_out(t, array, fds, count * sizeof(*fds)));
	return ready;
}

SYSCALL(poll)
{
	return poll_array(t, ARG_PTR(0), ARG_UINT(1),
			  timeout_deadline(t, timeout_from_ms(ARG_INT(2))));
}

/* Stores the time that is left. Linux lets this fail: the timeout may be in read-only memory. */
static void report_time_left(struct task *t, gptr dst, int64_t deadline,
			     int (*time_out)(struct task *t, gptr dst, int64_t ns))
{
	if (deadline && deadline != FOREVER && !(t->personality & STICKY_TIMEOUTS))
		time_out(t, dst, MAX(deadline - clock_monotonic(), 0));
}

SYSCALL(ppoll)
{
	int64_t timeout;

	TRY(timeout_in(t, ARG_PTR(2), &timeout));
	TRY(signal_mask_for_call(t, ARG_PTR(3), ARG_ULONG(4)));
	int64_t deadline = timeout_deadline(t, timeout);
	int ready = poll_array(t, ARG_PTR(0), ARG_UINT(1), deadline);

	report_time_left(t, ARG_PTR(2), deadline, timespec_out);
	return ready;
}

static const uint16_t set_events[SETS] = {
	POLL_READABLE | POLLRDBAND | POLLHUP | POLLERR,
	POLL_WRITABLE | POLLWRBAND | POLLERR,
	POLLPRI,
};

struct fd_sets {
	gptr guest[SETS];
	size_t words;   /* in each */
	uint64_t *bits; /* one set after another */
};

static uint64_t *word_of(const struct fd_sets *sets, int set, int fd)
{
	return &sets->bits[set * sets->words + fd / WORD_BITS];
}

static int sets_in(struct task *t, const struct fd_sets *sets)
{
	for (int set = 0; set < SETS; set++)
		if (sets->guest[set].addr)
			TRY(copy_in(t, word_of(sets, set, 0), sets->guest[set],
				    sets->words * sizeof(uint64_t)));
	return 0;
}

static int sets_out(struct task *t, const struct fd_sets *sets)
{
	for (int set = 0; set < SETS; set++)
		if (sets->guest[set].addr)
			TRY(copy_out(t, sets->guest[set], word_of(sets, set, 0),
				     sets->words * sizeof(uint64_t)));
	return 0;
}

static size_t sets_population(const struct fd_sets *sets)
{
	size_t count = 0;

	for (size_t i = 0; i < SETS * sets->words; i++)
		count += __builtin_popcountll(sets->bits[i]);
	return count;
}

/* Returns how many entries it made. */
static int sets_to_array(struct task *t, const struct fd_sets *sets, int limit,
			 struct abi_pollfd *fds)
{
	int count = 0;

	for (int fd = 0; fd < limit; fd++) {
		uint16_t events = 0;

		for (int set = 0; set < SETS; set++)
			if (*word_of(sets, set, fd) & BIT(fd % WORD_BITS))
				events |= set_events[set];
		if (events && !fd_peek(t->files, fd))
			return -EBADF;
		if (events)
			fds[count++] = (struct abi_pollfd){ fd, events };
	}
	return count;
}

static void sets_from_array(const struct fd_sets *sets, const struct abi_pollfd *fds, size_t count)
{
	memset(sets->bits, 0, SETS * sets->words * sizeof(uint64_t));
	for (const struct abi_pollfd *p = fds; p < fds + count; p++)
		for (int set = 0; set < SETS; set++)
			if ((p->events & set_events[set]) == set_events[set] &&
			    p->revents & (set_events[set] | POLLNVAL))
				*word_of(sets, set, p->fd) |= BIT(p->fd % WORD_BITS);
}

static int select_sets(struct task *t, const struct fd_sets *sets, int limit, int64_t deadline)
{
	TRY(sets_in(t, sets));
	SCOPED(heap) struct abi_pollfd *fds = heap_array(sets_population(sets), sizeof(*fds));

	if (!fds)
		return -ENOMEM;
	int count = TRY(sets_to_array(t, sets, limit, fds));

	TRY(poll_descriptors(t->files, fds, count, deadline));
	sets_from_array(sets, fds, count);
	TRY(sets_out(t, sets));
	return (int)sets_population(sets);
}

/* Like Linux, it looks no further than the descriptor table, which is never under a word. */
static int select_arguments(struct task *t, const struct sys_args *args, int64_t deadline)
{
	int limit = MIN(ARG_INT(0), MAX(t->files->capacity, WORD_BITS));

	if (limit < 0)
		return -EINVAL;
	size_t words = ALIGN_UP(limit, WORD_BITS) / WORD_BITS;
	SCOPED(heap) uint64_t *bits = heap_array(SETS * words, sizeof(*bits));
	struct fd_sets sets = { { ARG_PTR(1), ARG_PTR(2), ARG_PTR(3) }, words, bits };

	return bits ? select_sets(t, &sets, limit, deadline) : -ENOMEM;
}

/* Unlike other calls, select carries whole seconds over from the microseconds. */
static int select_timeout_in(struct task *t, gptr src, int64_t *ret)
{
	const int64_t us_per_sec = NS_PER_SEC / NS_PER_US;
	struct abi_timeval tv;

	TRY(COPY_IN(t, &tv, src));
	struct abi_timespec ts = { tv.sec + tv.usec / us_per_sec,
				   tv.usec % us_per_sec * NS_PER_US };

	if (!timespec_valid(ts))
		return -EINVAL;
	*ret = timespec_to_ns(ts);
	return 0;
}

SYSCALL(select)
{
	int64_t timeout = FOREVER;

	if (ARG_ULONG(4))
		TRY(select_timeout_in(t, ARG_PTR(4), &timeout));
	int64_t deadline = timeout_deadline(t, timeout);
	int ready = select_arguments(t, args, deadline);

	report_time_left(t, ARG_PTR(4), deadline, timeval_out);
	return ready;
}

SYSCALL(pselect6)
{
	struct abi_sigset_argument signals = { 0 };
	int64_t timeout;

	if (ARG_ULONG(5))
		TRY(COPY_IN(t, &signals, ARG_PTR(5)));
	TRY(timeout_in(t, ARG_PTR(4), &timeout));
	TRY(signal_mask_for_call(t, signals.mask, signals.size));
	int64_t deadline = timeout_deadline(t, timeout);
	int ready = select_arguments(t, args, deadline);

	report_time_left(t, ARG_PTR(4), deadline, timespec_out);
	return ready;
}
