/* A keeper whose sandbox is a process that only waits. */
#include "runtime/container/keeper.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/container/ending.h"
#include "test/unit/harness.h"

enum {
	DAY_MS = 24 * 60 * 60 * 1000
};

static int keep_idler(struct sandbox *s, int ready)
{
	struct guest_fds unused;
	struct keeper k;
	int control[2];

	TRY(channel_pair(control));
	s->control = control[0];
	if (!TRY(child_fork(0, NULL, &s->sentry)))
		_exit(pause());
	TRY(keeper_pipes(&k, &unused));
	TRY(keeper_prepare(&k, s, DAY_MS));
	TRY(keeper_await_taker(&k, s));
	return keeper_run(&k, s, ready);
}

TEST(the_time_to_live_starts_at_the_only_take)
{
	char path[] = "/tmp/redoubt-keeper-XXXXXX";
	struct arena arena = { 0 };
	struct sandbox s = SANDBOX_INIT(&arena);
	struct found found = { { mkdtemp(path) } };
	int ready[2];

	found.dir.fd = open(path, O_PATH);
	s.dir = found.dir;
	ck_assert_int_eq(channel_pair(ready), 0);
	if (!fork())
		_exit(keep_idler(&s, ready[1]));
	close(ready[1]);
	ck_assert_int_eq(channel_await(ready[0], NULL), 0);
	ck_assert_int_eq(keeper_take(&found, 1), 0);
	ck_assert_int_eq(keeper_take(&found, DAY_MS), -EPIPE);
	ck_assert_int_eq(ending_await(&found.dir), EXIT_TIMED_OUT);
	ck_assert_int_eq(record_remove(&found.dir), 0);
}
