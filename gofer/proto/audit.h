/*
 * What the other processes of a sandbox tell its recorder (docs/audit.md), over SOCK_SEQPACKET.
 *
 * Each has a channel of its own, and the channel, not the message, says who is speaking. A message
 * is a 32-bit op and its body. An answer is a 32-bit result: 0 once the thing is written down, or
 * a negative errno, on which the asker refuses the action. A malformed message ends its channel.
 */
#pragma once

#include "lib/reader.h"
#include "lib/writer.h"

enum {
	AUDIT_VERSION = 1,
	AUDIT_MAX_ID = 256,
	AUDIT_MAX_TEXT = 4096, /* a longer one is cut */
	AUDIT_MAX_PIECE = 32 << 10,
	AUDIT_MAX_MESSAGE = 96 << 10,
	AUDIT_MAX_ARGS = 8 << 20,
};

enum audit_source {
	AUDIT_BY_RUNTIME,
	AUDIT_BY_SENTRY,
	AUDIT_BY_GOFER,
	AUDIT_BY_BROKER,
	AUDIT_SOURCES
};

/* What the recorder wants to hear of. Each level includes those before it. */
enum audit_level {
	AUDIT_NOTHING,
	AUDIT_DENIALS,
	AUDIT_ACTIONS,
	AUDIT_CODE,
};

/* With the members of an event that each uses. */
enum audit_kind {
	AUDIT_START,
	AUDIT_STOP,
	AUDIT_TIMEOUT, /* detail */
	AUDIT_EXITED,  /* pid, status */
	AUDIT_EXEC,    /* path, cwd, pid, uid, args; the program's descriptor comes with it */
	AUDIT_SCRIPT,  /* path, pid; the script's descriptor comes with it */
	AUDIT_INPUT,   /* stream, pid, detail; `args` are the stream's next bytes */
	AUDIT_FILE,    /* action ("read", "write" or "exec"), path */
	AUDIT_CALL,    /* action (the system call's name) */
	AUDIT_LOOKUP,  /* host, action (the type, as "A"), address (the answers, with spaces) */
	AUDIT_CONNECT, /* action ("tcp", "udp" or "icmp"), address, port, host if it is known */
	AUDIT_HTTP,    /* action (the method), host, port, path (as the guest sent it) */
	AUDIT_SECRET,  /* secret (its name), host, port */
	AUDIT_KINDS
};

/* A text that is NULL or empty is left out. Any bytes will do: the recorder escapes them. */
struct audit_event {
	uint32_t kind;
	const char *rule;      /* what denied it (policy_rule_write()); NULL if it is allowed */
	const char *container; /* NULL: that of the channel */
	const char *action, *path, *cwd, *host, *address, *secret;
	const char *detail; /* a few words for people, such as why a request is refused */
	uint32_t port, pid, uid, status, stream;
	struct reader args; /* terminated strings, end to end */
};

enum audit_op {
	AUDIT_OP_EVENT,
	AUDIT_OP_ARGS, /* the start of the next event's long `args`; no answer */
	AUDIT_OP_NOTE, /* an event with no answer; a stream's next piece tells of a failure */
	AUDIT_OP_END,  /* a 32-bit stream; no answer */
	/* The rest are the runtime's alone. */
	AUDIT_OP_WATCH,  /* comes with a memory file that holds a struct audit_tally */
	AUDIT_OP_BECOME, /* a 32-bit source and a container's id, for the rest of its life */
};

enum {
	AUDIT_TALLY_MAX = 32,
	AUDIT_TALLY_TEXT = 512,
};

/* The denials since a watch began. The recorder writes it, and the watcher reads it at the end. */
struct audit_tally {
	uint64_t total;
	uint32_t count;
	struct audit_denial {
		uint32_t kind, port;
		uint64_t count;
		char action[32], subject[AUDIT_TALLY_TEXT], rule[AUDIT_TALLY_TEXT];
	} denials[AUDIT_TALLY_MAX]; /* the first that differ */
};

/* A whole AUDIT_OP_EVENT or AUDIT_OP_NOTE, whose `args` are at most AUDIT_MAX_PIECE bytes. */
void audit_encode(struct writer *w, enum audit_op op, const struct audit_event *event);

/* Of the body. The result points into it. */
MUST_USE int audit_decode(struct reader body, struct audit_event *ret);

const char *audit_kind_name(uint32_t kind);
