/* mmap, munmap, mprotect, mremap, brk, madvise, msync, mseal and remap_file_pages. */
#include <sys/resource.h>
#include <sys/time.h>

#include "test/syscalls/harness.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

enum {
	NR_MSEAL = 462
};

static bool is_mapped(void *page)
{
	return msync(page, PAGE, MS_ASYNC) == 0;
}

/* Each page begins with a letter: a, b, c and so on. */
static int lettered_file(size_t pages)
{
	int fd = create_file("file", "");

	OK(ftruncate(fd, (off_t)(pages * PAGE)));
	for (size_t i = 0; i < pages; i++)
		OK(pwrite(fd, &(char){ (char)('a' + i) }, 1, (off_t)(i * PAGE)));
	return fd;
}

static void limit(int resource, rlim_t value)
{
	OK(setrlimit(resource, &(struct rlimit){ value, value }));
}

static void poke(char *address)
{
	*(volatile char *)address = 1;
}

TEST(mmap_refuses_bad_arguments)
{
	int fd = lettered_file(1);

	FAILS(mmap(NULL, 0, PROT_READ, ANONYMOUS, -1, 0), EINVAL);
	FAILS(mmap(NULL, PAGE, PROT_READ, MAP_ANONYMOUS, -1, 0), EINVAL);
	FAILS(mmap(NULL, SIZE_MAX, PROT_READ, ANONYMOUS, -1, 0), ENOMEM);
	FAILS(mmap(NULL, BIT(47), PROT_NONE, ANONYMOUS, -1, 0), ENOMEM);
	FAILS(mmap((void *)0x10000001, PAGE, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0), EINVAL);
	FAILS(mmap((void *)BIT(47), PAGE, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0), ENOMEM);
	FAILS(mmap(NULL, PAGE, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0), EPERM);
	FAILS(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, BAD_FD, 0), EBADF);
	FAILS(syscall(SYS_mmap, NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 1), EINVAL);
	FAILS(mmap(NULL, 2 * PAGE, PROT_READ, MAP_PRIVATE, fd, INT64_MAX - PAGE + 1), EOVERFLOW);
	FAILS(mmap(NULL, PAGE, PROT_READ, MAP_SHARED_VALIDATE | 1 << 10, fd, 0), EOPNOTSUPP);
	FAILS(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_GROWSDOWN, fd, 0), EINVAL);
}

FS_TEST(mmap_heeds_the_open_mode)
{
	int pipe_ends[2];

	lettered_file(1);
	int reading = OK(open("file", O_RDONLY)), writing = OK(open("file", O_WRONLY));
	char *shared = OK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, reading, 0));

	FAILS(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, writing, 0), EACCES);
	FAILS(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, reading, 0), EACCES);
	FAILS(mprotect(shared, PAGE, READ_WRITE), EACCES);
	OK(pipe(pipe_ends));
	FAILS(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, pipe_ends[0], 0), ENODEV);
}

FS_TEST(only_shared_mappings_reach_the_file)
{
	int fd = lettered_file(2);
	char *shared = OK(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, PAGE));
	char *private = OK(mmap(NULL, 3 * PAGE, READ_WRITE, MAP_PRIVATE, fd, 0));
	char byte;

	CHECK_EQ(shared[0], 'b');
	shared[0] = 'S';
	private[0] = 'P';
	OK(msync(shared, PAGE, MS_SYNC));
	OK(pread(fd, &byte, 1, PAGE));
	CHECK_EQ(byte, 'S');
	CHECK_STR(read_file("file"), "a");
	OK(pwrite(fd, "W", 1, PAGE + 1));
	CHECK_EQ(shared[1], 'W');
	DIES_OF(SIGBUS)
		poke(private + 2 * PAGE);
}

TEST(fork_copies_private_memory_and_shares_the_rest)
{
	int zero = OK(open("/dev/zero", O_RDWR));
	char *private = map_pages(1), *shared = map_shared(PAGE);
	char *private_zero = OK(mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, zero, 0));
	char *shared_zero = OK(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, zero, 0));

	EXITS_WITH(0)
		*private = *shared = *private_zero = *shared_zero = 1;
	CHECK(!*private && !*private_zero);
	CHECK(*shared && *shared_zero);
}

