/* The settings of a cgroup, as the properties of systemd.resource-control(5). */
#include <limits.h>
#include <stdlib.h>

#include "runtime/cgroup/scope.h"
#include "runtime/files.h"

enum {
	USEC_PER_SECOND = 1000000,
	QUOTA_STEP = USEC_PER_SECOND / 100, /* systemd keeps whole percents */
	CPUS_MAX = 8192,
};

void scope_put_property(struct writer *w, const char *name, const char *type)
{
	bus_begin_struct(w);
	bus_put_string(w, name);
	bus_put_signature(w, type);
}

static void put_u64(struct writer *w, const char *name, uint64_t value)
{
	scope_put_property(w, name, "t");
	bus_put_u64(w, value);
}

/* "max" and -1 are systemd's infinity. */
static uint64_t number_of(const char *text, char **rest)
{
	*rest = strchrnul(text, ' ');
	return *text == 'm' ? UINT64_MAX : strtoull(text, NULL, 10);
}

static void put_number(struct writer *w, const char *name, const char *text)
{
	put_u64(w, name, number_of(text, &(char *){ NULL }));
}

/* io.weight begins "default N". */
static void put_default(struct writer *w, const char *name, const char *text)
{
	put_number(w, name, text + strspn(text, "default "));
}

/* From "QUOTA PERIOD". */
static void put_quota(struct writer *w, const char *name, const char *text)
{
	char *rest;
	uint64_t quota = number_of(text, &rest), period = strtoull(rest, NULL, 10);

	if (!period)
		return;
	put_u64(w, "CPUQuotaPeriodUSec", period);
	if (quota != UINT64_MAX)
		quota = (quota * USEC_PER_SECOND / period + QUOTA_STEP - 1) / QUOTA_STEP *
			QUOTA_STEP;
	put_u64(w, name, quota);
}

/* From a list such as "0-3,7". */
static void put_mask(struct writer *w, const char *name, const char *text)
{
	uint8_t mask[CPUS_MAX / CHAR_BIT] = { 0 };
	uint32_t used = 0;

	for (char *end; *text; text = end + (*end != '\0')) {
		unsigned long first = strtoul(text, &end, 10);
		unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;

		for (unsigned long bit = first; bit <= last && bit < CPUS_MAX; bit++) {
			mask[bit / CHAR_BIT] |= (uint8_t)BIT(bit % CHAR_BIT);
			used = MAX(used, (uint32_t)(bit / CHAR_BIT + 1));
		}
	}
	scope_put_property(w, name, "ay");
	writer_blob(w, mask, used);
}

static const struct property {
	const char *file, *name;
	void (*put)(struct writer *w, const char *name, const char *text);
	const char *second_file; /* its text follows */
} properties[] = {
	{ "memory.min", "MemoryMin", put_number },
	{ "memory.low", "MemoryLow", put_number },
	{ "memory.high", "MemoryHigh", put_number },
	{ "memory.max", "MemoryMax", put_number },
	{ "memory.swap.max", "MemorySwapMax", put_number },
	{ "cpu.weight", "CPUWeight", put_number },
	{ "cpu.max", "CPUQuotaPerSecUSec", put_quota },
	{ "cpuset.cpus", "AllowedCPUs", put_mask },
	{ "cpuset.mems", "AllowedMemoryNodes", put_mask },
	{ "io.weight", "IOWeight", put_default },
	{ "pids.max", "TasksMax", put_number },
	{ "memory.limit_in_bytes", "MemoryLimit", put_number },
	{ "cpu.shares", "CPUShares", put_number },
	{ "cpu.cfs_quota_us", "CPUQuotaPerSecUSec", put_quota, "cpu.cfs_period_us" },
};

static const char *present_text(struct arena *a, const char *dir, const char *file)
{
	char *text;

	if (!dir || !file || read_text(a, AT_FDCWD, arena_printf(a, "%s/%s", dir, file), &text) < 0)
		return NULL;
	return text;
}

static const struct setting *setting_of(const setting_list *settings, const char *file)
{
	FOR_EACH(setting, *settings) {
		if (!strcmp(setting->file, file) || !strcmp(setting->other_file ?: "", file))
			return setting;
	}
	return NULL;
}

/* The values are read back, so that Linux has checked them and spelled them in its one way. */
void scope_put_limits(struct writer *w, const struct cgroup *cg, const setting_list *settings)
{
	SCOPED(arena) struct arena scratch = { 0 };

	for (const struct property *p = properties; p < properties + ARRAY_SIZE(properties); p++) {
		const struct setting *setting = setting_of(settings, p->file);
		const char *dir = setting ? cg->dirs[setting->hierarchy] : NULL;
		const char *text = present_text(&scratch, dir, p->file);
		const char *second = present_text(&scratch, dir, p->second_file);

		if (text)
			p->put(w, p->name,
			       second ? arena_printf(&scratch, "%s %s", text, second) : text);
	}
}
