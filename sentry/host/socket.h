/*
 * Host sockets that were handed over. No call here blocks, and none names a destination.
 *
 * Data leaves by sendto(2), whose address the filter pins to NULL. It cannot see sendmsg(2)'s, so
 * it insists on HOST_SEND_PROBE: Unix sockets ignore that flag, while UDP and IPv4 ping then send
 * nothing. IPv6 ping ignores it too, so an echo request can get past the broker's policy.
 */
#pragma once

#include "lib/base.h"
#include "sentry/abi/socket.h"

#define HOST_SEND_PROBE 0x10 /* Linux's MSG_PROBE */
#define HOST_SEND_FLAGS (MSG_OOB | MSG_MORE | MSG_EOR)
#define HOST_RECEIVE_FLAGS (MSG_OOB | MSG_PEEK | MSG_TRUNC | MSG_ERRQUEUE)

MUST_USE int host_socket_accept(int listener, struct address *peer);
MUST_USE int host_socket_name(int fd, bool peer, struct address *ret);
MUST_USE int host_socket_shutdown(int fd, int how);

/* Each ignores the flags that are not in its list above. */
MUST_USE ssize_t host_socket_send(int fd, const void *bytes, size_t len, int flags);
MUST_USE ssize_t host_socket_receive(int fd, struct msghdr *message, int flags);

/* The answer to SIOCINQ, SIOCOUTQ or SIOCATMARK; -ENOTTY for another request. */
MUST_USE int host_socket_count(int fd, unsigned request);

/* -ENOPROTOOPT for an option that is not in socket_options.h. Getting returns the length. */
MUST_USE int host_socket_get(int fd, int level, int name, void *value, size_t room);
MUST_USE int host_socket_set(int fd, int level, int name, const void *value, size_t len);
