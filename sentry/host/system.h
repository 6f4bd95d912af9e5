/* What the Sentry asks of the host apart from descriptors: randomness, memory and processors. */
#pragma once

#include "lib/base.h"

/* Notes the facts below. Before the Sentry's filter is installed. */
MUST_USE int host_system_init(void);

/* How many processors the sandbox may run on, and the host's memory in bytes. */
unsigned host_cpu_count(void);
uint64_t host_memory_size(void);

void host_random(void *buffer, size_t len);

/* Maps part of a file shared, into the Sentry. The file must be one that cannot shrink. */
MUST_USE int host_map(int fd, off_t offset, size_t len, bool writable, void **ret);
void host_unmap(void *address, size_t len);

NORETURN void host_exit(int status);
