#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <ucontext.h>

#include "test/syscalls/harness.h"

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ALLOW RETURN(SECCOMP_RET_ALLOW)
#define ONLY_FOR(number) LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 1, 0), ALLOW

#define INSTALL(flags, ...)                                                                        \
	install(flags, (struct sock_filter[]){ __VA_ARGS__ },                                      \
		sizeof((struct sock_filter[]){ __VA_ARGS__ }) / sizeof(struct sock_filter))

static long install(unsigned flags, struct sock_filter *program, size_t count)
{
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
		       &(struct sock_fprog){ count, program });
}

static void on_call(int nr, uint32_t action)
{
	OK(INSTALL(0, ONLY_FOR(nr), RETURN(action)));
}

TEST(bad_requests_are_refused)
{
	struct sock_filter allow = ALLOW;

	FAILS(syscall(SYS_seccomp, 99, 0, NULL), EINVAL);
	FAILS(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL), EINVAL);
	FAILS(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 0, &allow), EINVAL);
	FAILS(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 1 << 20, NULL), EINVAL);
	FAILS(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL), EFAULT);
	FAILS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 1, &allow }),
	      EACCES);
	FAILS(prctl(PR_SET_SECCOMP, 3, NULL), EINVAL);
	FAILS(install(0, &allow, 0), EINVAL);
	FAILS(install(0, &allow, BPF_MAXINSNS + 1), EINVAL);
	FAILS(install(0, BAD_POINTER, 1), EFAULT);
	CHECK_EQ(prctl(PR_GET_SECCOMP), SECCOMP_MODE_DISABLED);
}

TEST(bad_programs_are_refused)
{
	FAILS(INSTALL(0, LOAD(nr)), EINVAL);
	FAILS(INSTALL(0, BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 64), ALLOW), EINVAL);
	FAILS(INSTALL(0, BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 2), ALLOW), EINVAL);
	FAILS(INSTALL(0, BPF_STMT(BPF_LD | BPF_H | BPF_ABS, 0), ALLOW), EINVAL);
	FAILS(INSTALL(0, BPF_STMT(BPF_JMP | BPF_JA, 1), ALLOW), EINVAL);
	FAILS(INSTALL(0, BPF_STMT(BPF_JMP | BPF_JA, -1), ALLOW), EINVAL);
	FAILS(INSTALL(0, BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1), ALLOW), EINVAL);
	FAILS(INSTALL(0, BPF_STMT(BPF_ALU | BPF_DIV | BPF_K, 0), ALLOW), EINVAL);
	FAILS(INSTALL(0, BPF_STMT(BPF_ALU | BPF_MOD | BPF_K, 3), ALLOW), EINVAL);
	FAILS(INSTALL(0, BPF_STMT(BPF_ALU | BPF_LSH | BPF_K, 32), ALLOW), EINVAL);
	FAILS(INSTALL(0, BPF_STMT(BPF_ST, BPF_MEMWORDS), ALLOW), EINVAL);
	FAILS(INSTALL(0, BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1), BPF_STMT(BPF_ST, 3),
		      BPF_STMT(BPF_LD | BPF_MEM, 3), ALLOW),
	      EINVAL);
}

TEST(actions_can_be_asked_about)
{
	OK(syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0,
		   &(uint32_t){ SECCOMP_RET_KILL_PROCESS }));
	FAILS(syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &(uint32_t){ 12345 }), EOPNOTSUPP);
	FAILS(syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, BAD_POINTER), EFAULT);
}

TEST(strict_mode_allows_four_calls)
{
	int ends[2];

	OK(pipe(ends));
	EXITS_WITH(7) {
		OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
		syscall(SYS_exit, write(ends[1], "allowed", 7));
	}
	DIES_OF(SIGKILL) {
		OK(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 0, NULL));
		syscall(SYS_getpid);
		syscall(SYS_exit, 0);
	}
	OK(INSTALL(0, ALLOW));
	FAILS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT), EINVAL);
}

