/* A hostile guest that maps memory beyond its rlimits, and honest ones that come close to them. */
#include <sys/resource.h>

#include "test/syscalls/hostile.h"

#define LIMIT MIB(64)
#define MOST MIB(40)
#define HALF MIB(24) /* of what the program leaves of the limit, nearly */

static void set_limit(pid_t pid, int resource, rlim_t bytes)
{
	OK(prlimit(pid, resource, &(struct rlimit){ bytes, RLIM_INFINITY }, NULL));
}

static void *try_to_map(size_t size, int prot)
{
	return mmap(NULL, size, prot, ANONYMOUS, -1, 0);
}

static void check_unmapping_must_be_real(int resource)
{
	find_mailbox();
	set_limit(0, resource, LIMIT);
	pretend_to_unmap(OK(try_to_map(MOST, READ_WRITE)), MOST);
	FAILS(mmap((void *)FREE_ADDRESS, MOST, READ_WRITE, ANONYMOUS, -1, 0), ENOMEM);
	EXITS_WITH(0)
		FAILS(mmap((void *)FREE_ADDRESS, MOST, READ_WRITE, ANONYMOUS, -1, 0), ENOMEM);
	OK(try_to_map(MIB(1), READ_WRITE));
}

TEST(a_kept_mapping_counts_for_the_address_limit)
{
	check_unmapping_must_be_real(RLIMIT_AS);
}

TEST(a_kept_mapping_counts_for_the_data_limit)
{
	check_unmapping_must_be_real(RLIMIT_DATA);
}

TEST(memory_that_is_kept_writable_counts_for_the_data_limit)
{
	find_mailbox();
	set_limit(0, RLIMIT_DATA, LIMIT);
	void *kept = OK(try_to_map(MOST, READ_WRITE)), *more = OK(try_to_map(MOST, PROT_READ));

	call_and_disobey((struct report){ REPORT_CALL, .nr = SYS_mprotect,
					  .arg = { (uint64_t)kept, MOST, PROT_READ } });
	FAILS(mprotect(more, MOST, READ_WRITE), ENOMEM);
}

TEST(a_kept_mapping_leaves_no_room_to_grow_another)
{
	find_mailbox();
	set_limit(0, RLIMIT_AS, LIMIT);
	void *small = map_pages(1);

	pretend_to_unmap(OK(try_to_map(MOST, READ_WRITE)), MOST);
	FAILS(mremap(small, PAGE, MOST, MREMAP_MAYMOVE), ENOMEM);
	FAILS(sbrk(MOST), ENOMEM);
}

/* The host's total is then the list's, and mapping over a listed range adds nothing to that. */
TEST(a_mapping_that_was_left_out_hides_none_that_was_kept)
{
	find_mailbox();
	set_limit(0, RLIMIT_AS, LIMIT);
	pretend_to_unmap(OK(try_to_map(HALF, READ_WRITE)), HALF);
	pretend_to_map((void *)FREE_ADDRESS, HALF);
	OK(mmap((void *)(2 * FREE_ADDRESS), HALF, READ_WRITE, ANONYMOUS, -1, 0));
	FAILS(mmap((void *)FREE_ADDRESS, HALF, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0), ENOMEM);
}

static void pretend_to_move(void *from, size_t size, uint64_t to)
{
	call_and_disobey((struct report){
		REPORT_CALL, .nr = SYS_mremap,
		.arg = { (uint64_t)from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to } });
	OK(msync((void *)to, PAGE, MS_ASYNC));
}

TEST(a_move_that_was_left_out_makes_no_room)
{
	find_mailbox();
	set_limit(0, RLIMIT_AS, LIMIT);
	pretend_to_move(OK(try_to_map(MOST, READ_WRITE)), MOST, FREE_ADDRESS);
	FAILS(mmap((void *)FREE_ADDRESS, MOST, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0), ENOMEM);
}

TEST(a_writable_page_that_is_listed_as_unusable_grows_as_data)
{
	find_mailbox();
	set_limit(0, RLIMIT_DATA, LIMIT);
	void *writable = OK(mmap((void *)FREE_ADDRESS, PAGE, READ_WRITE, ANONYMOUS, -1, 0));

	pretend_to_move(writable, PAGE, 2 * FREE_ADDRESS);
	pretend_to_move(OK(try_to_map(PAGE, PROT_NONE)), PAGE, FREE_ADDRESS);
	FAILS(mremap(writable, PAGE, GIB(1), 0), ENOMEM);
}

