#include "sentry/sync/clock.h"

#include "sentry/abi/clocks.h"
#include "sentry/host/thread.h"

static _Atomic int64_t origin;
static int64_t coarse_resolution;

void clocks_start(void)
{
	int64_t earliest = MIN(host_clock(CLOCK_MONOTONIC_COARSE), host_clock(CLOCK_MONOTONIC_RAW));
	struct timespec tick = { 0 };

	origin = earliest - NS_PER_SEC;
	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	coarse_resolution = tick.tv_nsec;
}

int64_t clock_origin(void)
{
	return origin;
}

void clocks_advance(int64_t duration)
{
	origin -= duration;
}

int64_t clock_to_host(int64_t deadline)
{
	return deadline == FOREVER ? FOREVER : MAX(time_add(deadline, origin), 1);
}

int64_t clock_monotonic(void)
{
	return host_clock(CLOCK_MONOTONIC) - origin;
}

int64_t clock_realtime(void)
{
	return host_clock(CLOCK_REALTIME);
}

bool clock_read(int id, int64_t *ret)
{
	if (!clock_among(id, CLOCKS_WALL | CLOCKS_SINCE_BOOT))
		return false;
	*ret = host_clock(id) - (clock_among(id, CLOCKS_SINCE_BOOT) ? origin : 0);
	return true;
}

bool clock_resolution(int id, int64_t *ret)
{
	if (!clock_among(id, CLOCKS_WALL | CLOCKS_SINCE_BOOT))
		return false;
	*ret = id == CLOCK_REALTIME_COARSE || id == CLOCK_MONOTONIC_COARSE ? coarse_resolution : 1;
	return true;
}
