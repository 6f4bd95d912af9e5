/* Linux's layouts for poll, select and epoll. */
#pragma once

#include "sentry/abi/address.h"

struct abi_pollfd {
	int32_t fd;
	uint16_t events, revents;
};

struct abi_epoll_event {
	uint32_t events;
	uint64_t data;
} __attribute__((packed));

/* A signal mask and its size, for the calls that have no argument left for each. */
struct abi_sigset_argument {
	gptr mask;
	uint64_t size;
};
