#include "sentry/kernel/system.h"

#include "sentry/host/fd.h"
#include "sentry/host/system.h"
#include "sentry/kernel/task.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"

/* Asking every stub for its memory is slow, and sysinfo() is called freely. */
#define RESIDENT_LIFE (100 * NS_PER_MS)

#define LOAD_PERIOD (5 * NS_PER_SEC)
#define LOAD_ONE BIT(ABI_LOAD_SHIFT)
#define LOAD_PERIODS_REMEMBERED 2048

void random_bytes(void *buffer, size_t len)
{
	host_random(buffer, len);
}

void random_uuid(uint8_t ret[UUID_SIZE])
{
	random_bytes(ret, UUID_SIZE);
	ret[6] = (ret[6] & 0x0f) | 0x40; /* version 4 */
	ret[8] = (ret[8] & 0x3f) | 0x80;
}

int system_state(struct container *c, struct system_state **ret)
{
	if (!c->system_state) {
		c->system_state = NEW(struct system_state);
		if (!c->system_state)
			return -ENOMEM;
		random_uuid(c->system_state->boot_id);
	}
	*ret = c->system_state;
	return 0;
}

struct task_figures system_tasks(const struct container *c)
{
	struct task_figures figures = { 0 };
	struct task *t;

	TAILQ_FOREACH(t, &c->tasks, in_container) {
		figures.tasks++;
		figures.running += task_state_letter(t) == 'R';
	}
	return figures;
}

int64_t system_boot_time(void)
{
	return (clock_realtime() - clock_monotonic()) / NS_PER_SEC;
}

struct resident process_resident(struct process *p)
{
	struct footprint has = { 0 };

	if (!p->stub || p->zombie)
		return (struct resident){ 0 };

	struct stub *stub = stub_get(p->stub);

	IGNORE(stub_footprint(stub, &has));
	stub_put(stub);
	return (struct resident){ has.anonymous, has.file };
}

/* Drops the reference to `p`, which is NULL at first, and gives one to the next process. */
static struct process *next_process(struct container *c, struct process *p, pid_t *nr)
{
	if (p)
		process_put(p);
	p = process_next(c->pid_ns, *nr + 1);
	if (p)
		*nr = pid_nr(p->pid, c->pid_ns);
	return p;
}

/* Processes share most of their files' pages, so the largest set stands for all. */
static struct resident sum_resident(struct container *c)
{
	struct resident sum = { 0 };
	pid_t nr = 0;

	for (struct process *p = NULL; (p = next_process(c, p, &nr));) {
		struct resident one = process_resident(p);

		sum.anonymous += one.anonymous;
		sum.file = MAX(sum.file, one.file);
	}
	return sum;
}

int system_memory(struct container *c, struct memory_figures *ret)
{
	struct memory_figures m = { .total = c->memory_size };
	struct system_state *state;

	TRY(system_state(c, &state));
	if (clock_monotonic() >= state->resident_until) {
		state->resident = sum_resident(c);
		state->resident_until = deadline_after(RESIDENT_LIFE);
	}
	m.kernel = MIN(c->heap.used, m.total);
	m.resident.anonymous = MIN(state->resident.anonymous, m.total - m.kernel);
	m.available = m.total - m.kernel - m.resident.anonymous;
	m.resident.file = MIN(state->resident.file, m.available);
	state->peak_memory = MAX(state->peak_memory, m.total - m.available + m.resident.file);
	*ret = m;
	return 0;
}

int system_cpu(struct container *c, struct cpu_figures *ret)
{
	struct usage sum = c->ended_usage;
	struct system_state *state;
	pid_t nr = 0;

	TRY(system_state(c, &state));
	for (struct process *p = NULL; (p = next_process(c, p, &nr));) {
		struct usage one = { 0 };

		if (!p->zombie)
			process_usage(p, &one);
		sum.user_time += one.user_time;
		sum.system_time += one.system_time;
	}

	struct cpu_figures *cpu = &state->cpu;

	cpu->user_time = MAX(cpu->user_time, sum.user_time);
	cpu->system_time = MAX(cpu->system_time, sum.system_time);
	cpu->idle_time = MAX(cpu->idle_time,
			     clock_monotonic() * c->cpu_count - cpu->user_time - cpu->system_time);
	*ret = *cpu;
	return 0;
}

/* Catches up on the periods since the last look, as if the work had been spread evenly. */
static void advance_loads(struct system_state *state, int64_t periods, int64_t cpu_time)
{
	/* e to the power of -5/60, -5/300 and -5/900. */
	static const uint64_t decay[LOAD_AVERAGES] = { 60296, 64453, 65173 };
	int64_t now = clock_monotonic();
	uint64_t active = (cpu_time - state->load_cpu_time) / ((now - state->load_time) / LOAD_ONE);

	for (int i = 0; i < LOAD_AVERAGES; i++)
		for (int64_t n = MIN(periods, LOAD_PERIODS_REMEMBERED); n > 0; n--)
			state->loads[i] =
				(state->loads[i] * decay[i] + active * (LOAD_ONE - decay[i])) /
				LOAD_ONE;
	state->load_time = now;
	state->load_cpu_time = cpu_time;
}

static int64_t load_periods_due(const struct system_state *state)
{
	return (clock_monotonic() - state->load_time) / LOAD_PERIOD;
}

int system_loads(struct container *c, uint64_t ret[LOAD_AVERAGES])
{
	struct system_state *state;
	struct cpu_figures cpu;

	TRY(system_state(c, &state));
	if (load_periods_due(state)) {
		TRY(system_cpu(c, &cpu));
		if (load_periods_due(state))
			advance_loads(state, load_periods_due(state),
				      cpu.user_time + cpu.system_time);
	}
	memcpy(ret, state->loads, sizeof(state->loads));
	return 0;
}
