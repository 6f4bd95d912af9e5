/* Stubs as host processes: the table of them, killing, reaping and what they have used. */
#include <sys/epoll.h>
#include <sys/signalfd.h>

#include "sentry/arch/cpu.h"
#include "sentry/host/fd.h"
#include "sentry/host/process.h"
#include "sentry/host/thread.h"
#include "sentry/platform/internal.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/events.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"

#define RETRY_DELAY (200 * NS_PER_US)
#define SWEEP_DELAY (5 * NS_PER_MS)

static int compare_pids(const struct stub *a, const struct stub *b)
{
	return COMPARE(a->pid, b->pid);
}

static RB_HEAD(stub_table, stub) table;
RB_DEFINE(stub_table, stub, by_pid, compare_pids)

struct stub *stub_find(pid_t pid)
{
	return RB_FIND(stub_table, &table, &(struct stub){ .pid = pid });
}

struct stub *stub_after(pid_t pid)
{
	return RB_NFIND(stub_table, &table, &(struct stub){ .pid = pid + 1 });
}

struct stub *stub_create(struct space *space)
{
	struct stub *s = NEW(struct stub);

	if (!s)
		return NULL;
	ref_init(&s->ref);
	s->space = space_get(space);
	s->born_ticks = cpu_ticks();
	s->born = host_clock(CLOCK_MONOTONIC);
	s->reserved_fd = -1;
	LIST_INSERT_HEAD(&space->stubs, s, in_space);
	return s;
}

void stub_register(struct stub *s, pid_t pid)
{
	s->pid = pid;
	BUG_ON(RB_INSERT(stub_table, &table, stub_get(s)));
}

struct stub *stub_get(struct stub *s)
{
	ref_get(&s->ref);
	return s;
}

/* A zombie of the guest's may keep the stub, for its usage, long after the space is of any use. */
static void leave_space_if_done(struct stub *s)
{
	if (!s->space || (s->pid && !s->reaped) || !LIST_EMPTY(&s->contexts))
		return;
	LIST_REMOVE(s, in_space);
	space_put(MOVE(s->space));
}

void stub_put(struct stub *s)
{
	leave_space_if_done(s);
	if (!ref_put(&s->ref))
		return;
	heap_free(s->left_threads);
	heap_free(s);
}

void stub_kill(struct stub *s)
{
	if (s->pid && !s->killed && !s->dead)
		host_kill(s->pid, SIGKILL);
	s->killed = true;
}

int stub_condemn(pid_t pid)
{
	SCOPED(stub) struct stub *s = NEW(struct stub);

	if (!s)
		return -ENOMEM;
	ref_init(&s->ref);
	s->reserved_fd = -1;
	stub_register(s, pid);
	stub_kill(s);
	return 0;
}

void stub_halt(struct stub *s)
{
	if (!s->killed && !s->dead)
		host_kill(s->pid, SIGSTOP);
	s->halted = true;
}

struct waitq *stub_casualty(struct stub *s)
{
	return &s->casualty;
}

void stub_wait(struct stub *s)
{
	SCOPED(waiter) struct waiter w = { 0 };

	waiter_subscribe(&w, &s->gone, ALL_EVENTS);
	while (!s->reaped)
		sleep_uninterruptible(FOREVER);
}

bool stubs_are_dying(void)
{
	struct stub *s = stub_after(0);

	while (s && !s->killed)
		s = stub_after(s->pid);
	return s;
}

int stub_open(struct stub *s, enum stub_file which)
{
	if (s->dead)
		return -ESRCH;
	stub_pin(s);
	int fd = platform_settings.open_stub_file(platform_settings.opener, s->pid, s->pid, which);

	stub_unpin(s);
	return fd;
}

int stub_open_briefly(struct stub *s, enum stub_file which)
{
	struct host_fds_payer guest = host_fds_charge_to(NULL, 0);
	int fd = stub_open(s, which);

	host_fds_charge_to(guest.share, guest.process);
	return fd;
}

int64_t stub_cpu_time(struct stub *s)
{
	int64_t known = s->usage.user_time + s->usage.system_time;

	return s->reaped ? known : MAX(host_cpu_time(s->pid, HOST_CPU_EXACT), known);
}

/* To the host this is user time, but the guest was in a system call. */
static int64_t time_spun(const struct stub *s)
{
	uint64_t age = cpu_ticks() - s->born_ticks;

	if (!s->spun || !age)
		return 0;
	return (int64_t)((__int128)s->spun * (host_clock(CLOCK_MONOTONIC) - s->born) / age);
}

/* Splits the exact total as the host's samples do, with neither part ever going back. */
static void record_times(struct stub *s, int64_t total, int64_t user_part, int64_t whole)
{
	struct usage *usage = &s->usage;
	int64_t user =
		whole > 0 ? (int64_t)((__int128)total * MIN(user_part, whole) / whole) : total;

	user -= time_spun(s);
	total = MAX(total, usage->user_time + usage->system_time);
	user = MIN(MAX(user, usage->user_time), total - usage->system_time);
	usage->user_time = user;
	usage->system_time = total - user;
}

