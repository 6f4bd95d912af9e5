/* One request to the gofer and its reply. The caller checks each part of a reply as it reads it. */
#pragma once

#include "gofer/proto/proto.h"
#include "lib/ref.h"
#include "lib/writer.h"
#include "sentry/fs/gofer/client.h"
#include "sentry/fs/gofer/outbox.h"
#include "sentry/host/fd.h"
#include "sentry/sync/wait.h"

/* What the gofer still has to say on the control socket. We ask one thing at a time. */
enum gofer_debt {
	GOFER_OWES_NOTHING,
	GOFER_OWES_CHANNEL,
	GOFER_OWES_RELEASE,
};

struct gofer {
	struct ref ref;
	int control;
	struct outbox outbox; /* for that */
	bool broken, shares_volumes;
	SLIST_HEAD(, channel) idle, late; /* the second still owe a reply that nobody waits for */
	size_t channel_count, channel_limit;
	int32_t op_count;     /* as it said with its last channel */
	enum gofer_debt debt; /* which outlasts a killed asker */
	bool listening;       /* somebody is waiting on the control socket */
	bool freeing;         /* it may still hold a deleted file that we have released */
	struct waitq freed;
	uint32_t released[GOFER_MAX_RELEASES];
	uint16_t release_count;

	/* The file system's. Each pointer is NULL until it is needed. */
	struct relay *relay;
	struct quiet *quiet;
	uint64_t passes; /* through directories that could be watched */
};

/* A pod's member may bring an older gofer than ours, which a request that it does not know ends. */
static inline bool gofer_knows(const struct gofer *g, enum gofer_op op)
{
	return (int32_t)op < MAX(g->op_count, (int32_t)GOFER_FIRST_OPS);
}

/*
 * A deleted file's space comes back only when the gofer closes it. This waits for that, and says
 * whether what has failed with ENOSPC is worth another try. Yields, until the caller is killed.
 */
bool gofer_await_space(struct gofer *g);

/* All zeroes is no call. It holds a channel from call_begin() until it is dropped. */
struct call {
	struct gofer *gofer;
	struct channel *channel;
	struct gofer_request header;
	struct writer args;
	int sent_fd; /* borrowed; -1 for none */

	struct reader results;
	int fds[GOFER_MAX_NAMES + 1];
	size_t fd_count, fds_taken;
};

/* Yields while the gofer has no room for it. The arguments are then written to `args`. */
MUST_USE int call_begin(struct call *c, struct gofer *g, enum gofer_op op, uint32_t subject);

/* Returns `handle`. One in the arguments must pass through here, to outlast a killed caller. */
uint32_t call_name_other(struct call *c, uint32_t handle);

/* Yields until the reply has come, and returns the error that it holds; or -EINTR if the caller is
 * killed first. */
MUST_USE int call_run(struct call *c);

/* Begins the same operation anew, on the same channel. The last reply had no descriptors. */
void call_again(struct call *c);

/* The reply's next descriptor, for host_close(). */
MUST_USE int call_take_fd(struct call *c);

/* call_run(), for a reply that is one descriptor. */
MUST_USE int call_run_for_fd(struct call *c);

/* Gives up on a gofer whose reply made no sense. Returns -EIO. */
int call_reject(struct call *c);

void call_drop(struct call *c);

/* Gives a handle back, with a later request or, if `now`, at once. Does not yield. */
void gofer_release(struct gofer *g, uint32_t handle, bool now);

/* Undoes one GOFER_WATCH. Does not yield. */
void gofer_unwatch(struct gofer *g, enum gofer_queue queue, int number);

/* For gofer_put(), once no inode is left. Each takes NULL. */
void relay_destroy(struct relay *r);
void quiet_destroy(struct quiet *q);
