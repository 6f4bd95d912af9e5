/* Pseudo-terminals and the line discipline. */
#include "test/syscalls/terminal.h"

#include <sys/epoll.h>
#include <sys/sysmacros.h>

static char bytes[2 * PAGE];

/* Types into a fresh line, and compares the echo and what is read. */
static void check_typing(struct pty p, const char *typed, const char *echo, const char *line)
{
	write_text(p.master, typed);
	EXPECT(p.master, echo);
	CHECK_STR(read_text(p.slave), line);
}

TEST(node_comes_and_goes_with_the_master)
{
	int master = OK(open("/dev/ptmx", O_RDWR | O_NOCTTY));
	int number = ioctl_int(master, TIOCGPTN);
	const char *name = format("/dev/pts/%d", number);

	CHECK_EQ(ioctl_int(master, TIOCGPTLCK), 1);
	FAILS(open(name, O_RDWR | O_NOCTTY), EIO);
	OK(unlockpt(master));
	int slave = OK(open(name, O_RDWR | O_NOCTTY));

	CHECK_EQ(status_of(slave).st_rdev, makedev(136, number));
	CHECK_EQ(status_of(slave).st_mode, S_IFCHR | 0620);
	CHECK_STR(ttyname(slave), name);
	CHECK_NE(ioctl_int(make_pty().master, TIOCGPTN), number);
	close(master);
	FAILS(access(name, F_OK), ENOENT);
}

TEST(default_settings)
{
	struct pty p = make_pty();
	struct termios t = settings_of(p.master);

	CHECK_EQ(t.c_iflag, ICRNL | IXON);
	CHECK_EQ(t.c_oflag, OPOST | ONLCR);
	CHECK_EQ(t.c_cflag, B38400 | CS8 | CREAD);
	CHECK_EQ(t.c_lflag, ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN);
	CHECK_MEM(t.c_cc, "\3\34\177\25\4\0\1\0\21\23\32\0\22\17\27\26\0", 17);
	CHECK_EQ(ioctl_int(p.slave, TIOCGETD), 0);
	FAILS(lseek(p.slave, 0, SEEK_SET), ESPIPE);
	FAILS(ioctl(p.slave, TIOCGPTN, &(int){ 0 }), ENOTTY);
	FAILS(ioctl(p.slave, TCGETS, BAD_POINTER), EFAULT);
}

TEST(old_and_new_layouts)
{
	struct {
		uint32_t iflag, oflag, cflag, lflag;
		uint8_t line, cc[19];
		uint32_t ispeed, ospeed;
	} newer;
	const unsigned long get2 = _IOR('T', 0x2a, newer), set2 = _IOW('T', 0x2b, newer);
	struct pty p = make_pty();
	struct termio older;

	OK(ioctl(p.slave, TCGETA, &older));
	older.c_cflag = B115200 | CS7 | PARENB;
	OK(ioctl(p.slave, TCSETA, &older));
	OK(ioctl(p.slave, get2, &newer));
	CHECK_EQ(newer.cflag, B115200 | CS8 | CREAD);
	CHECK(newer.ispeed == 115200 && newer.ospeed == 115200);
	newer.cflag = CBAUDEX;
	newer.ospeed = 12345;
	OK(ioctl(p.slave, set2, &newer));
	OK(ioctl(p.slave, get2, &newer));
	CHECK_EQ(newer.ispeed, 12345);
}

TEST(reads_one_line_at_a_time)
{
	struct pty p = make_pty();

	write_text(p.master, "one\rtwo\npart");
	EXPECT(p.master, "one\r\ntwo\r\npart");
	CHECK_EQ(bytes_waiting(p.slave), 8);
	CHECK_STR(read_text(p.slave), "one\n");
	CHECK_EQ(read(p.slave, bytes, 2), 2);
	CHECK_STR(read_text(p.slave), "o\n");
	CHECK_EQ(events_now(p.slave), POLLOUT);
	write_text(p.master, "\4\4");
	CHECK_STR(read_text(p.slave), "part");
	CHECK_EQ(read(p.slave, bytes, 1), 0);
}

