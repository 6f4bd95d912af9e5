#include "runtime/shim/lock.h"

#include <pthread.h>
#include <time.h>

#include "lib/error.h"

enum {
	STACK_SIZE = 256 << 10,
	MS_PER_S = 1000,
	NS_PER_MS = 1000000,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

void shim_lock(void)
{
	pthread_mutex_lock(&lock);
}

void shim_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

void shim_notify(void)
{
	pthread_cond_broadcast(&changed);
}

bool shim_await(int64_t deadline)
{
	struct timespec until = { deadline / MS_PER_S, deadline % MS_PER_S * NS_PER_MS };

	if (deadline == NEVER)
		return pthread_cond_wait(&changed, &lock) == 0;
	return pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &until) == 0;
}

int64_t deadline_in(int64_t milliseconds)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * MS_PER_S + now.tv_nsec / NS_PER_MS + milliseconds;
}

int thread_start(void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	int problem = pthread_create(&thread, &attributes, run, argument);

	pthread_attr_destroy(&attributes);
	return TRY_AS(-problem, "start a thread");
}
