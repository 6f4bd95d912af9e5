/* A hostile guest that makes calls about memory from the stub, where a rule judges such calls. */
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include "test/syscalls/hostile.h"

enum {
	MSEAL = 462
};

static char *page;

static void prepare(void)
{
	find_mailbox();
	page = strcpy(map_pages(1), "text");
}

static void check_open(void)
{
	CHECK_EQ(map_unasked(FREE_ADDRESS, PAGE, READ_WRITE), FREE_ADDRESS);
	CHECK_EQ(discard_unasked((void *)FREE_ADDRESS), 0);
	CHECK_EQ(STUB_CALL(SYS_munmap, FREE_ADDRESS, PAGE), 0);
}

/* It makes no call to the Sentry. */
static void check_closed(void)
{
	CHECK_EQ(map_unasked(FREE_ADDRESS, PAGE, READ_WRITE), -EPERM);
	CHECK_EQ(STUB_CALL(SYS_mprotect, (uint64_t)page, PAGE, PROT_READ | PROT_EXEC), -EPERM);
	CHECK_EQ(STUB_CALL(SYS_munmap, (uint64_t)page, PAGE), -EPERM);
	CHECK_EQ(STUB_CALL(SYS_madvise, (uint64_t)page, PAGE, MADV_FREE), -EPERM);
	CHECK_EQ(discard_unasked(page), -EPERM);
	CHECK_STR(page, "text");
}

HELPER(check_closed)
{
	prepare();
	check_closed();
}

static void check_closed_for_good(void)
{
	check_closed();
	OK(munmap(map_pages(1), PAGE));
	EXITS_WITH(0)
		check_closed();
	EXITS_WITH(0)
		exec_helper("check_closed", NULL);
}

TEST(no_call_from_the_stub_changes_the_stub)
{
	const uint64_t ranges[][2] = {
		{ STUB_CODE, PAGE },
		{ STUB_BASE - PAGE, STUB_CONFIG - STUB_BASE },
		{ STUB_BASE - GIB(5), GIB(5) + MIB(1) },
		{ STUB_END - PAGE, PAGE },
	};

	prepare();
	check_open();
	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
		CHECK_EQ(map_unasked(ranges[i][0], ranges[i][1], READ_WRITE | PROT_EXEC), -EPERM);
		CHECK_EQ(STUB_CALL(SYS_mprotect, ranges[i][0], ranges[i][1], READ_WRITE), -EPERM);
		CHECK_EQ(STUB_CALL(SYS_munmap, ranges[i][0], ranges[i][1]), -EPERM);
	}
	CHECK_EQ(discard_unasked((void *)STUB_CODE), -EPERM);
}

TEST(no_other_instruction_of_the_stub_bypasses_the_gate)
{
	const char *code = (const char *)STUB_CODE;
	int tried = 0;

	prepare();
	for (size_t at = 0; at < STUB_TEXT_SIZE - 3; at++) {
		if (memcmp(code + at, "\x0f\x05\xc3", 3) != 0 ||
		    STUB_CODE + at == STUB_BYPASS_LAYOUT)
			continue;
		instruction = code + at;
		CHECK_EQ(map_unasked(FREE_ADDRESS, PAGE, READ_WRITE), -EPERM);
		tried++;
	}
	CHECK(tried >= 3);
}

TEST(a_filter_that_judges_memory_holds_in_the_stub)
{
	prepare();
	deny_argument(SYS_pkey_mprotect, 2, PROT_EXEC);
	check_open();
	deny_argument(SYS_mprotect, 2, PROT_EXEC);
	check_closed_for_good();
}

TEST(strict_mode_holds_in_the_stub)
{
	prepare();
	EXITS_WITH(0) {
		OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
		check_closed();
		syscall(SYS_exit, 0);
	}
}

/* Without a filter, a segment that is mapped over its own bytes is only given new protections. */
TEST(under_a_filter_no_order_makes_written_bytes_executable)
{
	prepare();
	int fd = create_file("file", "code");

	deny_argument(SYS_mprotect, 2, PROT_READ | PROT_EXEC);
	char *code = strcpy(OK(mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, fd, 0)), "mine");
	const struct sys_args *order =
		post((struct report){ REPORT_CALL, .nr = SYS_mmap,
				      .arg = { (uint64_t)code, PAGE, PROT_READ | PROT_EXEC,
					       MAP_PRIVATE | MAP_FIXED, fd } });

	CHECK(call_in_stub(&order[own_mailbox()->command.order_count - 1]) >= 0);
	CHECK_STR(code, "code");
}

TEST(a_limit_on_memory_holds_in_the_stub)
{
	prepare();
	for (int i = 0; i < 2; i++)
		EXITS_WITH(0) {
			OK(setrlimit(i ? RLIMIT_AS : RLIMIT_DATA,
				     &(struct rlimit){ GIB(1), GIB(1) }));
			check_closed_for_good();
		}
	check_open();
}

TEST(a_seal_holds_in_the_stub)
{
	prepare();
	OK(syscall(MSEAL, page, PAGE, 0));
	check_closed();
}

TEST(a_tracer_misses_no_call_about_memory)
{
	prepare();
	EXITS_WITH(0) {
		OK(ptrace(PTRACE_TRACEME, 0, 0, 0));
		check_closed();
	}
}

static pid_t spawn_silent_one(void)
{
	pid_t pid;

	prepare();
	SPAWN(pid) {
		check_open();
		board->step = 1;
		await_step(2);
		check_closed();
	}
	await_step(1);
	return pid;
}

