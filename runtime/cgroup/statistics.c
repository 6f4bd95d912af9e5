/* What a cgroup uses, and when it runs out of memory. */
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "lib/error.h"
#include "lib/fd.h"
#include "runtime/cgroup/live.h"
#include "runtime/files.h"

enum {
	NS_PER_US = 1000,
	NS_PER_TICK = 10000000,
	EVENTS_TEXT_MAX = 512,
};

/* Where a figure is kept: a whole file, or the line of it that starts with `key`. */
struct source {
	enum cgroup_hierarchy hierarchy;
	const char *file, *key;
	uint64_t unit; /* 0 stands for 1 */
};

/* A table of figures ends with a row of zeroes. */
struct figure {
	const char *name;
	struct source v1, v2;
};

static const struct figure cpu_usage[] = {
	{ "total",
	  { CGROUP_CPUACCT, "cpuacct.usage" },
	  { CGROUP_UNIFIED, "cpu.stat", "usage_usec", NS_PER_US } },
	{ "kernel",
	  { CGROUP_CPUACCT, "cpuacct.stat", "system", NS_PER_TICK },
	  { CGROUP_UNIFIED, "cpu.stat", "system_usec", NS_PER_US } },
	{ "user",
	  { CGROUP_CPUACCT, "cpuacct.stat", "user", NS_PER_TICK },
	  { CGROUP_UNIFIED, "cpu.stat", "user_usec", NS_PER_US } },
	{ 0 },
};

static const struct figure throttling[] = {
	{ "periods",
	  { CGROUP_CPU, "cpu.stat", "nr_periods" },
	  { CGROUP_UNIFIED, "cpu.stat", "nr_periods" } },
	{ "throttledPeriods",
	  { CGROUP_CPU, "cpu.stat", "nr_throttled" },
	  { CGROUP_UNIFIED, "cpu.stat", "nr_throttled" } },
	{ "throttledTime",
	  { CGROUP_CPU, "cpu.stat", "throttled_time" },
	  { CGROUP_UNIFIED, "cpu.stat", "throttled_usec", NS_PER_US } },
	{ 0 },
};

static const struct figure cache[] = {
	{ "cache",
	  { CGROUP_MEMORY, "memory.stat", "cache" },
	  { CGROUP_UNIFIED, "memory.stat", "file" } },
	{ 0 },
};

static const struct figure memory[] = {
	{ "limit", { CGROUP_MEMORY, "memory.limit_in_bytes" }, { CGROUP_UNIFIED, "memory.max" } },
	{ "usage",
	  { CGROUP_MEMORY, "memory.usage_in_bytes" },
	  { CGROUP_UNIFIED, "memory.current" } },
	{ "max",
	  { CGROUP_MEMORY, "memory.max_usage_in_bytes" },
	  { CGROUP_UNIFIED, "memory.peak" } },
	{ "failcnt",
	  { CGROUP_MEMORY, "memory.failcnt" },
	  { CGROUP_UNIFIED, "memory.events", "max" } },
	{ 0 },
};

static const struct figure swap[] = {
	{ "limit",
	  { CGROUP_MEMORY, "memory.memsw.limit_in_bytes" },
	  { CGROUP_UNIFIED, "memory.swap.max" } },
	{ "usage",
	  { CGROUP_MEMORY, "memory.memsw.usage_in_bytes" },
	  { CGROUP_UNIFIED, "memory.swap.current" } },
	{ "failcnt",
	  { CGROUP_MEMORY, "memory.memsw.failcnt" },
	  { CGROUP_UNIFIED, "memory.swap.events", "max" } },
	{ 0 },
};

static const struct figure pids[] = {
	{ "current", { CGROUP_PIDS, "pids.current" }, { CGROUP_UNIFIED, "pids.current" } },
	{ "limit", { CGROUP_PIDS, "pids.max" }, { CGROUP_UNIFIED, "pids.max" } },
	{ 0 },
};

