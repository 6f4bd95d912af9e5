/* uname, sysinfo, getrandom and syslog. */
#include <sched.h>
#include <sys/klog.h>
#include <sys/personality.h>
#include <sys/random.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "test/syscalls/harness.h"

enum {
	SYSLOG_READ_ALL = 3,
	SYSLOG_CLEAR = 5,
	SYSLOG_SIZE_BUFFER = 10
};

static struct utsname names(void)
{
	struct utsname name;

	OK(uname(&name));
	return name;
}

TEST(uname_agrees_with_proc)
{
	struct utsname name = names();

	CHECK_STR(name.sysname, "Linux");
	CHECK_STR(name.machine, "x86_64");
	CHECK_STR(read_file("/proc/sys/kernel/osrelease"), format("%s\n", name.release));
	CHECK_STR(read_file("/proc/sys/kernel/hostname"), format("%s\n", name.nodename));
	CHECK_CONTAINS(read_file("/proc/version"), format("Linux version %s ", name.release));
	FAILS(syscall(SYS_uname, BAD_POINTER), EFAULT);
}

TEST(uname_follows_the_personality)
{
	OK(personality(PER_LINUX32 | UNAME26));

	struct utsname name = names();

	CHECK_STR(name.machine, "i686");
	CHECK_MEM(name.release, "2.6.", 4);
}

TEST(names_belong_to_the_namespace)
{
	struct utsname before = names();
	char long_name[65] = "";

	FAILS(sethostname("new", 3), EPERM);
	FAILS(setdomainname("new", 3), EPERM);
	EXITS_WITH(0) {
		OK(unshare(CLONE_NEWUSER | CLONE_NEWUTS));
		OK(sethostname("hosting", 4));
		OK(setdomainname("domain", 6));
		FAILS(sethostname(long_name, sizeof(long_name)), EINVAL);
		FAILS(syscall(SYS_sethostname, BAD_POINTER, 1), EFAULT);

		struct utsname name = names();

		CHECK_STR(name.nodename, "host");
		CHECK_STR(name.domainname, "domain");
	}

	struct utsname after = names();

	CHECK_MEM(&after, &before, sizeof(after));
}

TEST(sysinfo_agrees_with_proc)
{
	struct sysinfo info;

	OK(sysinfo(&info));
	CHECK_EQ(info.mem_unit, 1);
	CHECK_CONTAINS(read_file("/proc/meminfo"),
		       format("MemTotal:       %8lu kB\n", info.totalram >> 10));
	CHECK_LT(info.freeram, info.totalram);
	CHECK_GE(info.procs, 2);
	CHECK_LE(info.uptime - 1, atol(read_file("/proc/uptime")));
	FAILS(syscall(SYS_sysinfo, BAD_POINTER), EFAULT);
}

TEST(getrandom_fills_the_buffer)
{
	static const char zeroes[32];
	size_t size = 20 * PAGE;
	char *bytes = map_pages(20);

	CHECK_EQ(syscall(SYS_getrandom, bytes, size, GRND_NONBLOCK), size);
	CHECK(memcmp(bytes + size - sizeof(zeroes), zeroes, sizeof(zeroes)) != 0);
	CHECK(memcmp(bytes, bytes + PAGE, sizeof(zeroes)) != 0);
	CHECK_EQ(syscall(SYS_getrandom, bytes + size - 64, 128, 0), 64);
	CHECK_EQ(syscall(SYS_getrandom, NULL, 0, 0), 0);
	FAILS(syscall(SYS_getrandom, BAD_POINTER, 1, 0), EFAULT);
	FAILS(syscall(SYS_getrandom, bytes, 1, 8), EINVAL);
	FAILS(syscall(SYS_getrandom, bytes, 1, GRND_RANDOM | GRND_INSECURE), EINVAL);
}

TEST(log_can_be_read_but_not_cleared)
{
	char text[PAGE];

	FAILS(klogctl(SYSLOG_CLEAR, NULL, 0), EPERM);
	if (atoi(read_file("/proc/sys/kernel/dmesg_restrict"))) {
		FAILS(klogctl(SYSLOG_READ_ALL, text, sizeof(text)), EPERM);
		return;
	}
	CHECK_GE(klogctl(SYSLOG_SIZE_BUFFER, NULL, 0), PAGE);
	CHECK_GT(klogctl(SYSLOG_READ_ALL, text, sizeof(text)), 0);
	CHECK_EQ(text[0], '<');
	FAILS(klogctl(SYSLOG_READ_ALL, NULL, 1), EINVAL);
}