TEST(a_filter_computes_with_the_arguments)
{
	OK(INSTALL(0, ONLY_FOR(SYS_getppid), LOAD(args[1]), BPF_STMT(BPF_ST, 5), LOAD(args[0]),
		   BPF_STMT(BPF_LDX | BPF_MEM, 5), BPF_STMT(BPF_ALU | BPF_DIV | BPF_X, 0),
		   BPF_STMT(BPF_MISC | BPF_TAX, 0), BPF_STMT(BPF_LD | BPF_W | BPF_LEN, 0),
		   BPF_STMT(BPF_ALU | BPF_SUB | BPF_X, 0), BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 1),
		   BPF_STMT(BPF_ALU | BPF_OR | BPF_K, SECCOMP_RET_ERRNO),
		   BPF_STMT(BPF_RET | BPF_A, 0)));
	FAILS(syscall(SYS_getppid, 40, 2), (64 - 40 / 2) / 2);
	CHECK_EQ(syscall(SYS_getppid, 64, 1), 0);
	DIES_OF(SIGSYS) {
		syscall(SYS_getppid, 1, 0);
	}
}

TEST(an_allowed_argument_does_not_allow_the_next)
{
	OK(INSTALL(0, ONLY_FOR(SYS_getppid), LOAD(args[0]),
		   BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 1, 1, 0), ALLOW,
		   RETURN(SECCOMP_RET_ERRNO | EIO)));
	OK(syscall(SYS_getppid, 0));
	FAILS(syscall(SYS_getppid, 1), EIO);
}

TEST(any_errno_is_returned_as_it_is)
{
	on_call(SYS_getppid, SECCOMP_RET_ERRNO | 512);
	FAILS(syscall(SYS_getppid), 512);
	on_call(SYS_getppid, SECCOMP_RET_ERRNO | 5000);
	FAILS(syscall(SYS_getppid), 4095);
}

TEST(the_cheapest_calls_are_filtered_too)
{
	static const int calls[] = { SYS_getpid, SYS_geteuid,        SYS_sched_yield,
				     SYS_futex,  SYS_rt_sigprocmask, SYS_clock_gettime };
	uint32_t word;

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		for (int n = 0; n < 1000; n++)
			syscall(calls[i], &word, FUTEX_WAKE_PRIVATE, 0, 0);
		on_call(calls[i], SECCOMP_RET_ERRNO | EXDEV);
		FAILS(syscall(calls[i], &word, FUTEX_WAKE_PRIVATE, 0, 0), EXDEV);
	}
}

TEST(the_severest_action_wins)
{
	on_call(SYS_getppid, SECCOMP_RET_LOG);
	OK(syscall(SYS_getppid));
	on_call(SYS_getppid, SECCOMP_RET_TRACE);
	FAILS(syscall(SYS_getppid), ENOSYS);
	on_call(SYS_getppid, SECCOMP_RET_ERRNO | EIO);
	on_call(SYS_getppid, SECCOMP_RET_LOG);
	FAILS(syscall(SYS_getppid), EIO);
	CHECK_EQ(prctl(PR_GET_SECCOMP), SECCOMP_MODE_FILTER);
	CHECK_CONTAINS(read_file("/proc/self/status"), "Seccomp:\t2\nSeccomp_filters:\t4\n");
}

static void emulate(int signal, siginfo_t *info, void *context)
{
	greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;

	CHECK_EQ(info->si_code, 1);
	CHECK_EQ(info->si_errno, 77);
	CHECK_EQ(info->si_syscall, SYS_getppid);
	CHECK_EQ(info->si_arch, AUDIT_ARCH_X86_64);
	CHECK_EQ(info->si_call_addr, regs[REG_RIP]);
	CHECK_EQ(regs[REG_RAX], SYS_getppid);
	regs[REG_RAX] = regs[REG_RDI] + 1;
}

TEST(a_trap_lets_a_handler_emulate_the_call)
{
	OK(sigaction(SIGSYS, &(struct sigaction){ .sa_sigaction = emulate, .sa_flags = SA_SIGINFO },
		     NULL));
	on_call(SYS_getppid, SECCOMP_RET_TRAP | 77);
	for (int n = 0; n < 1000; n++)
		CHECK_EQ(syscall(SYS_getppid, n), n + 1);
	DIES_OF(SIGSYS) {
		block_signal(SIGSYS);
		syscall(SYS_getppid, 0);
	}
}

static void replace_call(pid_t pid, long nr, long result)
{
	struct user_regs_struct regs;
	unsigned long data;
	int status;

	OK(ptrace(PTRACE_CONT, pid, 0, 0));
	OK(waitpid(pid, &status, 0));
	CHECK_EQ(status >> 8, SIGTRAP | PTRACE_EVENT_SECCOMP << 8);
	OK(ptrace(PTRACE_GETEVENTMSG, pid, 0, &data));
	CHECK_EQ(data, 9);
	OK(ptrace(PTRACE_GETREGS, pid, 0, &regs));
	regs.orig_rax = nr;
	regs.rax = result;
	OK(ptrace(PTRACE_SETREGS, pid, 0, &regs));
}

