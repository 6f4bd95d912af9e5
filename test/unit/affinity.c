/* Where threads may be put, on a host that exists only here and whose cpuset can change. */
#include <pthread.h>
#include <sched.h>

#include "test/unit/harness.h"

static uint64_t cpuset, affinity;
static bool mask_too_small;

static int fake_set(pid_t tid, size_t size, const cpu_set_t *set)
{
	uint64_t wanted;

	memcpy(&wanted, set, sizeof(wanted));
	if (!(wanted & cpuset))
		return -1;
	affinity = wanted & cpuset;
	return 0;
}

static int fake_get(pid_t tid, size_t size, cpu_set_t *set)
{
	errno = EINVAL;
	if (mask_too_small)
		return -1;
	CPU_ZERO(set);
	memcpy(set, &affinity, sizeof(affinity));
	return 0;
}

#define sched_setaffinity fake_set
#define sched_getaffinity fake_get

#include "sentry/host/thread.c" /* NOLINT(bugprone-suspicious-include) */

static void start_with(uint64_t first_cpuset, uint64_t first_affinity)
{
	cpuset = first_cpuset;
	affinity = first_affinity;
	ck_assert_int_eq(host_threads_init(), 0);
}

TEST(threads_follow_into_a_cpuset_that_has_grown)
{
	start_with(0x03, 0x03);
	cpuset = 0xff;
	host_run_on(0, 5);
	ck_assert_uint_eq(affinity, 0x20);
	host_run_off(0, 0);
	ck_assert_uint_eq(affinity, 0xfe);
	host_run_anywhere(0);
	ck_assert_uint_eq(affinity, 0xff);
}

TEST(threads_keep_to_an_inherited_affinity)
{
	start_with(0xff, 0x06);
	host_run_on(0, 5);
	ck_assert_uint_eq(affinity, 0x06);
	host_run_off(0, 1);
	ck_assert_uint_eq(affinity, 0x04);
	host_run_anywhere(0);
	ck_assert_uint_eq(affinity, 0x06);
}

TEST(a_host_with_more_processors_than_a_mask_holds_does_not_confine_us_to_one)
{
	mask_too_small = true;
	start_with(0xff, 0xff);
	ck_assert_uint_eq(affinity, 0xff);
}
