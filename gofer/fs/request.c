/* The table of permitted requests, and the checks that stand in front of every handler. */
#include "gofer/fs/request.h"

#include "gofer/fs/access.h"
#include "gofer/fs/refusal.h"
#include "lib/fd.h"

enum {
	ON_HANDLE = 1 << 0,
	IN_DIRECTORY = ON_HANDLE | 1 << 1,
	WRITES = 1 << 2,
	TAKES_FD = 1 << 3,
	/* For the rules on files. The handlers check those on a directory's names. */
	READS_IT = 1 << 4,
	CHANGES_IT = WRITES | 1 << 5,
	ASKED_BLINDLY = 1 << 6, /* a sound Sentry is refused too, so the log is not told */
};

static const struct operation {
	request_handler *serve;
	unsigned needs;
} operations[GOFER_OPS] = {
	[GOFER_ATTACH] = { serve_attach },
	[GOFER_WALK] = { serve_walk, IN_DIRECTORY },
	[GOFER_LOOKUP] = { serve_lookup, IN_DIRECTORY },
	[GOFER_LIST] = { serve_list, IN_DIRECTORY | READS_IT },
	[GOFER_SURVEY] = { serve_survey, IN_DIRECTORY | READS_IT },
	[GOFER_SYNC] = { serve_sync, IN_DIRECTORY },
	[GOFER_SYNC_FS] = { serve_sync_fs, IN_DIRECTORY | WRITES | ASKED_BLINDLY },
	[GOFER_CREATE] = { serve_create, IN_DIRECTORY | WRITES },
	[GOFER_TMPFILE] = { serve_tmpfile, IN_DIRECTORY | WRITES },
	[GOFER_LINK] = { serve_link, IN_DIRECTORY | WRITES },
	[GOFER_UNLINK] = { serve_unlink, IN_DIRECTORY | WRITES },
	[GOFER_RMDIR] = { serve_rmdir, IN_DIRECTORY | WRITES },
	[GOFER_RENAME] = { serve_rename, IN_DIRECTORY | WRITES },
	[GOFER_OPEN_READ] = { serve_open_read, ON_HANDLE | READS_IT },
	[GOFER_OPEN_WRITE] = { serve_open_write, ON_HANDLE | CHANGES_IT },
	[GOFER_SETATTR] = { serve_setattr, ON_HANDLE | CHANGES_IT },
	[GOFER_SETATTR_OWNED] = { serve_setattr_owned, ON_HANDLE | CHANGES_IT },
	[GOFER_GETXATTR] = { serve_getxattr, ON_HANDLE },
	[GOFER_LISTXATTR] = { serve_listxattr, ON_HANDLE },
	[GOFER_SETXATTR] = { serve_setxattr, ON_HANDLE | CHANGES_IT },
	[GOFER_REMOVEXATTR] = { serve_removexattr, ON_HANDLE | CHANGES_IT },
	[GOFER_WATCH] = { serve_watch, ON_HANDLE | READS_IT },
	[GOFER_OPEN_QUEUE] = { serve_open_queue },
	[GOFER_STORE_FILE] = { serve_store_file },
	[GOFER_READ_ONLY] = { serve_read_only, TAKES_FD },
	[GOFER_ALLOCATE] = { serve_allocate, TAKES_FD },
	[GOFER_STUB_FILE] = { serve_stub_file },
	[GOFER_USE_BOX] = { serve_use_box, TAKES_FD },
	[GOFER_RESET_ON_CLOSE] = { serve_reset_on_close, TAKES_FD },
};

/* Reads the header and releases the handles that follow it. */
static int request_begin(struct reader *message, struct gofer_request *ret)
{
	TRY(READ(message, ret));
	for (unsigned i = 0; i < ret->release_count; i++) {
		uint32_t handle;

		TRY(READ(message, &handle));
		TRY(node_release(handle));
	}
	return 0;
}