TEST(editing)
{
	struct pty p = make_pty();

	check_typing(p, "ab\177c\n", "ab\b \bc\r\n", "ac\n");
	check_typing(p, "\177a\1\177\n", "a^A\b \b\b \b\r\n", "a\n");
	check_typing(p, "a bc.\27\n", "a bc.\b \b\b \b\b \b\r\n", "a \n");
	check_typing(p, "ab\25c\n", "ab\b \b\b \bc\r\n", "c\n");
	check_typing(p, "abc\t\177\n", "abc\t\b\b\b\b\b\r\n", "abc\n");
	check_typing(p, "\26\3\n", "^\b^C\r\n", "\3\n");
	check_typing(p, "ab\22\n", "ab^R\r\nab\r\n", "ab\n");
	CHANGE(p.slave, t.c_iflag |= IUTF8);
	check_typing(p, "a\xc3\xa9\177\n", "a\xc3\xa9\b \b\r\n", "a\n");
}

TEST(other_kinds_of_echo)
{
	struct pty p = make_pty();

	CHANGE(p.slave, t.c_lflag &= ~(ECHOE | ECHOKE), t.c_cc[VEOL] = ';');
	check_typing(p, "a\177b\25c;", "a^?b^U\r\nc;", "c;");
	CHANGE(p.slave, t.c_lflag |= ECHOPRT);
	check_typing(p, "abc\177\177d\n", "abc\\cb/d\r\n", "ad\n");
	CHANGE(p.slave, t.c_lflag = ICANON | ECHONL);
	check_typing(p, "secret\n", "\r\n", "secret\n");
}

TEST(long_line_is_cut)
{
	struct pty p = make_pty();

	CHANGE(p.slave, t.c_lflag &= ~ECHO);
	memset(bytes, 'x', PAGE + 100);
	write_text(p.master, format("%s\n", bytes));
	CHECK_EQ(read(p.slave, bytes, sizeof(bytes)), PAGE);
	CHECK_EQ(bytes[PAGE - 1], '\n');
}

TEST(translation)
{
	struct pty p = make_pty();

	CHANGE(p.slave, t.c_lflag = IEXTEN, t.c_iflag = IGNCR | INLCR | ISTRIP | IUCLC);
	write_text(p.master, "A\r\n\xe2");
	EXPECT(p.slave, "a\rb");
	CHANGE(p.slave, t.c_oflag = OPOST | ONOCR | OCRNL | OLCUC | XTABS);
	write_text(p.slave, "\rab\tc\r");
	EXPECT(p.master, "AB      C\n");
}

TEST(pending_input_survives_a_change_of_mode)
{
	struct pty p = make_pty();

	write_text(p.master, "a\nb");
	EXPECT(p.master, "a\r\nb");
	CHANGE(p.slave, t.c_lflag &= ~ICANON);
	CHECK_EQ(bytes_waiting(p.slave), 3);
	CHANGE(p.slave, t.c_lflag |= ICANON);
	CHECK_STR(read_text(p.slave), "a\nb");
}

TEST(raw_mode_carries_every_byte)
{
	static char sent[50 * PAGE];
	struct pty p = make_pty();
	const int ends[] = { p.master, p.slave };
	pid_t child;

	fill_pattern(sent, sizeof(sent));
	CHANGE(p.slave, cfmakeraw(&t));
	for (int from = 0; from < 2; from++) {
		SPAWN(child) {
			CHECK_EQ(write(ends[from], sent, sizeof(sent)), sizeof(sent));
		}
		for (size_t total = 0, n; total < sizeof(sent); total += n) {
			n = OK(read(ends[!from], bytes, sizeof(bytes)));
			CHECK_MEM(bytes, sent + total, n);
		}
		WAIT_EXIT(child, 0);
	}
}

TEST(vmin_and_vtime)
{
	struct pty p = make_pty();

	CHANGE(p.slave, t.c_lflag &= ~ICANON, t.c_cc[VMIN] = 0);
	CHECK_EQ(read(p.slave, bytes, 1), 0);
	CHANGE(p.slave, t.c_cc[VTIME] = 1);
	/* Linux counts from its last tick, which is long ago if a virtual processor has stalled. */
	int64_t start = now_ns(CLOCK_MONOTONIC_COARSE);

	CHECK_EQ(read(p.slave, bytes, 1), 0);
	CHECK_GE(now_ns(CLOCK_MONOTONIC) - start, 90000000);
	CHANGE(p.slave, t.c_cc[VMIN] = 3);
	check_typing(p, "a", "a", "a");
	CHANGE(p.slave, t.c_cc[VTIME] = 0);
	write_text(p.master, "bc");
	EXPECT(p.master, "bc");
	CHECK_EQ(events_now(p.slave), POLLOUT);
	ONCE_ASLEEP
	{
		write_text(p.master, "d");
	}
	CHECK_STR(read_text(p.slave), "bcd");
}

