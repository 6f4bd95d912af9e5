/*
 * Where a container that has no way out last tried to go, so that `do` can name the flag that would
 * have let it. It is no state of the guest's, and is not saved. Nothing here yields.
 */
#pragma once

#include "lib/writer.h"
#include "sentry/net/packet.h"

void unreached_connection(struct network *net, const struct endpoint *to);

/* For a datagram that nobody took, which counts if it is a question to a name server. */
void unreached_datagram(struct network *net, const struct packet *p);

/* The line that CONTROL_EXITED has for it, if any. */
void unreached_write(struct writer *w, const struct container *c);
