/* A hostile guest that maps memory beyond its rlimits, and honest ones that come close to them. */
#include <sys/resource.h>

#include "test/syscalls/hostile.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
#define FREE_ADDRESS UINT64_C(0x100000000000)
#define LIMIT MIB(64)

enum {
	SEVERAL_LOOKS_MS = 700,
	THREADS = 300
};

static void set_limit(pid_t pid, int resource, rlim_t bytes)
{
	OK(prlimit(pid, resource, &(struct rlimit){ bytes, RLIM_INFINITY }, NULL));
}

static void map_unasked(uint64_t address, uint64_t size, uint64_t prot)
{
	CHECK_EQ(STUB_CALL(SYS_mmap, address, size, prot, ANONYMOUS | MAP_FIXED), address);
}

static NORETURN void take_too_much(uint64_t prot)
{
	map_unasked(FREE_ADDRESS, GIB(1), prot);
	fall_silent(1);
}

TEST(mapping_beyond_the_address_limit_kills)
{
	find_mailbox();
	set_limit(0, RLIMIT_AS, LIMIT);
	DIES_OF(SIGKILL)
		take_too_much(PROT_NONE);
}

TEST(mapping_beyond_the_data_limit_kills)
{
	find_mailbox();
	DIES_OF(SIGKILL) {
		set_limit(0, RLIMIT_DATA, LIMIT);
		take_too_much(READ_WRITE);
	}
}

HELPER(take_too_much)
{
	find_mailbox();
	take_too_much(READ_WRITE);
}

TEST(the_limits_hold_in_a_new_program)
{
	find_mailbox();
	DIES_OF(SIGKILL) {
		set_limit(0, RLIMIT_AS, LIMIT);
		exec_helper("take_too_much", NULL);
	}
}

TEST(a_limit_holds_that_another_process_sets_later)
{
	pid_t pid;

	find_mailbox();
	SPAWN(pid)
		take_too_much(READ_WRITE);
	await_step(1);
	set_limit(pid, RLIMIT_AS, LIMIT);
	WAIT_SIGNAL(pid, SIGKILL);
}

TEST(the_limits_hold_after_a_long_sleep)
{
	find_mailbox();
	DIES_OF(SIGKILL) {
		set_limit(0, RLIMIT_AS, LIMIT);
		sleep_ms(2 * SEVERAL_LOOKS_MS);
		take_too_much(READ_WRITE);
	}
}

TEST(the_limits_hold_for_one_that_should_be_asleep)
{
	find_mailbox();
	DIES_OF(SIGKILL) {
		set_limit(0, RLIMIT_AS, LIMIT);
		map_unasked(FREE_ADDRESS, GIB(1), READ_WRITE);
		post((struct report){ REPORT_CALL, .nr = SYS_pause });
	}
}

TEST(the_limits_hold_for_one_that_puts_off_its_exit)
{
	find_mailbox();
	EXITS_WITH(3) {
		set_limit(0, RLIMIT_AS, LIMIT);
		hold_robust_lock();
		post((struct report){ REPORT_CALL, .nr = SYS_exit_group, .arg = { 3 } });
		take_too_much(READ_WRITE);
	}
}

TEST(trading_mailboxes_for_memory_kills)
{
	const uint64_t size = 2 * LIMIT, address = STUB_END - size;

	find_mailbox();
	DIES_OF(SIGKILL) {
		set_limit(0, RLIMIT_AS, LIMIT);
		map_unasked(address, size, READ_WRITE);
		memset((void *)address, 1, size);
		CHECK_EQ(STUB_CALL(SYS_mprotect, address, size, PROT_READ), 0);
		fall_silent(1);
	}
}

static void *outlive_first_thread(void *unused)
{
	fall_silent(1);
}

/* The host then shows nothing of its memory. */
TEST(ending_the_first_host_thread_under_a_limit_kills)
{
	find_mailbox();
	DIES_OF(SIGKILL) {
		set_limit(0, RLIMIT_AS, LIMIT);
		start_thread(outlive_first_thread, NULL);
		await_step(1);
		STUB_CALL(SYS_exit, 0);
	}
}

