/*
 * The Sentry's side of the gofer's protocol, with none of its manners. The test that includes this
 * defines become_gofer().
 */
#pragma once

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gofer/fs/gofer.h"
#include "gofer/message.h"
#include "lib/log.h"
#include "lib/writer.h"
#include "test/unit/harness.h"

static NORETURN void become_gofer(int socket);

enum {
	ENDED = 1 /* the status of a request that the gofer did not survive */
};

static pid_t gofer;
static int control, channel, sandbox_proc = -1;

static char request_bytes[GOFER_MAX_MESSAGE], reply_bytes[GOFER_MAX_MESSAGE];
static struct writer args;
static struct reader results;
static int fds[MESSAGE_MAX_FDS], sent_fd;

/* A working directory that goes with the test. */
static void enter_scratch(void)
{
	ck_assert_int_eq(unshare(CLONE_NEWNS), 0);
	ck_assert_int_eq(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
	ck_assert_int_eq(mount("test", "/tmp", "tmpfs", 0, "size=4m"), 0);
	ck_assert_int_eq(chdir("/tmp"), 0);
}

static inline void make_file(const char *path, mode_t mode)
{
	int fd = open(path, O_CREAT | O_WRONLY, 0);

	ck_assert_int_eq(write(fd, "text", 4), 4);
	ck_assert_int_eq(fchmod(fd, mode), 0);
	close(fd);
}

static ssize_t receive(int socket)
{
	char space[CMSG_SPACE(sizeof(fds))] __attribute__((aligned(8)));
	struct iovec data = { reply_bytes, sizeof(reply_bytes) };
	struct msghdr message = { NULL, 0, &data, 1, space, sizeof(space) };
	ssize_t len = recvmsg(socket, &message, 0);

	memset(fds, -1, sizeof(fds));
	if (len > 0 && message.msg_controllen)
		memcpy(fds, space + CMSG_LEN(0), CMSG_FIRSTHDR(&message)->cmsg_len - CMSG_LEN(0));
	return len;
}

static inline NORETURN void serve_folder(int socket, const char *path)
{
	const struct gofer_export export = { open(path, O_PATH) };
	const struct gofer_config config = { socket, gofer_open_own_fds(), &export, 1,
					     .ledger = -1 };

	log_configure((struct log_config){ .fd = -1 });
	_exit(-gofer_serve(&config));
}

static void start_gofer(void)
{
	int ends[2];

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	gofer = fork();
	if (gofer == 0)
		become_gofer(ends[1]);
	close(ends[1]);
	control = ends[0];
	ck_assert_int_eq(gofer_send_proc(control, sandbox_proc), 0);
	ck_assert_int_gt(receive(control), 0);
	channel = fds[0];
}

static void begin(enum gofer_op op, uint32_t subject)
{
	args = writer_of(request_bytes, sizeof(request_bytes));
	WRITE(&args, (&(struct gofer_request){ op, 0, subject }));
	sent_fd = -1;
}

static int run(void)
{
	int32_t status;

	ck_assert_int_eq(message_send(channel, args.bytes, args.wanted, &sent_fd, sent_fd >= 0), 0);
	ssize_t len = receive(channel);

	if (len <= 0) {
		ck_assert_int_eq(waitpid(gofer, &status, 0), gofer);
		ck_assert_int_eq(status, W_EXITCODE(EXIT_FAILURE, 0));
		return ENDED;
	}
	results = reader_of(reply_bytes, len);
	ck_assert_int_eq(READ(&results, &status), 0);
	return status;
}

static int call(enum gofer_op op, uint32_t subject, const char *name)
{
	begin(op, subject);
	if (name)
		writer_string(&args, name);
	return run();
}

static struct reader target;

static int next_node(void)
{
	struct gofer_node node;

	ck_assert_int_eq(READ(&results, &node), 0);
	if (node.handle >= 0)
		ck_assert_int_eq(reader_blob(&results, &target), 0);
	return node.handle;
}

static int attach(uint32_t export)
{
	return call(GOFER_ATTACH, export, NULL) ?: next_node();
}

static inline int lookup(int dir, const char *name)
{
	return call(GOFER_LOOKUP, dir, name) ?: next_node();
}

static inline int create(int dir, const char *name, mode_t mode)
{
	begin(GOFER_CREATE, dir);
	WRITE(&args, (&(struct gofer_create){ mode, 1000, 1001 }));
	writer_string(&args, name);
	return run() ?: next_node();
}

static inline int set_attributes(int file, struct gofer_setattr set)
{
	begin(GOFER_SETATTR, file);
	WRITE(&args, &set);
	return run();
}

static inline int set_mode(int file, mode_t mode)
{
	return set_attributes(file, (struct gofer_setattr){ GOFER_SET_MODE, mode });
}

static inline int set_xattr(int file, const char *name)
{
	begin(GOFER_SETXATTR, file);
	WRITE(&args, &(uint32_t){ 0 });
	writer_blob(&args, "value", 5);
	writer_string(&args, name);
	return run();
}

static inline int hard_link(int file, int dir, const char *name)
{
	begin(GOFER_LINK, dir);
	WRITE(&args, &file);
	writer_string(&args, name);
	return run();
}

static inline int move(int from, const char *name, int to)
{
	begin(GOFER_RENAME, from);
	WRITE(&args, (&(struct gofer_rename){ to }));
	writer_string(&args, name);
	writer_string(&args, "moved");
	return run();
}

static inline bool is_only_a_path(int fd)
{
	return fd >= 0 && (fcntl(fd, F_GETFL) & O_PATH);
}