TEST(a_tracer_may_change_a_call_but_not_pass_the_filter)
{
	pid_t parent = getpid(), pid;

	SPAWN(pid) {
		OK(ptrace(PTRACE_TRACEME, 0, 0, 0));
		raise(SIGSTOP);
		on_call(SYS_getppid, SECCOMP_RET_TRACE | 9);
		on_call(SYS_getuid, SECCOMP_RET_ERRNO | EIO);
		CHECK_EQ(syscall(SYS_getppid), parent);
		CHECK_EQ(syscall(SYS_getppid), 1234);
		FAILS(syscall(SYS_getppid), EIO);
	}
	OK(waitpid(pid, NULL, 0));
	OK(ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_TRACESECCOMP));
	replace_call(pid, SYS_getppid, 0);
	replace_call(pid, -1, 1234);
	replace_call(pid, SYS_getuid, 0);
	OK(ptrace(PTRACE_CONT, pid, 0, 0));
	WAIT_EXIT(pid, 0);
}

static void *call_getppid(void *survived)
{
	syscall(SYS_getppid);
	*(bool *)survived = true;
	return NULL;
}

TEST(a_kill_ends_the_thread_or_the_process)
{
	bool survived = false;

	on_call(SYS_getppid, SECCOMP_RET_KILL_THREAD);
	join_thread(start_thread(call_getppid, &survived));
	CHECK(!survived);
	DIES_OF(SIGSYS) {
		call_getppid(&survived);
	}
	on_call(SYS_getppid, SECCOMP_RET_KILL_PROCESS);
	DIES_OF(SIGSYS) {
		join_thread(start_thread(call_getppid, &survived));
	}
}

HELPER(expect_filter)
{
	FAILS(syscall(SYS_getuid), EIO);
}

TEST(filters_outlast_fork_and_exec)
{
	on_call(SYS_getuid, SECCOMP_RET_ERRNO | EIO);
	EXITS_WITH(0) {
		FAILS(syscall(SYS_getuid), EIO);
		exec_helper("expect_filter", NULL);
	}
}

static pthread_barrier_t barrier;

static void *await_filter(void *unused)
{
	pthread_barrier_wait(&barrier);
	FAILS(syscall(SYS_getuid), EIO);
	CHECK_EQ(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), 1);
	return NULL;
}

TEST(tsync_reaches_every_thread)
{
	pthread_barrier_init(&barrier, NULL, 2);
	pthread_t thread = start_thread(await_filter, NULL);

	CHECK_EQ(INSTALL(SECCOMP_FILTER_FLAG_TSYNC, ONLY_FOR(SYS_getuid),
			 RETURN(SECCOMP_RET_ERRNO | EIO)),
		 0);
	pthread_barrier_wait(&barrier);
	join_thread(thread);
}

static void *branch_off(void *tid)
{
	*(pid_t *)tid = gettid();
	OK(INSTALL(0, ALLOW));
	pthread_barrier_wait(&barrier);
	pause();
	return NULL;
}

TEST(tsync_names_a_thread_that_has_branched_off)
{
	pid_t tid;

	pthread_barrier_init(&barrier, NULL, 2);
	start_thread(branch_off, &tid);
	pthread_barrier_wait(&barrier);
	CHECK_EQ(INSTALL(SECCOMP_FILTER_FLAG_TSYNC, ALLOW), tid);
	FAILS(INSTALL(SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH, ALLOW), ESRCH);
	CHECK_EQ(prctl(PR_GET_SECCOMP), SECCOMP_MODE_DISABLED);
}

static void *wait_at_barrier(void *tid)
{
	*(_Atomic pid_t *)tid = gettid();
	pthread_barrier_wait(&barrier);
	return NULL;
}

TEST(a_waiter_is_still_woken_once_futex_is_filtered)
{
	_Atomic pid_t tid = 0;

	pthread_barrier_init(&barrier, NULL, 2);
	pthread_t thread = start_thread(wait_at_barrier, (void *)&tid);

	while (!tid)
		sched_yield();
	wait_for_state(tid, 'S');
	on_call(SYS_futex, SECCOMP_RET_LOG);
	pthread_barrier_wait(&barrier);
	join_thread(thread);
}

