#include "sentry/kernel/seccomp.h"

#include <linux/audit.h>
#include <sys/syscall.h>

#include "lib/log.h"
#include "sentry/kernel/copy.h"
#include "sentry/kernel/memory.h"
#include "sentry/kernel/ptrace.h"
#include "sentry/kernel/run.h"
#include "sentry/kernel/seccomp_listener.h"
#include "sentry/kernel/seccomp_private.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/fdtable.h"

enum {
	CHAIN_MAX_INSTRUCTIONS = 32768,
	FILTER_OVERHEAD = 4, /* instructions, for each filter but the newest */
	ERRNO_MAX = 4095,
	SI_SECCOMP = 1,
	FILTER_FLAGS = SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_LOG |
		       SECCOMP_FILTER_FLAG_SPEC_ALLOW | SECCOMP_FILTER_FLAG_TSYNC_ESRCH |
		       SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
};

struct abi_sock_fprog {
	uint16_t count, pad[3];
	uint64_t program;
};

struct verdict {
	uint32_t action, data;
	bool logs;
	/* Lasts as long as the task, whose chain only grows. */
	struct seccomp_listener *listener;
};

struct seccomp *seccomp_get(struct seccomp *s)
{
	if (s)
		ref_get(&s->ref);
	return s;
}

void seccomp_put(struct seccomp *s)
{
	while (s && ref_put(&s->ref)) {
		struct seccomp *older = s->older;

		if (s->listener)
			listener_orphan(s->listener);
		heap_free(s);
		s = older;
	}
}

int seccomp_mode(const struct task *t)
{
	if (!t->seccomp)
		return SECCOMP_MODE_DISABLED;
	return t->seccomp->strict ? SECCOMP_MODE_STRICT : SECCOMP_MODE_FILTER;
}

unsigned seccomp_filter_count(const struct task *t)
{
	return seccomp_mode(t) == SECCOMP_MODE_FILTER ? t->seccomp->depth : 0;
}

static bool is_always_allowed(const struct seccomp *s, uint64_t nr)
{
	return nr < REMEMBERED_CALLS && s->always_allowed[nr % REMEMBERED_CALLS];
}

/* The most severe action wins, and among equals the newest filter's. */
static struct verdict judge(struct seccomp *newest, const struct seccomp_data *call)
{
	struct verdict worst = { SECCOMP_RET_ALLOW };
	bool varies = false;

	for (const struct seccomp *s = newest; s; s = s->older) {
		uint32_t result = bpf_run(s->program, call, &varies);
		uint32_t action = result & SECCOMP_RET_ACTION_FULL;

		if ((int32_t)action < (int32_t)worst.action)
			worst = (struct verdict){ action, result & SECCOMP_RET_DATA, s->logs,
						  s->listener };
	}
	if (worst.action == SECCOMP_RET_ALLOW && !varies && (uint32_t)call->nr < REMEMBERED_CALLS)
		newest->always_allowed[call->nr] = true;
	return worst;
}

static const struct {
	int nr;
	uint32_t shortcut;
} shortcuts[] = {
	{ SYS_getpid, SHORTCUT_IDS },        { SYS_gettid, SHORTCUT_IDS },
	{ SYS_getuid, SHORTCUT_IDS },        { SYS_geteuid, SHORTCUT_IDS },
	{ SYS_getgid, SHORTCUT_IDS },        { SYS_getegid, SHORTCUT_IDS },
	{ SYS_sched_yield, SHORTCUT_YIELD }, { SYS_rt_sigprocmask, SHORTCUT_SIGMASK },
	{ SYS_futex, SHORTCUT_FUTEX },       { SYS_clock_gettime, SHORTCUT_CLOCKS },
	{ SYS_mmap, SHORTCUT_MEMORY },       { SYS_munmap, SHORTCUT_MEMORY },
	{ SYS_mprotect, SHORTCUT_MEMORY },   { SYS_madvise, SHORTCUT_MEMORY },
};

uint32_t shortcut_of_call(int nr)
{
	for (size_t i = 0; i < ARRAY_SIZE(shortcuts); i++) {
		if (shortcuts[i].nr == nr)
			return shortcuts[i].shortcut;
	}
	return 0;
}

static uint32_t shortcuts_to_deny(struct seccomp *s)
{
	uint32_t denied = 0;

	for (size_t i = 0; i < ARRAY_SIZE(shortcuts); i++) {
		judge(s, &(struct seccomp_data){ shortcuts[i].nr, AUDIT_ARCH_X86_64 });
		denied |= s->always_allowed[shortcuts[i].nr] ? 0 : shortcuts[i].shortcut;
	}
	return denied;
}