TEST(mmap_places_as_asked)
{
	char *pages = map_pages(3);

	memset(pages, 1, 3 * PAGE);
	CHECK_NE(OK(mmap(pages, PAGE, PROT_READ, ANONYMOUS, -1, 0)), pages);
	FAILS(mmap(pages, PAGE, PROT_READ, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0), EEXIST);
	CHECK_EQ(mmap(pages + PAGE, PAGE, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0), pages + PAGE);
	CHECK(pages[0] && !pages[PAGE] && pages[2 * PAGE]);
	OK(munmap(pages, PAGE));
	CHECK_EQ(mmap(pages, PAGE, PROT_READ, ANONYMOUS, -1, 0), pages);
	CHECK_LT(OK(mmap(NULL, PAGE, PROT_READ, ANONYMOUS | MAP_32BIT, -1, 0)), GIB(2));
}

/* A call that is made often may be patched, with trampolines somewhere near the program. */
TEST(the_space_around_hot_code_is_still_free)
{
	extern char __executable_start[];
	size_t size = MIB(1);
	char *below = (char *)((uintptr_t)__executable_start - size);

	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < 500; i++)
			FAILS(lseek(BAD_FD, 0, SEEK_SET), EBADF);
		CHECK(!is_mapped(below + size - PAGE));
		OK(munmap(below, size));
		FAILS(lseek(BAD_FD, 0, SEEK_SET), EBADF);
		OK(mmap(below, size, READ_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
		memset(below, 0xcc, size);
		FAILS(lseek(BAD_FD, 0, SEEK_SET), EBADF);
		OK(munmap(below, size));
	}
}

TEST(munmap_cuts_a_hole)
{
	char *pages = map_pages(3);

	FAILS(munmap(pages + 1, PAGE), EINVAL);
	FAILS(munmap(pages, 0), EINVAL);
	FAILS(munmap(pages, BIT(47)), EINVAL);
	OK(munmap(pages + PAGE, 1));
	OK(munmap(pages + PAGE, PAGE));
	CHECK(is_mapped(pages) && !is_mapped(pages + PAGE) && is_mapped(pages + 2 * PAGE));
	DIES_OF(SIGSEGV)
		poke(pages + PAGE);
}

TEST(mprotect_binds_the_guest_and_its_calls)
{
	char *pages = map_pages(3);
	int fd = lettered_file(3);

	FAILS(mprotect(pages + 1, PAGE, PROT_READ), EINVAL);
	FAILS(mprotect(pages, PAGE, 0x100), EINVAL);
	FAILS(mprotect(pages, PAGE, PROT_READ | PROT_GROWSDOWN), EINVAL);
	OK(mprotect(pages + PAGE, PAGE, PROT_READ));
	DIES_OF(SIGSEGV)
		poke(pages + PAGE);
	FAILS(read(fd, pages + PAGE, 1), EFAULT);
	CHECK_EQ(read(fd, pages, 2 * PAGE), PAGE);
	OK(syscall(SYS_pkey_mprotect, pages + PAGE, PAGE, PROT_WRITE, -1));
	CHECK_EQ(write(fd, pages + PAGE, 1), 1);
	poke(pages + PAGE);
	FAILS(syscall(SYS_pkey_mprotect, pages, PAGE, PROT_READ, 9), EINVAL);
}

TEST(mprotect_stops_at_a_hole)
{
	char *pages = map_pages(3);

	OK(munmap(pages + PAGE, PAGE));
	FAILS(mprotect(pages, 3 * PAGE, PROT_READ), ENOMEM);
	poke(pages + 2 * PAGE);
	DIES_OF(SIGSEGV)
		poke(pages);
}

TEST(equal_neighbours_merge)
{
	char *pages = map_pages(4);

	OK(mprotect(pages, PAGE, PROT_NONE));
	OK(mprotect(pages + 2 * PAGE, PAGE, PROT_READ));
	CHECK_CONTAINS(read_file("/proc/self/maps"),
		       format("%lx-%lx r--p", (long)pages + 2 * PAGE, (long)pages + 3 * PAGE));
	OK(mprotect(pages + 2 * PAGE, PAGE, READ_WRITE));
	CHECK_CONTAINS(read_file("/proc/self/maps"),
		       format("%lx-%lx rw-p", (long)pages + PAGE, (long)pages + 4 * PAGE));
}

TEST(mremap_shrinks_grows_and_moves)
{
	char *pages = map_pages(3), *moved;

	pages[0] = 'x';
	CHECK_EQ(mremap(pages, 3 * PAGE, PAGE, 0), pages);
	CHECK(!is_mapped(pages + PAGE));
	CHECK_EQ(mremap(pages, PAGE, 3 * PAGE, 0), pages);
	poke(pages + 2 * PAGE);
	FAILS(mremap(pages, 3 * PAGE, 4 * PAGE, 0), ENOMEM);
	moved = OK(mremap(pages, 3 * PAGE, 64 * PAGE, MREMAP_MAYMOVE));
	CHECK(moved[0] == 'x' && !moved[63 * PAGE] && !is_mapped(pages));
	CHECK_EQ(mremap(moved, 64 * PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, pages), pages);
	CHECK(pages[0] == 'x' && !is_mapped(moved) && !is_mapped(moved + PAGE));
}

