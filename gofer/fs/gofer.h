/*
 * The file gofer: the only process of a sandbox that resolves host paths.
 *
 * It assumes that the Sentry is lost. A request names a handle and single components; the gofer
 * follows no link, opens no device, FIFO or socket, and refuses writes to a read-only export by
 * itself. It hands back open descriptors, so file data moves without it.
 *
 * The runtime makes one SOCK_SEQPACKET pair and forks twice:
 *
 *   the gofer    gofer_open_own_fds(), builds the mount tree, pivots into it, gofer_serve()
 *   the Sentry   gofer_send_proc() on its end, executes, gofer_connect() on the same end
 */
#pragma once

#include "gofer/proto/proto.h"
#include "lib/access_map.h"

/* A directory or file, in any open mode. The Sentry names it by its index. */
struct gofer_export {
	int fd;
	bool read_only;
	bool nosuid; /* set-user-id and set-group-id files and file capabilities cannot be made */
	access_place place;
};

struct gofer_config {
	int socket;
	int own_fds;
	const struct gofer_export *exports;
	size_t export_count; /* at most GOFER_MAX_EXPORTS */
	/* Directories for the Sentry's nameless files, on a host tmpfs or on disk; also by index.
	 */
	const int *stores;
	size_t store_count;
	int ledger;                      /* from gofer_open_ledger(), which may have failed */
	const struct access_map *access; /* NULL: no rules on files */
	const struct access_identity *identities;
	size_t identity_count;
};

/*
 * The caller's /proc/self/fd as a mount of its own, through which the gofer reopens a file once it
 * has checked its type. Call it in the gofer's process, while the host's /proc is in sight.
 */
MUST_USE int gofer_open_own_fds(void);

/*
 * A file that every gofer on the host can lock and that is of no other use, by which they share out
 * inotify instances. Call it while the host's /dev is in sight.
 */
MUST_USE int gofer_open_ledger(void);

/*
 * Sends the root of a /proc of the sandbox's pid namespace (a detached fsmount() will do). It must
 * be the first message on the Sentry's end, and the sender closes `proc` afterwards. With -1 the
 * gofer opens no stub's files.
 */
MUST_USE int gofer_send_proc(int socket, int proc);

/*
 * Closes every descriptor but those in `config` and the log's, keeps only the capabilities it
 * needs, installs its filter, and serves until the Sentry is gone. Then it exits; it returns only
 * if it could not start. The caller has one thread.
 */
MUST_USE int gofer_serve(const struct gofer_config *config);
