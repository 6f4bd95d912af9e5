/* Linux's layouts for asynchronous I/O. The commands and flags are in <linux/aio_abi.h>. */
#pragma once

#include "sentry/abi/address.h"

#define AIO_RING_MAGIC 0xa10a10a1

struct abi_iocb {
	uint64_t data;
	uint32_t key, rw_flags;
	uint16_t command;
	int16_t priority;
	int32_t fd;
	gptr buffer;
	uint64_t length;
	int64_t offset;
	uint64_t reserved;
	uint32_t flags;
	int32_t eventfd;
};

struct abi_io_event {
	uint64_t data;
	gptr iocb;
	int64_t result, result2;
};

/* The kernel adds events at the tail. Either it or the program takes them from the head. */
struct abi_aio_ring {
	uint32_t id, slots;
	_Atomic uint32_t head, tail;
	uint32_t magic, compatible_features, incompatible_features, header_length;
	struct abi_io_event events[];
};
