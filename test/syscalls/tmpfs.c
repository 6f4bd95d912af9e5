/* tmpfs, on both sides of the size at which a file leaves the heap; memfd_create and seals. */
#include <dirent.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/statfs.h>

#include "test/syscalls/descriptors.h"

enum {
	BLOCKS_PER_PAGE = PAGE / 512,
	LARGE = 200 * PAGE,
	NOEXEC_SEAL = 8,
	SEAL_EXEC = 0x20,
};

static char bytes[LARGE], got[LARGE];

static long pages_of(int fd)
{
	return status_of(fd).st_blocks / BLOCKS_PER_PAGE;
}

static char *map_file(int fd, size_t len, int prot)
{
	return mmap(NULL, len, prot, MAP_SHARED, fd, 0);
}

TEST(contents_survive_growth_and_mapping)
{
	int grown = create_file("grown", ""), mapped = create_file("mapped", "small");

	fill_pattern(bytes, sizeof(bytes));
	for (size_t at = 0; at < sizeof(bytes); at += 800)
		CHECK_EQ(write(grown, bytes + at, 800), 800);
	CHECK_EQ(pread(grown, got, sizeof(got), 0), sizeof(got));
	CHECK_MEM(got, bytes, sizeof(got));
	char *view = OK(map_file(mapped, PAGE, PROT_READ | PROT_WRITE));

	view[0] = 'S';
	CHECK_EQ(pwrite(mapped, "est", 3, 5), 3);
	CHECK_STR(view, "Smallest");
	CHECK_STR(read_file("mapped"), "Smallest");
}

static void check_holes(off_t far)
{
	int fd = create_file("sparse", "a");

	CHECK_EQ(pwrite(fd, "b", 1, far + 1), 1);
	OK(ftruncate(fd, 2 * far));
	CHECK_EQ(pages_of(fd), 2);
	CHECK_EQ(lseek(fd, 1, SEEK_DATA), 1);
	CHECK_EQ(lseek(fd, 0, SEEK_HOLE), PAGE);
	CHECK_EQ(lseek(fd, PAGE, SEEK_DATA), far);
	FAILS(lseek(fd, far + PAGE, SEEK_DATA), ENXIO);
	FAILS(lseek(fd, 2 * far, SEEK_HOLE), ENXIO);
	CHECK_EQ(pread(fd, got, 4, far - 1), 4);
	CHECK_MEM(got, "\0\0b\0", 4);
	OK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, far + 1));
	CHECK_EQ(pages_of(fd), 1);
	CHECK_EQ(lseek(fd, 0, SEEK_DATA), far);
}

TEST(holes)
{
	check_holes(4 * PAGE);
	check_holes(GIB(8));
}

TEST(truncation_leaves_zeroes)
{
	int fd = create_file("file", "abcdef");

	OK(ftruncate(fd, 2));
	OK(ftruncate(fd, 6));
	CHECK_EQ(read(fd, got, sizeof(got)), 6);
	CHECK_MEM(got, "ab\0\0\0\0", 6);
	OK(ftruncate(fd, 0));
	CHECK_EQ(pages_of(fd), 0);
}

/* Makes one change to a file, and the same to its model in `bytes`. Returns the new size. */
static size_t change_at_random(int fd, size_t size, size_t reach)
{
	size_t start = random() % reach, len = 1 + random() % MIN(reach - start, 3 * PAGE);

	switch (random() % 4) {
	case 0:
		OK(ftruncate(fd, start));
		memset(bytes + start, 0, reach - start);
		return start;
	case 1:
		OK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, len));
		memset(bytes + start, 0, len);
		return size;
	default:
		CHECK_EQ(pwrite(fd, memset(bytes + start, (int)random(), len), len, start), len);
		return MAX(size, start + len);
	}
}

TEST(random_changes_agree_with_a_model)
{
	int fd = create_file("file", "");
	size_t size = 0;

	for (size_t reach = 100; reach < sizeof(bytes); reach += 500) {
		size = change_at_random(fd, size, reach);
		CHECK_EQ(pread(fd, got, reach, 0), size);
		CHECK_MEM(got, bytes, size);
	}
}

