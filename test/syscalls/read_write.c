/* Reading, writing, seeking and the other calls on a file's contents. */
#include <sys/resource.h>
#include <sys/uio.h>

#include "test/syscalls/files.h"

enum {
	NOAPPEND = 0x20
};

FS_TEST(read_and_write_move_the_position)
{
	int fd = create_file("f", "hello world");
	char text[8] = "";

	CHECK_EQ(read(fd, text, 5), 5);
	CHECK_STR(text, "hello");
	CHECK_EQ(write(fd, "_", 1), 1);
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), 6);
	CHECK_STR(read_text(fd), "world");
	CHECK_EQ(read(fd, text, 1), 0);
	CHECK_STR(read_file("f"), "hello_world");
}

FS_TEST(access_modes_are_enforced)
{
	char byte;

	write_file("f", "x");
	FAILS(read(OK(open("f", O_WRONLY)), &byte, 1), EBADF);
	FAILS(write(OK(open("f", O_RDONLY)), "x", 1), EBADF);
	FAILS(read(OK(open("f", O_ACCMODE)), &byte, 1), EBADF);
	FAILS(read(OK(open("f", O_PATH)), &byte, 1), EBADF);
	FAILS(read(OK(open(".", O_RDONLY)), &byte, 1), EISDIR);
	FAILS(read(BAD_FD, &byte, 1), EBADF);
}

FS_TEST(a_bad_buffer_loses_no_data)
{
	int fd = create_file("f", "abcdef");
	char *end = (char *)map_pages(1) + PAGE;

	FAILS(syscall(SYS_read, fd, BAD_POINTER, 1), EFAULT);
	FAILS(syscall(SYS_write, fd, BAD_POINTER, 1), EFAULT);
	CHECK_EQ(syscall(SYS_read, fd, end - 2, 6), 2);
	CHECK_MEM(end - 2, "ab", 2);
	CHECK_STR(read_text(fd), "cdef");
	CHECK_EQ(syscall(SYS_read, fd, BAD_POINTER, 1), 0);
}

FS_TEST(large_transfers_are_whole)
{
	const size_t size = MIB(3) + 17;
	char *out = map_pages(size / PAGE + 1), *in = map_pages(size / PAGE + 2);
	int fd = create_file("f", "");

	for (size_t i = 0; i < size; i++)
		out[i] = (char)(i % 251);
	CHECK_EQ(write(fd, out, size), size);
	CHECK_EQ(pread(fd, in, size + PAGE, 0), size);
	CHECK_MEM(in, out, size);
}

FS_TEST(positioned_io_leaves_the_position)
{
	int fd = create_file("f", "abc");
	char text[4];

	CHECK_EQ(pwrite(fd, "Z", 1, 5), 1);
	CHECK_EQ(pread(fd, text, 4, 2), 4);
	CHECK_MEM(text, "c\0\0Z", 4);
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), 0);
	FAILS(pread(fd, text, 1, -1), EINVAL);
	FAILS(pwrite(fd, text, 1, -1), EINVAL);
	FAILS(pread(fd, text, 2, INT64_MAX), EINVAL);
}

TEST(pipes_have_no_position)
{
	int ends[2];
	char byte;

	OK(pipe(ends));
	FAILS(pread(ends[0], &byte, 1, 0), ESPIPE);
	FAILS(pwrite(ends[1], "x", 1, 0), ESPIPE);
	FAILS(lseek(ends[0], 0, SEEK_SET), ESPIPE);
	FAILS(fsync(ends[0]), EINVAL);
	FAILS(fallocate(ends[1], 0, 0, 1), ESPIPE);
	FAILS(syscall(SYS_fadvise64, ends[0], 0, 0, POSIX_FADV_NORMAL), ESPIPE);
	FAILS(sync_file_range(ends[1], 0, 0, SYNC_FILE_RANGE_WRITE), ESPIPE);
	FAILS(readahead(ends[0], 0, 1), EINVAL);
}

FS_TEST(vectors_gather_and_scatter)
{
	int fd = create_file("f", "");
	char a[3] = "", b[4] = "";
	struct iovec out[] = { { "ab", 2 }, { NULL, 0 }, { "cde", 3 } },
		     in[] = { { a, 2 }, { b, 3 } };

	CHECK_EQ(writev(fd, out, 3), 5);
	CHECK_EQ(syscall(SYS_pwritev, fd, out, 3, 5, 0), 5);
	CHECK_EQ(syscall(SYS_preadv, fd, in, 2, 1, 0), 5);
	CHECK_STR(format("%s|%s", a, b), "bc|dea");
	CHECK_EQ(readv(fd, in, 2), 5);
	CHECK_STR(format("%s|%s", a, b), "ab|cde");
	CHECK_EQ(readv(fd, in, 0), 0);
	FAILS(syscall(SYS_readv, fd, in, IOV_MAX + 1), EINVAL);
	FAILS(syscall(SYS_writev, fd, BAD_POINTER, 1), EFAULT);
	FAILS(writev(fd, &(struct iovec){ a, SIZE_MAX }, 1), EINVAL);
}

