#include <signal.h>
#include <strings.h>

#include "lib/fd.h"
#include "runtime/cgroup/live.h"
#include "runtime/cmd/cli.h"
#include "runtime/container/channel.h"
#include "runtime/container/record.h"

static bool all;

static const struct flag flags[] = {
	{ "all", 'a', FLAG_SWITCH, &all, NULL, "signal every process, not only init" },
	{ 0 },
};

static int parse_signal(const char *text)
{
	const char *name = text + (strncasecmp(text, "SIG", strlen("SIG")) ? 0 : strlen("SIG"));
	uint64_t number;

	if (flag_number(text, NSIG - 1, &number) == 0)
		return (int)number;
	for (int known = 1; known < NSIG; known++) {
		if (sigabbrev_np(known) && !strcasecmp(name, sigabbrev_np(known)))
			return known;
	}
	return strcasecmp(name, "IO") ? error_set(-EINVAL, "unknown signal \"%s\"", text) : SIGIO;
}

static int deliver(struct arena *a, const struct found *found, int number)
{
	if (found->status == OCI_STOPPED)
		return error_set(-EPIPE, "container not running");
	/* This one must work whatever has become of the Sentry. */
	if (number == SIGKILL || number == 0) {
		child_signal(&found->sentry, number);
		/* Only now: a `pause` that ends later sees the signal. */
		bool thaws = number && cgroup_told_to_freeze(a, &found->cgroup);

		return thaws ? cgroup_thaw(a, &found->cgroup) : 0;
	}
	SCOPED(fd) int control = TRY(record_connect(&found->dir));

	TRY(channel_request(control, all ? CONTROL_SIGNAL_ALL : CONTROL_SIGNAL_INIT, number));
	return found_await(found, control);
}

static int run_kill(const struct invocation *call)
{
	int number = call->args.count > 1 ? TRY(parse_signal(call->args.at[1])) : SIGTERM;
	SCOPED(found) struct found found = { 0 };

	TRY(record_find(call->arena, call->options->root, call->args.at[0], &found));
	int result = deliver(call->arena, &found, number);

	/* Engines sweep up with --all after the container has exited. */
	return all && result == -EPIPE ? 0 : result;
}

const struct command kill_command = {
	"kill",
	"[--all] ID [SIGNAL]",
	"send a signal, SIGTERM by default, to a container's init",
	flags,
	1,
	2,
	.run = run_kill,
};
