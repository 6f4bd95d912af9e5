/* Signals: actions, masks, queues, frames and restarts. */
#include <elf.h>
#include <linux/futex.h>
#include <poll.h>
#include <setjmp.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <ucontext.h>

#include "test/syscalls/harness.h"

#define SS_AUTODISARM (1U << 31)

enum {
	SIGSET_SIZE = 8,
	STACK_PAGES = 16,
	ROUND_UP_MXCSR = 0x5f80,
	DEFAULT_MXCSR = 0x1f80,
};

static siginfo_t last_info;
static sigset_t mask_in_handler;
static stack_t stack_in_handler;
static char *volatile frame_in_handler;
static volatile pid_t handled_by;

static void set_action(int signal, void (*handler)(int, siginfo_t *, void *), int flags)
{
	OK(sigaction(signal,
		     &(struct sigaction){ .sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags },
		     NULL));
}

static void record(int signal, siginfo_t *info, void *context)
{
	last_info = *info;
	frame_in_handler = __builtin_frame_address(0);
	sigprocmask(SIG_BLOCK, NULL, &mask_in_handler);
	sigaltstack(NULL, &stack_in_handler);
	handled_by = gettid();
}

static sigset_t *only(int signal)
{
	static sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, signal);
	return &set;
}

static bool is_blocked(int signal)
{
	sigset_t mask;

	OK(sigprocmask(SIG_BLOCK, NULL, &mask));
	return sigismember(&mask, signal);
}

static void signal_me_when_asleep(int signal)
{
	pid_t child;

	SPAWN(child) {
		wait_for_state(getppid(), 'S');
		OK(kill(getppid(), signal));
	}
}

TEST(bad_arguments_are_refused)
{
	uint64_t action[4] = { 0 }, set = 0;

	FAILS(syscall(SYS_rt_sigaction, SIGKILL, action, NULL, SIGSET_SIZE), EINVAL);
	FAILS(syscall(SYS_rt_sigaction, 65, NULL, action, SIGSET_SIZE), EINVAL);
	FAILS(syscall(SYS_rt_sigaction, SIGINT, action, NULL, 4), EINVAL);
	FAILS(syscall(SYS_rt_sigaction, SIGINT, BAD_POINTER, NULL, SIGSET_SIZE), EFAULT);
	FAILS(syscall(SYS_rt_sigprocmask, 9, &set, NULL, SIGSET_SIZE), EINVAL);
	FAILS(syscall(SYS_rt_sigprocmask, SIG_BLOCK, BAD_POINTER, NULL, SIGSET_SIZE), EFAULT);
	FAILS(syscall(SYS_rt_sigpending, &set, 16), EINVAL);
	FAILS(kill(getpid(), 65), EINVAL);
	FAILS(kill(INT_MAX, 0), ESRCH);
	FAILS(kill(INT_MIN, 0), ESRCH);
	FAILS(syscall(SYS_tkill, 0, 0), EINVAL);
	FAILS(tgkill(1, gettid(), 0), ESRCH);
}

TEST(a_handler_learns_who_sent_the_signal)
{
	set_action(SIGUSR1, record, 0);
	OK(kill(getpid(), SIGUSR1));
	CHECK(last_info.si_code == SI_USER && last_info.si_pid == getpid() && !last_info.si_uid);
	CHECK(sigismember(&mask_in_handler, SIGUSR1) && !is_blocked(SIGUSR1));
	OK(syscall(SYS_tkill, gettid(), SIGUSR1));
	CHECK_EQ(last_info.si_code, SI_TKILL);
}

TEST(nodefer_and_resethand)
{
	DIES_OF(SIGUSR1) {
		set_action(SIGUSR1, record, SA_NODEFER | (int)SA_RESETHAND);
		raise(SIGUSR1);
		CHECK(handled_by && !sigismember(&mask_in_handler, SIGUSR1));
		raise(SIGUSR1);
	}
}

