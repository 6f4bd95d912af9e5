/*
 * What the Sentry and the file gofer say to each other, over SOCK_SEQPACKET sockets.
 *
 * The socket that the runtime made is the *control* socket. On it the gofer sends one *channel*
 * unasked, and another for each GOFER_NEW_CHANNEL. A channel carries one request at a time and has
 * a gofer thread to itself. With it comes an int32_t: a negative errno, or GOFER_OPS. A pod's
 * Sentry and a member's gofer may be of different versions, so operations are only ever added at
 * the end.
 *
 *   request   struct gofer_request, the handles to release, the operation's arguments
 *   reply     an int32_t, which is 0 or a negative errno; after 0, the results and descriptors
 *
 * A *handle* stands for one host file that the gofer has pinned. A *name* is a reader_string() of
 * one component. A request that is malformed in any way ends the gofer.
 *
 * The parts of a long listing fit together only if they are asked for in a row, on one channel.
 *
 * A busy channel is given a *box*, a shared page through which a round trip costs a quarter as
 * much. The messages stay the same, and those that are long or have descriptors stay on the socket.
 */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "lib/reader.h"

enum {
	GOFER_MAX_EXPORTS = 1024,
	GOFER_MAX_HANDLES = 131072, /* so that the Sentry, which shares them out, runs out first */
	GOFER_MAX_CHANNELS = 8,
	GOFER_MAX_NAMES = 32, /* in one lookup */
	GOFER_MAX_RELEASES = 256,
	GOFER_MAX_CHANGE_WATCHES = 40960,
	GOFER_MAX_NAME_WATCHES = 256,
	GOFER_PATIENCE_MS =
		100,           /* after which a receive on the Sentry's end of a channel gives up */
	GOFER_MAX_ERRNO = 133, /* what lies beyond could mean a restart to the Sentry */
	GOFER_MAX_DATA = 65536, /* of a listing or an extended attribute */
	GOFER_MAX_MESSAGE = GOFER_MAX_DATA + 12288,
};

enum gofer_op {
	/* On the control socket. */
	GOFER_NEW_CHANNEL,
	GOFER_RELEASE,         /* if `subject` is not 0 -> int32_t 0; else it has no reply */
	GOFER_UNWATCH_CHANGES, /* `subject` is a number from GOFER_WATCH; has no reply */
	GOFER_UNWATCH_NAMES,

	/* `subject` is an export's index. */
	GOFER_ATTACH, /* -> node */

	/* `subject` is a directory's handle. A reply has nodes for the first names, at least one.
	 */
	GOFER_WALK,   /* names, each under the last -> nodes */
	GOFER_LOOKUP, /* names, side by side -> nodes */
	GOFER_LIST,   /* int64_t offset -> getdents64() records, uint32_t "that was all" */
	GOFER_SYNC,
	GOFER_SYNC_FS,
	GOFER_CREATE,  /* gofer_create, name, a link's target -> node, a file's writable descriptor
			*/
	GOFER_TMPFILE, /* gofer_create -> node, writable descriptor */
	GOFER_LINK,    /* uint32_t handle of the file, name */
	GOFER_UNLINK,  /* name */
	GOFER_RMDIR,   /* name */
	GOFER_RENAME,  /* gofer_rename, old name, new name */

	/* `subject` is any handle. */
	GOFER_OPEN_READ,   /* -> descriptor */
	GOFER_OPEN_WRITE,  /* -> descriptor that can read too */
	GOFER_SETATTR,     /* gofer_setattr */
	GOFER_GETXATTR,    /* string -> bytes */
	GOFER_LISTXATTR,   /* -> names, each terminated */
	GOFER_SETXATTR,    /* uint32_t flags, blob, string */
	GOFER_REMOVEXATTR, /* string */
	GOFER_WATCH,       /* uint32_t gofer_queue, which is open -> int32_t number of the watch */

	GOFER_OPEN_QUEUE,     /* `subject` is a gofer_queue -> descriptor of an inotify instance */
	GOFER_STORE_FILE,     /* `subject` is a store's index -> descriptor of a nameless file */
	GOFER_READ_ONLY,      /* the read-write descriptor of a nameless file -> a read-only one */
	GOFER_STUB_FILE,      /* gofer_stub_file -> descriptor */
	GOFER_ALLOCATE,       /* a descriptor that can write, and a gofer_range to give pages to */
	GOFER_USE_BOX,        /* a memory file that holds a gofer_box and cannot shrink */
	GOFER_SURVEY,         /* GOFER_LIST, but the directory's access time stays */
	GOFER_RESET_ON_CLOSE, /* a socket; `subject` says whether it is to linger for no time */
	GOFER_SETATTR_OWNED, /* gofer_owner, gofer_setattr; -EPERM if it is another user's by now */
	GOFER_OPS,
	GOFER_ANSWERED_RELEASE = GOFER_RESET_ON_CLOSE, /* a gofer knows both or neither */
	GOFER_FIRST_OPS = GOFER_USE_BOX, /* those of a gofer that sends 0 with its channels */
};