TEST(flow_control)
{
	struct pty p = make_pty();

	OK(fcntl(p.slave, F_SETFL, O_NONBLOCK));
	write_text(p.master, "\23a\n");
	CHECK_EQ(poll(&(struct pollfd){ p.slave, POLLIN }, 1, -1), 1);
	FAILS(write(p.slave, "x", 1), EAGAIN);
	CHECK_EQ(events_now(p.master), POLLOUT);
	write_text(p.master, "\21");
	EXPECT(p.master, "a\r\n");
	OK(tcflow(p.slave, TCOOFF));
	FAILS(write(p.slave, "x", 1), EAGAIN);
	OK(tcflow(p.slave, TCOON));
	OK(tcflow(p.slave, TCIOFF));
	write_text(p.slave, "x");
	EXPECT(p.master, "\23x");
	FAILS(tcflow(p.slave, 99), EINVAL);
}

TEST(flushing)
{
	struct pty p = make_pty();

	write_text(p.master, "lost\n");
	EXPECT(p.master, "lost\r\n");
	OK(tcflush(p.slave, TCIFLUSH));
	CHECK_EQ(bytes_waiting(p.slave), 0);
	write_text(p.master, "lost");
	EXPECT(p.master, "lost");
	check_typing(p, "\3kept\n", "^Ckept\r\n", "kept\n");
	OK(tcdrain(p.slave));
	FAILS(tcflush(p.slave, 99), EINVAL);
}

TEST(packet_mode)
{
	struct pty p = make_pty();

	OK(ioctl(p.master, TIOCPKT, &(int){ 1 }));
	CHECK_EQ(ioctl_int(p.master, TIOCGPKT), 1);
	write_text(p.slave, "x");
	CHECK_EQ(read(p.master, bytes, sizeof(bytes)), 2);
	CHECK_MEM(bytes, "\0x", 2);
	OK(tcflush(p.slave, TCIOFLUSH));
	CHANGE(p.slave, t.c_iflag &= ~IXON);
	CHECK_EQ(events_now(p.master), POLLIN | POLLPRI | POLLOUT);
	CHECK_EQ(read(p.master, bytes, sizeof(bytes)), 1);
	CHECK_EQ(bytes[0], TIOCPKT_FLUSHREAD | TIOCPKT_FLUSHWRITE | TIOCPKT_NOSTOP);
}

TEST(edges_follow_new_bytes)
{
	struct pty p = make_pty();
	struct epoll_event event = { EPOLLIN | EPOLLET };
	int ep = OK(epoll_create1(0));

	OK(epoll_ctl(ep, EPOLL_CTL_ADD, p.master, &event));
	for (int i = 0; i < 2; i++) {
		write_text(p.slave, "x");
		CHECK_EQ(epoll_wait(ep, &event, 1, -1), 1);
	}
}

TEST(closing_the_slave)
{
	struct pty p = make_pty();

	write_text(p.slave, "last");
	close(p.slave);
	EXPECT(p.master, "last");
	FAILS(read(p.master, bytes, 1), EIO);
	CHECK_EQ(events_now(p.master), POLLOUT | POLLHUP);
	OK(open(ptsname(p.master), O_RDWR | O_NOCTTY));
	CHECK_EQ(events_now(p.master), POLLOUT);
}

TEST(closing_the_master)
{
	struct pty p = make_pty();

	write_text(p.master, "lost\n");
	close(p.master);
	CHECK_EQ(read(p.slave, bytes, 1), 0);
	FAILS(write(p.slave, "x", 1), EIO);
	FAILS(ioctl(p.slave, TCGETS, bytes), EIO);
	CHECK_EQ(events_now(p.slave), POLLIN | POLLOUT | POLLERR | POLLHUP);
}

