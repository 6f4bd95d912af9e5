/*
 * membarrier(2). Every kind is served the same way: the tasks are made to leave the guest, which
 * orders their memory accesses and serialises their processors.
 */
#include <linux/membarrier.h>

#include "syscalls/process.h"

#define BARRIERS_PRIVATE                                                                           \
	(MEMBARRIER_CMD_PRIVATE_EXPEDITED | MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE)
#define BARRIERS_GLOBAL (MEMBARRIER_CMD_GLOBAL | MEMBARRIER_CMD_GLOBAL_EXPEDITED)
/* The command that registers for a barrier is the bit above it. */
#define REGISTRATIONS ((BARRIERS_PRIVATE | MEMBARRIER_CMD_GLOBAL_EXPEDITED) << 1)
#define GET_REGISTRATIONS (1 << 9)
#define COMMANDS (BARRIERS_PRIVATE | BARRIERS_GLOBAL | REGISTRATIONS | GET_REGISTRATIONS)

SYSCALL(membarrier)
{
	unsigned command = ARG_UINT(0);

	if (ARG_UINT(1) || (command & ~(unsigned)COMMANDS) || (command & (command - 1)))
		return -EINVAL;
	if (command == MEMBARRIER_CMD_QUERY)
		return COMMANDS;
	if (command == GET_REGISTRATIONS)
		return t->process->membarriers;
	if (command & BARRIERS_GLOBAL)
		return container_barrier(t->container, NULL);
	if (command & REGISTRATIONS) {
		t->process->membarriers |= command;
		return 0;
	}
	if (!(t->process->membarriers & command << 1))
		return -EPERM;
	return container_barrier(t->container, t->mm);
}