TEST(the_first_vector_may_be_empty_long_or_bad)
{
	static char large[2 * PAGE], back[sizeof(large)];
	int fd = create_file("f", "");

	memset(large, 'a', PAGE);
	memset(large + PAGE, 'b', PAGE);
	CHECK_EQ(writev(fd, (struct iovec[]){ { NULL, 0 }, { "xy", 2 }, { "z", 1 } }, 3), 3);
	CHECK_STR(read_file("f"), "xyz");
	CHECK_EQ(pwritev(fd, &(struct iovec){ large, sizeof(large) }, 1, 0), sizeof(large));
	CHECK_EQ(pread(fd, back, sizeof(back), 0), sizeof(back));
	CHECK_MEM(back, large, sizeof(large));
	FAILS(writev(fd, &(struct iovec){ BAD_POINTER, 1 }, 1), EFAULT);
	char *forbidden = map_pages(1);

	OK(mprotect(forbidden, PAGE, PROT_NONE));
	FAILS(writev(fd, &(struct iovec){ forbidden, 1 }, 1), EFAULT);
}

FS_TEST(appending_ignores_the_position)
{
	int plain = create_file("f", "a"), appending = OK(open("f", O_WRONLY | O_APPEND));

	write_text(appending, "b");
	CHECK_EQ(lseek(appending, 0, SEEK_CUR), 2);
	CHECK_EQ(pwrite(appending, "c", 1, 0), 1);
	CHECK_EQ(pwritev2(plain, &(struct iovec){ "d", 1 }, 1, 0, RWF_APPEND | RWF_DSYNC), 1);
	CHECK_EQ(pwritev2(appending, &(struct iovec){ "A", 1 }, 1, 0, NOAPPEND), 1);
	CHECK_STR(read_file("f"), "Abcd");
}

TEST(flags_of_the_second_vector_calls)
{
	int fd = create_file("f", "abc"), ends[2];
	char byte;
	struct iovec one = { &byte, 1 };

	CHECK_EQ(preadv2(fd, &one, 1, -1, 0), 1);
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), 1);
	FAILS(syscall(SYS_preadv2, fd, &one, 1, -2L, 0, 0), EINVAL);
	FAILS(syscall(SYS_preadv2, fd, &one, 1, 0, 0, 1 << 20), EOPNOTSUPP);
	OK(pipe(ends));
	FAILS(preadv2(ends[0], &one, 1, -1, RWF_NOWAIT), EAGAIN);
}

FS_TEST(seeking)
{
	int fd = create_file("f", "abcdef");

	CHECK_EQ(lseek(fd, -2, SEEK_END), 4);
	CHECK_EQ(lseek(fd, 10, SEEK_CUR), 14);
	FAILS(lseek(fd, -15, SEEK_CUR), EINVAL);
	FAILS(lseek(fd, 0, 9), EINVAL);
	CHECK_EQ(lseek(fd, 1, SEEK_DATA), 1);
	CHECK_EQ(lseek(fd, 1, SEEK_HOLE), 6);
	FAILS(lseek(fd, 6, SEEK_DATA), ENXIO);
	CHECK_EQ(stat_of("f").st_size, 6);
}

FS_TEST(truncating)
{
	int fd = create_file("f", "abcdef");
	char text[4];

	OK(truncate("f", 2));
	OK(ftruncate(fd, 4));
	CHECK_EQ(read(fd, text, 4), 4);
	CHECK_MEM(text, "ab\0\0", 4);
	FAILS(truncate("f", -1), EINVAL);
	FAILS(truncate(".", 0), EISDIR);
	FAILS(ftruncate(OK(open("f", O_RDONLY)), 0), EINVAL);
	become_user(ALICE);
	FAILS(truncate("f", 0), EACCES);
	OK(ftruncate(fd, 0));
}

FS_TEST(the_size_limit_cuts_writes_and_signals)
{
	int fd = create_file("f", "");

	count_signal(SIGXFSZ, 0);
	OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ PAGE, PAGE }));
	OK(lseek(fd, PAGE - 2, SEEK_SET));
	CHECK_EQ(write(fd, "abcdef", 6), 2);
	CHECK_EQ(signal_counts[SIGXFSZ], 0);
	FAILS(write(fd, "a", 1), EFBIG);
	FAILS(ftruncate(fd, PAGE + 1), EFBIG);
	FAILS(fallocate(fd, 0, PAGE, 1), EFBIG);
	CHECK_EQ(signal_counts[SIGXFSZ], 3);
}