TEST(mailboxes_that_no_thread_has_hold_nothing)
{
	find_mailbox();
	DIES_OF(SIGBUS)
		*(volatile char *)slot_address(64) = 1;
}

/* So that the watch does not rest. */
static void keep_busy(void (*work)(void))
{
	for (int64_t end = now_ns(CLOCK_MONOTONIC) + SEVERAL_LOOKS_MS * INT64_C(1000000);
	     now_ns(CLOCK_MONOTONIC) < end; sleep_ms(5))
		work();
}

static void ask_for_too_much(void)
{
	FAILS(mmap(NULL, GIB(1), READ_WRITE, ANONYMOUS, -1, 0), ENOMEM);
}

static void *wait_for_ever(void *unused)
{
	pause();
	return NULL;
}

TEST(limits_below_what_is_mapped_kill_nobody)
{
	OK(mmap(NULL, GIB(2), READ_WRITE, ANONYMOUS, -1, 0));
	for (int i = 0; i < THREADS; i++)
		start_thread(wait_for_ever, NULL);
	set_limit(0, RLIMIT_AS, PAGE);
	set_limit(0, RLIMIT_DATA, PAGE);
	EXITS_WITH(0)
		keep_busy(ask_for_too_much);
}

static void map_move_and_unmap(void)
{
	void *first = OK(mmap(NULL, GIB(1), PROT_NONE, ANONYMOUS, -1, 0));

	OK(mprotect(first, GIB(1), READ_WRITE));
	OK(munmap(OK(mremap(first, GIB(1), GIB(1), MREMAP_MAYMOVE | MREMAP_FIXED, FREE_ADDRESS)),
		  GIB(1)));
}

TEST(changes_close_to_the_limits_kill_nobody)
{
	set_limit(0, RLIMIT_AS, GIB(1) + MIB(16));
	set_limit(0, RLIMIT_DATA, GIB(1) + MIB(16));
	keep_busy(map_move_and_unmap);
}

static int await_parents_memory(void *unused)
{
	set_limit(0, RLIMIT_AS, LIMIT);
	board->step = 1;
	while (board->step < 2)
		syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = 5000000 }, NULL);
	return 0;
}

TEST(the_memory_of_a_sharer_with_no_limit_kills_nobody)
{
	board = map_shared(sizeof(*board));
	pid_t pid = OK(clone(await_parents_memory, (char *)map_pages(16) + KIB(64),
			     CLONE_VM | SIGCHLD, NULL));

	while (board->step < 1)
		sleep_ms(1);
	OK(mmap(NULL, GIB(1), READ_WRITE, ANONYMOUS, -1, 0));
	sleep_ms(SEVERAL_LOOKS_MS);
	board->step = 2;
	WAIT_EXIT(pid, 0);
}

/* What follows needs no stub, so a hostile one gains nothing by the like. */

TEST(a_memory_file_counts_for_no_limit)
{
	int fd = OK(memfd_create("hoard", 0));

	set_limit(0, RLIMIT_AS, MIB(4));
	set_limit(0, RLIMIT_DATA, MIB(4));
	OK(fallocate(fd, 0, 0, MIB(16)));
}

static void *use_much_stack(void *unused)
{
	volatile char *frame = __builtin_frame_address(0);

	frame[-(ptrdiff_t)MIB(16)] = 1;
	return NULL;
}

TEST(a_stack_that_a_program_maps_for_itself_has_no_limit)
{
	pthread_attr_t attributes;
	pthread_t thread;

	OK(setrlimit(RLIMIT_STACK, &(struct rlimit){ MIB(1), MIB(1) }));
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, MIB(32));
	CHECK_EQ(pthread_create(&thread, &attributes, use_much_stack, NULL), 0);
	join_thread(thread);
}
