/*
 * Sockets in a snapshot (vfs/objects.h). A socket is *unclaimed* from its creation until a file or
 * a listener takes it, and is closed if none has by the end. So one that was another container's
 * comes back as a peer that has gone.
 */
#pragma once

#include "sentry/fs/objects.h"
#include "sentry/net/option.h"
#include "sentry/net/packet.h"
#include "sentry/net/socket.h"

extern const struct object_type network_object, socket_file_object;
extern const struct object_type socket_object; /* a base */
extern const struct object_type unix_object, tcp_object, udp_object, netlink_object;
extern const struct file_ops socket_file_ops;

void save_socket(struct saver *s, const struct socket *socket);
bool socket_is_foreign(const struct saver *s, const struct socket *socket);

/* What it takes to make one. */
struct socket_kind {
	struct network *net;
	int family, type, protocol;
};

void socket_save_kind(struct saver *s, const struct socket *socket);
MUST_USE int socket_load_kind(struct loader *l, struct socket_kind *ret);

/* As socket(2) would; or with `inside`, never as one of the host's. For socket_release(). */
MUST_USE int socket_make(const struct socket_kind *kind, bool inside, struct socket **ret);
void socket_release_loaded(void *socket);

static inline void loaded_socket_drop(struct socket **socket)
{
	if (*socket)
		socket_release_loaded(*socket);
}

/* Its options and whatever else every socket has. They suit the host's sockets and ours alike. */
void socket_save_common(struct saver *s, const struct socket *socket);
MUST_USE int socket_load_common(struct loader *l, struct socket *socket);
extern const struct option_row common_option_rows[], inet_option_rows[], tcp_option_rows[];
extern const struct option_row udp_option_rows[], netlink_option_rows[];

void credentials_save(struct saver *s, const struct credentials *c);
void credentials_load(struct loader *l, struct credentials *ret); /* takes references */

/* A packet's bytes and time. */
void packet_save(struct saver *s, const struct packet *p);
MUST_USE int packet_load(struct loader *l, struct packet **ret);
