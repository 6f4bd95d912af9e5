/*
 * The guest's vDSO. It reads the host's clocks through the host's own vDSO, which the template
 * moved beside the stub, and subtracts the sandbox's origin. Anything else is a system call.
 */
#include <sys/time.h>

#include "sentry/abi/clocks.h"
#include "sentry/abi/time.h"
#include "sentry/platform/stub/stub.h"

#define EXPORTED(place) __attribute__((visibility("default"), section(".entry." place)))

EXPORTED("clock")
int vdso_clock_gettime(int id, struct abi_timespec *ret) __asm__("__vdso_clock_gettime");
EXPORTED("day")
int vdso_gettimeofday(struct abi_timeval *ret,
		      struct timezone *zone) __asm__("__vdso_gettimeofday");
EXPORTED("time") int64_t vdso_time(int64_t *ret) __asm__("__vdso_time");

static int read_clock(int id, struct abi_timespec *ret)
{
	const struct stub_config *config = STUB_CONFIG_PAGE;

	if (!config->host_clock_gettime || !clock_among(id, CLOCKS_WALL | CLOCKS_SINCE_BOOT))
		return (int)host_call(SYS_clock_gettime, (uint64_t)id, (uint64_t)ret, 0, 0, 0, 0);
	int error = config->host_clock_gettime(id, ret);

	if (!error && clock_among(id, CLOCKS_SINCE_BOOT))
		*ret = since_origin(*ret);
	return error;
}

int vdso_clock_gettime(int id, struct abi_timespec *ret)
{
	return read_clock(id, ret);
}

int vdso_gettimeofday(struct abi_timeval *ret, struct timezone *zone)
{
	struct abi_timespec now = { 0 };

	if (ret) {
		read_clock(CLOCK_REALTIME, &now);
		*ret = (struct abi_timeval){ now.sec, now.nsec / NS_PER_US };
	}
	if (zone)
		*zone = (struct timezone){ 0 };
	return 0;
}

int64_t vdso_time(int64_t *ret)
{
	struct abi_timespec now = { 0 };

	read_clock(CLOCK_REALTIME_COARSE, &now);
	if (ret)
		*ret = now.sec;
	return now.sec;
}