enum gofer_turn {
	GOFER_TURN_REQUEST = 1 << 0, /* it is the gofer's turn; without this, the Sentry's */
	GOFER_TURN_ASLEEP = 1 << 1,  /* whoever passes the turn must wake the other */
};

/* The sender puts its message here or on the socket, and then passes the turn. */
struct gofer_box {
	_Atomic uint32_t turn;
	_Atomic uint32_t length;   /* 0: the message is on the socket */
	_Atomic uint32_t accepted; /* set by the gofer: its next request must come this way */
	char bytes[4096 - 3 * sizeof(uint32_t)];
};

struct gofer_request {
	uint16_t op;
	uint16_t release_count;
	uint32_t subject;
	uint32_t cpu;  /* the processor that the sender leaves idle while it waits */
	uint32_t lost; /* it threw the channel's last reply away, so those handles are released */
};

enum gofer_queue {
	GOFER_QUEUE_CHANGES, /* what the guest's own watches can be told */
	GOFER_QUEUE_NAMES,   /* the names and attributes of directories */
	GOFER_QUEUES,
};

enum gofer_node_flag {
	GOFER_NODE_READABLE = 1 << 0, /* the descriptor reads; any other is good for fstat() only */
	GOFER_NODE_BIRTH = 1 << 1,    /* the time of birth is known */
	/* What the host's file system promises about change times. */
	GOFER_NODE_TIMED = 1 << 2,   /* a directory's moves on when its names change */
	GOFER_NODE_FINE = 1 << 3,    /* a change after a stat() always gets a new one */
	GOFER_NODE_TRACKED = 1 << 4, /* a file's moves on when it is renamed or loses a name */
	GOFER_NODE_LOCAL = 1 << 5,   /* fstat() waits for no server, and every name is listed */
	GOFER_NODE_LAYERED = 1 << 6, /* an overlay: the first change replaces a file by a copy */
	/* What the rules say of the name by which it was found. */
	GOFER_NODE_NO_READ = 1 << 7,
	GOFER_NODE_NO_WRITE = 1 << 8,
};

/* The upper half of the flags is the access_place of another name of the file, which is denied. */
#define GOFER_NODE_ALIAS_SHIFT 16
#define GOFER_NODE_RULES                                                                           \
	(GOFER_NODE_NO_READ | GOFER_NODE_NO_WRITE | UINT32_MAX << GOFER_NODE_ALIAS_SHIFT)

/* Unless it is an error, it has a descriptor, and a blob follows: a link's target, or nothing. */
struct gofer_node {
	int32_t handle; /* or a negative errno */
	uint32_t flags;
	int64_t birth_sec, birth_nsec;
};

struct gofer_create {
	uint32_t mode; /* with the type, which is not a device */
	uint32_t uid, gid;
};

struct gofer_rename {
	uint32_t new_directory;
	uint32_t flags; /* RENAME_NOREPLACE or RENAME_EXCHANGE */
};

enum gofer_setattr_mask {
	GOFER_SET_OWNER = 1 << 0, /* an id of -1 stays */
	GOFER_SET_MODE = 1 << 1,
	GOFER_SET_TIMES = 1 << 2, /* as utimensat() takes them */
};

struct gofer_setattr {
	uint32_t mask, mode, uid, gid;
	int64_t atime_sec, atime_nsec, mtime_sec, mtime_nsec;
};

/* Whose file it was when the Sentry allowed a change. */
struct gofer_owner {
	uint32_t uid, gid;
};

enum gofer_stub_file_kind {
	GOFER_STUB_MEM,
	GOFER_STUB_STATM,
	GOFER_STUB_PAGEMAP,
	GOFER_STUB_SCHEDSTAT,
	GOFER_STUB_STAT,
	GOFER_STUB_SMAPS,
	GOFER_STUB_MAPS,
	GOFER_STUB_FILES,
};

struct gofer_range {
	int64_t offset, length;
};

struct gofer_stub_file {
	int32_t pid, tid;
	uint32_t kind;
};

static inline bool gofer_name_valid(const char *name)
{
	return *name && strlen(name) <= NAME_MAX && !strchr(name, '/') && strcmp(name, ".") != 0 &&
	       strcmp(name, "..") != 0;
}

MUST_USE static inline int gofer_read_name(struct reader *r, const char **ret)
{
	TRY(reader_string(r, ret));
	return gofer_name_valid(*ret) ? 0 : -EBADMSG;
}

#define GOFER_CAPABILITY_XATTR "security.capability"

/* The other attributes steer the host: its overlays, its security modules, its access lists. */
static inline bool gofer_xattr_shared(const char *name)
{
	return !strncmp(name, "user.", strlen("user.")) || !strcmp(name, GOFER_CAPABILITY_XATTR);
}
