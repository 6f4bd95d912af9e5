/* One attempt to send or receive, as a protocol sees it, and the control messages that go with it.
 */
#pragma once

#include "lib/reader.h"
#include "lib/writer.h"
#include "sentry/abi/socket.h"
#include "sentry/vfs/io.h"

struct cred;
struct pid;
struct rights;
struct task;

/* Who is at the other end. All zeroes is nobody. Both pointers are references. */
struct credentials {
	struct pid *pid;
	const struct cred *cred; /* only for SO_PEERGROUPS; a message has none */
	uid_t uid;
	gid_t gid;
};

struct credentials credentials_get(const struct credentials *c);
void credentials_drop(struct credentials *c); /* and clears them */

/* As `viewer` knows them. Nobody has the ids that `nobody` gives. */
struct ucred credentials_show(const struct credentials *c, const struct task *viewer, uid_t nobody);

struct message {
	struct io *io;
	int flags; /* MSG_ bits */
	/* Where to, or room for where from, with a `len` of 0; or NULL. */
	struct address *address;
	struct rights *rights; /* owned; whoever takes them clears this */

	/* Those that a sender named in place of its own, or those of the bytes received so far. */
	struct credentials sender;

	/* Sending. */
	struct reader control; /* a private copy, whose framing has been checked */

	/* Receiving. */
	struct writer ancillary;
	int result_flags;
	size_t done; /* by earlier attempts of the same call */
	bool ended;  /* at a boundary that MSG_WAITALL does not cross */
};

void message_drop(struct message *m);

struct control {
	int level, type;
	struct reader data;
};

/* 1 for a control message, 0 at the end, or -EINVAL. */
MUST_USE int control_next(struct reader *r, struct control *ret);

/* What does not fit is cut, and sets MSG_CTRUNC. */
void control_put(struct message *m, int level, int type, const void *data, size_t len);

#define CONTROL_PUT(m, level, type, data) control_put(m, level, type, data, sizeof(*(data)))

/* Takes the files and the credentials that `m->control` names. */
MUST_USE int message_take_control(struct message *m, struct task *t, bool unix_family);

/* Makes descriptors for as many of `m->rights` as there is room to report. */
void message_give_rights(struct message *m, struct task *t);

/* SCM_CREDENTIALS and SCM_PIDFD. */
void message_give_credentials(struct message *m, const struct credentials *sender);
void message_give_pidfd(struct message *m, struct pid *pid);
