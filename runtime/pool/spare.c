#include "runtime/pool/spare.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "lib/fd.h"
#include "runtime/container/detached.h"
#include "runtime/container/ending.h"
#include "runtime/container/keeper.h"
#include "runtime/files.h"

#define ID_MASK (BIT(48) - 1)

int spare_fork(const char *pool, struct spare *ret)
{
	struct child keeper;
	uint64_t number;
	int pair[2];

	TRY_LIBC(getrandom(&number, sizeof(number), GRND_INSECURE), "getrandom");
	SCOPED(fd) int timer = TRY(deadline_open(0));

	TRY(channel_pair(pair));
	SCOPED(fd) int ours = pair[0];
	SCOPED(fd) int theirs = pair[1];
	bool server = TRY(child_fork(0, NULL, &keeper));

	if (server)
		close(keeper.pidfd);
	*ret = (struct spare){ .tether = fd_move(server ? &ours : &theirs),
			       .timer = fd_move(&timer),
			       .dir = -1 };
	(void)snprintf(ret->id, sizeof(ret->id), "%s-%012lx", pool, (uint64_t)(number & ID_MASK));
	return server;
}

/* The sweep is done here, where it holds up no take. */
void spare_become(struct spare *s, struct sandbox_request *request)
{
	struct arena arena = { 0 };
	const char *cgroup;

	request->id = s->id;
	ending_sweep(&arena, request->options->root, s->id);
	if (detached_name_cgroup(&arena, request, &cgroup) < 0)
		_exit(EXIT_FAILURE);
	detached_keep_spare(&arena, request, s->tether, s->timer);
}

static int ended_early(void)
{
	return error_set(-EPIPE, "a sandbox has ended before it was taken");
}

int spare_hear(struct spare *s, const char *root)
{
	SCOPED(arena) struct arena scratch = { 0 };
	SCOPED(found) struct found found = { 0 };
	int result = s->ready ? -EPIPE : channel_await(s->tether, NULL);

	TRY(result == -EPIPE ? ended_early() : result);
	if (record_find(&scratch, root, s->id, &found) < 0 || found.status == OCI_STOPPED)
		return ended_early();
	s->dir = found.dir.fd;
	s->sentry = found.sentry;
	s->ready = true;
	found = (struct found){ 0 };
	return 0;
}

int spare_take(struct spare *s, uint64_t ttl_ms)
{
	if (child_exits_within(&s->sentry, 0))
		return ended_early();
	TRY(deadline_set(s->timer, ttl_ms));
	TRY(keeper_take(s->tether));
	ending_unmark_spare(s->dir);
	return 0;
}

void spare_close(const struct spare *s)
{
	close(s->tether);
	close(s->timer);
	fd_drop(&s->dir);
	if (s->sentry.pid)
		close(s->sentry.pidfd);
}
