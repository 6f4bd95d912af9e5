#include "sentry/host/thread.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sentry/abi/time.h"
#include "sentry/host/insist.h"
#include "sentry/host/system.h"

#ifdef __SANITIZE_ADDRESS__
#define THREAD_STACK MIB(2)
#else
#define THREAD_STACK KIB(256)
#endif

static cpu_set_t allowed, anywhere;
static unsigned allowed_count, last_allowed;
static _Atomic uint64_t started;

/* From Linux 6.17 a process has a table of its own, which stays small however many threads wait. */
static void use_common_futex_table(void)
{
	const int futex_hash = 78, set_slots = 1;

	prctl(futex_hash, set_slots, 0, 0, 0);
}

/* A host with more processors than a set holds does not tell, and we count on one. */
static int own_affinity(cpu_set_t *ret)
{
	int error = (int)errno_result(sched_getaffinity(0, sizeof(*ret), ret));

	if (error != -EINVAL)
		return error;
	CPU_ZERO(ret);
	CPU_SET(0, ret);
	return 0;
}

/* If only our cgroup confines us, "anywhere" takes in the processors that it is given later. */
static int find_anywhere(void)
{
	cpu_set_t all, granted;

	anywhere = allowed;
	memset(&all, UCHAR_MAX, sizeof(all));
	if (sched_setaffinity(0, sizeof(all), &all) < 0)
		return 0;
	TRY(own_affinity(&granted));
	if (!CPU_EQUAL(&granted, &allowed))
		return (int)errno_result(sched_setaffinity(0, sizeof(allowed), &allowed));
	anywhere = all;
	return 0;
}

int host_threads_init(void)
{
	use_common_futex_table();
	TRY(own_affinity(&allowed));
	allowed_count = (unsigned)CPU_COUNT(&allowed);
	for (unsigned cpu = 0, seen = 0; seen < allowed_count; last_allowed = cpu++)
		seen += CPU_ISSET(cpu, &allowed) != 0;
	return find_anywhere();
}

unsigned host_cpu_count(void)
{
	return allowed_count;
}

pid_t host_thread_start(void *(*body)(void *argument), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;
	clockid_t clock;

	started++;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK);
	int error = pthread_create(&thread, &attributes, body, argument);

	pthread_attr_destroy(&attributes);
	if (error)
		return -EAGAIN;
	/* A thread's CPU clock is named after its id, which spares the filter gettid. */
	pid_t tid = pthread_getcpuclockid(thread, &clock) ? 0 : ~(clock >> 3);

	pthread_detach(thread);
	return tid;
}

uint64_t host_threads_started(void)
{
	return started;
}

static void *pass_through(void *mutex)
{
	pthread_mutex_lock(mutex);
	pthread_mutex_unlock(mutex);
	return NULL;
}

/* A thread that has ended no longer tells its id. */
pid_t host_thread_probe(void)
{
	static pthread_mutex_t until_named = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&until_named);
	pid_t tid = host_thread_start(pass_through, &until_named);

	pthread_mutex_unlock(&until_named);
	return tid;
}

static bool futex_wait(_Atomic uint32_t *word, int flags, uint32_t expected, int64_t deadline)
{
	struct abi_timespec until = timespec_from_ns(MAX(deadline, 0));

	return INSIST("futex",
		      syscall(SYS_futex, word, FUTEX_WAIT_BITSET | flags, expected,
			      deadline == FOREVER ? NULL : &until, NULL, FUTEX_BITSET_MATCH_ANY),
		      ETIMEDOUT, EINTR, EAGAIN) != -ETIMEDOUT;
}

bool host_futex_wait(_Atomic uint32_t *word, uint32_t expected, int64_t deadline)
{
	return futex_wait(word, FUTEX_PRIVATE_FLAG, expected, deadline);
}

void host_futex_wake(_Atomic uint32_t *word)
{
	INSIST("futex", syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1));
}

void host_shared_wait(_Atomic uint32_t *word, uint32_t expected, int64_t deadline)
{
	futex_wait(word, 0, expected, deadline);
}

void host_shared_wake(_Atomic uint32_t *word)
{
	INSIST("futex", syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX));
}

int64_t host_clock(clockid_t id)
{
	struct timespec now;

	INSIST("clock_gettime", clock_gettime(id, &now));
	return now.tv_sec * NS_PER_SEC + now.tv_nsec;
}

int64_t host_clock_if_any(clockid_t id)
{
	struct timespec now;

	TRY(errno_result(clock_gettime(id, &now)));
	return now.tv_sec * NS_PER_SEC + now.tv_nsec;
}

int host_cpu_index(unsigned cpu)
{
	int index = 0;

	if (cpu >= CPU_SETSIZE || !CPU_ISSET(cpu, &allowed))
		return -1;
	for (unsigned below = 0; below < cpu; below++)
		index += CPU_ISSET(below, &allowed) != 0;
	return index;
}

unsigned host_cpu_after(unsigned cpu)
{
	do
		cpu = cpu < last_allowed ? cpu + 1 : 0;
	while (!CPU_ISSET(cpu, &allowed));
	return cpu;
}

void host_run_on(pid_t tid, unsigned cpu)
{
	cpu_set_t one = { 0 };

	CPU_SET(cpu, &one);
	CPU_AND(&one, &one, &anywhere);
	sched_setaffinity(tid, sizeof(one), &one);
}

void host_run_off(pid_t tid, unsigned cpu)
{
	cpu_set_t others = anywhere;

	CPU_CLR(cpu, &others);
	sched_setaffinity(tid, sizeof(others), &others);
}

void host_run_anywhere(pid_t tid)
{
	sched_setaffinity(tid, sizeof(anywhere), &anywhere);
}

void host_yield(void)
{
	sched_yield();
}
