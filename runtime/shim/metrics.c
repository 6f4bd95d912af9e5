#include "runtime/shim/metrics.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/shim/metrics.pb-c.h"

enum {
	NS_PER_TICK = 10000000
};

static uint64_t number_in(struct arena *a, const char *dir, const char *file)
{
	const char *text = cgroup_read(a, dir, file);

	return strcmp(text, "max") ? strtoull(text, NULL, 10) : UINT64_MAX;
}

/* Sets the fields that the pairs name, as in "KEY VALUE\n..." or in "KEY=VALUE ...". */
static void *fill(struct arena *a, void *message, const char *text, char between, char within)
{
	string_list pairs = arena_split(a, text, between);

	FOR_EACH(pair, pairs) {
		const char *value = strchrnul(*pair, within);
		const char *key = arena_text(a, *pair, (size_t)(value - *pair));
		uint64_t *whole = message_field(message, key, PROTOBUF_C_TYPE_UINT64);
		double *real = message_field(message, key, PROTOBUF_C_TYPE_DOUBLE);

		if (*value && whole)
			*whole = strtoull(value + 1, NULL, 10);
		if (*value && real)
			*real = strtod(value + 1, NULL);
	}
	return message;
}

#define FROM_FILE(a, name, dir, file)                                                              \
	fill(a, MESSAGE_NEW(a, name), cgroup_read(a, dir, file), '\n', ' ')

/* Reads MAJOR:MINOR, and returns what follows; NULL if the line starts otherwise. */
static const char *device_of(const char *line, uint64_t *major, uint64_t *minor)
{
	char *rest;

	*major = strtoull(line, &rest, 10);
	if (*rest != ':')
		return NULL;
	*minor = strtoull(rest + 1, &rest, 10);
	return rest + strspn(rest, " ");
}

static Pids *pids_of(struct arena *a, const char *dir)
{
	Pids *pids = MESSAGE_NEW(a, pids);

	pids->current = number_in(a, dir, "pids.current");
	pids->limit = number_in(a, dir, "pids.max");
	return pids;
}

static CpuV1 *cpu_v1(struct arena *a, const struct cgroup *cg)
{
	const char *dir = cg->dirs[CGROUP_CPUACCT], *ticks = cgroup_read(a, dir, "cpuacct.stat");
	string_list each = arena_split(a, cgroup_read(a, dir, "cpuacct.usage_percpu"), ' ');
	CpuV1 *cpu = MESSAGE_NEW(a, cpu_v1);
	CpuTimeV1 *time = cpu->time = MESSAGE_NEW(a, cpu_time_v1);

	cpu->throttling = FROM_FILE(a, throttling_v1, cg->dirs[CGROUP_CPU], "cpu.stat");
	time->total = number_in(a, dir, "cpuacct.usage");
	time->kernel = cgroup_value_of(ticks, "system") * NS_PER_TICK;
	time->user = cgroup_value_of(ticks, "user") * NS_PER_TICK;
	time->per_cpu = arena_array(a, each.count + 1, sizeof(uint64_t));
	FOR_EACH(figure, each)
		time->per_cpu[time->n_per_cpu++] = strtoull(*figure, NULL, 10);
	return cpu;
}

static CounterV1 *counter_v1(struct arena *a, const char *dir, const char *name)
{
	CounterV1 *counter = MESSAGE_NEW(a, counter_v1);

	counter->limit = number_in(a, dir, arena_printf(a, "%s.limit_in_bytes", name));
	counter->usage = number_in(a, dir, arena_printf(a, "%s.usage_in_bytes", name));
	counter->peak = number_in(a, dir, arena_printf(a, "%s.max_usage_in_bytes", name));
	counter->failures = number_in(a, dir, arena_printf(a, "%s.failcnt", name));
	return counter;
}

static MemoryV1 *memory_v1(struct arena *a, const char *dir)
{
	MemoryV1 *memory = FROM_FILE(a, memory_v1, dir, "memory.stat");

	memory->memory = counter_v1(a, dir, "memory");
	memory->with_swap = counter_v1(a, dir, "memory.memsw");
	memory->kernel = counter_v1(a, dir, "memory.kmem");
	memory->tcp = counter_v1(a, dir, "memory.kmem.tcp");
	return memory;
}