TEST(mremap_can_leave_the_old_range)
{
	char *private = map_pages(1), *shared = map_shared(PAGE), *copy;

	*private = *shared = 'x';
	copy = (char *)OK(
		syscall(SYS_mremap, private, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, 0));
	CHECK(*copy == 'x' && !*private);
	FAILS(mremap(private, 0, PAGE, MREMAP_MAYMOVE), EINVAL);
	copy = OK(mremap(shared, 0, PAGE, MREMAP_MAYMOVE));
	*copy = 'y';
	CHECK_EQ(*(volatile char *)shared, 'y');
}

TEST(mremap_refuses_bad_arguments)
{
	char *pages = map_pages(2);

	FAILS(mremap(pages + 1, PAGE, PAGE, 0), EINVAL);
	FAILS(mremap(pages, PAGE, 0, 0), EINVAL);
	FAILS(mremap(pages, PAGE, PAGE, MREMAP_FIXED, pages + PAGE), EINVAL);
	FAILS(mremap(pages, 2 * PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, pages + PAGE), EINVAL);
	FAILS(mremap(pages, 3 * PAGE, 9 * PAGE, MREMAP_MAYMOVE), EFAULT);
	OK(munmap(pages, PAGE));
	FAILS(mremap(pages, PAGE, 2 * PAGE, MREMAP_MAYMOVE), EFAULT);
}

TEST(brk_moves_the_end_of_the_heap)
{
	long old = syscall(SYS_brk, 0), end = ALIGN_UP(old, PAGE);

	CHECK_EQ(syscall(SYS_brk, end + PAGE + 1), end + PAGE + 1);
	poke((char *)end + PAGE);
	CHECK_EQ(syscall(SYS_brk, old), old);
	CHECK(!is_mapped((char *)end));
	CHECK_EQ(syscall(SYS_brk, PAGE), old);
	CHECK_EQ(syscall(SYS_brk, -1L), old);
	OK(mmap((char *)end + 2 * PAGE, PAGE, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0));
	CHECK_EQ(syscall(SYS_brk, end + 4 * PAGE), old);
}

TEST(limits_bound_the_address_space)
{
	limit(RLIMIT_DATA, MIB(16));
	FAILS(mmap(NULL, MIB(32), READ_WRITE, ANONYMOUS, -1, 0), ENOMEM);
	FAILS(sbrk(MIB(32)), ENOMEM);
	char *reserved = OK(mmap(NULL, MIB(32), PROT_NONE, ANONYMOUS, -1, 0));

	FAILS(mprotect(reserved, MIB(32), READ_WRITE), ENOMEM);
	limit(RLIMIT_AS, MIB(64));
	FAILS(mmap(NULL, MIB(32), PROT_NONE, ANONYMOUS, -1, 0), ENOMEM);
	OK(mmap(reserved, MIB(32), PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0));
}

TEST(mappings_that_grow_down_count_for_the_address_space)
{
	limit(RLIMIT_AS, MIB(64));
	OK(mmap(NULL, MIB(32), READ_WRITE, ANONYMOUS | MAP_GROWSDOWN, -1, 0));
	FAILS(mmap(NULL, MIB(32), READ_WRITE, ANONYMOUS | MAP_GROWSDOWN, -1, 0), ENOMEM);
}

TEST(the_number_of_mappings_is_bounded)
{
	long most = strtol(read_file("/proc/sys/vm/max_map_count"), NULL, 10), page = 1;

	if (most > 100000)
		SKIP("this machine allows too many mappings");
	char *pages = OK(mmap(NULL, 2 * most * PAGE, PROT_NONE, ANONYMOUS, -1, 0));

	while (mprotect(pages + page * PAGE, PAGE, PROT_READ) == 0)
		page += 2;
	CHECK_EQ(errno, ENOMEM);
	CHECK(page > most - 200 && page < most);
	OK(munmap(pages, 2 * most * PAGE));
	map_pages(1);
}

