/* The devices in /dev that are not terminals. */
#include <linux/random.h>
#include <sys/sysmacros.h>

#include "test/syscalls/descriptors.h"

static const char zeroes[64];

static void check_reads_zeroes(int fd)
{
	char got[sizeof(zeroes)];

	CHECK_EQ(read(fd, memset(got, 1, sizeof(got)), sizeof(got)), sizeof(got));
	CHECK_MEM(got, zeroes, sizeof(got));
}

TEST(null)
{
	int fd = OK(open("/dev/null", O_RDWR | O_TRUNC));

	CHECK_EQ(status_of(fd).st_rdev, makedev(1, 3));
	CHECK_EQ(write(fd, "gone", 4), 4);
	CHECK_STR(read_text(fd), "");
	CHECK_EQ(lseek(fd, 100, SEEK_SET), 0);
	CHECK_EQ(events_now(fd), POLLIN | POLLOUT);
	CHECK(!isatty(fd) && errno == ENOTTY);
	FAILS(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0), ENODEV);
}

TEST(zero)
{
	int fd = OK(open("/dev/zero", O_RDWR));
	char *shared = OK(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, fd, 0));
	char *private = OK(mmap(NULL, PAGE, PROT_WRITE, MAP_PRIVATE, fd, 0));

	EXITS_WITH(0) {
		*shared = *private = 1;
	}
	CHECK(*shared == 1 && *private == 0);
	check_reads_zeroes(fd);
}

TEST(full)
{
	int fd = OK(open("/dev/full", O_RDWR));

	FAILS(write(fd, "x", 1), ENOSPC);
	check_reads_zeroes(fd);
}

TEST(random_bytes)
{
	int random = OK(open("/dev/random", O_RDWR)), urandom = OK(open("/dev/urandom", O_RDWR));
	char a[sizeof(zeroes)], b[sizeof(zeroes)];

	CHECK_EQ(read(random, a, sizeof(a)), sizeof(a));
	CHECK_EQ(read(urandom, b, sizeof(b)), sizeof(b));
	CHECK(memcmp(a, b, sizeof(a)) != 0 && memcmp(a, zeroes, sizeof(a)) != 0);
	CHECK_EQ(write(urandom, a, sizeof(a)), sizeof(a));
	CHECK_EQ(ioctl_int(random, RNDGETENTCNT), 256);
	FAILS(ioctl(random, RNDADDTOENTCNT, &(int){ 1 }), EPERM);
}
