#include "runtime/container/channel.h"

#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/un.h>

#include "lib/fd.h"
#include "runtime/cgroup/live.h"
#include "runtime/files.h"

enum {
	FREEZER_LOOK_MS = 100,
	ERRNO_MAX = 4095,
	STDIO_COUNT = 3,
};

int channel_limit_waits(int socket)
{
	struct timeval limit = { .tv_sec = CHANNEL_REPLY_SECONDS };

	TRY_LIBC(setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)), "setsockopt");
	return TRY_LIBC(setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)),
			"setsockopt");
}

int channel_pair(int ret[2])
{
	return TRY_LIBC(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ret), "socketpair");
}

/* The directory's own path may be too long for an address. */
static struct sockaddr_un address_in(int dir, const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	(void)snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", dir,
		       name);
	return address;
}

int channel_listen(int dir, const char *name)
{
	struct sockaddr_un address = address_in(dir, name);
	SCOPED(fd)
	int fd = TRY_LIBC(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
			  "socket");

	TRY_LIBC(bind(fd, (struct sockaddr *)&address, sizeof(address)), "bind the control socket");
	TRY_LIBC(listen(fd, SOMAXCONN), "listen on the control socket");
	return fd_move(&fd);
}

int channel_connect(int dir, const char *name)
{
	struct sockaddr_un address = address_in(dir, name);
	SCOPED(fd) int fd = TRY_LIBC(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), "socket");

	TRY(channel_limit_waits(fd));
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return fd_move(&fd);
	if (errno == ECONNREFUSED)
		return error_set(-EPIPE, "container not running");
	return error_system(-errno, "connect to the sandbox");
}

static int failure(int error)
{
	if (error == EPIPE || error == ECONNRESET)
		return error_set(-EPIPE, "container not running");
	if (error == EAGAIN)
		return error_set(-ETIMEDOUT, "the sandbox does not answer");
	return error_system(-error, "talk to the sandbox");
}

