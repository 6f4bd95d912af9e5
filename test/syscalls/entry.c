/* What holds for every system call, whichever it is. */
#include <sys/utsname.h>

#include "test/syscalls/harness.h"

TEST(unknown_call_is_enosys)
{
	FAILS(syscall(400), ENOSYS);
	FAILS(syscall(100000), ENOSYS);
	FAILS(syscall(-1), ENOSYS);
}

FS_TEST(bad_pointer_is_efault)
{
	int fd = create_file("file", "text");

	FAILS(syscall(SYS_read, fd, BAD_POINTER, 4), EFAULT);
	FAILS(syscall(SYS_write, fd, BAD_POINTER, 4), EFAULT);
	FAILS(syscall(SYS_open, BAD_POINTER, O_RDONLY), EFAULT);
	FAILS(syscall(SYS_uname, UINT64_MAX - PAGE), EFAULT);
	CHECK_STR(read_text(fd), "text");
}

TEST(result_that_ends_past_a_mapping_is_efault)
{
	char *end = (char *)map_pages(1) + PAGE;

	OK(syscall(SYS_uname, end - sizeof(struct utsname)));
	FAILS(syscall(SYS_uname, end - sizeof(struct utsname) + 1), EFAULT);
}

TEST(upper_half_of_a_descriptor_is_ignored)
{
	long fd = create_file("file", "text");

	CHECK_EQ(syscall(SYS_lseek, fd | BIT(40), 0, SEEK_END), 4);
}

HELPER(exit_with)
{
	syscall(SYS_exit_group, strtol(helper_args[0], NULL, 10));
}

TEST(a_fault_ends_only_its_own_process)
{
	DIES_OF(SIGSEGV)
		((volatile char *)map_pages(1))[PAGE] = 1;
	EXITS_WITH(7)
		exec_helper("exit_with", "7", NULL);
}