TEST(allocation)
{
	int fd = create_file("file", "text");

	OK(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 3 * PAGE));
	CHECK(status_of(fd).st_size == 4 && pages_of(fd) == 3);
	OK(fallocate(fd, 0, PAGE, 3 * PAGE));
	CHECK(status_of(fd).st_size == 4 * PAGE && pages_of(fd) == 4);
	CHECK_STR(read_text(fd), "text");
	FAILS(fallocate(fd, FALLOC_FL_ZERO_RANGE, 0, 1), EOPNOTSUPP);
}

TEST(stores_into_a_mapping_are_counted)
{
	int fd = create_file("file", "");

	OK(ftruncate(fd, 4 * PAGE));
	OK(map_file(fd, 4 * PAGE, PROT_WRITE))[2 * PAGE] = 1;
	CHECK_EQ(pages_of(fd), 1);
}

TEST(listing_survives_changes)
{
	bool seen[2000] = { false };
	const struct dirent *entry;

	for (size_t i = 0; i < ARRAY_SIZE(seen); i++)
		write_file(format("%zu", i), "");
	DIR *dir = opendir(".");

	while ((entry = readdir(dir))) {
		if (entry->d_name[0] == '.')
			continue;
		CHECK(!seen[strtol(entry->d_name, NULL, 10)]);
		seen[strtol(entry->d_name, NULL, 10)] = true;
		OK(unlink(entry->d_name));
	}
	CHECK(!memchr(seen, false, sizeof(seen)));
}

static nlink_t links_of(const char *path)
{
	return status_of(OK(open(path, O_PATH))).st_nlink;
}

TEST(rename_keeps_link_counts)
{
	OK(mkdir("a", 0700));
	OK(mkdir("a/dir", 0700));
	OK(mkdir("b", 0700));
	write_file("b/file", "");
	OK(renameat2(AT_FDCWD, "a/dir", AT_FDCWD, "b/file", RENAME_EXCHANGE));
	CHECK(links_of("a") == 2 && links_of("b") == 3);
	FAILS(rename("b/file", "a"), ENOTEMPTY);
	OK(unlink("a/dir"));
	OK(rename("b/file", "a"));
	CHECK(links_of("b") == 2 && links_of(".") == 4);
}

/* Moves into a tmpfs of its own, in namespaces where the test may mount. */
static void enter_tmpfs(const char *options)
{
	if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
		SKIP("user namespaces are not allowed");
	write_file("/proc/self/setgroups", "deny");
	write_file("/proc/self/uid_map", "0 0 1");
	write_file("/proc/self/gid_map", "0 0 1");
	OK(mkdir("mount", 0700));
	OK(mount("none", "mount", "tmpfs", 0, options));
	OK(chdir("mount"));
}

static struct statfs usage(void)
{
	struct statfs st;

	OK(statfs(".", &st));
	return st;
}

static void check_fills_up(long pages)
{
	int fd = create_file("file", "");

	OK(mount(NULL, ".", NULL, MS_REMOUNT, format("nr_blocks=%ld", pages)));
	CHECK_EQ(write(fd, bytes, (pages + 1) * PAGE), pages * PAGE);
	FAILS(write(fd, bytes, 1), ENOSPC);
	FAILS(fallocate(fd, 0, 0, (pages + 1) * PAGE), ENOSPC);
	CHECK_EQ(pwrite(fd, bytes, pages * PAGE, 0), pages * PAGE);
	FAILS(mount(NULL, ".", NULL, MS_REMOUNT, "size=1"), EINVAL);
	OK(unlink("file"));
	CHECK_EQ(usage().f_bfree, 0);
	close(fd);
	CHECK_EQ(usage().f_bfree, pages);
}

TEST(size_is_enforced)
{
	enter_tmpfs("size=5k,mode=750");
	CHECK_EQ(usage().f_blocks, 2);
	CHECK_EQ(status_of(OK(open(".", O_PATH))).st_mode, S_IFDIR | 0750);
	check_fills_up(3);
	check_fills_up(LARGE / PAGE - 1);
}

TEST(inodes_are_limited)
{
	enter_tmpfs("nr_inodes=3");
	write_file("file", "");
	OK(link("file", "link"));
	FAILS(mkdir("dir", 0700), ENOSPC);
	FAILS(link("file", "another"), ENOSPC);
	OK(unlink("file"));
	CHECK_EQ(usage().f_ffree, 1);
}

