/* A task in figures: /proc/PID/stat, statm, status and limits. */
#include <linux/sched.h>
#include <sys/sysmacros.h>

#include "sentry/kernel/ptrace.h"
#include "sentry/kernel/seccomp.h"
#include "sentry/kernel/system.h"
#include "sentry/mm/mm.h"
#include "sentry/procfs/tables.h"
#include "sentry/vfs/context.h"
#include "sentry/vfs/fdtable.h"

enum {
	PF_EXITING = 0x4,
	PF_FORKNOEXEC = 0x40,
	PF_RANDOMIZE = 0x400000,
	DEFAULT_PRIORITY = 20,
	OLD_SIGNALS = 0x7fffffff, /* all that the stat file has room for */
	MIN_FD_TABLE = 64,
};

/* What has to be asked of the host, gathered first since that yields. */
struct figures {
	struct usage usage, children;
	struct resident resident;
	struct mm_sizes sizes;
};

static struct figures memory_of(struct task *t)
{
	struct figures f = { 0 };

	if (t->mm)
		f.resident = process_resident(t->process);
	if (t->mm)
		mm_sizes(t->mm, &f.sizes);
	return f;
}

static struct figures figures_of(const struct view *v)
{
	struct figures f = memory_of(v->task);

	process_usage(v->task->process, &f.usage);
	process_children_usage(v->task->process, &f.children);
	if (v->thread) {
		f.usage.user_time = task_cpu_time(v->task);
		f.usage.system_time = 0;
	}
	return f;
}

static uint64_t resident_size(const struct figures *f)
{
	return f->resident.anonymous + f->resident.file;
}

static unsigned thread_count(const struct process *p)
{
	return p->live_count + (p->leader && p->leader->state >= TASK_ZOMBIE);
}

static const struct pid *group_of(const struct process *p)
{
	return p->group ? p->group->pid : NULL;
}

static const struct pid *session_of(const struct process *p)
{
	return p->group ? p->group->session->pid : NULL;
}

static pid_t parent_nr(const struct view *v)
{
	const struct process *parent = v->task->process->parent;

	return parent ? pid_nr(parent->pid, v->pid_ns) : 0;
}

static unsigned stat_flags(const struct task *t)
{
	return PF_RANDOMIZE | (t->state == TASK_ALIVE ? 0 : PF_EXITING) |
	       (t->process->has_executed ? 0 : PF_FORKNOEXEC);
}

static void stat_relations(const struct view *v, struct writer *w)
{
	const struct task *t = v->task;
	const struct process *p = t->process;
	const struct controlling_terminal *terminal = p->group ? process_terminal(p) : NULL;

	writer_printf(w, "%d (%s) %c %d %d %d %u %d %u", pid_nr(t->pid, v->pid_ns), t->comm,
		      task_state_letter(t), parent_nr(v), pid_nr(group_of(p), v->pid_ns),
		      pid_nr(session_of(p), v->pid_ns), terminal ? (unsigned)terminal->device : 0,
		      terminal ? pid_nr(terminal->foreground, v->pid_ns) : -1, stat_flags(t));
}

static void stat_usage(const struct task *t, const struct figures *f, struct writer *w)
{
	const struct usage *own = &f->usage, *children = &f->children;
	bool realtime = t->sched.policy == SCHED_FIFO || t->sched.policy == SCHED_RR;

	writer_printf(w, " %lu %lu %lu %lu", own->minor_faults, children->minor_faults,
		      own->major_faults, children->major_faults);
	writer_printf(w, " %ld %ld %ld %ld", ticks_of(own->user_time), ticks_of(own->system_time),
		      ticks_of(children->user_time), ticks_of(children->system_time));
	writer_printf(w, " %d %d %u 0 %ld",
		      realtime ? -1 - t->sched.priority : DEFAULT_PRIORITY + t->sched.nice,
		      t->sched.nice, thread_count(t->process), ticks_of(t->start_time));
	writer_printf(w, " %lu %lu %lu", f->sizes.total, resident_size(f) / PAGE_SIZE,
		      task_rlimit(t, RLIMIT_RSS));
}