/* For no limit runc shows the largest number of bytes, but no pids. */
static uint64_t measure(struct arena *a, const struct cgroup *cg, const struct figure *figure)
{
	const struct source *source = cg->v2 ? &figure->v2 : &figure->v1;
	const char *text = cgroup_read(a, cg->dirs[source->hierarchy], source->file);

	if (!strcmp(text, "max"))
		return figure->v1.hierarchy == CGROUP_PIDS ? 0 : UINT64_MAX;
	return (source->key ? cgroup_value_of(text, source->key) : strtoull(text, NULL, 10)) *
	       (source->unit ?: 1);
}

static const char *add_member(struct arena *a, const char *members, const char *name,
			      uint64_t value)
{
	return arena_printf(a, "%s%s\"%s\":%lu", members, *members ? "," : "", name, value);
}

static const char *members_of(struct arena *a, const struct cgroup *cg, const struct figure *table)
{
	const char *members = "";

	for (; table->name; table++)
		members = add_member(a, members, table->name, measure(a, cg, table));
	return members;
}

static const char *raw_memory(struct arena *a, const struct cgroup *cg)
{
	string_list lines =
		arena_split(a, cgroup_read(a, cgroup_dir(cg, CGROUP_MEMORY), "memory.stat"), '\n');
	const char *members = "";

	FOR_EACH(line, lines) {
		const char *key = arena_text(a, *line, strcspn(*line, " "));

		members = add_member(a, members, key, cgroup_value_of(*line, key));
	}
	return members;
}

const char *cgroup_statistics(struct arena *a, const struct cgroup *cg)
{
	return arena_printf(a,
			    "{\"cpu\":{\"usage\":{%s},\"throttling\":{%s}},"
			    "\"memory\":{%s,\"usage\":{%s},\"swap\":{%s},\"raw\":{%s}},"
			    "\"pids\":{%s}}",
			    members_of(a, cg, cpu_usage), members_of(a, cg, throttling),
			    members_of(a, cg, cache), members_of(a, cg, memory),
			    members_of(a, cg, swap), raw_memory(a, cg), members_of(a, cg, pids));
}

static int open_file(struct arena *a, const char *dir, const char *file)
{
	const char *path = arena_printf(a, "%s/%s", dir, file);

	return TRY_LIBC(open(path, O_RDONLY | O_CLOEXEC), "open %s", path);
}

static int watch_v1(struct arena *a, const char *dir)
{
	SCOPED(fd) int subject = TRY(open_file(a, dir, "memory.oom_control"));
	SCOPED(fd) int counter = TRY_LIBC(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd");

	TRY_AS(write_setting(AT_FDCWD, arena_printf(a, "%s/cgroup.event_control", dir),
			     arena_printf(a, "%d %d", counter, subject)),
	       "watch %s", dir);
	return fd_move(&counter);
}

int cgroup_oom_watch(struct arena *a, const struct cgroup *cg, struct oom_watch *ret)
{
	const char *dir = cgroup_dir(cg, CGROUP_MEMORY);

	*ret = (struct oom_watch){ -1, cg->v2 ? POLLPRI : POLLIN, cg };
	if (!*cgroup_read(a, dir, "memory.stat"))
		return 0;
	ret->fd = TRY(cg->v2 ? open_file(a, dir, "memory.events") : watch_v1(a, dir));
	cgroup_oom_happened(ret);
	return 0;
}

static bool kills_have_grown(struct oom_watch *watch)
{
	char text[EVENTS_TEXT_MAX] = "";
	uint64_t before = watch->seen;

	if (pread(watch->fd, text, sizeof(text) - 1, 0) > 0)
		watch->seen = cgroup_value_of(text, "oom_kill");
	return watch->seen > before;
}

bool cgroup_oom_happened(struct oom_watch *watch)
{
	eventfd_t count;

	if (watch->cgroup->v2)
		return kills_have_grown(watch);
	/* The counter also tells of the cgroup's removal. */
	return eventfd_read(watch->fd, &count) == 0 &&
	       access(watch->cgroup->dirs[CGROUP_MEMORY], F_OK) == 0;
}
