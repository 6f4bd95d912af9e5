/* linux.resources, as the files of either cgroup version. */
#include <string.h>

#include "lib/error.h"
#include "lib/log.h"
#include "runtime/cgroup/cgroup.h"
#include "runtime/files.h"

enum {
	/* The gofer's threads, and the Sentry's own with its spare threads and stubs. */
	SANDBOX_OWN_PIDS = 64,
	HOST_PIDS_PER_TASK = 2,
	HOST_PIDS_MAX = 4194304,
	DEFAULT_CPU_PERIOD = 100000,
	SHARES_MIN = 2,
	SHARES_MAX = 262144,
	WEIGHT_MAX = 10000,
};

struct setting {
	enum cgroup_hierarchy hierarchy;
	const char *field, *file, *value;
};

struct settings {
	struct arena *arena;
	bool v2;
	LIST_OF(struct setting) list;
};

static void add(struct settings *s, enum cgroup_hierarchy hierarchy, const char *field,
		const char *file, const char *value)
{
	if (value && *value)
		ARENA_APPEND(
			s->arena, s->list,
			(struct setting){ s->v2 ? CGROUP_UNIFIED : hierarchy, field, file, value });
}

/* NULL for zero, which is unset. */
static const char *amount(struct settings *s, int64_t value)
{
	if (value < 0)
		return s->v2 ? "max" : "-1";
	return value ? arena_printf(s->arena, "%ld", value) : NULL;
}

static void add_memory_v1(struct settings *s, const struct oci_memory *m)
{
	add(s, CGROUP_MEMORY, "memory.limit", "memory.limit_in_bytes", amount(s, m->limit));
	add(s, CGROUP_MEMORY, "memory.swap", "memory.memsw.limit_in_bytes", amount(s, m->swap));
	add(s, CGROUP_MEMORY, "memory.reservation", "memory.soft_limit_in_bytes",
	    amount(s, m->reservation));
	if (m->swappiness.set && m->swappiness.value >= 0)
		add(s, CGROUP_MEMORY, "memory.swappiness", "memory.swappiness",
		    amount(s, m->swappiness.value) ?: "0");
	if (m->disable_oom_killer)
		add(s, CGROUP_MEMORY, "memory.disableOOMKiller", "memory.oom_control", "1");
}

static void add_memory_v2(struct settings *s, const struct oci_memory *m)
{
	add(s, CGROUP_MEMORY, "memory.limit", "memory.max", amount(s, m->limit));
	add(s, CGROUP_MEMORY, "memory.reservation", "memory.low", amount(s, m->reservation));
	if (m->swap)
		add(s, CGROUP_MEMORY, "memory.swap", "memory.swap.max",
		    amount(s, m->swap < 0 ? -1 : m->swap - m->limit) ?: "0");
}

static void add_cpu_v1(struct settings *s, const struct oci_cpu *cpu)
{
	add(s, CGROUP_CPU, "cpu.shares", "cpu.shares", amount(s, (int64_t)cpu->shares));
	add(s, CGROUP_CPU, "cpu.period", "cpu.cfs_period_us", amount(s, (int64_t)cpu->period));
	add(s, CGROUP_CPU, "cpu.quota", "cpu.cfs_quota_us", amount(s, cpu->quota));
	add(s, CGROUP_CPU, "cpu.burst", "cpu.cfs_burst_us", amount(s, (int64_t)cpu->burst));
}

static void add_cpu_v2(struct settings *s, const struct oci_cpu *cpu)
{
	uint64_t shares = MIN(MAX(cpu->shares, (uint64_t)SHARES_MIN), (uint64_t)SHARES_MAX);
	uint64_t weight = 1 + (shares - SHARES_MIN) * (WEIGHT_MAX - 1) / (SHARES_MAX - SHARES_MIN);

	if (cpu->shares)
		add(s, CGROUP_CPU, "cpu.shares", "cpu.weight", amount(s, (int64_t)weight));
	if (cpu->quota || cpu->period)
		add(s, CGROUP_CPU, "cpu.quota", "cpu.max",
		    arena_printf(s->arena, "%s %lu", amount(s, cpu->quota) ?: "max",
				 cpu->period ?: DEFAULT_CPU_PERIOD));
	add(s, CGROUP_CPU, "cpu.burst", "cpu.max.burst", amount(s, (int64_t)cpu->burst));
}

/* The Sentry holds the guest to the limit itself; this one is for a Sentry that is lost. */
static void add_pids(struct settings *s, int64_t limit)
{
	if (limit > 0 && limit < (HOST_PIDS_MAX - SANDBOX_OWN_PIDS) / HOST_PIDS_PER_TASK)
		add(s, CGROUP_PIDS, "pids.limit", "pids.max",
		    amount(s, limit * HOST_PIDS_PER_TASK + SANDBOX_OWN_PIDS));
}

static void collect(struct settings *s, const struct oci_resources *resources)
{
	(s->v2 ? add_memory_v2 : add_memory_v1)(s, &resources->memory);
	(s->v2 ? add_cpu_v2 : add_cpu_v1)(s, &resources->cpu);
	add(s, CGROUP_CPUSET, "cpu.cpus", "cpuset.cpus", resources->cpu.cpus);
	add(s, CGROUP_CPUSET, "cpu.mems", "cpuset.mems", resources->cpu.mems);
	add_pids(s, resources->pids.limit);
	FOR_EACH(pair, resources->unified)
		add(s, CGROUP_UNIFIED, "unified", pair->key, pair->value);
}

bool cgroup_limits_wanted(const struct oci_resources *resources)
{
	SCOPED(arena) struct arena scratch = { 0 };
	struct settings s = { &scratch };

	collect(&s, resources);
	return s.list.count;
}

static int apply(struct arena *a, const struct cgroup *cg, const struct setting *setting)
{
	const char *dir = cg->dirs[setting->hierarchy];

	if (strchr(setting->file, '/') || !strncmp(setting->file, "cgroup.", strlen("cgroup.")))
		return error_set(-EINVAL, "\"%s\" is not a controller's file", setting->file);
	if (!dir)
		return error_set(-EOPNOTSUPP, "this host has no cgroup for %s", setting->file);
	const char *path = arena_printf(a, "%s/%s", dir, setting->file);
	int result = write_setting(AT_FDCWD, path, setting->value);

	if (result == -ENOENT && !strcmp(setting->field, "memory.swap")) {
		log_warning(
			"linux.resources.memory.swap is ignored: this host does not count swap");
		return 0;
	}
	/* ENOENT's own words would make Docker report a missing program. */
	if (result == -ENOENT)
		return error_set(-EOPNOTSUPP, "this host lacks %s", path);
	return TRY_AS(result, "write \"%s\" to %s", setting->value, path);
}

int cgroup_set_limits(struct arena *a, const struct cgroup *cg,
		      const struct oci_resources *resources)
{
	struct settings s = { a, cg->v2 };

	collect(&s, resources);
	FOR_EACH(setting, s.list)
		TRY_IN(apply(a, cg, setting), "linux.resources.%s", setting->field);
	return 0;
}
