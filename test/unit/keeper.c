/* A keeper whose sandbox is a process that only waits. */
#include "runtime/container/keeper.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/container/ending.h"
#include "test/unit/harness.h"

static int keep_idler(struct sandbox *s, int ready, int timer)
{
	struct guest_fds unused;
	struct keeper k;
	int control[2];

	TRY(channel_pair(control));
	s->control = control[0];
	if (!TRY(child_fork(0, NULL, &s->sentry)))
		_exit(pause());
	TRY(keeper_pipes(&k, &unused));
	TRY(keeper_prepare(&k, s, 0));
	keeper_await_taker(&k, ready, timer);
	return keeper_run(&k, s, ready);
}

/* Returns its status. */
static int keep_spare(bool taken)
{
	char path[] = "/tmp/redoubt-keeper-XXXXXX";
	struct arena arena = { 0 };
	struct sandbox s = SANDBOX_INIT(&arena);
	struct found found = { { mkdtemp(path) } };
	int ready[2], timer = deadline_open(0);

	found.dir.fd = open(path, O_PATH);
	s.dir = found.dir;
	ck_assert_int_eq(channel_pair(ready), 0);
	if (!fork())
		_exit(close(ready[0]) ?: keep_idler(&s, ready[1], timer));
	close(ready[1]);
	ck_assert_int_eq(channel_await(ready[0], NULL), 0);
	ck_assert_int_eq(taken ? keeper_take(ready[0]) : 0, 0);
	close(ready[0]);
	ck_assert_int_eq(taken ? deadline_set(timer, 100) : 0, 0);
	int status = ending_await(&found.dir);

	ck_assert_int_eq(record_remove(&found.dir), 0);
	return status;
}

TEST(a_sandbox_that_is_taken_lives_until_its_time_is_up)
{
	ck_assert_int_eq(keep_spare(true), EXIT_TIMED_OUT);
}

TEST(one_that_is_not_taken_ends_with_its_tether)
{
	ck_assert_int_eq(keep_spare(false), control_exit_status(SIGKILL));
}
