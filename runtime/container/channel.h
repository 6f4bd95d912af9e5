/* The runtime's end of a control connection (sentry/control/control.h). Failures leave a message.
 */
#pragma once

#include "runtime/cgroup/cgroup.h"
#include "runtime/plan/request.h"
#include "sentry/control/control.h"

enum {
	CHANNEL_REPLY_SECONDS = 60
};

MUST_USE int channel_pair(int ret[2]);

/* The socket in a container's state directory. */
MUST_USE int channel_listen(int dir, const char *name);
MUST_USE int channel_connect(int dir, const char *name);

/* Bytes and at most CONTROL_MAX_FDS descriptors, on any Unix socket. Returns a bare errno. */
MUST_USE int channel_send_rights(int socket, const void *bytes, size_t len, const int *fds,
				 size_t count);

/* None of these allocates, so a filtered process may use them. -EPIPE: the peer is gone. */
MUST_USE int channel_send(int socket, const struct control_message *message);
MUST_USE int channel_receive(int socket, struct control_message *ret);
/* A Sentry that is lost or frozen must not hang its engine. */
MUST_USE int channel_limit_waits(int socket);

MUST_USE int channel_request(int socket, enum control_kind kind, int value);

/* Waits for DONE and returns what it says. `blame` may be NULL. */
MUST_USE int channel_await(int socket, enum control_blame *blame);
/* The same, but it succeeds with no answer once the sandbox is frozen, which acts on it later. */
MUST_USE int channel_await_unless_frozen(int socket, const struct cgroup *cg);
MUST_USE int channel_outcome(const struct control_message *reply); /* of one that has come */

/* A request that brings `theirs`; await its reply. Waits on the other end, `ours`, get a limit. */
MUST_USE int channel_hand_over(int socket, enum control_kind kind, int ours, int theirs);

/* Follow each with channel_await(). */
MUST_USE int channel_send_boot(struct arena *a, int socket, const struct control_boot *boot,
			       const struct guest_fds *fds);
MUST_USE int channel_send_exec(struct arena *a, int socket, const struct control_process *process,
			       const struct guest_fds *fds);

MUST_USE int channel_send_limits(int socket, const struct control_limits *limits);

/* A socket that holds a snapshot's files, to go with the boot message. */
MUST_USE int channel_offer_snapshot(const fd_list *files);

/* Our standard three, and the `preserved` that follow them. */
MUST_USE int guest_fds_inherit(size_t preserved, struct guest_fds *ret);