static void give(struct task *t, struct seccomp *s, uint32_t shortcuts_denied)
{
	SCOPED(seccomp) struct seccomp *replaced = t->seccomp;

	t->seccomp = seccomp_get(s);
	task_deny_shortcuts(t, shortcuts_denied);
}

void seccomp_attach(struct task *t, struct seccomp *s)
{
	give(t, s, shortcuts_to_deny(s));
}

/* Before a filter is linked to the older ones, which may change meanwhile. Yields. */
static int prepare_for(struct task *t, struct seccomp *s)
{
	bool judges_memory = shortcuts_to_deny(s) & SHORTCUT_MEMORY;

	memset(s->always_allowed, 0, sizeof(s->always_allowed));
	return judges_memory ? memory_confine(t, t) : 0;
}

int seccomp_create(const struct sock_filter *program, size_t count, struct seccomp **ret)
{
	TRY(count && count <= BPF_MAXINSNS ? bpf_check(program, count) : -EINVAL);
	struct seccomp *s = heap_alloc(sizeof(*s) + count * sizeof(*program));

	if (!s)
		return -ENOMEM;
	ref_init(&s->ref);
	s->depth = 1;
	s->count = s->instructions = count;
	memcpy(s->program, program, count * sizeof(*program));
	*ret = s;
	return 0;
}

int seccomp_set_strict(struct task *t)
{
	static const struct sock_filter program[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_read, 4, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_THREAD),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	SCOPED(seccomp) struct seccomp *s = NULL;

	TRY(t->seccomp ? -EINVAL : seccomp_create(program, ARRAY_SIZE(program), &s));
	TRY(prepare_for(t, s));
	if (t->seccomp) /* another thread has given it one meanwhile */
		return -EINVAL;
	s->strict = true;
	seccomp_attach(t, s);
	return 0;
}

static int filter_in(struct task *t, gptr address, struct seccomp **ret)
{
	struct abi_sock_fprog header;

	TRY(COPY_IN(t, &header, address));
	if (!header.count || header.count > BPF_MAXINSNS)
		return -EINVAL;
	if (!t->no_new_privs && !cred_ns_capable(t->cred, t->cred->user_ns, CAP_SYS_ADMIN))
		return -EACCES;
	if (!header.program)
		return -EINVAL;
	SCOPED(heap) struct sock_filter *program = heap_array(header.count, sizeof(*program));

	if (!program)
		return -ENOMEM;
	TRY(copy_in(t, program, GPTR(header.program), header.count * sizeof(*program)));
	return seccomp_create(program, header.count, ret);
}

int seccomp_extend(struct seccomp *s, struct seccomp *older)
{
	if (!older)
		return 0;
	s->instructions += older->instructions + FILTER_OVERHEAD;
	s->depth += older->depth;
	s->older = seccomp_get(older);
	return s->instructions > CHAIN_MAX_INSTRUCTIONS ? -ENOMEM : 0;
}

static bool chain_contains(const struct seccomp *chain, const struct seccomp *s)
{
	while (chain && chain != s)
		chain = chain->older;
	return chain == s;
}

/* Gives the filter to every thread, or returns the id of one whose own chain has branched off. */
static long synchronise(struct task *t, struct seccomp *s, unsigned flags)
{
	uint32_t denied = shortcuts_to_deny(s);
	struct task *other;

	TAILQ_FOREACH(other, &t->process->tasks, in_process) {
		if (other->state == TASK_ALIVE && !chain_contains(s, other->seccomp))
			return flags & SECCOMP_FILTER_FLAG_TSYNC_ESRCH ? -ESRCH
								       : task_sees(t, other->pid);
	}
	TAILQ_FOREACH(other, &t->process->tasks, in_process) {
		if (other->state != TASK_ALIVE)
			continue;
		other->no_new_privs |= t->no_new_privs;
		give(other, s, denied);
	}
	return 0;
}

static long install(struct task *t, struct seccomp *s, unsigned flags)
{
	for (const struct seccomp *older = t->seccomp; older && s->listener; older = older->older) {
		if (older->listener && listener_is_open(older->listener))
			return -EBUSY;
	}
	s->logs = flags & SECCOMP_FILTER_FLAG_LOG;
	TRY(seccomp_extend(s, t->seccomp));
	if (flags & SECCOMP_FILTER_FLAG_TSYNC)
		return synchronise(t, s, flags);
	seccomp_attach(t, s);
	return 0;
}

static long install_with_listener(struct task *t, struct seccomp *s, unsigned flags)
{
	SCOPED(file) struct file *file = NULL;

	TRY(listener_create(flags & SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &s->listener, &file));
	int fd = TRY(fd_reserve(t->files, 0, task_rlimit(t, RLIMIT_NOFILE)));
	long result = install(t, s, flags);

	if (result < 0)
		fd_unreserve(t->files, fd);
	else
		fd_install(t->files, fd, file, true);
	return result ?: fd;
}

