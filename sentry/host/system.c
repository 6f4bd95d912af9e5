#include "sentry/host/system.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "sentry/host/self.h"
#include "sentry/host/thread.h"

static uint64_t memory_size;

void host_system_init(void)
{
	struct sysinfo info;
	sigset_t all;

	/* No Sentry thread runs a handler: signals are read from descriptors, or ignored. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	/* The kernel lock already orders nearly every allocation; more arenas only cost memory. */
	mallopt(M_ARENA_MAX, 1);
	if (sysinfo(&info) == 0)
		memory_size = (uint64_t)info.totalram * info.mem_unit;
	host_threads_init();
	host_self_init();
}

uint64_t host_memory_size(void)
{
	return memory_size;
}

void host_random(void *buffer, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t got = getrandom((char *)buffer + done, len - done, 0);

		BUG_ON(got < 0 && errno != EINTR);
		done += (size_t)MAX(got, 0);
	}
}

int host_map(int fd, off_t offset, size_t len, bool writable, void **ret)
{
	void *address =
		mmap(NULL, len, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, offset);

	if (address == MAP_FAILED)
		return -errno;
	*ret = address;
	return 0;
}

void host_unmap(void *address, size_t len)
{
	munmap(address, len);
}

void host_exit(int status)
{
	_exit(status);
}