TEST(a_chain_is_bounded)
{
	static struct sock_filter program[BPF_MAXINSNS];
	int count = 0;

	for (size_t i = 0; i < BPF_MAXINSNS; i++)
		program[i] = (struct sock_filter)ALLOW;
	while (install(0, program, BPF_MAXINSNS) == 0)
		CHECK_LT(++count, 8);
	CHECK_EQ(errno, ENOMEM);
}

static int listen_for_getppid(unsigned flags)
{
	return INSTALL(SECCOMP_FILTER_FLAG_NEW_LISTENER | flags, ONLY_FOR(SYS_getppid),
		       RETURN(SECCOMP_RET_USER_NOTIF));
}

static struct seccomp_notif next_call(int listener)
{
	struct seccomp_notif call = { 0 };

	OK(ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call));
	return call;
}

static int respond(int listener, struct seccomp_notif_resp response)
{
	return ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

TEST(a_supervisor_answers_calls)
{
	int listener = OK(listen_for_getppid(0));
	pid_t parent = getpid(), pid;

	SPAWN(pid) {
		CHECK_EQ(syscall(SYS_getppid, 5), 1234);
		FAILS(syscall(SYS_getppid), EIO);
		CHECK_EQ(syscall(SYS_getppid), parent);
		CHECK_STR(read_text(OK(syscall(SYS_getppid))), "given");
	}
	struct seccomp_notif call = next_call(listener);

	CHECK_EQ(call.pid, pid);
	CHECK_EQ(call.data.args[0], 5);
	OK(ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id));
	FAILS(ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call), EINVAL);
	FAILS(respond(listener, (struct seccomp_notif_resp){ call.id - 1 }), ENOENT);
	OK(respond(listener, (struct seccomp_notif_resp){ call.id, 1234 }));
	OK(respond(listener, (struct seccomp_notif_resp){ next_call(listener).id, .error = -EIO }));
	OK(respond(listener,
		   (struct seccomp_notif_resp){ next_call(listener).id,
						.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE }));
	struct seccomp_notif_addfd add = { next_call(listener).id,
					   SECCOMP_ADDFD_FLAG_SEND | SECCOMP_ADDFD_FLAG_SETFD,
					   create_file("file", "given"), 42 };

	CHECK_EQ(ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &add), 42);
	WAIT_EXIT(pid, 0);
}

TEST(a_signal_withdraws_a_held_call)
{
	int listener = OK(listen_for_getppid(0));
	pid_t pid;

	count_signal(SIGUSR1, 0);
	SPAWN(pid) {
		FAILS(syscall(SYS_getppid), EINTR);
	}
	struct seccomp_notif call = next_call(listener);

	OK(kill(pid, SIGUSR1));
	WAIT_EXIT(pid, 0);
	FAILS(ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id), ENOENT);
}

TEST(a_received_call_can_be_made_to_wait_through_signals)
{
	int listener = listen_for_getppid(SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
	pid_t pid;

	if (listener < 0 && errno == EINVAL)
		SKIP("needs Linux 5.19");
	count_signal(SIGUSR1, 0);
	SPAWN(pid) {
		CHECK_EQ(syscall(SYS_getppid), 7);
		CHECK_EQ(signal_counts[SIGUSR1], 1);
	}
	struct seccomp_notif call = next_call(listener);

	OK(kill(pid, SIGUSR1));
	sleep_ms(20);
	OK(respond(listener, (struct seccomp_notif_resp){ call.id, 7 }));
	WAIT_EXIT(pid, 0);
}

TEST(a_chain_has_one_listener_and_calls_fail_without_it)
{
	struct pollfd listener = { OK(listen_for_getppid(0)), POLLIN };
	struct seccomp_notif_sizes sizes;
	pid_t pid;

	OK(syscall(SYS_seccomp, SECCOMP_GET_NOTIF_SIZES, 0, &sizes));
	CHECK_EQ(sizes.seccomp_notif, sizeof(struct seccomp_notif));
	FAILS(listen_for_getppid(0), EBUSY);
	FAILS(listen_for_getppid(SECCOMP_FILTER_FLAG_TSYNC), EINVAL);
	SPAWN(pid) {
		OK(close(listener.fd));
		FAILS(syscall(SYS_getppid), ENOSYS);
	}
	CHECK_EQ(poll(&listener, 1, -1), 1);
	OK(close(listener.fd));
	WAIT_EXIT(pid, 0);
	FAILS(syscall(SYS_getppid), ENOSYS);
	OK(listen_for_getppid(0));
}