int show_stat(const struct view *v, struct writer *w)
{
	static const struct mm_program hidden = { .code = { 1, 1 } }, none;
	struct figures f = figures_of(v);
	const struct task *t = v->task;
	const struct process *p = t->process;
	bool permitted = task_may_inspect(v->reader, t, true);
	const struct mm_program *m = !t->mm ? &none : permitted ? mm_program(t->mm) : &hidden;

	stat_relations(v, w);
	stat_usage(t, &f, w);
	writer_printf(w, " %lu %lu %lu 0 0", m->code.start, m->code.end, m->stack_start);
	writer_printf(w, " %lu %lu %lu %lu", t->signals.pending & OLD_SIGNALS,
		      signal_mask(t) & OLD_SIGNALS, signals_ignored(p) & OLD_SIGNALS,
		      signals_caught(p) & OLD_SIGNALS);
	writer_printf(w, " %d 0 0 %d %u %d %d 0 0 0", permitted && task_state_letter(t) != 'R',
		      t == p->leader ? p->exit_signal : -1,
		      t->context ? context_cpu(t->context) : 0, t->sched.priority, t->sched.policy);
	writer_printf(w, " %lu %lu %lu %lu %lu %lu %lu %d\n", m->data.start, m->data.end,
		      m->brk_start, m->arguments.start, m->arguments.end, m->environment.start,
		      m->environment.end, permitted && p->zombie ? p->exit_status : 0);
	return 0;
}

int show_statm(const struct view *v, struct writer *w)
{
	struct figures f = memory_of(v->task);

	writer_printf(w, "%lu %lu %lu %lu 0 %lu 0\n", f.sizes.total / PAGE_SIZE,
		      resident_size(&f) / PAGE_SIZE, f.resident.file / PAGE_SIZE,
		      f.sizes.code / PAGE_SIZE, (f.sizes.data + f.sizes.stack) / PAGE_SIZE);
	return 0;
}

static const char *state_name(char letter)
{
	switch (letter) {
	case 'R':
		return "running";
	case 'S':
		return "sleeping";
	case 'D':
		return "disk sleep";
	case 'T':
		return "stopped";
	case 't':
		return "tracing stop";
	default:
		return "zombie";
	}
}

static void status_name(const struct task *t, struct writer *w)
{
	writer_text(w, "Name:\t");
	for (const char *c = t->comm; *c; c++) {
		if (*c == '\n' || *c == '\\')
			writer_text(w, "\\");
		writer_bytes(w, *c == '\n' ? "n" : c, 1);
	}
	if (t->fs)
		writer_printf(w, "\nUmask:\t%04o", t->fs->umask);
	writer_printf(w, "\nState:\t%c (%s)\n", task_state_letter(t),
		      state_name(task_state_letter(t)));
}

static void status_ids(const struct view *v, struct writer *w)
{
	const struct user_ns *ns = v->cred->user_ns;
	const struct task *t = v->task;
	const struct cred *c = t->cred;

	writer_printf(w, "Uid:\t%u\t%u\t%u\t%u\n", uid_to_guest(ns, c->uid),
		      uid_to_guest(ns, c->euid), uid_to_guest(ns, c->suid),
		      uid_to_guest(ns, c->fsuid));
	writer_printf(w, "Gid:\t%u\t%u\t%u\t%u\n", gid_to_guest(ns, c->gid),
		      gid_to_guest(ns, c->egid), gid_to_guest(ns, c->sgid),
		      gid_to_guest(ns, c->fsgid));
	writer_printf(w, "FDSize:\t%d\nGroups:\t",
		      t->files ? MAX(t->files->capacity, MIN_FD_TABLE) : 0);
	for (size_t i = 0; c->groups && i < c->groups->count; i++)
		writer_printf(w, "%s%u", i ? " " : "", gid_to_guest(ns, c->groups->gid[i]));
	writer_text(w, " \n");
}

/* Its number in each namespace from the mount's down to the task's. */
static void status_numbers(const struct view *v, const char *label, const struct pid *pid,
			   struct writer *w)
{
	const struct pid *own = v->task->pid;

	writer_printf(w, "%s:", label);
	for (unsigned level = v->pid_ns->level; level <= own->level; level++)
		writer_printf(w, "\t%d", pid_nr(pid, own->numbers[level].ns));
	writer_text(w, "\n");
}