long seccomp_set_filter(struct task *t, unsigned flags, gptr program)
{
	bool listens = flags & SECCOMP_FILTER_FLAG_NEW_LISTENER;
	bool names_thread =
		(flags & SECCOMP_FILTER_FLAG_TSYNC) && !(flags & SECCOMP_FILTER_FLAG_TSYNC_ESRCH);
	SCOPED(seccomp) struct seccomp *s = NULL;

	/* A thread's id could not be told from a descriptor. */
	if ((flags & ~(unsigned)FILTER_FLAGS) || (listens && names_thread))
		return -EINVAL;
	if (!listens && (flags & SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV))
		return -EINVAL;
	TRY(filter_in(t, program, &s));
	TRY(prepare_for(t, s));
	return listens ? install_with_listener(t, s, flags) : install(t, s, flags);
}

long seccomp_prctl_set(struct task *t, uint64_t mode, gptr program)
{
	if (mode == SECCOMP_MODE_STRICT)
		return seccomp_set_strict(t);
	return mode == SECCOMP_MODE_FILTER ? seccomp_set_filter(t, 0, program) : -EINVAL;
}

static long raise_trap(struct task *t, const struct seccomp_data *call, uint32_t data)
{
	struct abi_siginfo info = { SIGSYS, (int32_t)data, SI_SECCOMP,
				    .call = { call->instruction_pointer, call->nr, call->arch } };

	signal_force(t, &info);
	return task_literal_result(t, call->nr);
}

static long kill_caller(struct task *t, uint32_t action)
{
	int signal = t->seccomp->strict ? SIGKILL : SIGSYS;

	if (action == SECCOMP_RET_KILL_THREAD && t->process->live_count > 1)
		task_exit(t, signal);
	else
		signal_force_fatal(t, signal);
	return -ENOSYS;
}

static struct seccomp_data describe_call(struct task *t, const struct sys_args *call)
{
	struct seccomp_data data = { (int)call->nr, AUDIT_ARCH_X86_64,
				     context_regs(t->context)->rip };

	memcpy(data.args, call->arg, sizeof(data.args));
	return data;
}

static long ask_supervisor(struct task *t, struct seccomp_listener *l,
			   const struct seccomp_data *data)
{
	struct seccomp_notif_resp answer;

	TRY(listener_ask(l, t, data, &answer));
	if (answer.flags & SECCOMP_USER_NOTIF_FLAG_CONTINUE)
		return t->container->dispatch(t, &t->call);
	return task_literal_result(t, answer.error ?: answer.val);
}

static long enforce(struct task *t, struct verdict verdict, const struct seccomp_data *data)
{
	if (verdict.logs || verdict.action == SECCOMP_RET_LOG)
		log_guest_event("seccomp: %s made call %d: action %#x", t->comm, data->nr,
				verdict.action);
	switch (verdict.action) {
	case SECCOMP_RET_ALLOW:
	case SECCOMP_RET_LOG:
		return t->container->dispatch(t, &t->call);
	case SECCOMP_RET_ERRNO:
		return task_literal_result(t, -(int64_t)MIN(verdict.data, (uint32_t)ERRNO_MAX));
	case SECCOMP_RET_TRAP:
		return raise_trap(t, data, verdict.data);
	case SECCOMP_RET_USER_NOTIF:
		return verdict.listener ? ask_supervisor(t, verdict.listener, data) : -ENOSYS;
	case SECCOMP_RET_TRACE:
		return -ENOSYS;
	default:
		return kill_caller(t, verdict.action);
	}
}

/* The call that a tracer leaves is judged afresh, so no tracer gets round a filter. */
long seccomp_after_tracer(struct task *t)
{
	struct seccomp_data data = describe_call(t, &t->call);

	if (data.nr < 0 || t->killed)
		return task_literal_result(t, (int64_t)context_regs(t->context)->rax);
	struct verdict verdict = judge(t->seccomp, &data);

	if (verdict.action == SECCOMP_RET_TRACE)
		verdict.action = SECCOMP_RET_ALLOW;
	return enforce(t, verdict, &data);
}

long seccomp_dispatch(struct task *t, const struct sys_args *call)
{
	if (is_always_allowed(t->seccomp, call->nr))
		return t->container->dispatch(t, call);
	struct seccomp_data data = describe_call(t, call);
	struct verdict verdict = judge(t->seccomp, &data);

	if (verdict.action == SECCOMP_RET_TRACE && ptrace_seccomp_stop(t, (uint16_t)verdict.data))
		return seccomp_after_tracer(t);
	return enforce(t, verdict, &data);
}
