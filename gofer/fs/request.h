/*
 * One request as its handler sees it. A handler returns -EBADMSG for a malformed request, which
 * ends the gofer, and reads all of its arguments before it acts.
 */
#pragma once

#include "gofer/fs/node.h"
#include "lib/writer.h"

/*
 * A listing that did not fit its reply. In an overlay, and in tmpfs before Linux 6.6, an offset
 * counts names, so a new descriptor would skip one for each that was removed meanwhile.
 */
struct paused_listing {
	struct node *dir; /* NULL: there is none */
	int fd;
};

/* What a channel's last reply gave out, and what it left open. */
struct handed {
	uint32_t handles[GOFER_MAX_NAMES];
	size_t count;
	struct paused_listing paused;
};

struct request {
	const struct gofer_config *config;
	struct handed *handed;
	struct gofer_box **box; /* the channel's, which may be NULL */

	uint32_t index;       /* the subject as it was sent */
	struct node *subject; /* for operations on a handle */
	uint32_t cpu;
	struct reader args;
	int received_fd;
	struct paused_listing paused; /* by the request before, for this one alone */
	bool well_formed;             /* request_parsed() has succeeded */

	struct writer results;
	struct node *nodes[GOFER_MAX_NAMES]; /* their descriptors are sent first */
	size_t node_count;
	int result_fd; /* sent last */
};

typedef int request_handler(struct request *r);

/* Ends the parsing: nothing may be left over. */
MUST_USE static inline int request_parsed(struct request *r)
{
	r->well_formed = !r->args.left;
	return r->well_formed ? 0 : -EBADMSG;
}

/* Sends the descriptor that an open gave, or passes on its error. */
MUST_USE static inline int reply_fd(struct request *r, int fd)
{
	r->result_fd = TRY(fd);
	return 0;
}

/* Takes over the reference. */
void reply_node(struct request *r, struct node *n);

/* Serves one message; `r` has its buffers. -EBADMSG if the request was malformed. */
MUST_USE int request_serve(struct request *r);

/* Takes back the handles of a reply that cannot be sent. What the request has changed stays. */
MUST_USE int request_retract(struct request *r);

enum control_reply {
	REPLY_NONE,
	REPLY_CHANNEL,
	REPLY_DONE
};

/* A message of the control socket. Returns the control_reply that it asks for. */
MUST_USE int request_serve_control(struct reader message);

/* Gives up what the request held, once the reply is sent. */
void request_drop(struct request *r);

/* names.c */
request_handler serve_attach, serve_walk, serve_lookup, serve_list, serve_survey, serve_sync,
	serve_sync_fs, serve_link, serve_unlink, serve_rmdir, serve_rename;

/* create.c */
request_handler serve_create, serve_tmpfile;

/* files.c */
request_handler serve_open_read, serve_open_write, serve_setattr, serve_setattr_owned,
	serve_getxattr, serve_listxattr, serve_setxattr, serve_removexattr;

/* Whether a file of this type and mode may be made where `n` is. */
MUST_USE int check_mode(const struct node *n, mode_t mode);

/* nameless.c */
request_handler serve_store_file, serve_read_only, serve_allocate, serve_stub_file;

/* linger.c */
request_handler serve_reset_on_close;

/* box.c */
request_handler serve_use_box;

/* watch.c */
request_handler serve_open_queue, serve_watch;

/* Undoes one GOFER_WATCH; -EBADMSG if there was none. */
MUST_USE int watch_release(enum gofer_queue index, int32_t number);
