#include <limits.h>
#include <poll.h>
#include <stdio.h>

#include "lib/amount.h"
#include "lib/fd.h"
#include "runtime/cgroup/live.h"
#include "runtime/cmd/engine.h"
#include "runtime/container/record.h"

static const char *interval = "5s";
static bool once;

static const struct flag flags[] = {
	{ "interval", 0, FLAG_TEXT, &interval, "TIME", "between two sets of statistics (5s)" },
	{ "stats", 0, FLAG_SWITCH, &once, NULL, "print the statistics once" },
	{ 0 },
};

/* No character of an id needs escaping. */
static int print_event(const struct found *found, const char *type, const char *data)
{
	printf("{\"type\":\"%s\",\"id\":\"%s\"%s%s}\n", type, found->record.id,
	       data ? ",\"data\":" : "", data ?: "");
	return TRY_LIBC(fflush(stdout), "write to standard output");
}

static int print_statistics(const struct found *found)
{
	SCOPED(arena) struct arena scratch = { 0 };

	return print_event(found, "stats", cgroup_statistics(&scratch, &found->cgroup));
}

static int follow(const struct found *found, struct oom_watch *oom, int period_ms)
{
	struct pollfd sources[] = { { found->sentry.pidfd, POLLIN }, { oom->fd, oom->events } };

	while (!sources[0].revents) {
		if (!TRY_LIBC(TEMP_FAILURE_RETRY(poll(sources, ARRAY_SIZE(sources), period_ms)),
			      "poll"))
			TRY(print_statistics(found));
		if (oom->fd >= 0 && cgroup_oom_happened(oom))
			TRY(print_event(found, "oom", NULL));
	}
	return 0;
}

static int run_events(const struct invocation *call)
{
	SCOPED(found) struct found found = { 0 };
	struct oom_watch oom;
	uint64_t period_ms;

	TRY_IN(flag_duration(interval, &period_ms), "--interval");
	TRY(record_find(call->arena, call->options->root, call->args.at[0], &found));
	if (found.status == OCI_STOPPED)
		return error_set(-ESRCH, "container with id %s is not running", found.record.id);
	if (!found.record.cgroups.count)
		return error_set(-EOPNOTSUPP, "the container has no cgroup to read");
	if (once)
		return print_statistics(&found);
	TRY(cgroup_oom_watch(call->arena, &found.cgroup, &oom));
	SCOPED(fd) int watched = oom.fd;

	return follow(&found, &oom, (int)MIN(period_ms, (uint64_t)INT_MAX));
}

const struct command events_command = {
	"events",
	"[FLAGS] ID",
	"print a container's use of resources, and when it runs out of memory",
	flags,
	1,
	1,
	.run = run_events,
};
