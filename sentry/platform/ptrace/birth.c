/* The template, forks and threads. Each newborn parks itself until its driver attaches. */
#include <linux/filter.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sentry/host/process.h"
#include "sentry/host/thread.h"
#include "sentry/host/tracer.h"
#include "sentry/platform/ptrace/tracee.h"
#include "sentry/platform/template.h"
#include "sentry/sync/heap.h"

extern const struct sock_fprog tracee_filter;

static unsigned births_under_way;

void tracee_free(struct tracee *t)
{
	heap_free(t->fpu_block);
	heap_free(t);
}

DEFINE_DROP(tracee, tracee_free)

static struct tracee *tracee_create(void)
{
	SCOPED(tracee) struct tracee *t = NEW(struct tracee);

	if (!t || !(t->fpu_block = heap_buffer(sizeof(*t->fpu) + _Alignof(struct fpu_state))))
		return NULL;
	t->fpu = (struct fpu_state *)ALIGN_UP((uintptr_t)t->fpu_block, _Alignof(struct fpu_state));
	t->context.page = &t->page;
	return MOVE(t);
}

static struct stub *stub_in_new_space(void)
{
	struct traced_space *traced = NEW(struct traced_space);

	if (!traced)
		return NULL;
	SCOPED(space) struct space *space = &traced->space;

	space_init(space);
	return stub_create(space);
}

static int set_signals(void)
{
	sigset_t blocked;

	/* A tracer sees an ignored signal, and a late one cannot kill a parked thread. */
	if (signal(SIGNAL_INTERRUPT, SIG_IGN) == SIG_ERR)
		return -errno;
	sigfillset(&blocked);
	sigdelset(&blocked, SIGNAL_INTERRUPT);
	return (int)errno_result(sigprocmask(SIG_SETMASK, &blocked, NULL));
}

static int seal_template(void)
{
	return (int)errno_result(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &tracee_filter));
}

static void become_template(void *unused, int error)
{
	error = error ?: set_signals();
	if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
		__asm__ volatile("int3" : : "a"((long)(error ? error : seal_template())));
}

static int unmap(struct tracee *t, uint64_t start, uint64_t end)
{
	return (int)tracee_run_routine(t, traced_table()->call,
				       &(struct sys_args){ SYS_munmap, { start, end - start } });
}

static int empty_template(struct tracee *t)
{
	if (host_trace_wait(t->context.tid) != SIGTRAP)
		return -EPERM;
	TRY(host_trace_get_regs(t->context.tid, &t->stopped));
	TRY((int)t->stopped.rax);
	t->stopped = (struct regs){ 0 };
	fpu_reset(t->fpu);
	t->attached = t->fpu_changed = t->context.is_template = true;
	TRY(unmap(t, 0, STUB_BASE));
	TRY(unmap(t, STUB_END, USER_SPACE_END));
	tracee_park(t);
	return t->context.stub->killed ? -ESRCH : 0;
}

int tracee_start_template(struct context **ret)
{
	SCOPED(stub) struct stub *stub = stub_in_new_space();
	SCOPED(tracee) struct tracee *t = tracee_create();

	if (!stub || !t)
		return -ENOMEM;
	stub_register(stub, TRY(template_start(become_template, NULL)));
	context_attach(&t->context, stub, stub->pid);
	*ret = &MOVE(t)->context;
	TRY(empty_template(tracee_of(*ret)));
	/* For its first thread the C library installs a handler, which our filter will not allow.
	 */
	TRY(host_thread_probe());
	return 0;
}

/* Any of them may have made it. A stray is parked, so it can wait. */
bool tracee_awaits(pid_t pid)
{
	return births_under_way;
}

static pid_t clone_on_host(struct tracee *parent, enum clone_kind kind)
{
	static const uint64_t flags[] = {
		[CLONE_KIND_THREAD] =
			CLONE_VM | CLONE_THREAD | CLONE_SIGHAND | CLONE_FS | CLONE_FILES,
		[CLONE_KIND_SHARED] = CLONE_VM | CLONE_PARENT | CLONE_FILES | SIGCHLD,
		[CLONE_KIND_FORK] = CLONE_PARENT | CLONE_FILES | SIGCHLD,
	};

	strays_note_clone();
	births_under_way++;
	pid_t tid = (pid_t)tracee_run_routine(parent, traced_table()->clone,
					      &(struct sys_args){ SYS_clone, { flags[kind] } });

	births_under_way--;
	if (kind == CLONE_KIND_FORK)
		tracee_forget_pages(&parent->context);
	if (parent->context.is_template)
		tracee_park(parent); /* the next fork may be another thread's */
	if (kind == CLONE_KIND_THREAD)
		return tid;
	if (tid == -ESRCH)
		strays_suspect();
	return tid < 0 || host_is_child(tid) ? tid : -EAGAIN;
}

int tracee_clone(struct context *parent, enum clone_kind kind, struct context **ret)
{
	SCOPED(tracee) struct tracee *child = tracee_create();
	SCOPED(stub)
	struct stub *stub = kind == CLONE_KIND_THREAD   ? stub_get(parent->stub)
			    : kind == CLONE_KIND_SHARED ? stub_create(parent->stub->space)
							: stub_in_new_space();

	if (!child || !stub)
		return -ENOMEM;
	pid_t tid = TRY(clone_on_host(tracee_of(parent), kind));

	if (kind != CLONE_KIND_THREAD)
		stub_register(stub, tid);
	context_attach(&child->context, stub, tid);
	if (kind == CLONE_KIND_FORK)
		traced_space_of(&child->context)->has_parents_shuttle =
			traced_space_of(parent)->has_shuttle ||
			traced_space_of(parent)->has_parents_shuttle;
	*ret = &MOVE(child)->context;
	return 0;
}
