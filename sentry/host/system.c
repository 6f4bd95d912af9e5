#include "sentry/host/system.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "sentry/host/insist.h"
#include "sentry/host/self.h"
#include "sentry/host/thread.h"

static uint64_t memory_size;

int host_system_init(void)
{
	struct sysinfo info;
	sigset_t all;

	/* No Sentry thread runs a handler: signals are read from descriptors, or ignored. */
	sigfillset(&all);
	TRY(errno_result(sigprocmask(SIG_BLOCK, &all, NULL)));
	/* The kernel lock already orders nearly every allocation; more arenas only cost memory. */
	mallopt(M_ARENA_MAX, 1);
	TRY(errno_result(sysinfo(&info)));
	memory_size = (uint64_t)info.totalram * info.mem_unit;
	host_self_init();
	return host_threads_init();
}

uint64_t host_memory_size(void)
{
	return memory_size;
}

void host_random(void *buffer, size_t len)
{
	for (size_t done = 0; done < len;)
		done += (size_t)INSIST("getrandom",
				       getrandom((char *)buffer + done, len - done, 0));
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

/* At its limit of mappings the host cannot split one. The pages then stay, and are never used. */
void host_unmap(void *address, size_t len)
{
	munmap(address, len);
}

void host_exit(int status)
{
	_exit(status);
}