TEST(a_mapping_that_is_said_to_have_failed_counts)
{
	find_mailbox();
	set_limit(0, RLIMIT_AS, LIMIT);
	const struct sys_args *order =
		post((struct report){ REPORT_CALL, .nr = SYS_mmap,
				      .arg = { FREE_ADDRESS, MOST, READ_WRITE, ANONYMOUS } });

	CHECK_EQ(call_in_stub(order), FREE_ADDRESS);
	post((struct report){ REPORT_DONE, .arg = { (uint64_t)-ENOMEM } });
	FAILS(msync((void *)FREE_ADDRESS, PAGE, MS_ASYNC), ENOMEM);
	FAILS(try_to_map(MOST, READ_WRITE), ENOMEM);
}

TEST(what_was_mapped_unasked_before_the_limit_counts)
{
	find_mailbox();
	CHECK_EQ(map_unasked(FREE_ADDRESS, MOST, READ_WRITE), FREE_ADDRESS);
	set_limit(0, RLIMIT_AS, LIMIT);
	FAILS(try_to_map(MOST, READ_WRITE), ENOMEM);
}

TEST(mailboxes_that_no_thread_has_hold_nothing)
{
	find_mailbox();
	DIES_OF(SIGBUS)
		*(volatile char *)slot_address(64) = 1;
}

static void *map_and_unmap(void *unused)
{
	for (int i = 0; i < 50; i++)
		OK(munmap(map_pages(2), 2 * PAGE));
	return NULL;
}

/* There is no room for this beside what it replaces. */
static void check_can_replace(void *large)
{
	OK(mmap(large, GIB(1), READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0));
}

TEST(an_honest_program_can_use_all_that_the_limits_allow)
{
	int fd = create_file("file", "text");

	set_limit(0, RLIMIT_AS, GIB(1) + MIB(256));
	set_limit(0, RLIMIT_DATA, GIB(1) + MIB(256));
	void *large = OK(try_to_map(GIB(1), PROT_NONE));
	pthread_t thread = start_thread(map_and_unmap, NULL);

	OK(mprotect(large, GIB(1), READ_WRITE));
	large = OK(mremap(large, GIB(1), GIB(1), MREMAP_MAYMOVE | MREMAP_FIXED, FREE_ADDRESS));
	OK(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, 0));
	OK(madvise(OK(mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, fd, 0)), PAGE, MADV_DONTFORK));
	for (int i = 0; i < 200; i++) /* until the call is patched */
		getppid();
	join_thread(thread);
	check_can_replace(large);
	EXITS_WITH(0)
		check_can_replace(large);
}

TEST(what_is_no_data_grows_beyond_the_data_limit)
{
	set_limit(0, RLIMIT_DATA, LIMIT);
	void *shared = OK(mmap(NULL, 2 * LIMIT, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
	void *stack = OK(mmap(NULL, 2 * LIMIT, PROT_READ, ANONYMOUS | MAP_GROWSDOWN, -1, 0));

	OK(mprotect(shared, 2 * LIMIT, READ_WRITE));
	OK(mprotect(stack, 2 * LIMIT, READ_WRITE));
	OK(mmap(NULL, 2 * LIMIT, READ_WRITE, ANONYMOUS | MAP_GROWSDOWN, -1, 0));
	OK(mremap(OK(try_to_map(PAGE, PROT_READ)), PAGE, 2 * LIMIT, MREMAP_MAYMOVE));
	OK(try_to_map(MOST, READ_WRITE));
}

TEST(a_limit_below_what_is_mapped_stops_only_growth)
{
	void *large = OK(try_to_map(GIB(1), READ_WRITE));

	set_limit(0, RLIMIT_AS, LIMIT);
	FAILS(try_to_map(PAGE, READ_WRITE), ENOMEM);
	OK(mprotect(large, GIB(1), PROT_NONE));
	OK(mprotect(large, GIB(1), READ_WRITE));
	OK(munmap(OK(mremap(large, GIB(1), GIB(1), MREMAP_MAYMOVE | MREMAP_FIXED, FREE_ADDRESS)),
		  GIB(1)));
	OK(try_to_map(MIB(1), READ_WRITE));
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
