/*
 * What the runtime and the Sentry say to each other, over SOCK_SEQPACKET.
 *
 * A message is one `struct control_message`. BOOT and EXEC come with descriptors: a memfd that
 * holds the body, which may be larger than any datagram, and then the new process's own from 0 on.
 * Every request but DETACH and SIGNAL_OWN is answered by DONE.
 *
 * A connection that starts a process owns it: EXITED is sent there, and if the connection closes
 * before DETACH the process is killed, with its tree. The runtime believes no reply further than an
 * exit status and a line of text.
 *
 * A pod's member starts with JOIN on a new connection to the first container's socket. JOINED
 * answers it, BOOT follows, and the connection is then the member's as the first is the Sentry's.
 * Later connections come through a socket of the member's own.
 */
#pragma once

#include <sys/resource.h>

#include "lib/access_map.h"
#include "lib/arena.h"
#include "lib/error.h"
#include "lib/reader.h"
#include "lib/writer.h"

/* The Sentry's argv[0], and the descriptors that it starts with. */
#define SENTRY_NAME "redoubt-sentry"

enum {
	SENTRY_FD_LOG = 2,
	SENTRY_FD_CONTROL,
	SENTRY_FD_GOFER,
	SENTRY_FD_NETWORK,  /* see `network` */
	SENTRY_FD_AUDIT,    /* see `audit` */
	SENTRY_FD_LISTENER, /* closed, unless `listens` */
	SENTRY_FD_COUNT,
};

enum {
	CONTROL_VERSION = 1,
	CONTROL_MAX_FDS = 64,
	CONTROL_MAX_BODY = 32 << 20,
};

enum control_kind {
	CONTROL_BOOT = 1,
	CONTROL_START,
	CONTROL_EXEC,
	CONTROL_DETACH,
	CONTROL_SIGNAL_INIT, /* `value` is the signal */
	CONTROL_SIGNAL_ALL,
	CONTROL_SIGNAL_OWN, /* for the connection's process or, if `detail`, for its group */
	CONTROL_DONE,   /* `value` is 0, or a negative errno with `text` and a blame in `detail` */
	CONTROL_EXITED, /* `value` is the status, as a shell gives it; `detail` the signal */
	CONTROL_LIMITS, /* the body is a struct control_limits */
	CONTROL_TRANSFER, /* comes with a socket: see transfer.h */
	CONTROL_JOIN,     /* comes with the descriptors below */
	CONTROL_JOINED,   /* `value` is the member's template, in the Sentry's pid namespace */
	/*
	 * For the connection's process, before it runs. It may come with a watchdog's socket. If
	 * `value`, the text of EXITED is its tree's user and system nanoseconds and peak bytes.
	 * With or without that, a newline and `PORT HOST` may follow: see net/unreached.h.
	 */
	CONTROL_TETHER,
	/*
	 * CHECKPOINT comes with a socket. There the Sentry sends NEW_FILE for each of the
	 * snapshot's files, which DONE brings, and at last DONE. The tasks rest until the socket is
	 * closed.
	 */
	CONTROL_CHECKPOINT,
	CONTROL_NEW_FILE,
};

enum {
	JOIN_FD_GOFER,
	JOIN_FD_LISTENER,
	JOIN_FD_STAND_IN, /* gets EXITED and sends SIGNAL_OWN for init; its end is the member's */
	JOIN_FD_COUNT,
};

/* Which setting a failure is due to. */
enum control_blame {
	BLAME_NONE,
	BLAME_PROGRAM,
	BLAME_CWD,
};

struct control_message {
	uint32_t version, kind;
	int32_t value;
	uint32_t detail;
	char text[ERROR_MESSAGE_MAX];
};

struct control_rlimit {
	uint64_t resource, soft, hard;
};

struct control_process {
	struct control_identity {
		uint32_t uid, gid, umask;
		int32_t oom_score_adj;
		uint64_t bounding, effective, inheritable, permitted, ambient;
		bool no_new_privs;
	} identity;
	bool terminal;       /* its first three descriptors are the device of a console */
	const char *program; /* looked for in PATH, if it has no slash */
	const char *cwd;
	string_list args, env;
	LIST_OF(uint32_t) groups;
	LIST_OF(struct control_rlimit) rlimits;
};

