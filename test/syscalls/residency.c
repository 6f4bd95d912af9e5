/* mincore, the mlock family, memory policy, and calls on another process's memory. */
#include <linux/mempolicy.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include "test/syscalls/harness.h"

enum {
	MASK_BITS = 64
};

static unsigned long first_node = 1, absent_node = BIT(50);

/* A letter for each page: R if it is resident. */
static const char *residency(void *pages, size_t count)
{
	char *text = calloc(1, count + 1);

	OK(mincore(pages, count * PAGE, (unsigned char *)text));
	for (size_t i = 0; i < count; i++)
		text[i] = text[i] & 1 ? 'R' : '-';
	return text;
}

static long locked_kib(void)
{
	return strtol(strstr(read_file("/proc/self/status"), "VmLck:") + strlen("VmLck:"), NULL,
		      10);
}

static void limit_locking(rlim_t bytes)
{
	OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, bytes }));
}

TEST(mincore_shows_what_was_touched)
{
	char *pages = map_pages(4);
	unsigned char vector[4];

	pages[PAGE] = 1;
	CHECK_STR(residency(pages, 4), "-R--");
	OK(madvise(pages + 3 * PAGE, PAGE, MADV_POPULATE_WRITE));
	CHECK_STR(residency(pages, 4), "-R-R");
	FAILS(mincore(pages + 1, PAGE, vector), EINVAL);
	FAILS(syscall(SYS_mincore, pages, PAGE, BAD_POINTER), EFAULT);
	OK(munmap(pages + PAGE, PAGE));
	FAILS(mincore(pages, 2 * PAGE, vector), ENOMEM);
}

TEST(map_populate_faults_pages_in)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;

	CHECK_STR(residency(OK(mmap(NULL, 2 * PAGE, PROT_WRITE, flags, -1, 0)), 2), "RR");
}

TEST(mlock_makes_resident_and_counts)
{
	char *pages = map_pages(4);

	OK(mlock(pages + PAGE - 1, 2));
	OK(mlock2(pages + 3 * PAGE, PAGE, MLOCK_ONFAULT));
	CHECK_STR(residency(pages, 4), "RR--");
	CHECK_EQ(locked_kib(), 12);
	FAILS(madvise(pages, PAGE, MADV_DONTNEED), EINVAL);
	FAILS(msync(pages, PAGE, MS_INVALIDATE), EBUSY);
	EXITS_WITH(0)
		CHECK_EQ(locked_kib(), 0);
	OK(munlock(pages, PAGE));
	CHECK_EQ(locked_kib(), 8);
	FAILS(mlock2(pages, PAGE, 2), EINVAL);
	OK(munmap(pages, PAGE));
	FAILS(mlock(pages, PAGE), ENOMEM);
	FAILS(munlock(pages, PAGE), ENOMEM);
}

TEST(locking_is_limited)
{
	char *pages = map_pages(3);
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED;

	limit_locking(2 * PAGE);
	FAILS(mlock(pages, 3 * PAGE), ENOMEM);
	OK(mlock(pages, 2 * PAGE));
	OK(mlock(pages, 2 * PAGE));
	FAILS(mmap(NULL, PAGE, PROT_READ, flags, -1, 0), EAGAIN);
	FAILS(mlockall(MCL_CURRENT), ENOMEM);
	limit_locking(0);
	FAILS(mlock(pages, PAGE), EPERM);
	FAILS(mlockall(MCL_FUTURE), EPERM);
}

TEST(mlockall_covers_later_mappings)
{
	FAILS(mlockall(0), EINVAL);
	FAILS(mlockall(MCL_ONFAULT), EINVAL);
	OK(mlockall(MCL_FUTURE));
	CHECK_STR(residency(map_pages(2), 2), "RR");
	CHECK_GE(locked_kib(), 8);
	OK(munlockall());
	CHECK_EQ(locked_kib(), 0);
	CHECK_STR(residency(map_pages(2), 2), "--");
}

static int policy_at(void *address, unsigned long *nodes)
{
	int mode;

	if (syscall(SYS_get_mempolicy, NULL, NULL, 0, NULL, 0) < 0)
		SKIP("this kernel has no NUMA support");
	OK(syscall(SYS_get_mempolicy, &mode, nodes, MASK_BITS, address, address ? MPOL_F_ADDR : 0));
	return mode;
}

TEST(a_task_keeps_its_memory_policy)
{
	unsigned long nodes;

	CHECK_EQ(policy_at(NULL, &nodes), MPOL_DEFAULT);
	CHECK_EQ(nodes, 0);
	FAILS(syscall(SYS_set_mempolicy, MPOL_BIND, NULL, 0), EINVAL);
	FAILS(syscall(SYS_set_mempolicy, MPOL_BIND, &absent_node, MASK_BITS), EINVAL);
	FAILS(syscall(SYS_set_mempolicy, MPOL_DEFAULT, &first_node, MASK_BITS), EINVAL);
	FAILS(syscall(SYS_set_mempolicy, 99, &first_node, MASK_BITS), EINVAL);
	OK(syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, &first_node, MASK_BITS));
	EXITS_WITH(0) {
		CHECK_EQ(policy_at(NULL, &nodes), MPOL_INTERLEAVE);
		CHECK_EQ(nodes, first_node);
	}
}