static void status_memory(const struct figures *f, struct writer *w)
{
	const struct {
		char label[12];
		uint64_t bytes;
	} lines[] = {
		{ "VmPeak", f->sizes.peak },
		{ "VmSize", f->sizes.total },
		{ "VmLck", f->sizes.locked },
		{ "VmPin" },
		{ "VmHWM", MAX(f->usage.peak_resident, resident_size(f)) },
		{ "VmRSS", resident_size(f) },
		{ "RssAnon", f->resident.anonymous },
		{ "RssFile", f->resident.file },
		{ "RssShmem" },
		{ "VmData", f->sizes.data },
		{ "VmStk", f->sizes.stack },
		{ "VmExe", f->sizes.code },
		{ "VmLib" },
		{ "VmPTE" },
		{ "VmSwap" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		writer_printf(w, "%s:\t%8lu kB\n", lines[i].label, lines[i].bytes >> 10);
}

static void status_signals(const struct task *t, struct writer *w)
{
	const struct process *p = t->process;

	writer_printf(w, "Threads:\t%u\nSigQ:\t%lu/%lu\n", thread_count(p),
		      user_holds(&t->container->users, t->cred->uid, HOLDING_SIGNALS),
		      task_rlimit(t, RLIMIT_SIGPENDING));
	writer_printf(w, "SigPnd:\t%016lx\nShdPnd:\t%016lx\nSigBlk:\t%016lx\n", t->signals.pending,
		      p->signals.pending, signal_mask(t));
	writer_printf(w, "SigIgn:\t%016lx\nSigCgt:\t%016lx\n", signals_ignored(p),
		      signals_caught(p));
}

static void status_security(const struct task *t, struct writer *w)
{
	const struct cred *c = t->cred;

	writer_printf(w, "CapInh:\t%016lx\nCapPrm:\t%016lx\nCapEff:\t%016lx\n", c->cap_inheritable,
		      c->cap_permitted, c->cap_effective);
	writer_printf(w, "CapBnd:\t%016lx\nCapAmb:\t%016lx\n", c->cap_bounding, c->cap_ambient);
	writer_printf(w, "NoNewPrivs:\t%d\nSeccomp:\t%d\nSeccomp_filters:\t%u\n", t->no_new_privs,
		      seccomp_mode(t), seccomp_filter_count(t));
}

static void status_placement(const struct task *t, struct writer *w)
{
	writer_text(w, "Cpus_allowed:\t");
	write_cpu_mask(w, t->container->cpu_count, t->sched.excluded_cpus);
	writer_text(w, "Cpus_allowed_list:\t");
	write_cpu_list(w, t->container->cpu_count, t->sched.excluded_cpus);
	writer_text(w, "Mems_allowed:\t00000000,00000001\nMems_allowed_list:\t0\n");
}

int show_status(const struct view *v, struct writer *w)
{
	struct figures f = figures_of(v);
	const struct task *t = v->task;
	const struct process *p = t->process;
	const struct task *tracer = ptrace_tracer(t);

	status_name(t, w);
	writer_printf(w, "Tgid:\t%d\nNgid:\t0\nPid:\t%d\nPPid:\t%d\nTracerPid:\t%d\n",
		      pid_nr(p->pid, v->pid_ns), pid_nr(t->pid, v->pid_ns), parent_nr(v),
		      tracer ? pid_nr(tracer->pid, v->pid_ns) : 0);
	status_ids(v, w);
	status_numbers(v, "NStgid", p->pid, w);
	status_numbers(v, "NSpid", t->pid, w);
	status_numbers(v, "NSpgid", group_of(p), w);
	status_numbers(v, "NSsid", session_of(p), w);
	writer_text(w, "Kthread:\t0\n");
	if (t->mm) {
		status_memory(&f, w);
		writer_printf(w, "CoreDumping:\t0\nTHP_enabled:\t%d\n", !p->thp_disabled);
	}
	status_signals(t, w);
	status_security(t, w);
	status_placement(t, w);
	writer_printf(w, "voluntary_ctxt_switches:\t%lu\nnonvoluntary_ctxt_switches:\t%lu\n",
		      f.usage.voluntary_switches, f.usage.forced_switches);
	return 0;
}

static void write_limit(struct writer *w, uint64_t limit)
{
	if (limit == RLIM_INFINITY)
		writer_printf(w, "%-20s ", "unlimited");
	else
		writer_printf(w, "%-20lu ", limit);
}

int show_limits(const struct view *v, struct writer *w)
{
	static const struct {
		char name[20], unit[12];
	} limits[RLIM_NLIMITS] = {
		{ "cpu time", "seconds" },     { "file size", "bytes" },
		{ "data size", "bytes" },      { "stack size", "bytes" },
		{ "core file size", "bytes" }, { "resident set", "bytes" },
		{ "processes", "processes" },  { "open files", "files" },
		{ "locked memory", "bytes" },  { "address space", "bytes" },
		{ "file locks", "locks" },     { "pending signals", "signals" },
		{ "msgqueue size", "bytes" },  { "nice priority" },
		{ "realtime priority" },       { "realtime timeout", "us" },
	};

	writer_printf(w, "%-25s %-20s %-20s %-10s\n", "Limit", "Soft Limit", "Hard Limit", "Units");
	for (int i = 0; i < RLIM_NLIMITS; i++) {
		writer_printf(w, "Max %-21s ", limits[i].name);
		write_limit(w, v->task->process->rlimits[i].soft);
		write_limit(w, v->task->process->rlimits[i].hard);
		writer_printf(w, "%-*s\n", limits[i].unit[0] ? 10 : 0, limits[i].unit);
	}
	return 0;
}