TEST(privileged_requests)
{
	struct pty p = make_pty();

	OK(ioctl(p.slave, TIOCEXCL));
	CHECK_EQ(ioctl_int(p.slave, TIOCGEXCL), 1);
	FAILS(open(ptsname(p.master), O_RDWR | O_NOCTTY), EBUSY);
	CHECK_EQ(ioctl(p.slave, TIOCSTI, "x"), -1);
	FAILS(ioctl(p.slave, TIOCVHANGUP), EPERM);
	FAILS(vhangup(), EPERM);
}

TEST(each_end_is_exclusive_by_itself)
{
	struct pty p = make_pty();

	OK(ioctl(p.master, TIOCEXCL));
	CHECK_EQ(ioctl_int(p.slave, TIOCGEXCL), 0);
	OK(open(ptsname(p.master), O_RDWR | O_NOCTTY));
	OK(ioctl(p.slave, TIOCEXCL));
	OK(ioctl(p.master, TIOCNXCL));
	CHECK_EQ(ioctl_int(p.master, TIOCGEXCL), 0);
	FAILS(open(ptsname(p.master), O_RDWR | O_NOCTTY), EBUSY);
}

TEST(a_master_remembers_that_it_is_exclusive)
{
	struct pty p = make_pty();

	OK(ioctl(p.master, TIOCEXCL));
	CHECK_EQ(ioctl_int(p.master, TIOCGEXCL), 1);
}

TEST(a_hang_up_ends_o_async_without_a_signal)
{
	struct pty p = make_pty();
	sigset_t pending;

	block_signal(SIGIO);
	OK(fcntl(p.slave, F_SETOWN, getpid()));
	OK(fcntl(p.slave, F_SETFL, O_ASYNC));
	close(p.master);
	CHECK_EQ(fcntl(p.slave, F_GETFL) & O_ASYNC, 0);
	OK(sigpending(&pending));
	CHECK(!sigismember(&pending, SIGIO));
	FAILS(fcntl(p.slave, F_SETFL, O_ASYNC), ENOTTY);
	FAILS(ioctl(p.slave, FIOASYNC, &(int){ 1 }), ENOTTY);
	OK(ioctl(p.slave, FIOASYNC, &(int){ 0 }));
}

static void check_default_owner(int fd, int type)
{
	struct f_owner_ex owner;

	OK(fcntl(fd, F_SETFL, O_ASYNC));
	OK(fcntl(fd, F_GETOWN_EX, &owner));
	CHECK_EQ(owner.pid, getpid());
	CHECK_EQ(owner.type, type);
}

TEST(o_async_names_the_foreground_or_else_the_caller)
{
	struct pty loose = make_pty(), own = make_pty();

	block_signal(SIGIO);
	check_default_owner(loose.slave, F_OWNER_PID);
	EXITS_WITH(0) {
		OK(setsid());
		OK(ioctl(own.slave, TIOCSCTTY, 0));
		check_default_owner(own.slave, F_OWNER_PGRP);
		check_default_owner(own.master, F_OWNER_PID);
	}
}

TEST(no_setting_is_locked)
{
	static const uint32_t no_flags[4];
	struct pty p = make_pty();

	memset(bytes, 1, sizeof(bytes));
	OK(ioctl(p.slave, TIOCGLCKTRMIOS, bytes));
	CHECK_MEM(bytes, no_flags, sizeof(no_flags));
	FAILS(ioctl(p.slave, TIOCSLCKTRMIOS, bytes), EPERM);
}

TEST(a_writer_of_costly_keys_can_be_killed)
{
	enum {
		KEYS = 4 << 20
	};
	struct pty p = make_pty();
	char *keys = map_pages(KEYS / PAGE);
	pid_t child;

	memset(keys, 'x', PAGE);
	memset(keys + PAGE, settings_of(p.slave).c_cc[VREPRINT], KEYS - PAGE);
	SPAWN(child)
		OK(write(p.master, keys, KEYS));
	CHECK_EQ(OK(read(p.master, bytes, 1)), 1);
	OK(kill(child, SIGKILL));
	WAIT_SIGNAL(child, SIGKILL);
}
