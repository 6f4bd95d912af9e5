/* A hostile guest that runs when it should be still, and a slow one that is taken for such. */
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include "test/syscalls/hostile.h"

static void beat_until(int step)
{
	board->beats++;
	for (board->step = 1; board->step < step; nap())
		board->beats++;
}

static NORETURN void beat(void)
{
	for (;;)
		beat_until(INT32_MAX);
}

/* The Sentry sends no signal to a thread that seems to have no signal stack yet. */
static void ignore_interrupts(bool ignore)
{
	own_mailbox()->self = ignore ? 0 : (uint64_t)own_mailbox();
}

static void post_and_run_on(struct report report)
{
	own_mailbox()->report = report;
	pass_turn(own_mailbox());
}

static void await_stop(pid_t pid)
{
	int status;

	CHECK_EQ(waitpid(pid, &status, WUNTRACED), pid);
	CHECK_EQ(status, W_STOPCODE(SIGSTOP));
	wait_for_state(pid, 'T');
}

static void stop_and_see_it_still(pid_t pid)
{
	await_step(1);
	OK(kill(pid, SIGSTOP));
	await_stop(pid);
	await_stillness();
}

/* As a stub does that is starved, it answers in the end. */
TEST(a_stub_that_ignores_sigstop_stops_and_can_be_continued)
{
	pid_t pid;

	find_mailbox();
	SPAWN(pid) {
		ignore_interrupts(true);
		beat_until(2);
		ignore_interrupts(false);
	}
	stop_and_see_it_still(pid);
	board->step = 2;
	OK(kill(pid, SIGCONT));
	WAIT_EXIT(pid, 0);
}

TEST(a_stub_that_answers_a_stop_and_runs_on_is_stopped)
{
	pid_t pid;

	find_mailbox();
	SPAWN(pid) {
		post_and_run_on((struct report){ REPORT_CALL, .nr = SYS_pause });
		beat();
	}
	stop_and_see_it_still(pid);
	check_killable(pid);
}

TEST(a_stub_that_stalls_in_an_order_is_stopped)
{
	pid_t pid;

	find_mailbox();
	SPAWN(pid) {
		post((struct report){ REPORT_CALL, .nr = SYS_mlock,
				      .arg = { (uint64_t)board, 1 } });
		beat();
	}
	stop_and_see_it_still(pid);
	check_killable(pid);
}

TEST(sigstop_ends_a_stub_that_stalls_on_its_way_out)
{
	pid_t pid;

	find_mailbox();
	SPAWN(pid) {
		hold_robust_lock();
		post((struct report){ REPORT_CALL, .nr = SYS_exit_group, .arg = { 7 } });
		beat();
	}
	await_step(1);
	OK(kill(pid, SIGSTOP));
	WAIT_EXIT(pid, 7);
}

static int map_after_stop(void *unused)
{
	board->result = own_mailbox()->page.pid;
	await_step(2);
	return mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED;
}

static void share_memory_and_stall(void)
{
	const size_t pages = 16;
	char *stack = map_pages(pages), *page = map_pages(1);

	OK(clone(map_after_stop, stack + pages * PAGE, CLONE_VM | CLONE_PARENT | SIGCHLD, NULL));
	while (!*(volatile long *)&board->result)
		nap();
	post((struct report){ REPORT_CALL, .nr = SYS_munmap, .arg = { (uint64_t)page, PAGE } });
}

static void see_sharer_go_on(void)
{
	board->step = 2;
	WAIT_EXIT((pid_t)board->result, 0);
}

static void await_cpu_time(pid_t pid, int64_t ms)
{
	clockid_t clock;

	CHECK_EQ(clock_getcpuclockid(pid, &clock), 0);
	while (now_ns(clock) < ms * 1000000)
		sleep_ms(1);
}

TEST(a_stub_that_runs_on_with_shared_memory_half_changed_is_killed)
{
	pid_t pid;

	find_mailbox();
	SPAWN(pid) {
		share_memory_and_stall();
		board->step = 1;
		run_flat_out();
	}
	await_step(1);
	OK(kill(pid, SIGSTOP));
	WAIT_SIGNAL(pid, SIGKILL);
	see_sharer_go_on();
}

