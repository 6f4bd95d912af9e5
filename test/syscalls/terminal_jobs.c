/* The controlling terminal, and the signals that a terminal sends. */
#include "test/syscalls/terminal.h"

#include <sched.h>

/* Is followed by a block that runs as the leader of a session which the terminal controls. */
#define IN_SESSION(p)                                                                              \
	EXITS_WITH(0)                                                                              \
		for (bool once_ = take_control(p); once_; once_ = false)

static bool take_control(struct pty p)
{
	OK(setsid());
	OK(ioctl(p.slave, TIOCSCTTY, 0));
	return true;
}

static void await_signal(int signal)
{
	sigset_t set = no_signals();

	sigaddset(&set, signal);
	CHECK_EQ(sigwaitinfo(&set, NULL), signal);
}

static void check_stops_and_kill(pid_t child, int signal)
{
	int status;

	OK(waitpid(child, &status, WUNTRACED));
	CHECK_EQ(status, W_STOPCODE(signal));
	OK(kill(child, SIGKILL));
	WAIT_SIGNAL(child, SIGKILL);
}

TEST(open_makes_it_the_controlling_terminal)
{
	struct pty p = make_pty();

	FAILS(tcgetpgrp(p.slave), ENOTTY);
	CHECK_EQ(tcgetpgrp(p.master), 0);
	EXITS_WITH(0) {
		OK(setsid());
		OK(open(ptsname(p.master), O_RDWR | O_NOCTTY));
		FAILS(open("/dev/tty", O_RDWR), ENXIO);
		OK(open(ptsname(p.master), O_RDWR));
		CHECK_EQ(tcgetpgrp(p.slave), getpid());
		CHECK_EQ(ioctl_int(p.slave, TIOCGSID), getpid());
		write_text(OK(open("/dev/tty", O_RDWR)), "mine");
	}
	EXPECT(p.master, "mine");
	FAILS(ioctl(p.master, TIOCGSID, &(int){ 0 }), ENOTTY);
}

TEST(only_a_free_leader_takes_a_free_terminal)
{
	struct pty p = make_pty();

	FAILS(ioctl(p.slave, TIOCSCTTY, 0), EPERM);
	IN_SESSION(p)
	{
		OK(ioctl(p.slave, TIOCSCTTY, 0));
		FAILS(ioctl(make_pty().slave, TIOCSCTTY, 0), EPERM);
		EXITS_WITH(0) {
			OK(setsid());
			FAILS(ioctl(p.slave, TIOCSCTTY, 1), EPERM);
		}
		block_signal(SIGHUP);
		OK(ioctl(p.slave, TIOCNOTTY));
		await_signal(SIGHUP);
		FAILS(ioctl(p.slave, TIOCNOTTY), ENOTTY);
	}
}

TEST(keys_and_resizing_signal_the_foreground)
{
	static const int signals[] = { SIGINT, SIGQUIT, SIGTSTP, SIGWINCH };
	struct winsize size = { 24, 80 };
	struct pty p = make_pty();

	IN_SESSION(p)
	{
		for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
			block_signal(signals[i]);
		write_text(p.master, "\3\34\32");
		OK(ioctl(p.master, TIOCSWINSZ, &size));
		for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
			await_signal(signals[i]);
		OK(ioctl(p.master, TIOCSIG, SIGINT));
		await_signal(SIGINT);
	}
	OK(ioctl(p.slave, TIOCGWINSZ, memset(&size, 0, sizeof(size))));
	CHECK(size.ws_row == 24 && size.ws_col == 80);
}

TEST(background_is_stopped)
{
	struct pty p = make_pty();
	pid_t child;

	IN_SESSION(p)
	{
		SPAWN(child) {
			OK(setpgid(0, 0));
			write_text(p.slave, "allowed");
			read_text(p.slave);
		}
		check_stops_and_kill(child, SIGTTIN);
		SPAWN(child) {
			OK(setpgid(0, 0));
			CHANGE(p.slave, t.c_lflag = 0);
		}
		check_stops_and_kill(child, SIGTTOU);
		CHANGE(p.slave, t.c_lflag |= TOSTOP);
		SPAWN(child) {
			OK(setpgid(0, 0));
			write_text(p.slave, "stopped");
		}
		check_stops_and_kill(child, SIGTTOU);
	}
}

TEST(background_that_cannot_be_stopped)
{
	struct pty p = make_pty();
	char c;

	IN_SESSION(p)
	{
		EXITS_WITH(0) {
			OK(setpgid(0, 0));
			block_signal(SIGTTIN);
			block_signal(SIGTTOU);
			FAILS(read(p.slave, &c, 1), EIO);
			OK(tcsetpgrp(p.slave, getpid()));
			CHECK_EQ(tcgetpgrp(p.slave), getpid());
		}
		/* The leader's group is an orphan, and now in the background. */
		FAILS(read(p.slave, &c, 1), EIO);
		FAILS(tcflush(p.slave, TCIFLUSH), EIO);
		FAILS(tcsetpgrp(p.slave, getpid()), ENOTTY);
	}
}

TEST(foreground_must_be_in_the_session)
{
	struct pty p = make_pty();

	FAILS(tcsetpgrp(p.slave, getpid()), ENOTTY);
	IN_SESSION(p)
	{
		FAILS(tcsetpgrp(p.slave, -1), EINVAL);
		FAILS(tcsetpgrp(p.slave, INT_MAX), ESRCH);
		FAILS(tcsetpgrp(p.slave, getppid()), EPERM);
	}
}

TEST(closing_the_master_hangs_up)
{
	DIES_OF(SIGHUP) {
		struct pty p = make_pty();

		take_control(p);
		close(p.master);
		pause();
	}
}

/* SIGTTIN does nothing to it, so its read starts again and again. */
TEST(an_init_in_the_background_holds_nobody_up)
{
	struct pty p = make_pty();
	pid_t init;

	IN_SESSION(p)
	{
		if (unshare(CLONE_NEWUSER | CLONE_NEWPID) < 0)
			SKIP("the kernel refuses user namespaces");
		SPAWN(init) {
			OK(setpgid(0, 0));
			write_text(p.slave, "reading");
			EXPECT(p.slave, "line\n");
		}
		EXPECT(p.master, "reading");
		sleep_ms(20);
		OK(tcsetpgrp(p.slave, init));
		write_text(p.master, "line\n");
		WAIT_EXIT(init, 0);
	}
}