TEST(a_blocked_signal_waits_and_is_not_counted)
{
	sigset_t pending;

	count_signal(SIGUSR1, 0);
	for (int round = 1; round <= 200; round++) {
		block_signal(SIGUSR1);
		OK(kill(getpid(), SIGUSR1));
		OK(kill(getpid(), SIGUSR1));
		OK(sigpending(&pending));
		CHECK(sigismember(&pending, SIGUSR1));
		OK(sigprocmask(SIG_UNBLOCK, only(SIGUSR1), NULL));
		CHECK_EQ(signal_counts[SIGUSR1], round);
	}
	block_signal(SIGKILL);
	CHECK(!is_blocked(SIGKILL));
}

TEST(ignoring_a_signal_discards_it)
{
	sigset_t pending;

	block_signal(SIGUSR1);
	raise(SIGUSR1);
	signal(SIGUSR1, SIG_IGN);
	OK(sigpending(&pending));
	CHECK(!sigismember(&pending, SIGUSR1));
}

TEST(realtime_signals_queue_in_order)
{
	sigset_t all;
	siginfo_t info;

	sigfillset(&all);
	OK(sigprocmask(SIG_BLOCK, &all, NULL));
	OK(sigqueue(getpid(), SIGRTMIN + 1, (union sigval){ 2 }));
	OK(sigqueue(getpid(), SIGRTMIN + 1, (union sigval){ 3 }));
	OK(sigqueue(getpid(), SIGRTMIN, (union sigval){ 1 }));
	CHECK_EQ(pthread_sigqueue(pthread_self(), SIGRTMAX, (union sigval){ 0 }), 0);
	for (int i = 0; i < 4; i++) {
		OK(sigwaitinfo(&all, &info));
		CHECK(info.si_code == SI_QUEUE && info.si_value.sival_int == i);
	}
	FAILS(sigtimedwait(&all, &info, &(struct timespec){ 0, 1000 }), EAGAIN);
	FAILS(sigtimedwait(&all, &info, &(struct timespec){ 0, -1 }), EINVAL);
}

TEST(the_queue_has_a_limit)
{
	block_signal(SIGRTMIN);
	OK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){ 0, 0 }));
	FAILS(sigqueue(getpid(), SIGRTMIN, (union sigval){ 0 }), EAGAIN);
	OK(kill(getpid(), SIGRTMIN));
	CHECK_EQ(sigwaitinfo(only(SIGRTMIN), NULL), SIGRTMIN);
}

TEST(sending_needs_permission)
{
	siginfo_t info = { .si_code = SI_USER };

	EXITS_WITH(0) {
		FAILS(syscall(SYS_rt_sigqueueinfo, getppid(), SIGUSR1, &info), EPERM);
		become_user(NOBODY);
		FAILS(kill(getppid(), 0), EPERM);
		OK(kill(getppid(), SIGCONT));
	}
}

TEST(init_is_immune_to_what_it_does_not_handle)
{
	OK(kill(1, SIGKILL));
	OK(kill(1, SIGSTOP));
	sleep_ms(10);
	CHECK(!strstr(read_file("/proc/1/status"), "stopped"));
}