/* Only the host knows what it can promise. */
TEST(a_call_that_is_refused_memory_changes_nothing)
{
	const size_t size = GIB(16384);

	if (*read_file("/proc/sys/vm/overcommit_memory") == '1')
		SKIP("this machine promises any amount of memory");
	char *reserved = OK(mmap(NULL, size, PROT_NONE, ANONYMOUS, -1, 0)), *end = sbrk(0);
	void *any = mmap(NULL, size, READ_WRITE, ANONYMOUS, -1, 0);

	if (any != MAP_FAILED)
		SKIP("this machine promises any amount of memory");
	CHECK_EQ(errno, ENOMEM);
	FAILS(mprotect(reserved, size, READ_WRITE), ENOMEM);
	CHECK(is_mapped(reserved));
	FAILS(getcwd(reserved, PAGE) ? 0 : -1, EFAULT);
	OK(munmap(reserved, size));
	FAILS(mmap(reserved, size, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0), ENOMEM);
	CHECK(!is_mapped(reserved));
	CHECK_EQ(syscall(SYS_brk, end + size), (long)end);
	CHECK_EQ(syscall(SYS_brk, 0), (long)end);
	CHECK(!is_mapped(end + 2 * PAGE - (uintptr_t)end % PAGE));
}

TEST(mapping_a_file_over_itself_drops_what_was_written)
{
	int fd = lettered_file(3);
	char *pages = OK(mmap(NULL, 3 * PAGE, READ_WRITE, MAP_PRIVATE, fd, 0));

	pages[0] = pages[PAGE] = pages[2 * PAGE] = 'x';
	OK(mmap(pages + PAGE, PAGE, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, PAGE));
	OK(mmap(pages + 2 * PAGE, PAGE, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0));
	CHECK(pages[0] == 'x' && pages[PAGE] == 'b' && pages[2 * PAGE] == 'a');
	FAILS(pread(fd, pages + PAGE, 1, 0), EFAULT);
}

static volatile sig_atomic_t alarms;

static void count_alarm(int signal)
{
	alarms++;
}

TEST(signals_do_not_disturb_changes_of_layout)
{
	const struct itimerval often = { { 0, 1000 }, { 0, 1000 } };
	int fd = lettered_file(2);

	signal(SIGALRM, count_alarm);
	OK(setitimer(ITIMER_REAL, &often, NULL));
	while (alarms < 100) {
		char *pages = OK(mmap(NULL, 2 * PAGE, PROT_READ, MAP_PRIVATE, fd, 0));

		OK(mprotect(pages, PAGE, READ_WRITE));
		pages[0] = pages[PAGE];
		OK(madvise(pages, PAGE, MADV_DONTNEED));
		CHECK(pages[0] == 'a');
		OK(munmap(pages, 2 * PAGE));
	}
	OK(setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL));
}

static void *churn(void *unused)
{
	for (size_t size = PAGE; size < 200 * PAGE; size += PAGE) {
		char *pages = OK(mmap(NULL, size, READ_WRITE, ANONYMOUS, -1, 0));

		pages[size - 1] = 'x';
		pages = OK(mremap(pages, size, 2 * size, MREMAP_MAYMOVE));
		OK(mprotect(pages, size, PROT_READ));
		if (size % (16 * PAGE) == 0)
			EXITS_WITH(0)
				CHECK(pages[size - 1] == 'x' && is_mapped(pages + size));
		OK(munmap(pages, 2 * size));
	}
	return NULL;
}

TEST(threads_map_and_fork_at_once)
{
	pthread_t threads[4];

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		threads[i] = start_thread(churn, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		join_thread(threads[i]);
}

TEST(a_mapping_can_grow_down)
{
	char *room = OK(mmap(NULL, MIB(8), PROT_NONE, ANONYMOUS, -1, 0)), *top = room + MIB(7);

	OK(munmap(room, MIB(8)));
	OK(mmap(top, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED | MAP_GROWSDOWN, -1, 0));
	poke(top - 3 * PAGE);
	CHECK(is_mapped(top - PAGE) && !is_mapped(top - 4 * PAGE));
}

TEST(the_stack_follows_its_limit)
{
	struct rlimit stack;
	char *deep = (char *)((uintptr_t)&stack - MIB(24));

	OK(getrlimit(RLIMIT_STACK, &stack));
	if (stack.rlim_cur > MIB(16) || stack.rlim_max < MIB(32))
		SKIP("the stack limit is not the usual one");
	DIES_OF(SIGSEGV)
		poke(deep);
	limit(RLIMIT_STACK, MIB(32));
	DIES_OF(SIGSEGV) {
		limit(RLIMIT_AS, MIB(24));
		poke(deep);
	}
	poke(deep);
	CHECK(is_mapped((void *)ALIGN_UP((uintptr_t)deep, PAGE)));
}

TEST(madvise_discards)
{
	char *anonymous = map_pages(2), *shared = map_shared(PAGE);
	char *file = OK(mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, lettered_file(1), 0));

	*anonymous = *shared = *file = 'x';
	OK(madvise(anonymous, PAGE, MADV_DONTNEED));
	OK(madvise(shared, PAGE, MADV_DONTNEED));
	OK(madvise(file, PAGE, MADV_DONTNEED));
	CHECK(!*anonymous && *shared == 'x' && *file == 'a');
	OK(madvise(shared, PAGE, MADV_REMOVE));
	CHECK_EQ(*shared, 0);
	OK(madvise(anonymous, PAGE, MADV_FREE));
	FAILS(madvise(file, PAGE, MADV_FREE), EINVAL);
	FAILS(madvise(file, PAGE, MADV_REMOVE), EACCES);
	FAILS(madvise(anonymous, PAGE, MADV_REMOVE), EINVAL);
}

