/*
 * How the broker, the gofer and the runtime put an event on record. Each call waits for the
 * recorder, allocates nothing, and takes only sendmsg, recvmsg and, among threads, futex.
 */
#pragma once

#include "gofer/proto/audit.h"

/* Gives this process its channel. Until then, and with -1, every record succeeds unwritten. */
void audit_attach(int channel);
int audit_channel(void);

/* Where no log is kept the recorder only counts denials, and nothing else need wait for it. */
void audit_denials_only(void);

/*
 * For the broker, which serves all of a pod with one thread: the container that its events name
 * unless they name one themselves. Whatever goes on later keeps a copy, and puts it back.
 */
extern struct audit_speaker {
	char container[AUDIT_MAX_ID];
} audit_speaker;

/* Call it before the action, and refuse the action with what it returns: 0 or -EACCES. */
MUST_USE int audit_record(const struct audit_event *event);

/* For an action that is refused in any case. `event->rule` is set. */
void audit_denial(const struct audit_event *event);

/* For a short event that must not wait for the recorder. `channel` may be -1. */
void audit_note(int channel, const struct audit_event *event);

/* Any other request, with a descriptor or -1. `number` and the bytes are its body. */
MUST_USE int audit_ask(int channel, enum audit_op op, uint32_t number, struct reader bytes, int fd);
