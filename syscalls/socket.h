/* Sockets and their addresses as arguments. */
#pragma once

#include "sentry/net/socket.h"
#include "syscalls/path.h"

/* Declares a `struct socket *` whose file is held until the end of the scope, or returns. */
#define SOCKET_ARG(variable, fd)                                                                   \
	FILE_ARG(variable##_file, fd);                                                             \
	struct socket *variable = socket_of(variable##_file);                                      \
	if (!(variable))                                                                           \
	return -ENOTSOCK

MUST_USE int address_in(struct task *t, gptr src, int len, struct address *ret);

/* `room` is how long the guest's buffer is, and `len` is told how long the address is. */
MUST_USE int address_out(struct task *t, const struct address *address, gptr dst, int room,
			 gptr len);

/* The same, where the room is what `len` holds beforehand. */
MUST_USE int address_result(struct task *t, const struct address *address, gptr dst, gptr len);