int channel_send_rights(int socket, const void *bytes, size_t len, const int *fds, size_t count)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(CONTROL_MAX_FDS * sizeof(int))];
	} rights = { .header = { CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct iovec part = { (void *)bytes, len };
	struct msghdr header = { .msg_iov = &part, .msg_iovlen = 1 };

	if (count) {
		memcpy(CMSG_DATA(&rights.header), fds, count * sizeof(int));
		header.msg_control = &rights;
		header.msg_controllen = CMSG_SPACE(count * sizeof(int));
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

static int send_with(int socket, const struct control_message *message, const int *fds,
		     size_t count)
{
	int result =
		channel_send_rights(socket, message, control_message_size(message), fds, count);

	return result < 0 ? failure(-result) : 0;
}

int channel_send(int socket, const struct control_message *message)
{
	return send_with(socket, message, NULL, 0);
}

int channel_request(int socket, enum control_kind kind, int value)
{
	struct control_message request = control_message_of(kind, value);

	return channel_send(socket, &request);
}

int channel_receive(int socket, struct control_message *ret)
{
	ssize_t len = TEMP_FAILURE_RETRY(read(socket, ret, sizeof(*ret)));

	/* A peer that left one of our messages unread is reported ahead of its last words. */
	if (len < 0 && errno == ECONNRESET)
		len = read(socket, ret, sizeof(*ret));
	if (len <= 0)
		return failure(len ? errno : EPIPE);
	return TRY_AS(control_message_check(ret, (size_t)len), "read the sandbox's reply");
}

int channel_outcome(const struct control_message *reply)
{
	if (reply->kind == CONTROL_EXITED)
		return failure(EPIPE);
	if (reply->kind != CONTROL_DONE || reply->value > 0 || reply->value < -ERRNO_MAX)
		return failure(EBADMSG);
	if (reply->value && !*reply->text)
		return error_system(reply->value, "the sandbox refuses");
	return reply->value ? error_set(reply->value, "%s", reply->text) : 0;
}

int channel_await(int socket, enum control_blame *blame)
{
	struct control_message reply;

	TRY(channel_receive(socket, &reply));
	if (blame && reply.kind == CONTROL_DONE)
		*blame = reply.detail;
	return channel_outcome(&reply);
}

int channel_await_unless_frozen(int socket, const struct cgroup *cg)
{
	for (int waited = 0; waited < CHANNEL_REPLY_SECONDS * 1000; waited += FREEZER_LOOK_MS) {
		SCOPED(arena) struct arena a = { 0 };

		if (poll(&(struct pollfd){ socket, POLLIN }, 1, FREEZER_LOOK_MS) > 0)
			return channel_await(socket, NULL);
		if (cgroup_frozen(&a, cg))
			return 0;
	}
	return failure(EAGAIN);
}

int channel_hand_over(int socket, enum control_kind kind, int ours, int theirs)
{
	struct control_message request = control_message_of(kind, 0);

	TRY(channel_limit_waits(ours));
	return send_with(socket, &request, &theirs, 1);
}

static int send_body(int socket, enum control_kind kind, const struct writer *body,
		     const struct guest_fds *fds)
{
	if (body->wanted > CONTROL_MAX_BODY)
		return error_set(-E2BIG, "the process and its container are too large to describe");
	struct control_message message = control_message_of(kind, 0);
	SCOPED(fd) int file = TRY_AS(memory_file(body->bytes, body->wanted), "make a memory file");
	int all[CONTROL_MAX_FDS] = { file };

	memcpy(all + 1, fds->at, fds->count * sizeof(int));
	TRY(channel_limit_waits(socket));
	return send_with(socket, &message, all, fds->count + 1);
}

int channel_send_boot(struct arena *a, int socket, const struct control_boot *boot,
		      const struct guest_fds *fds)
{
	struct writer body = writer_of(NULL, 0);

	control_encode_boot(&body, boot);
	body = writer_of(arena_array(a, body.wanted, 1), body.wanted);
	control_encode_boot(&body, boot);
	return send_body(socket, CONTROL_BOOT, &body, fds);
}

int channel_send_exec(struct arena *a, int socket, const struct control_process *process,
		      const struct guest_fds *fds)
{
	struct writer body = writer_of(NULL, 0);

	control_encode_process(&body, process);
	body = writer_of(arena_array(a, body.wanted, 1), body.wanted);
	control_encode_process(&body, process);
	return send_body(socket, CONTROL_EXEC, &body, fds);
}

int channel_send_limits(int socket, const struct control_limits *limits)
{
	char bytes[sizeof(*limits)];
	struct writer body = writer_of(bytes, sizeof(bytes));

	WRITE(&body, limits);
	return send_body(socket, CONTROL_LIMITS, &body, &(struct guest_fds){ 0 });
}

/* Whether it is a terminal or a named FIFO, on which the host knows no RWF_NOWAIT. */
static bool needs_own_description(int fd)
{
	struct statfs fs;
	struct stat st;
	int number;

	if (fstat(fd, &st) == 0 && S_ISFIFO(st.st_mode))
		return fstatfs(fd, &fs) == 0 && fs.f_type != PIPEFS_MAGIC;
	/* To open a master again would make a new terminal. */
	return isatty(fd) && ioctl(fd, TIOCGPTN, &number) < 0;
}

/* A stream is non-blocking only through a description of our own, since the flag is shared. */
static int non_blocking(int fd)
{
	char path[sizeof("/proc/self/fd/") + 16];
	struct pollfd hung_up = { fd };

	if (!needs_own_description(fd))
		return fd;
	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	SCOPED(fd)
	int own = open(path, (fcntl(fd, F_GETFL) & O_ACCMODE) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	/* A FIFO that is opened after its last writer has left never reports the end. */
	return own < 0 || poll(&hung_up, 1, 0) ? fd : fd_move(&own);
}

int guest_fds_inherit(size_t preserved, struct guest_fds *ret)
{
	if (preserved > ARRAY_SIZE(ret->at) - STDIO_COUNT)
		return error_set(-EINVAL, "--preserve-fds: at most %zu can be passed",
				 ARRAY_SIZE(ret->at) - STDIO_COUNT);
	ret->count = STDIO_COUNT + preserved;
	for (int fd = 0; fd < (int)ret->count; fd++) {
		/* Whatever is closed on execution is one of our own. */
		if (fcntl(fd, F_GETFD) != 0)
			return error_set(-EBADF, "--preserve-fds: descriptor %d is not open", fd);
		ret->at[fd] = non_blocking(fd);
	}
	return 0;
}

/* The last message is the first that is not full. */
int channel_offer_snapshot(const fd_list *files)
{
	int pair[2];

	TRY(channel_pair(pair));
	SCOPED(fd) int ours = pair[0];
	SCOPED(fd) int theirs = pair[1];

	TRY_LIBC(fcntl(ours, F_SETFL, O_NONBLOCK), "fcntl");
	for (size_t sent = 0; sent <= files->count; sent += CONTROL_MAX_FDS)
		TRY_AS(channel_send_rights(ours, "", 1, files->at + sent,
					   MIN(files->count - sent, (size_t)CONTROL_MAX_FDS)),
		       "hand the snapshot's files over");
	return fd_move(&theirs);
}
