#include "runtime/container/console.h"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/fd.h"
#include "runtime/files.h"

#define PTMX "/dev/ptmx"
#define OPEN_FLAGS (O_RDWR | O_NOCTTY | O_CLOEXEC)

enum {
	/* More than a pseudo-terminal holds; a process that stays behind could write for ever. */
	LAST_READS = 64
};

/* The ioctls are called directly, since the C library adds others that the filter would need. */
static int make_raw(int fd, struct termios *before)
{
	TRY(errno_result(ioctl(fd, TCGETS, before)));
	struct termios raw = *before;

	cfmakeraw(&raw);
	return (int)errno_result(ioctl(fd, TCSETS, &raw));
}

static int make_pair(struct console *c, struct oci_console_size size)
{
	const struct winsize window = { (uint16_t)size.height, (uint16_t)size.width };
	struct termios cooked = { 0 };
	int locked = 0;

	c->master = TRY_LIBC(open(PTMX, OPEN_FLAGS), "open " PTMX);
	TRY_LIBC(ioctl(c->master, TIOCSPTLCK, &locked), "unlock the terminal");
	c->slave = TRY_LIBC(ioctl(c->master, TIOCGPTPEER, OPEN_FLAGS | O_NONBLOCK),
			    "open the terminal");
	TRY_LIBC(ioctl(c->slave, TIOCSWINSZ, &window), "process.consoleSize");
	return TRY_AS(make_raw(c->slave, &cooked), "set the terminal up");
}

static int send_master(int master, const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	SCOPED(fd) int fd = (int)TRY(errno_result(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)));

	if (strlen(path) >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	memcpy(address.sun_path, path, strlen(path));
	TRY(errno_result(connect(fd, (struct sockaddr *)&address, sizeof(address))));
	return channel_send_rights(fd, PTMX, strlen(PTMX), &master, 1);
}

static int open_caller(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		if (isatty(fd))
			return TRY_LIBC(fcntl(fd, F_DUPFD_CLOEXEC, 0), "dup");
	}
	return TRY_LIBC(open("/dev/tty", OPEN_FLAGS), "process.terminal: open /dev/tty");
}

static int keep_master(struct console *c)
{
	c->caller = TRY(open_caller());
	TRY_LIBC(fcntl(c->master, F_SETFL, O_NONBLOCK), "fcntl");
	c->relayed = true;
	console_copy_window(c);
	return 0;
}

/* The wording is runc's. */
static int check_request(bool terminal, bool socket, bool detached)
{
	if (terminal && detached && !socket)
		return error_set(-EINVAL, "cannot allocate tty if redoubt will detach without "
					  "setting console socket");
	if (socket && !(terminal && detached))
		return error_set(-EINVAL, "cannot use console socket if redoubt will not detach or "
					  "allocate tty");
	return 0;
}

int console_open(const struct console_request *request, struct guest_fds *fds, struct console *ret)
{
	bool sent = request->socket && *request->socket;

	TRY(check_request(request->process->terminal, sent, request->detached));
	if (!request->process->terminal)
		return 0;
	*ret = (struct console){ .open = true, .slave = -1, .master = -1, .caller = -1 };
	TRY(make_pair(ret, request->process->console_size));
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		fds->at[fd] = ret->slave;
	if (!sent)
		return keep_master(ret);
	SCOPED(fd) int master = fd_move(&ret->master);

	return TRY_AS(send_master(master, request->socket), "--console-socket: %s",
		      request->socket);
}

int console_control(int slave)
{
	return TRY_LIBC(ioctl(slave, TIOCSCTTY, 0), "take the terminal");
}

/* If the input comes from elsewhere, the keys on the caller's terminal keep their meaning. */
void console_make_caller_raw(struct console *c)
{
	if (c->relayed && !c->caller_raw)
		c->caller_raw = make_raw(STDIN_FILENO, &c->caller_settings) == 0;
}

void console_copy_window(const struct console *c)
{
	struct winsize window;

	if (c->relayed && ioctl(c->caller, TIOCGWINSZ, &window) == 0)
		ioctl(c->master, TIOCSWINSZ, &window);
}

void console_poll_for(const struct console *c, struct pollfd ret[CONSOLE_POLL_FDS])
{
	bool live = c->relayed && !c->output_ended;
	bool waiting = c->typed_start < c->typed_end;

	ret[0] = (struct pollfd){ live && !waiting && !c->input_ended ? STDIN_FILENO : -1, POLLIN };
	ret[1] = (struct pollfd){ live ? c->master : -1, POLLIN | (waiting ? POLLOUT : 0) };
}

static void take_input(struct console *c)
{
	ssize_t len = read(STDIN_FILENO, c->typed, sizeof(c->typed));

	c->input_ended = len == 0 || (len < 0 && errno != EAGAIN);
	c->typed_start = 0;
	c->typed_end = (size_t)MAX(len, 0);
}

static void pass_input(struct console *c)
{
	ssize_t len = write(c->master, c->typed + c->typed_start, c->typed_end - c->typed_start);

	c->typed_start += (size_t)MAX(len, 0);
}

/* Whoever shares our standard output may have made it non-blocking. */
static void show(const char *bytes, size_t len)
{
	struct pollfd room = { STDOUT_FILENO, POLLOUT };

	while (len) {
		ssize_t done = write(STDOUT_FILENO, bytes, len);

		if (done < 0 && (errno != EAGAIN || poll(&room, 1, -1) < 0))
			return;
		bytes += MAX(done, 0);
		len -= (size_t)MAX(done, 0);
	}
}

static bool pass_output(struct console *c)
{
	char bytes[PIPE_BUF];
	ssize_t len = read(c->master, bytes, sizeof(bytes));

	c->output_ended = len == 0 || (len < 0 && errno != EAGAIN);
	show(bytes, (size_t)MAX(len, 0));
	return len > 0;
}

void console_relay(struct console *c, const struct pollfd polled[CONSOLE_POLL_FDS])
{
	if (polled[0].revents)
		take_input(c);
	if (c->typed_start < c->typed_end)
		pass_input(c);
	if (polled[1].revents & ~POLLOUT)
		pass_output(c);
}

void console_drop(struct console *c)
{
	if (!c->open)
		return;
	for (int i = 0; c->relayed && i < LAST_READS && pass_output(c); i++)
		continue;
	if (c->caller_raw)
		ioctl(STDIN_FILENO, TCSETS, &c->caller_settings);
	fd_drop(&c->slave);
	fd_drop(&c->master);
	fd_drop(&c->caller);
	*c = (struct console){ 0 };
}