int request_serve_control(struct reader message)
{
	struct gofer_request header;

	TRY(request_begin(&message, &header));
	if (message.left)
		return -EBADMSG;
	switch (header.op) {
	case GOFER_NEW_CHANNEL:
		return REPLY_CHANNEL;
	case GOFER_RELEASE:
		return header.subject ? REPLY_DONE : REPLY_NONE;
	case GOFER_UNWATCH_CHANGES:
		return watch_release(GOFER_QUEUE_CHANGES, (int32_t)header.subject);
	case GOFER_UNWATCH_NAMES:
		return watch_release(GOFER_QUEUE_NAMES, (int32_t)header.subject);
	default:
		return -EBADMSG;
	}
}

static int check_rights(const struct node *subject, unsigned needs)
{
	if ((needs & WRITES) && subject->read_only)
		return -EROFS;
	TRY(needs & READS_IT ? access_check(subject, ACCESS_READ) : 0);
	return (needs & CHANGES_IT) == CHANGES_IT ? access_check(subject, ACCESS_WRITE) : 0;
}

static int check_subject(struct node *subject, unsigned needs)
{
	if ((needs & IN_DIRECTORY) == IN_DIRECTORY && !S_ISDIR(subject->type))
		return -ENOTDIR;
	int verdict = check_rights(subject, needs);
	enum access_kind kind = needs & WRITES ? ACCESS_WRITE : ACCESS_READ;

	TRY(needs & ASKED_BLINDLY ? verdict : refusal_note(verdict, kind, subject, NULL));
	return S_ISDIR(subject->type) ? node_check_beneath(subject) : 0;
}

static int settle_last_reply(struct handed *handed, bool lost)
{
	for (size_t i = 0; lost && i < handed->count; i++)
		TRY(node_release(handed->handles[i]));
	handed->count = 0;
	return 0;
}

static int dispatch(struct request *r)
{
	struct gofer_request header;

	TRY(request_begin(&r->args, &header));
	TRY(settle_last_reply(r->handed, header.lost));
	if (header.op >= GOFER_OPS || !operations[header.op].serve)
		return -EBADMSG;
	const struct operation *op = &operations[header.op];

	if (!!(op->needs & TAKES_FD) != (r->received_fd >= 0))
		return -EBADMSG;
	r->index = header.subject;
	r->cpu = header.cpu;
	if (op->needs & ON_HANDLE) {
		TRY(node_get(header.subject, &r->subject));
		TRY(check_subject(r->subject, op->needs));
	}
	return op->serve(r);
}

int request_serve(struct request *r)
{
	int32_t status = 0;

	r->paused = (struct paused_listing){ MOVE(r->handed->paused.dir), r->handed->paused.fd };
	WRITE(&r->results, &status);
	status = dispatch(r);
	/* A damaged host file system says EBADMSG too, and that is not the Sentry's doing. */
	if (status == -EBADMSG && !r->well_formed)
		return status;
	if (status < 0) {
		BUG_ON(r->node_count || r->result_fd >= 0);
		r->results.wanted = 0;
		WRITE(&r->results, &status);
	}
	BUG_ON(writer_overflowed(&r->results));
	return 0;
}

int request_retract(struct request *r)
{
	return settle_last_reply(r->handed, true);
}

void reply_node(struct request *r, struct node *n)
{
	struct gofer_node reply = { (int32_t)node_handle(n), n->flags, n->birth.tv_sec,
				    n->birth.tv_nsec };
	char target[PATH_MAX];
	ssize_t len = S_ISLNK(n->type) ? readlinkat(n->fd, "", target, sizeof(target) - 1) : 0;

	WRITE(&r->results, &reply);
	writer_blob(&r->results, target, MAX(len, 0));
	r->nodes[r->node_count++] = n;
	r->handed->handles[r->handed->count++] = node_handle(n);
}

void request_drop(struct request *r)
{
	for (size_t i = 0; i < r->node_count; i++)
		node_put(r->nodes[i]);
	node_drop(&r->subject);
	if (r->paused.dir)
		fd_drop(&r->paused.fd);
	node_drop(&r->paused.dir);
	fd_drop(&r->received_fd);
	fd_drop(&r->result_fd);
}
