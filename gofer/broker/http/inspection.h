/*
 * A relayed connection that the broker reads as HTTP, inside TLS or not (docs/secrets.md).
 *
 * It touches no socket and never waits: the relay gives it what each side sent, and writes out what
 * is pending. Every request is held to the rules and recorded before a byte of it is pending.
 */
#pragma once

#include "gofer/broker/http/side.h"
#include "lib/reader.h"

struct inspected {
	const char
		*name; /* under TLS: the server name that passed the rules, or else the address */
	uint16_t port; /* that the connection was made to */
	bool tls;

	bool by_name; /* no rule allows the address, only names at it */

	void *owner;
	/* Whether the rules let a plain request name this host. The owner records a denial. */
	bool (*admits)(void *owner, const char *host, uint16_t port);
	/* Whether the connection's address is this host, or one that the broker found for it. */
	bool (*leads_to)(void *owner, const char *host);
};

/* Whether the host is under `inspect` or is a secret's, so that its traffic must come here. */
bool inspection_opens(const char *host, uint16_t port);

/* NULL if memory has run out. */
struct inspection *inspection_open(const struct inspected *connection);
void inspection_close(struct inspection *i);

/* Whether more should be read from this side now. Feeding no bytes says that it has ended. */
bool inspection_wants(const struct inspection *i, enum side from);
void inspection_feed(struct inspection *i, enum side from, const void *bytes, size_t len);

/* What is to be written to this side; valid until the next call that changes `i`. */
struct reader inspection_pending(const struct inspection *i, enum side to);
void inspection_sent(struct inspection *i, enum side to, size_t len);

/* Whether nothing will follow what is pending. With both sides ended and written, close it. */
bool inspection_ended(const struct inspection *i, enum side to);