TEST(madvise_acts_around_a_hole)
{
	char *pages = map_pages(3);

	FAILS(madvise(pages, PAGE, 999), EINVAL);
	FAILS(madvise(pages + 1, PAGE, MADV_NORMAL), EINVAL);
	pages[2 * PAGE] = 1;
	OK(munmap(pages + PAGE, PAGE));
	FAILS(madvise(pages, 3 * PAGE, MADV_DONTNEED), ENOMEM);
	CHECK_EQ(pages[2 * PAGE], 0);
}

TEST(madvise_shapes_the_child)
{
	char *pages = map_pages(3);

	memset(pages, 'x', 3 * PAGE);
	OK(madvise(pages, 2 * PAGE, MADV_DONTFORK));
	OK(madvise(pages + PAGE, PAGE, MADV_DOFORK));
	OK(madvise(pages + 2 * PAGE, PAGE, MADV_WIPEONFORK));
	FAILS(madvise(map_shared(PAGE), PAGE, MADV_WIPEONFORK), EINVAL);
	EXITS_WITH(0)
		CHECK(!is_mapped(pages) && pages[PAGE] == 'x' && !pages[2 * PAGE]);
	CHECK(pages[0] == 'x' && pages[2 * PAGE] == 'x');
}

TEST(advice_for_forks_leaves_memory_alone_at_a_vfork)
{
	char *pages = map_pages(2);

	memset(pages, 'x', 2 * PAGE);
	OK(madvise(pages, PAGE, MADV_DONTFORK));
	OK(madvise(pages + PAGE, PAGE, MADV_WIPEONFORK));
	pid_t pid = vfork();

	if (!pid)
		_exit(0);
	WAIT_EXIT(pid, 0);
	CHECK(pages[PAGE] == 'x' && is_mapped(pages) && pages[0] == 'x');
}

TEST(msync_refuses_bad_arguments)
{
	char *pages = map_pages(2);

	FAILS(msync(pages + 1, PAGE, MS_SYNC), EINVAL);
	FAILS(msync(pages, PAGE, MS_SYNC | MS_ASYNC), EINVAL);
	FAILS(msync(pages, PAGE, 8), EINVAL);
	OK(munmap(pages, PAGE));
	FAILS(msync(pages, 2 * PAGE, MS_SYNC), ENOMEM);
}

TEST(a_sealed_mapping_stays)
{
	char *pages = map_pages(2);

	OK(mprotect(pages, PAGE, PROT_READ));
	if (syscall(NR_MSEAL, pages, 0, 0) < 0)
		SKIP("this kernel has no mseal");
	FAILS(syscall(NR_MSEAL, pages, PAGE, 1), EINVAL);
	OK(syscall(NR_MSEAL, pages, PAGE, 0));
	FAILS(munmap(pages, 2 * PAGE), EPERM);
	FAILS(mprotect(pages, PAGE, READ_WRITE), EPERM);
	FAILS(mremap(pages, PAGE, 9 * PAGE, MREMAP_MAYMOVE), EPERM);
	FAILS(mmap(pages, PAGE, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0), EPERM);
	FAILS(madvise(pages, PAGE, MADV_DONTNEED), EPERM);
	OK(munmap(pages + PAGE, PAGE));
	FAILS(syscall(NR_MSEAL, pages, 2 * PAGE, 0), ENOMEM);
}

TEST(remap_file_pages_reorders_a_file)
{
	char *pages = OK(mmap(NULL, 2 * PAGE, READ_WRITE, MAP_SHARED, lettered_file(3), 0));

	OK(remap_file_pages(pages, PAGE, 0, 2, 0));
	CHECK(pages[0] == 'c' && pages[PAGE] == 'b');
	FAILS(remap_file_pages(pages, PAGE, PROT_READ, 0, 0), EINVAL);
	FAILS(remap_file_pages(map_pages(1), PAGE, 0, 0, 0), EINVAL);
}
