/*
 * A TCP connection that the broker relays, under a policy (BROKER_DIAL). The socket stays what it
 * was, the Sentry's own or the host's, and keeps its options; but its ops are replaced, and its
 * bytes go through a Unix stream.
 */
#pragma once

#include "sentry/net/socket.h"

/* As the `connect` op, for a socket that is not connected. Yields. */
MUST_USE int dialled_connect(struct socket *s, const struct address *address);

/* The rest of that, once the broker has dialled. Takes over `*stream` unless it fails. */
MUST_USE int dialled_adopt(struct socket *s, const struct address *address, int *stream);

/* Those that it had before. */
const struct socket_ops *dialled_own_ops(const struct socket *s);