TEST(a_range_keeps_its_memory_policy)
{
	char *pages = map_pages(2);
	unsigned long nodes;

	CHECK_EQ(policy_at(pages, &nodes), MPOL_DEFAULT);
	FAILS(syscall(SYS_set_mempolicy_home_node, pages, PAGE, 0, 0), ENOENT);
	OK(syscall(SYS_mbind, pages, PAGE, MPOL_BIND, &first_node, MASK_BITS, MPOL_MF_MOVE));
	CHECK_EQ(policy_at(pages, &nodes), MPOL_BIND);
	CHECK_EQ(policy_at(pages + PAGE, &nodes), MPOL_DEFAULT);
	OK(syscall(SYS_set_mempolicy_home_node, pages, PAGE, 0, 0));
	FAILS(syscall(SYS_mbind, pages, PAGE, MPOL_LOCAL, NULL, 0, MPOL_MF_MOVE_ALL), EPERM);
	OK(munmap(pages, PAGE));
	FAILS(syscall(SYS_mbind, pages, 2 * PAGE, MPOL_LOCAL, NULL, 0, 0), EFAULT);
}

TEST(pages_can_be_sent_to_the_first_node)
{
	char *pages = map_pages(2);
	void *list[] = { pages, pages + PAGE };
	int nodes[2] = { 0 }, status[2];

	policy_at(NULL, NULL);
	pages[0] = 1;
	OK(munmap(pages + PAGE, PAGE));
	OK(syscall(SYS_move_pages, 0, 2, list, nodes, status, MPOL_MF_MOVE));
	CHECK(status[0] == 0 && status[1] == -EFAULT);
	nodes[0] = 50;
	FAILS(syscall(SYS_move_pages, 0, 1, list, nodes, status, MPOL_MF_MOVE), ENODEV);
	CHECK_EQ(syscall(SYS_migrate_pages, 0, MASK_BITS, &first_node, &first_node), 0);
	FAILS(syscall(SYS_migrate_pages, INT_MAX, MASK_BITS, &first_node, &first_node), ESRCH);
}

static pid_t idle_child(void)
{
	pid_t pid;

	SPAWN(pid)
		pause();
	return pid;
}

TEST(process_vm_moves_bytes_between_processes)
{
	char *page = map_pages(1), text[8] = "";
	pid_t pid = idle_child();
	struct iovec pieces[] = { { "abc", 3 }, { "de", 2 } }, local = { text, sizeof(text) };
	struct iovec end = { page + PAGE - 5, 9 }, beyond = { page + PAGE, 1 };

	CHECK_EQ(process_vm_writev(pid, pieces, 2, &end, 1, 0), 5);
	CHECK_EQ(page[PAGE - 1], 0);
	CHECK_EQ(process_vm_readv(pid, &local, 1, &end, 1, 0), 5);
	CHECK_STR(text, "abcde");
	FAILS(process_vm_readv(pid, &local, 1, &beyond, 1, 0), EFAULT);
	FAILS(process_vm_readv(pid, &local, 1, &end, 1, 1), EINVAL);
	FAILS(process_vm_readv(INT_MAX, &local, 1, &end, 1, 0), ESRCH);
	EXITS_WITH(0) {
		become_user(NOBODY);
		FAILS(process_vm_readv(pid, &local, 1, &end, 1, 0), EPERM);
	}
}

TEST(process_madvise_checks_its_ranges)
{
	char *pages = map_pages(2);
	int self = (int)OK(syscall(SYS_pidfd_open, getpid(), 0));
	int other = (int)OK(syscall(SYS_pidfd_open, idle_child(), 0));
	struct iovec ranges[] = { { pages, PAGE }, { pages + PAGE, PAGE } };

	CHECK_EQ(syscall(SYS_process_madvise, self, ranges, 2, MADV_COLD, 0), 2 * PAGE);
	OK(munmap(pages + PAGE, PAGE));
	CHECK_EQ(syscall(SYS_process_madvise, self, ranges, 2, MADV_COLD, 0), PAGE);
	FAILS(syscall(SYS_process_madvise, self, ranges + 1, 1, MADV_COLD, 0), ENOMEM);
	FAILS(syscall(SYS_process_madvise, self, ranges, 1, MADV_COLD, 1), EINVAL);
	FAILS(syscall(SYS_process_madvise, other, ranges, 1, MADV_COLD, 0), EPERM);
	FAILS(syscall(SYS_process_madvise, STDIN_FILENO, ranges, 1, MADV_COLD, 0), EBADF);
}

TEST(process_mrelease_is_only_for_the_dying)
{
	pid_t pid = idle_child();
	int fd = (int)OK(syscall(SYS_pidfd_open, pid, 0));

	FAILS(syscall(SYS_process_mrelease, fd, 0), EINVAL);
	FAILS(syscall(SYS_process_mrelease, STDIN_FILENO, 0), EBADF);
	OK(kill(pid, SIGKILL));
	CHECK(syscall(SYS_process_mrelease, fd, 0) == 0 || errno == ESRCH);
	WAIT_SIGNAL(pid, SIGKILL);
	FAILS(syscall(SYS_process_mrelease, fd, 0), ESRCH);
}
