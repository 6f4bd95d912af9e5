/* Process groups, sessions, stopping and continuing. */
#include <sys/prctl.h>

#include "test/syscalls/sleeper.h"

static void wait_stopped(pid_t child, int signal)
{
	int status;

	CHECK_EQ(waitpid(child, &status, WUNTRACED), child);
	CHECK_EQ(status, W_STOPCODE(signal));
}

TEST(setsid_starts_a_session_and_a_group)
{
	FAILS(setsid(), EPERM);
	EXITS_WITH(0) {
		CHECK_EQ(getpgrp(), getppid());
		CHECK_EQ(getsid(0), getsid(getppid()));
		CHECK_EQ(setsid(), getpid());
		CHECK(getsid(0) == getpid() && getpgid(0) == getpid());
		FAILS(setpgid(0, getppid()), EPERM);
	}
	FAILS(getsid(INT_MAX), ESRCH);
	FAILS(getpgid(-1), ESRCH);
}

TEST(setpgid_moves_a_child)
{
	pid_t first = start_sleeper(), second = start_sleeper();

	FAILS(setpgid(second, first), EPERM);
	FAILS(setpgid(first, -1), EINVAL);
	FAILS(setpgid(1, 0), ESRCH);
	OK(setpgid(first, 0));
	OK(setpgid(second, first));
	OK(kill(first, SIGKILL));
	WAIT_SIGNAL(first, SIGKILL);
	CHECK_EQ(getpgid(second), first);
	OK(kill(-first, SIGTERM));
	WAIT_SIGNAL(second, SIGTERM);
	FAILS(kill(-first, 0), ESRCH);
}

HELPER(stop)
{
	raise(SIGSTOP);
}

TEST(a_child_that_has_executed_keeps_its_group)
{
	pid_t child;

	SPAWN(child)
		exec_helper("stop", NULL);
	wait_stopped(child, SIGSTOP);
	FAILS(setpgid(child, 0), EACCES);
}

TEST(stopping_and_continuing_are_each_reported_once)
{
	pid_t child = start_sleeper();
	siginfo_t info;

	OK(kill(child, SIGSTOP));
	wait_stopped(child, SIGSTOP);
	CHECK_EQ(waitpid(child, NULL, WUNTRACED | WNOHANG), 0);
	OK(kill(child, SIGCONT));
	OK(waitid(P_PID, child, &info, WCONTINUED));
	CHECK(info.si_code == CLD_CONTINUED && info.si_status == SIGCONT);
	CHECK_EQ(waitpid(child, NULL, WCONTINUED | WNOHANG), 0);
}

TEST(a_stopped_process_takes_signals_when_it_continues)
{
	pid_t child = start_sleeper();

	OK(kill(child, SIGSTOP));
	wait_stopped(child, SIGSTOP);
	OK(kill(child, SIGTERM));
	sleep_ms(20);
	CHECK_EQ(waitpid(child, NULL, WNOHANG), 0);
	OK(kill(child, SIGCONT));
	WAIT_SIGNAL(child, SIGTERM);
}

static void *count_up(void *counter)
{
	for (;;)
		++*(volatile long *)counter;
	return NULL;
}

TEST(every_thread_stops)
{
	volatile long *counter = map_shared(sizeof(*counter));
	long seen;
	pid_t child;

	SPAWN(child)
		join_thread(start_thread(count_up, (void *)counter));
	while (!*counter)
		sleep_ms(1);
	OK(kill(child, SIGSTOP));
	wait_stopped(child, SIGSTOP);
	seen = *counter;
	sleep_ms(20);
	CHECK_EQ(*counter, seen);
	OK(kill(child, SIGKILL));
	WAIT_SIGNAL(child, SIGKILL);
}

TEST(a_read_carries_on_after_a_stop)
{
	int ends[2];
	pid_t child;

	OK(pipe(ends));
	SPAWN(child)
		CHECK_STR(read_text(ends[0]), "late");
	wait_for_state(child, 'S');
	OK(kill(child, SIGSTOP));
	wait_stopped(child, SIGSTOP);
	OK(kill(child, SIGCONT));
	write_text(ends[1], "late");
	WAIT_EXIT(child, 0);
}

TEST(nocldstop_silences_sigchld)
{
	pid_t child = start_sleeper();

	count_signal(SIGCHLD, SA_NOCLDSTOP | SA_RESTART);
	OK(kill(child, SIGSTOP));
	wait_stopped(child, SIGSTOP);
	CHECK_EQ(signal_counts[SIGCHLD], 0);
	OK(kill(child, SIGKILL));
	WAIT_SIGNAL(child, SIGKILL);
	CHECK_EQ(signal_counts[SIGCHLD], 1);
}

TEST(stop_and_continue_cancel_each_other)
{
	sigset_t pending;

	block_signal(SIGTSTP);
	block_signal(SIGCONT);
	raise(SIGTSTP);
	raise(SIGCONT);
	OK(sigpending(&pending));
	CHECK(sigismember(&pending, SIGCONT) && !sigismember(&pending, SIGTSTP));
	raise(SIGTSTP);
	OK(sigpending(&pending));
	CHECK(!sigismember(&pending, SIGCONT) && sigismember(&pending, SIGTSTP));
}

TEST(an_orphaned_group_ignores_terminal_stops)
{
	EXITS_WITH(3) {
		OK(setsid());
		raise(SIGTSTP);
		_exit(3);
	}
}

TEST(a_stopped_group_is_hung_up_when_orphaned)
{
	pid_t *orphan = map_shared(sizeof(*orphan));

	OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
	EXITS_WITH(0) {
		OK(setsid());
		*orphan = start_sleeper();
		OK(setpgid(*orphan, 0));
		OK(kill(*orphan, SIGTSTP));
		wait_stopped(*orphan, SIGTSTP);
	}
	WAIT_SIGNAL(*orphan, SIGHUP);
}