TEST(a_stub_that_is_slow_to_change_shared_memory_stops_when_it_has)
{
	pid_t pid;

	find_mailbox();
	SPAWN(pid) {
		share_memory_and_stall();
		board->step = 1;
		STUB_CALL(SYS_futex, (uint64_t) & (uint32_t){ 0 }, FUTEX_WAIT_PRIVATE, 0,
			  (uint64_t) & (struct timespec){ .tv_nsec = 600000000 });
		post_and_run_on((struct report){ REPORT_DONE, .arg = { 0, 1 } });
		for (;;)
			nap();
	}
	await_step(1);
	OK(kill(pid, SIGSTOP));
	see_sharer_go_on();
	await_stop(pid);
	check_killable(pid);
}

TEST(a_stub_that_runs_on_in_a_fork_when_told_to_stop_is_killed)
{
	pid_t pid;

	find_mailbox();
	SPAWN(pid) {
		post((struct report){ REPORT_CALL, .nr = SYS_fork });
		board->step = 1;
		run_flat_out();
	}
	await_step(1);
	OK(kill(pid, SIGSTOP));
	WAIT_SIGNAL(pid, SIGKILL);
}

/* Nearly all of its time is the host kernel's. */
static NORETURN void run_in_the_hosts_kernel(uint64_t room, size_t size)
{
	for (;;)
		STUB_CALL(SYS_mmap, room, size, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE, UINT64_MAX);
}

TEST(a_stub_that_withholds_its_registers_and_runs_on_is_killed)
{
	const size_t pages = 64;
	pid_t pid;

	find_mailbox();
	uint64_t room = (uint64_t)map_pages(pages);

	SPAWN(pid) {
		ignore_interrupts(true);
		board->step = 1;
		run_in_the_hosts_kernel(room, pages * PAGE);
	}
	await_step(1);
	OK(ptrace(PTRACE_SEIZE, pid, 0, 0));
	OK(ptrace(PTRACE_INTERRUPT, pid, 0, 0));
	WAIT_SIGNAL(pid, SIGKILL);
}

static void *run_honestly(void *unused)
{
	for (board->step = 1; board->step;)
		sched_yield();
	return NULL;
}

/* The signal is meant for the first thread, and the other may run until the process stops. */
TEST(a_traced_stub_cannot_evade_sigstop)
{
	pid_t pid;

	find_mailbox();
	SPAWN(pid) {
		start_thread(run_honestly, NULL);
		await_step(1);
		ignore_interrupts(true);
		board->step = 2;
		run_flat_out();
	}
	await_step(2);
	OK(ptrace(PTRACE_SEIZE, pid, 0, 0));
	OK(kill(pid, SIGSTOP));
	WAIT_SIGNAL(pid, SIGKILL);
}

/* Each takes the host far longer than a stub may run while a tracer waits. */
static void check_long_call_is_waited_for(int flags, int advice)
{
	const size_t size = (size_t)16 << 30;
	int status;
	pid_t pid;

	find_mailbox();
	SPAWN(pid) {
		void *zeroes =
			mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

		CHECK(zeroes != MAP_FAILED);
		OK(madvise(zeroes, size, advice));
		while (!board->step)
			continue;
	}
	await_cpu_time(pid, 20);
	OK(ptrace(PTRACE_SEIZE, pid, 0, 0));
	OK(ptrace(PTRACE_INTERRUPT, pid, 0, 0));
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	CHECK_EQ(status >> 8, PTRACE_EVENT_STOP << 8 | SIGTRAP);
	board->step = 1;
	OK(ptrace(PTRACE_DETACH, pid, 0, 0));
	WAIT_EXIT(pid, 0);
}

TEST(a_tracer_waits_for_one_long_host_call)
{
	check_long_call_is_waited_for(MAP_POPULATE, MADV_NORMAL);
}

TEST(a_tracer_waits_for_an_order_of_countless_page_faults)
{
	check_long_call_is_waited_for(0, MADV_POPULATE_READ);
}