static TransferV1 **transfers_v1(struct arena *a, const char *dir, const char *file, size_t *count)
{
	string_list lines = arena_split(a, cgroup_read(a, dir, file), '\n');
	TransferV1 **all = arena_array(a, lines.count + 1, sizeof(TransferV1 *));

	FOR_EACH(line, lines) {
		TransferV1 *one = MESSAGE_NEW(a, transfer_v1);
		const char *rest = device_of(*line, &one->major, &one->minor);

		if (!rest)
			continue;
		one->operation = arena_text(a, rest, strcspn(rest, " "));
		one->value = cgroup_value_of(rest, one->operation);
		all[(*count)++] = one;
	}
	return all;
}

static MetricsV1 *metrics_v1(struct arena *a, const struct cgroup *cg)
{
	MetricsV1 *all = MESSAGE_NEW(a, metrics_v1);
	DisksV1 *disks = all->disks = MESSAGE_NEW(a, disks_v1);
	const char *dir = cg->dirs[CGROUP_BLKIO];

	all->pids = pids_of(a, cg->dirs[CGROUP_PIDS]);
	/* In this form, no limit is 0. */
	all->pids->limit = all->pids->limit == UINT64_MAX ? 0 : all->pids->limit;
	all->cpu = cpu_v1(a, cg);
	all->memory = memory_v1(a, cg->dirs[CGROUP_MEMORY]);
	all->oom = FROM_FILE(a, oom_v1, cg->dirs[CGROUP_MEMORY], "memory.oom_control");
	disks->volumes = transfers_v1(a, dir, "blkio.throttle.io_service_bytes", &disks->n_volumes);
	disks->requests = transfers_v1(a, dir, "blkio.throttle.io_serviced", &disks->n_requests);
	return all;
}

static PressureV2 *pressure_v2(struct arena *a, const char *dir, const char *file)
{
	string_list lines = arena_split(a, cgroup_read(a, dir, file), '\n');
	PressureV2 *pressure = lines.count ? MESSAGE_NEW(a, pressure_v2) : NULL;

	FOR_EACH(line, lines) {
		StallV2 **stall = strncmp(*line, "some", 4) ? &pressure->full : &pressure->some;

		*stall = fill(a, MESSAGE_NEW(a, stall_v2), *line, ' ', '=');
	}
	return pressure;
}

static MemoryV2 *memory_v2(struct arena *a, const char *dir)
{
	MemoryV2 *memory = FROM_FILE(a, memory_v2, dir, "memory.stat");

	memory->usage = number_in(a, dir, "memory.current");
	memory->limit = number_in(a, dir, "memory.max");
	memory->peak = number_in(a, dir, "memory.peak");
	memory->swap_usage = number_in(a, dir, "memory.swap.current");
	memory->swap_limit = number_in(a, dir, "memory.swap.max");
	memory->swap_peak = number_in(a, dir, "memory.swap.peak");
	memory->pressure = pressure_v2(a, dir, "memory.pressure");
	return memory;
}

static DisksV2 *disks_v2(struct arena *a, const char *dir)
{
	string_list lines = arena_split(a, cgroup_read(a, dir, "io.stat"), '\n');
	DisksV2 *all = MESSAGE_NEW(a, disks_v2);

	all->disks = arena_array(a, lines.count + 1, sizeof(DiskV2 *));
	FOR_EACH(line, lines) {
		DiskV2 *disk = MESSAGE_NEW(a, disk_v2);
		const char *rest = device_of(*line, &disk->major, &disk->minor);

		if (rest)
			all->disks[all->n_disks++] = fill(a, disk, rest, ' ', '=');
	}
	all->pressure = pressure_v2(a, dir, "io.pressure");
	return all;
}

static MetricsV2 *metrics_v2(struct arena *a, const char *dir)
{
	MetricsV2 *all = MESSAGE_NEW(a, metrics_v2);

	all->pids = pids_of(a, dir);
	all->cpu = FROM_FILE(a, cpu_v2, dir, "cpu.stat");
	all->cpu->pressure = pressure_v2(a, dir, "cpu.pressure");
	all->memory = memory_v2(a, dir);
	all->memory_events = FROM_FILE(a, memory_events_v2, dir, "memory.events");
	all->disks = disks_v2(a, dir);
	return all;
}

Any *metrics_of(struct arena *a, const struct cgroup *cg)
{
	if (cg->v2)
		return any_of(a, "io.containerd.cgroups.v2.Metrics",
			      metrics_v2(a, cg->dirs[CGROUP_UNIFIED]));
	return any_of(a, "io.containerd.cgroups.v1.Metrics", metrics_v1(a, cg));
}
