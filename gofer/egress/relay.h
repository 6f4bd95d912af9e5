/* What the broker carries for the guest: TCP connections (relay.c) and datagrams (flow.c). */
#pragma once

#include "gofer/egress/way.h"

broker_handler serve_dial, serve_flow, serve_flow_bind, serve_flow_send;

/* Takes the way, and puts the Sentry's end of a relay along it in the reply. */
MUST_USE int relay_open(struct broker_call *call, const struct way *way);

/* Stops the loop once what the guest wrote before its end has been sent, or it is too late. */
void relays_finish(void);

/* Takes one of `sockets_left`, puts the Sentry's end in the reply, and returns ours. */
MUST_USE int pair_open(struct broker_call *call, int type);
