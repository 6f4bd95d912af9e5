#include "runtime/container/detached.h"

#include <stdlib.h>
#include <sys/random.h>

#include "lib/fd.h"
#include "lib/log.h"
#include "runtime/container/beside.h"
#include "runtime/container/ending.h"
#include "runtime/container/keeper.h"
#include "runtime/container/userns.h"

#define DEFAULT_TTL_MS (20 * 60 * 1000)

struct terms {
	uint64_t ttl_ms;
	int ready;
	int timer; /* of a spare, or -1 */
};

uint64_t detached_ttl_within(uint64_t ms, const policy_stack *policies)
{
	return time_limit_min(ms, policy_limits_of(policies).ttl_ms) ?: DEFAULT_TTL_MS;
}

int detached_ttl(const char *text, const policy_stack *policies, uint64_t *ret)
{
	uint64_t ms;

	TRY(time_limit_of("--ttl", text, policy_limits_of(policies).ttl_ms, &ms));
	*ret = detached_ttl_within(ms, policies);
	return 0;
}

int detached_name_cgroup(struct arena *a, struct sandbox_request *request, const char **ret)
{
	uint32_t number;

	TRY_LIBC(getrandom(&number, sizeof(number), GRND_INSECURE), "getrandom");
	*ret = request->config.platform.cgroups_path =
		arena_printf(a, DRAWN_ID_PREFIX "%08x", number);
	return 0;
}

/* The caller's streams must end when it returns, so the log joins the guest's standard error. */
static int keep_sandbox(struct sandbox *s, struct sandbox_request *request, const struct terms *t)
{
	struct log_config log = log_current();
	struct keeper keeper;

	if (request->saved_terminal && request->runs_beside)
		return error_set(-EINVAL, "--from: the snapshot has a terminal, so a detached copy "
					  "takes no command; use exec in it");
	request->kept = true;
	request->config.process.terminal = request->saved_terminal;
	TRY(request->throwaway ? userns_become_root() : 0);
	TRY_LIBC(setsid(), "setsid");
	signals_reset();
	TRY(keeper_pipes(&keeper, &request->fds));
	if (log.fd == STDERR_FILENO)
		log.fd = request->fds.at[STDERR_FILENO];
	log_configure(log);
	TRY(request->saved_terminal ? keeper_terminal(&keeper, &request->fds) : 0);
	TRY(beside_create(s, request));
	TRY(keeper_prepare(&keeper, s, t->ttl_ms));
	if (t->timer >= 0) {
		TRY(ending_mark_spare(&s->dir));
		keeper_await_taker(&keeper, t->ready, t->timer);
	}
	TRY(beside_start(s, request));
	return keeper_run(&keeper, s, t->ready);
}

static NORETURN void become_keeper(struct sandbox *s, struct sandbox_request *request,
				   const struct terms *t)
{
	int error = sandbox_finish(s, keep_sandbox(s, request, t));
	struct control_message report = control_done(error, s->blame);

	IGNORE(channel_send(t->ready, &report));
	_exit(EXIT_FAILURE);
}

int detached_run(struct sandbox *s, struct sandbox_request *request, uint64_t ttl_ms)
{
	struct child keeper;
	int pair[2];

	TRY(channel_pair(pair));
	SCOPED(fd) int ours = pair[0];
	SCOPED(fd) int theirs = pair[1];

	if (!TRY(child_fork(0, NULL, &keeper))) {
		close(ours);
		become_keeper(s, request, &(struct terms){ ttl_ms, theirs, -1 });
	}
	close(keeper.pidfd);
	close(fd_move(&theirs));
	return channel_await(ours, &s->blame);
}

void detached_keep_spare(struct arena *a, struct sandbox_request *request, int tether, int timer)
{
	struct sandbox s = SANDBOX_INIT(a);

	become_keeper(&s, request, &(struct terms){ 0, tether, timer });
}