TEST(sigsuspend_restores_the_mask)
{
	set_action(SIGUSR1, record, SA_RESTART);
	block_signal(SIGUSR1);
	signal_me_when_asleep(SIGUSR1);
	FAILS(sigsuspend(only(SIGUSR2)), EINTR);
	CHECK(sigismember(&mask_in_handler, SIGUSR2));
	CHECK(is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
}

TEST(pause_ends_with_a_handler)
{
	count_signal(SIGUSR1, SA_RESTART);
	signal_me_when_asleep(SIGUSR1);
	FAILS(syscall(SYS_pause), EINTR);
	CHECK_EQ(signal_counts[SIGUSR1], 1);
}

TEST(sigtimedwait_wakes_for_its_signal_or_a_handler)
{
	block_signal(SIGUSR1);
	signal_me_when_asleep(SIGUSR1);
	CHECK_EQ(sigwaitinfo(only(SIGUSR1), NULL), SIGUSR1);
	count_signal(SIGUSR2, SA_RESTART);
	signal_me_when_asleep(SIGUSR2);
	FAILS(sigwaitinfo(only(SIGUSR1), NULL), EINTR);
}

static int wake_pipe[2];
static volatile int futex_word;

static void unblock_caller(int signal)
{
	write_text(wake_pipe[1], "x");
	futex_word = 1;
}

TEST(sa_restart_decides_whether_a_call_goes_on)
{
	char byte;

	OK(pipe(wake_pipe));
	count_signal(SIGUSR1, 0);
	signal_me_when_asleep(SIGUSR1);
	FAILS(read(wake_pipe[0], &byte, 1), EINTR);
	set_handler(SIGUSR1, unblock_caller, SA_RESTART);
	signal_me_when_asleep(SIGUSR1);
	CHECK_EQ(read(wake_pipe[0], &byte, 1), 1);
}

TEST(sa_restart_applies_to_a_private_futex)
{
	OK(pipe(wake_pipe));
	count_signal(SIGUSR1, 0);
	signal_me_when_asleep(SIGUSR1);
	FAILS(syscall(SYS_futex, &futex_word, FUTEX_WAIT_PRIVATE, 0, NULL), EINTR);
	set_handler(SIGUSR1, unblock_caller, SA_RESTART);
	signal_me_when_asleep(SIGUSR1);
	FAILS(syscall(SYS_futex, &futex_word, FUTEX_WAIT_PRIVATE, 0, NULL), EAGAIN);
}

static void *take_usr1(void *unused)
{
	OK(sigprocmask(SIG_UNBLOCK, only(SIGUSR1), NULL));
	while (!handled_by)
		continue;
	CHECK_EQ(handled_by, gettid());
	return NULL;
}

TEST(a_process_signal_finds_the_thread_that_takes_it)
{
	set_action(SIGUSR1, record, 0);
	block_signal(SIGUSR1);
	for (int delay = 0; delay < 3; delay++) {
		pthread_t thread = start_thread(take_usr1, NULL);

		sleep_ms(delay);
		OK(kill(getpid(), SIGUSR1));
		join_thread(thread);
		handled_by = 0;
	}
}

static stack_t use_altstack(unsigned flags)
{
	stack_t stack = { map_pages(STACK_PAGES), (int)flags, STACK_PAGES * PAGE };

	OK(sigaltstack(&stack, NULL));
	return stack;
}

TEST(a_handler_can_run_on_the_alternate_stack)
{
	stack_t stack = use_altstack(0);

	FAILS(syscall(SYS_sigaltstack, &(stack_t){ stack.ss_sp, 0, 100 }, NULL), ENOMEM);
	FAILS(sigaltstack(&(stack_t){ stack.ss_sp, 8, stack.ss_size }, NULL), EINVAL);
	set_action(SIGUSR1, record, SA_ONSTACK);
	raise(SIGUSR1);
	CHECK((size_t)(frame_in_handler - (char *)stack.ss_sp) < stack.ss_size);
	CHECK_EQ((uintptr_t)frame_in_handler % 16, 0);
	CHECK_EQ(stack_in_handler.ss_flags, SS_ONSTACK);
}

TEST(autodisarm_lasts_for_the_handler)
{
	stack_t stack = use_altstack(SS_AUTODISARM), after;

	set_action(SIGUSR1, record, SA_ONSTACK);
	raise(SIGUSR1);
	CHECK_EQ(stack_in_handler.ss_flags, SS_DISABLE);
	OK(sigaltstack(NULL, &after));
	CHECK(after.ss_sp == stack.ss_sp && after.ss_flags == stack.ss_flags);
}

static sigjmp_buf escape;

static void record_and_escape(int signal, siginfo_t *info, void *context)
{
	last_info = *info;
	siglongjmp(escape, 1);
}

#define CHECK_FAULTS(statement, signal, code)                                                      \
	do {                                                                                       \
		set_action(signal, record_and_escape, SA_ONSTACK);                                 \
		if (!sigsetjmp(escape, 1)) {                                                       \
			statement;                                                                 \
			FAIL("no fault");                                                          \
		}                                                                                  \
		CHECK(last_info.si_signo == (signal) && last_info.si_code == (code));              \
	} while (0)

TEST(faults_tell_their_cause)
{
	static char *volatile address = BAD_POINTER;

	CHECK_FAULTS(*address = 1, SIGSEGV, SEGV_MAPERR);
	CHECK(last_info.si_addr == BAD_POINTER);
	address = (char *)map_pages(1) + PAGE;
	CHECK_FAULTS(*address = 1, SIGSEGV, SEGV_ACCERR);
	CHECK_FAULTS(__asm__ volatile("ud2"), SIGILL, ILL_ILLOPN);
	CHECK_FAULTS(__asm__ volatile("int3"), SIGTRAP, SI_KERNEL);
	CHECK_FAULTS(__asm__ volatile("xor %%ecx, %%ecx; div %%ecx" ::
					      : "eax", "ecx", "edx"),
		     SIGFPE, FPE_INTDIV);
}

TEST(a_fault_cannot_be_blocked_or_ignored)
{
	DIES_OF(SIGILL) {
		count_signal(SIGILL, 0);
		block_signal(SIGILL);
		__builtin_trap();
	}
	DIES_OF(SIGILL) {
		signal(SIGILL, SIG_IGN);
		__builtin_trap();
	}
}

TEST(a_broken_stack_is_fatal_without_an_alternate_one)
{
	DIES_OF(SIGSEGV) {
		count_signal(SIGILL, 0);
		__asm__ volatile("mov $4096, %rsp; ud2");
	}
	DIES_OF(SIGSEGV)
		__asm__ volatile("mov $4096, %%rsp; syscall" : : "a"(SYS_rt_sigreturn));
	use_altstack(0);
	CHECK_FAULTS(__asm__ volatile("mov $4096, %rsp; push %rax"), SIGSEGV, SEGV_MAPERR);
}

static void edit_registers(int signal, siginfo_t *info, void *context)
{
	mcontext_t *saved = &((ucontext_t *)context)->uc_mcontext;

	CHECK_EQ(__builtin_ia32_stmxcsr(), DEFAULT_MXCSR);
	CHECK_EQ(saved->fpregs->mxcsr, ROUND_UP_MXCSR);
	saved->gregs[REG_RIP] += 2;
	saved->gregs[REG_RBX] += 1;
	saved->fpregs->_xmm[7].element[0] += 2;
}

TEST(a_handler_can_edit_the_registers)
{
	int general = 10, vector = 20;

	set_action(SIGILL, edit_registers, 0);
	__builtin_ia32_ldmxcsr(ROUND_UP_MXCSR);
	__asm__ volatile("movd %1, %%xmm7; ud2; movd %%xmm7, %1"
			 : "+b"(general), "+r"(vector)::"xmm7");
	CHECK(general == 11 && vector == 22);
	CHECK_EQ(__builtin_ia32_stmxcsr(), ROUND_UP_MXCSR);
}

static void clobber_vectors(int signal)
{
	__asm__ volatile("vzeroall");
}

TEST(wide_vectors_survive_a_handler)
{
	char before[32], after[32];
	long nr = SYS_kill;

	if (!__builtin_cpu_supports("avx"))
		SKIP("the processor has no AVX");
	memset(before, 0x5a, sizeof(before));
	set_handler(SIGUSR1, clobber_vectors, 0);
	__asm__ volatile("vmovdqu %2, %%ymm9; syscall; vmovdqu %%ymm9, %0"
			 : "=m"(after), "+a"(nr)
			 : "m"(before), "D"(getpid()), "S"(SIGUSR1)
			 : "rcx", "r11", "xmm9");
	CHECK_MEM(after, before, sizeof(before));
}

/* Whether the core file holds this text at its address. */
static bool core_holds(int core, const char *text)
{
	char found[32] = "";
	Elf64_Ehdr header;
	Elf64_Phdr segment;

	OK(pread(core, &header, sizeof(header), 0));
	CHECK_EQ(header.e_type, ET_CORE);
	for (size_t i = 0; i < header.e_phnum; i++) {
		OK(pread(core, &segment, sizeof(segment), header.e_phoff + i * sizeof(segment)));
		uint64_t within = (uintptr_t)text - segment.p_vaddr;

		if (segment.p_type == PT_LOAD && within < segment.p_filesz)
			OK(pread(core, found, sizeof(found) - 1, segment.p_offset + within));
	}
	return !strcmp(found, text);
}

static int status_of_crash(rlim_t limit)
{
	pid_t child;
	int status;

	SPAWN(child) {
		OK(setrlimit(RLIMIT_CORE, &(struct rlimit){ limit, limit }));
		abort();
	}
	OK(waitpid(child, &status, 0));
	return status;
}

TEST(a_crash_leaves_a_core_if_the_limit_allows)
{
	char *text = format("the last words of %d", getpid());
	struct rlimit limit;

	OK(getrlimit(RLIMIT_CORE, &limit));
	if (limit.rlim_max < MIB(64) ||
	    strcmp(read_file("/proc/sys/kernel/core_pattern"), "core\n"))
		SKIP("the host does not write plain core files");
	CHECK_EQ(status_of_crash(0), SIGABRT);
	FAILS(access("core", F_OK), ENOENT);
	CHECK_EQ(status_of_crash(MIB(64)), SIGABRT | WCOREFLAG);
	CHECK(core_holds(OK(open("core", O_RDONLY)), text));
}

HELPER(check_inherited)
{
	CHECK(signal(SIGUSR1, SIG_DFL) == SIG_DFL && signal(SIGUSR2, SIG_DFL) == SIG_IGN);
	CHECK_EQ(sigwaitinfo(only(SIGTERM), NULL), SIGTERM);
	CHECK(is_blocked(SIGTERM));
}

TEST(exec_resets_handlers_and_keeps_the_rest)
{
	EXITS_WITH(0) {
		count_signal(SIGUSR1, 0);
		signal(SIGUSR2, SIG_IGN);
		block_signal(SIGTERM);
		raise(SIGTERM);
		exec_helper("check_inherited", NULL);
	}
}

TEST(signalfd_reads_pending_signals)
{
	int fd = OK(signalfd(-1, only(SIGRTMIN), SFD_NONBLOCK | SFD_CLOEXEC));
	struct signalfd_siginfo infos[3];

	block_signal(SIGRTMIN);
	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	FAILS(read(fd, infos, sizeof(infos)), EAGAIN);
	FAILS(read(fd, infos, 1), EINVAL);
	OK(sigqueue(getpid(), SIGRTMIN, (union sigval){ 5 }));
	OK(kill(getpid(), SIGRTMIN));
	CHECK_EQ(read(fd, infos, sizeof(infos)), 2 * sizeof(*infos));
	CHECK(infos[0].ssi_int == 5 && infos[0].ssi_code == SI_QUEUE);
	CHECK_EQ(infos[1].ssi_pid, getpid());
	FAILS(signalfd(create_file("file", ""), only(SIGINT), 0), EINVAL);
	FAILS(signalfd(-1, only(SIGINT), 1), EINVAL);
}

TEST(signalfd_wakes_a_poll_and_can_change_its_set)
{
	int fd = (int)OK(syscall(SYS_signalfd, -1, only(SIGINT), SIGSET_SIZE));
	struct signalfd_siginfo info;
	pid_t child;

	block_signal(SIGCHLD);
	CHECK_EQ(signalfd(fd, only(SIGCHLD), 0), fd);
	SPAWN(child) {
		wait_for_state(getppid(), 'S');
		_exit(8);
	}
	CHECK_EQ(poll(&(struct pollfd){ fd, POLLIN }, 1, -1), 1);
	CHECK_EQ(read(fd, &info, sizeof(info)), sizeof(info));
	CHECK(info.ssi_code == CLD_EXITED && info.ssi_status == 8 && (pid_t)info.ssi_pid == child);
}