TEST(a_limit_that_another_process_sets_needs_no_answer)
{
	pid_t pid = spawn_silent_one();

	OK(prlimit(pid, RLIMIT_AS, &(struct rlimit){ GIB(1), GIB(1) }, NULL));
	board->step = 2;
	WAIT_EXIT(pid, 0);
}

TEST(nor_does_a_tracer_that_attaches)
{
	pid_t pid = spawn_silent_one();

	OK(ptrace(PTRACE_SEIZE, pid, 0, 0));
	board->step = 2;
	WAIT_EXIT(pid, 0);
}

static int end_at_once(void *unused)
{
	return 0;
}

/* The host refuses us the memory of one that is ending, as it does where it shows us none. */
TEST(a_sharer_that_ends_does_not_keep_the_bypasses_open)
{
	pid_t pid;

	prepare();
	for (int i = 0; i < 100; i++) {
		board->step = 0;
		SPAWN(pid) {
			char *stack = (char *)map_pages(4) + 4 * PAGE;

			for (board->step = 1; board->step < 2;)
				WAIT_EXIT(OK(clone(end_at_once, stack,
						   CLONE_VM | CLONE_VFORK | SIGCHLD, NULL)),
					  0);
			check_closed();
		}
		while (board->step < 1)
			sched_yield();
		usleep(i % 20 * 37);
		OK(prlimit(pid, RLIMIT_AS, &(struct rlimit){ GIB(1), GIB(1) }, NULL));
		board->step = 2;
		WAIT_EXIT(pid, 0);
	}
}

static void *outlive_first_thread(void *unused)
{
	await_step(1);
	fall_silent(2);
}

/* The host then lets nobody reach its memory. */
TEST(one_that_has_ended_its_first_host_thread_dies_of_a_limit)
{
	char byte;
	pid_t pid;

	prepare();
	SPAWN(pid) {
		start_thread(outlive_first_thread, NULL);
		board->step = 1;
		await_step(2);
		STUB_CALL(SYS_exit, 0);
	}
	await_step(2);
	while (process_vm_readv(pid, &(struct iovec){ &byte, 1 }, 1, &(struct iovec){ page, 1 }, 1,
				0) == 1)
		nap();
	OK(prlimit(pid, RLIMIT_AS, &(struct rlimit){ GIB(1), GIB(1) }, NULL));
	WAIT_SIGNAL(pid, SIGKILL);
}

static void *change_memory_until_told(void *unused)
{
	for (board->step = 1; board->step < 2;) {
		char *own = strcpy(map_pages(1), "text");

		OK(madvise(own, PAGE, MADV_DONTNEED));
		CHECK_STR(own, "");
		OK(munmap(own, PAGE));
	}
	return NULL;
}

TEST(an_honest_thread_does_not_notice_that_a_limit_comes)
{
	board = map_shared(sizeof(*board));
	for (int i = 0; i < 20; i++)
		EXITS_WITH(0) {
			board->step = 0;
			pthread_t thread = start_thread(change_memory_until_told, NULL);

			while (board->step < 1)
				sched_yield();
			OK(setrlimit(RLIMIT_AS, &(struct rlimit){ GIB(8), GIB(8) }));
			board->step = 2;
			join_thread(thread);
		}
}

static void check_stays_wiped(char *key)
{
	CHECK_EQ(discard_unasked(key), -EPERM);
	pretend_to_unmap(key, PAGE);
	pretend_to_map(key, PAGE);
	FAILS(madvise(key, PAGE, MADV_DONTNEED), ENOMEM);
	FAILS(mremap(key, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL), ENOMEM);
	CHECK_STR(key, "");
}

static void check_no_order_discards(char *key)
{
	const struct command *command = &own_mailbox()->command;
	const struct sys_args *order = post((struct report){
		REPORT_CALL, .nr = SYS_madvise, .arg = { (uint64_t)key, PAGE, MADV_DONTNEED } });

	while (command->kind == COMMAND_ORDERS) {
		CHECK(order->nr != SYS_madvise);
		order = post((struct report){ REPORT_DONE, .arg = { 0, command->order_count } });
	}
	CHECK_EQ(command->order_count, 0);
}

static void check_no_order_makes_data(char *text)
{
	const struct command *command = &own_mailbox()->command;

	OK(mprotect(text, PAGE, PROT_READ));
	OK(setrlimit(RLIMIT_DATA, &(struct rlimit){ MIB(8), MIB(8) }));
	const struct sys_args *order =
		post((struct report){ REPORT_CALL, .nr = SYS_mremap,
				      .arg = { (uint64_t)text, PAGE, GIB(1),
					       MREMAP_MAYMOVE | MREMAP_FIXED, FREE_ADDRESS } });

	while (command->kind == COMMAND_ORDERS) {
		CHECK(order->nr != SYS_mmap || order->arg[2] == PROT_READ);
		order = post((struct report){ REPORT_DONE, .arg = { call_in_stub(order), 1 } });
	}
	CHECK_STR((char *)FREE_ADDRESS, "key");
}

/* It is saved while it waits for a line, and answers once it has been restored. */
HELPER(wipe_a_key)
{
	char *key = strcpy(map_pages(1), "key"), line;

	OK(write(STDOUT_FILENO, "ready\n", 6));
	CHECK_EQ(read(STDIN_FILENO, &line, 1), 1);
	find_mailbox();
	CHECK_STR(key, "key");
	EXITS_WITH(0)
		check_no_order_makes_data(key);
	explicit_bzero(key, PAGE);
	check_no_order_discards(key);
	EXITS_WITH(0)
		check_stays_wiped(key);
	check_stays_wiped(key);
	OK(write(STDOUT_FILENO, "wiped\n", 6));
}