TEST(bad_options)
{
	static const char *const options[] = { "size=x", "size=1kk", "mode=9", "uid=5", "other" };

	enter_tmpfs("");
	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		FAILS(mount("none", ".", "tmpfs", 0, options[i]), EINVAL);
}

TEST(deep_tree_can_be_unmounted)
{
	enter_tmpfs("");
	int outside = OK(open("..", O_PATH));

	for (int i = 0; i < 20000; i++) {
		OK(mkdir("d", 0700));
		OK(chdir("d"));
	}
	OK(fchdir(outside));
	OK(umount("mount"));
}

TEST(memfd_is_a_file_with_no_name)
{
	int fd = OK(memfd_create("name", MFD_CLOEXEC));
	const char *path = format("/proc/self/fd/%d", fd);
	char link[64] = "";

	write_text(fd, "text");
	CHECK_STR(read_file(path), "text");
	OK(readlink(path, link, sizeof(link) - 1));
	CHECK_STR(link, "/memfd:name (deleted)");
	CHECK(status_of(fd).st_nlink == 0 && status_of(fd).st_mode == (S_IFREG | 0777));
	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	CHECK_EQ(fcntl(fd, F_GET_SEALS), F_SEAL_SEAL);
	FAILS(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW), EPERM);
}

TEST(memfd_errors)
{
	OK(memfd_create(memset(bytes, 'x', 249), 0));
	FAILS(memfd_create(memset(bytes, 'x', 250), 0), EINVAL);
	FAILS(memfd_create("name", 0x100), EINVAL);
	FAILS(memfd_create("name", MFD_HUGETLB | 1 << MAP_HUGE_SHIFT), ENODEV);
	FAILS(memfd_create(BAD_POINTER, 0), EFAULT);
	FAILS(fcntl(make_pipe(0).out, F_GET_SEALS), EINVAL);
}

static int sealable(void)
{
	int fd = OK(memfd_create("sealable", MFD_ALLOW_SEALING));

	OK(ftruncate(fd, PAGE));
	return fd;
}

TEST(size_seals)
{
	int fd = sealable();

	FAILS(fcntl(fd, F_ADD_SEALS, 0x1000), EINVAL);
	OK(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW));
	FAILS(ftruncate(fd, 1), EPERM);
	FAILS(ftruncate(fd, PAGE + 1), EPERM);
	FAILS(pwrite(fd, "x", 1, PAGE), EPERM);
	FAILS(fallocate(fd, 0, PAGE, 1), EPERM);
	FAILS(open(format("/proc/self/fd/%d", fd), O_RDWR | O_TRUNC), EPERM);
	CHECK_EQ(pwrite(fd, "x", 1, PAGE - 1), 1);
}

TEST(write_seal)
{
	int fd = sealable();
	void *view = OK(map_file(fd, PAGE, PROT_READ));

	FAILS(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE), EBUSY);
	OK(munmap(view, PAGE));
	OK(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE));
	FAILS(write(fd, "x", 1), EPERM);
	FAILS(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1), EPERM);
	FAILS(map_file(fd, PAGE, PROT_WRITE), EPERM);
	FAILS(mprotect(OK(map_file(fd, PAGE, PROT_READ)), PAGE, PROT_WRITE), EACCES);
	OK(mmap(NULL, PAGE, PROT_WRITE, MAP_PRIVATE, fd, 0));
}

TEST(future_write_seal_spares_old_mappings)
{
	int fd = sealable();
	char *view = OK(map_file(fd, PAGE, PROT_WRITE));

	OK(fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE));
	FAILS(write(fd, "x", 1), EPERM);
	view[0] = 'x';
	CHECK_STR(read_text(fd), "x");
}

TEST(exec_seal)
{
	int fd = OK(memfd_create("data", NOEXEC_SEAL));

	CHECK_EQ(fcntl(fd, F_GET_SEALS), SEAL_EXEC);
	CHECK_EQ(status_of(fd).st_mode, S_IFREG | 0666);
	FAILS(fchmod(fd, 0700), EPERM);
	OK(fchmod(fd, 0600));
}
