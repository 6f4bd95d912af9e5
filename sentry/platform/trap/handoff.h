/*
 * The hand-off: how a Sentry thread and its guest thread wait for each other, and on which
 * processor. Only speed depends on it. It runs without the kernel lock.
 */
#pragma once

#include "sentry/platform/stub/mailbox.h"

struct trap_context;

struct handoff {
	_Atomic bool sleeping; /* set before `abandoned` is checked; any thread may read it */
	uint8_t manner;
	unsigned load;        /* load_now(), set by the caller */
	uint16_t quick_calls; /* in a row, each soon after the last */
	uint16_t patience;    /* how many it takes before we spin; grows when spinning fails */
	uint32_t spun_calls;  /* since we began to spin */
	uint64_t yield_after; /* no yielding before this tick */
	uint64_t yield_ban;   /* how long the last ban was */
	uint64_t received;    /* when the last report came */
	bool blocked;         /* since then */
};

/* Posts a command and waits for the report. False if the context was abandoned first. */
bool handoff_exchange(struct trap_context *t, struct command *command, struct report *ret);

void handoff_send(struct trap_context *t, const struct command *command);

/* Any thread: ends the wait of an abandoned context. */
void handoff_kick(struct trap_context *t);

/* The context is about to be freed. */
void handoff_release(struct trap_context *t);