void stub_usage(struct stub *s, struct usage *ret)
{
	if (!s->reaped && !s->sampled_dead) {
		int64_t total = stub_cpu_time(s);
		bool sampled = total > NS_PER_MS;

		record_times(s, total, sampled ? host_cpu_time(s->pid, HOST_CPU_SAMPLED_USER) : 0,
			     sampled ? host_cpu_time(s->pid, HOST_CPU_SAMPLED) : 0);
		s->sampled_dead = s->killed;
	}
	*ret = s->usage;
}

static void record_final_usage(struct stub *s, const struct rusage *host)
{
	struct usage *usage = &s->usage;
	int64_t user = host->ru_utime.tv_sec * NS_PER_SEC + host->ru_utime.tv_usec * NS_PER_US;
	int64_t kernel = host->ru_stime.tv_sec * NS_PER_SEC + host->ru_stime.tv_usec * NS_PER_US;

	record_times(s, user + kernel, user, user + kernel);
	usage->peak_resident = KIB(host->ru_maxrss);
	usage->minor_faults = (uint64_t)host->ru_minflt;
	usage->major_faults = (uint64_t)host->ru_majflt;
	usage->voluntary_switches = (uint64_t)host->ru_nvcsw;
	usage->forced_switches = (uint64_t)host->ru_nivcsw;
}

/* In this order: until it is reaped, the gate can still take it for a birth's child. */
static void reap_child(pid_t pid, struct rusage *ret)
{
	host_reap(pid, ret);
	if (platform->reaped)
		platform->reaped(pid);
}

static void reap(struct stub *s)
{
	struct rusage host;

	reap_child(s->pid, &host);
	record_final_usage(s, &host);
	RB_REMOVE(stub_table, &table, s);
	host_fd_drop(&s->reserved_fd);
	census_forget(s);
	s->reaped = true;
	waitq_wake(&s->gone, ALL_EVENTS);
	stub_put(s);
}

void stub_reap_now(struct stub *s)
{
	if (s->pid)
		reap(s);
}

static void mark_dead(struct stub *s)
{
	struct context *c;
	bool unexpected = !s->dead && !s->killed;

	s->dead = true;
	LIST_FOREACH(c, &s->contexts, link)
		context_abandon(c);
	if (unexpected)
		waitq_wake(&s->casualty, ALL_EVENTS);
}

/* False if it is pinned. */
static bool bury(struct stub *s)
{
	mark_dead(s);
	if (s->pins)
		return false;
	reap(s);
	return true;
}

/* Without the memory, it is reaped when the host gets to name it. */
void stub_leave_thread(struct stub *s, pid_t tid)
{
	pid_t *tids = heap_resize(s->left_threads, (s->left_count + 1) * sizeof(*tids));

	if (!tids)
		return;
	tids[s->left_count++] = tid;
	s->left_threads = tids;
}

/* The number may be another's by now, but whatever is dead and no stub is ours to reap. */
static void ask_after_thread(pid_t tid)
{
	if (tid > 0 && !stub_find(tid) && host_has_died(tid))
		reap_child(tid, &(struct rusage){ 0 });
}

static void ask_after_threads(const struct stub *s)
{
	const struct context *c;

	LIST_FOREACH(c, &s->contexts, link)
		ask_after_thread(c->tid);
	for (size_t i = 0; i < s->left_count; i++)
		ask_after_thread(s->left_threads[i]);
}

static void ask_after_each_stub(struct timer *unused)
{
	pid_t pid = 0;

	for (struct stub *s; (s = stub_after(pid));) {
		pid = s->pid;
		ask_after_threads(s);
		if (host_has_died(pid))
			bury(s);
	}
}

static void reap_dead_children(struct timer *unused);

static struct timer retry = { .fire = reap_dead_children }, sweep = { .fire = ask_after_each_stub };

/*
 * The host names the same child until it is dealt with. A traced one that has stopped holds up the
 * rest until its driver has seen that. A pin is mostly brief, but may wait for a stalled gofer or
 * mount, so the rest are then found by a sweep.
 */
static void reap_dead_children(struct timer *unused)
{
	pid_t pid;

	while ((pid = host_dead_child()) > 0) {
		struct stub *s = stub_find(pid);

		if (!s)
			reap_child(pid, &(struct rusage){ 0 });
		else if (!bury(s))
			break;
	}
	if (pid == -EAGAIN)
		timer_arm(&retry, deadline_after(RETRY_DELAY));
	else if (!pid)
		timer_cancel(&sweep);
	else if (!sweep.armed)
		timer_arm(&sweep, deadline_after(SWEEP_DELAY));
}

void stub_pin(struct stub *s)
{
	s->pins++;
}

void stub_unpin(struct stub *s)
{
	if (--s->pins == 0 && s->dead)
		reap_dead_children(NULL);
}

static void on_child_signal(struct host_watch *watch, uint32_t events)
{
	struct signalfd_siginfo info;

	host_take_signal(watch->fd, &info);
	reap_dead_children(NULL);
}

int stubs_init(void)
{
	static struct host_watch watch = { .events = EPOLLIN, .ready = on_child_signal };

	watch.fd = TRY(host_child_signals());
	return host_watch_set(&watch);
}