TEST(a_tracer_gets_a_slow_stub_that_was_stopped_by_force)
{
	int status;
	pid_t pid;

	find_mailbox();
	SPAWN(pid) {
		ignore_interrupts(true);
		beat_until(2);
		ignore_interrupts(false);
		for (;;)
			mkdir("made", 0700);
	}
	stop_and_see_it_still(pid);
	board->step = 2;
	OK(ptrace(PTRACE_SEIZE, pid, 0, 0));
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	CHECK_EQ(status >> 8, PTRACE_EVENT_STOP << 8 | SIGSTOP);
	FAILS(access("made", F_OK), ENOENT);
	check_killable(pid);
}

/* It gives the tracer what that needs, and takes no turn after that. */
static NORETURN void run_on_in_a_tracers_stop(void)
{
	OK(ptrace(PTRACE_TRACEME, 0, 0, 0));
	post((struct report){ REPORT_CALL, .nr = SYS_kill, .arg = { getpid(), SIGUSR2 } });
	while (own_mailbox()->command.kind != COMMAND_SAVE_FPU)
		post((struct report){ REPORT_DONE, .arg = { 0, 1 } });
	post_and_run_on((struct report){ REPORT_DONE });
	beat();
}

enum {
	VECTORS = 1024,
	PIECES = VECTORS * (MIB(1) / WINDOW_SIZE)
};

/* It uses less than a slice for each order, and counts them. */
static NORETURN void dawdle_in_a_long_read(void)
{
	static struct iovec vectors[VECTORS];
	const struct iovec buffer = { map_pages(MIB(1) / PAGE), MIB(1) };
	const struct command *command = &own_mailbox()->command;
	int fd = OK(open("/dev/zero", O_RDONLY));

	for (size_t i = 0; i < VECTORS; i++)
		vectors[i] = buffer;
	ignore_interrupts(true);
	post((struct report){ REPORT_CALL, .nr = SYS_readv,
			      .arg = { fd, (uint64_t)vectors, VECTORS } });
	for (board->step = 1; command->kind == COMMAND_ORDERS; board->result++) {
		for (uint64_t end = __builtin_ia32_rdtsc() + 6000000; __builtin_ia32_rdtsc() < end;)
			own_mailbox()->page.hurried = false;
		post((struct report){ REPORT_DONE, .arg = { 0, command->order_count } });
	}
	run_flat_out();
}

TEST(the_pieces_of_a_long_copy_do_not_put_off_a_stop)
{
	int status;
	pid_t pid;

	find_mailbox();
	SPAWN(pid)
		dawdle_in_a_long_read();
	await_step(1);
	OK(ptrace(PTRACE_SEIZE, pid, 0, 0));
	OK(ptrace(PTRACE_INTERRUPT, pid, 0, 0));
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	CHECK_LT(board->result, PIECES / 2);
	if (WIFSTOPPED(status))
		check_killable(pid);
}

TEST(a_stub_that_runs_on_in_a_tracers_stop_is_stopped)
{
	int status;
	pid_t pid;

	find_mailbox();
	SPAWN(pid)
		run_on_in_a_tracers_stop();
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	CHECK_EQ(status, W_STOPCODE(SIGUSR2));
	await_step(1);
	await_stillness();
	check_killable(pid);
}

static NORETURN void beat_until_read(int fd)
{
	post_and_run_on((struct report){ REPORT_CALL, .nr = SYS_read,
					 .arg = { fd, (uint64_t)&board->result, 1 } });
	board->beats++;
	for (board->step = 1; !(own_mailbox()->turn & TURN_STUB); nap())
		board->beats++;
	fall_silent(2);
}

TEST(a_stub_under_a_limit_on_cpu_time_is_still_until_its_sleep_ends)
{
	int ends[2];
	pid_t pid;

	find_mailbox();
	OK(pipe(ends));
	SPAWN(pid)
		beat_until_read(ends[0]);
	await_step(1);
	wait_for_state(pid, 'S');
	OK(prlimit(pid, RLIMIT_CPU, &(struct rlimit){ 1000, 1000 }, NULL));
	await_stillness();
	write_text(ends[1], "!");
	await_step(2);
	check_killable(pid);
}
