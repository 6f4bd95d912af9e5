/* Moving a message between the guest's buffers and a socket, and waiting to. Both yield. */
#pragma once

#include "sentry/kernel/copy.h"
#include "sentry/net/socket.h"

/*
 * `m` has everything but its cursor. A stream that is interrupted part of the way keeps its
 * progress in the task if `resumable`, and otherwise returns it.
 */
MUST_USE long socket_send(struct socket *s, struct guest_io *io, struct message *m, bool resumable);
MUST_USE long socket_receive(struct socket *s, struct guest_io *io, struct message *m,
			     bool resumable);