enum control_mount_kind {
	CONTROL_MOUNT_EXPORT,    /* host files */
	CONTROL_MOUNT_THROWAWAY, /* an export, with changes kept in a store */
	CONTROL_MOUNT_TMPFS,     /* backed by a store */
	CONTROL_MOUNT_SYNTHETIC, /* any other `type` of the Sentry's */
};

struct control_mount {
	struct control_backing {
		uint32_t kind;
		uint32_t export, store; /* the gofer's indices */
		bool copy_up;           /* a tmpfs starts with the files of `export` */
		uint64_t flags;         /* MS_ bits */
	} backing;
	const char *destination, *type, *source, *options;
};

struct control_device {
	struct control_node {
		uint32_t mode, major, minor, uid, gid;
	} node;
	const char *path;
};

struct control_sysctl {
	const char *name, *value;
};

struct control_comparison {
	uint32_t index, op; /* as libseccomp numbers them */
	uint64_t value, value_two;
};

struct control_seccomp_rule {
	uint32_t action; /* a SECCOMP_RET_ value with its data */
	string_list names;
	LIST_OF(struct control_comparison) comparisons;
};

struct control_denied_call {
	const char *name, *rule;
};

/* What SENTRY_FD_NETWORK is. */
enum control_network {
	CONTROL_NETWORK_NONE,
	CONTROL_NETWORK_BROKER,
	CONTROL_NETWORK_PUBLISHED, /* holds listeners: see gofer/proto/broker.h */
	CONTROL_NETWORK_GOVERNED,  /* a broker that enforces a policy */
	CONTROL_NETWORK_RELAYED, /* the same, outside the guest's loopback; listeners come first */
};

/* 0 is no limit. */
struct control_limits {
	uint64_t pids, memory, swap, cpu_quota, cpu_period;
};

/* The namespaces that a member takes from its pod, besides the network's. */
struct control_sharing {
	bool ipc, uts, pid;
};

struct control_boot {
	struct control_settings {
		uint32_t log_format, log_level;
		struct control_limits limits;
		uint32_t seccomp_default, network;
		uint32_t audit; /* enum audit_level */
		bool seccomp, strace, listens;
		bool make_cwd, in_pod;
		struct control_sharing sharing;
		bool showcase; /* the runtime will mount over the root of the Sentry's namespace */
		bool restores; /* the last descriptor is a socket that holds a snapshot's files */
		bool counts_downtime;
		uint64_t hold_after;
		bool plain_init; /* signals act on pid 1 as on any process */
	} settings;
	const char *platform;                 /* empty: the best that works */
	LIST_OF(struct control_mount) mounts; /* the root first */
	LIST_OF(struct control_device) devices;
	LIST_OF(struct control_sysctl) sysctls;
	LIST_OF(struct control_seccomp_rule) seccomp_rules;
	LIST_OF(struct control_denied_call) denied_calls;
	const void *access;                /* a struct access_map, perhaps not aligned; or NULL */
	const char *hostname, *domainname; /* empty: those of the host's UTS namespace */
	const char *uid_map, *gid_map;     /* of the host's user namespace, if the config has one */
	const char *id;
	const char *pid_peer; /* the member whose pid namespace is shared; empty: the first */
	string_list masked_paths, readonly_paths;
	struct control_process process;
};

struct control_message control_message_of(enum control_kind kind, int value);

/* DONE, with the thread's error message if `result` is negative. */
struct control_message control_done(int result, enum control_blame blame);

/* How many of its bytes are sent. */
size_t control_message_size(const struct control_message *message);

/* Checks `len` received bytes, and terminates the text. */
MUST_USE int control_message_check(struct control_message *message, size_t len);

/* No string may be NULL but `id` and `pid_peer`. */
void control_encode_boot(struct writer *w, const struct control_boot *boot);
void control_encode_process(struct writer *w, const struct control_process *process);

/*
 * The result points into the body and into `space`: zeroed, aligned, and of the size that
 * control_decode_space() gives. Each list is followed by a zeroed element.
 */
MUST_USE ssize_t control_decode_space(struct reader body);
MUST_USE int control_decode_boot(struct reader body, void *space, struct control_boot *ret);
MUST_USE int control_decode_process(struct reader body, void *space, struct control_process *ret);

/* The status that a shell shows for what wait(2) gave. */
int control_exit_status(int wait_status);