FS_TEST(allocating_and_punching)
{
	int fd = create_file("f", "abcdef");
	char text[6];

	OK(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 2 * PAGE));
	CHECK_EQ(stat_of("f").st_size, 6);
	OK(fallocate(fd, 0, PAGE, PAGE));
	CHECK_EQ(stat_of("f").st_size, 2 * PAGE);
	OK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 1, 2));
	CHECK_EQ(read(fd, text, 6), 6);
	CHECK_MEM(text, "a\0\0def", 6);
	FAILS(fallocate(fd, FALLOC_FL_PUNCH_HOLE, 0, 1), EOPNOTSUPP);
	FAILS(fallocate(fd, 0, 0, 0), EINVAL);
	FAILS(fallocate(fd, 0, INT64_MAX, 1), EFBIG);
	FAILS(fallocate(OK(open("f", O_RDONLY)), 0, 0, 1), EBADF);
}

FS_TEST(syncing_and_hints)
{
	int fd = create_file("f", "abc");

	OK(fsync(fd));
	OK(fdatasync(fd));
	OK(fsync(OK(open(".", O_RDONLY))));
	OK(sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER));
	FAILS(sync_file_range(fd, -1, 0, 0), EINVAL);
	FAILS(sync_file_range(fd, 0, 0, 8), EINVAL);
	OK(syscall(SYS_fadvise64, fd, 0, 0, POSIX_FADV_DONTNEED));
	FAILS(syscall(SYS_fadvise64, fd, 0, 0, 99), EINVAL);
	OK(readahead(fd, 0, PAGE));
	FAILS(readahead(OK(open("f", O_WRONLY)), 0, PAGE), EBADF);
	CHECK_STR(read_text(fd), "abc");
}

TEST(syncing_file_systems)
{
	OK(syncfs(create_file("f", "abc")));
	FAILS(syncfs(OK(open("f", O_PATH))), EBADF);
	CHECK_EQ(syscall(SYS_sync), 0);
}

FS_TEST(copying_a_range)
{
	int from = create_file("from", "abcdef"), to = create_file("to", "");
	off_t at = 2, to_at = 1;

	CHECK_EQ(copy_file_range(from, &at, to, NULL, 100, 0), 4);
	CHECK_EQ(at, 6);
	CHECK_EQ(lseek(to, 0, SEEK_CUR), 4);
	CHECK_EQ(copy_file_range(from, NULL, to, &to_at, 2, 0), 2);
	CHECK_STR(read_file("to"), "cabf");
	CHECK_EQ(copy_file_range(from, &at, to, NULL, 1, 0), 0);
	FAILS(copy_file_range(from, NULL, from, &to_at, 3, 0), EINVAL);
	FAILS(copy_file_range(from, NULL, to, NULL, 1, 1), EINVAL);
	FAILS(copy_file_range(from, NULL, OK(open("to", O_WRONLY | O_APPEND)), NULL, 1, 0), EBADF);
	FAILS(copy_file_range(OK(open(".", O_RDONLY)), NULL, to, NULL, 1, 0), EISDIR);
	FAILS(copy_file_range(from, NULL, OK(memfd_create("m", 0)), NULL, 1, 0), EXDEV);
}

TEST(cachestat_counts_pages_in_memory)
{
	int fd = OK(memfd_create("m", 0));
	uint64_t range[2] = { 0, 0 }, counts[5];

	CHECK_EQ(pwrite(fd, "x", 1, 0), 1);
	CHECK_EQ(pwrite(fd, "x", 1, MIB(8)), 1);
	OK(syscall(NR_CACHESTAT, fd, range, counts, 0));
	CHECK_EQ(counts[0] + counts[3], 2);
	range[0] = PAGE;
	OK(syscall(NR_CACHESTAT, fd, range, counts, 0));
	CHECK_EQ(counts[0] + counts[3], 1);
	FAILS(syscall(NR_CACHESTAT, fd, range, counts, 1), EINVAL);
}

TEST(transfers_are_counted)
{
	EXITS_WITH(0) {
		int fd = create_file("f", "12345");

		write_text(fd, "678");
		if (!exists("/proc/self/io"))
			SKIP("this kernel does not account for I/O");
		CHECK_CONTAINS(read_file("/proc/self/io"), "wchar: 8\nsyscr: 0\nsyscw: 2\n");
	}
}

TEST(what_is_discarded_is_not_read)
{
	CHECK_EQ(syscall(SYS_write, OK(open("/dev/null", O_WRONLY)), BAD_POINTER, MIB(4)), MIB(4));
	FAILS(syscall(SYS_write, OK(open("/dev/urandom", O_WRONLY)), BAD_POINTER, 1), EFAULT);
}
