/* A request from the runtime, with the descriptors and the body that came with it. */
#pragma once

#include "sentry/control/control.h"

struct request {
	struct control_message message;
	int fds[CONTROL_MAX_FDS]; /* the body's, then the guest's; each is -1 once it is taken */
	size_t fd_count;
	void *body, *space;
};

/* Does not yield. -EPIPE: the runtime has closed the connection. `flags` may be MSG_DONTWAIT. */
MUST_USE int request_receive(int socket, int flags, struct request **ret);
void request_free(struct request *r);
DEFINE_DROP(request, request_free)

/* The result lasts as long as the request. */
MUST_USE int request_boot(struct request *r, struct control_boot *ret);
MUST_USE int request_process(struct request *r, struct control_process *ret);
MUST_USE int request_limits(struct request *r, struct control_limits *ret);

/* Never waits: a runtime that does not read loses the message. */
/* Whether it could be sent. */
bool reply_send(int socket, const struct control_message *message);
bool reply_done(int socket, int result, enum control_blame blame);
