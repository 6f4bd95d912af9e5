/*
 * The two TLS sessions of an inspected connection, over memory. To the guest the broker is the
 * server, with a certificate of the sandbox's CA. To the server it is a client that verifies the
 * chain and the name. Both speak HTTP/1.1 only, and neither resumes a session.
 */
#pragma once

#include <openssl/ssl.h>

#include "gofer/broker/http/authority.h"
#include "gofer/broker/http/buffer.h"
#include "gofer/broker/http/side.h"

/* `roots` is the PEM text of the CAs that vouch for real servers. Both must last. */
MUST_USE int tls_start(const struct authority *ca, const char *roots);

struct tls {
	SSL *ssl;
	struct buffer wire; /* to be written to the peer */
	bool closed;        /* by us */
};

MUST_USE int tls_open(struct tls *t, enum side peer, const char *host);
void tls_drop(struct tls *t);

/* Bytes from the peer, or none for their end. */
MUST_USE int tls_feed(struct tls *t, struct reader bytes);

/* How many of those wait to be read. */
size_t tls_unread(const struct tls *t);

/*
 * Goes on with the handshake, and then decrypts into `plain`. Returns -EAGAIN if there may be more,
 * 0 if the peer has closed the session, or -EPROTO with a message.
 */
MUST_USE int tls_read(struct tls *t, struct buffer *plain);

bool tls_established(const struct tls *t);

/* Empties `plain`. The session is established. */
MUST_USE int tls_write(struct tls *t, struct buffer *plain);

/* Without `notice`, the peer can tell that what it got was cut short. */
void tls_close(struct tls *t, bool notice);

/* Answers a guest's hello with an alert that says that the server's certificate is bad. */
void tls_reject(struct tls *t);
