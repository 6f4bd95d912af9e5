/* Extended attributes. */
#include <sys/xattr.h>

#include "test/syscalls/files.h"

struct value_args {
	const void *value;
	uint32_t size, flags;
};

static char *value_of(const char *path, const char *name)
{
	char value[64];

	return format("%.*s", (int)OK(getxattr(path, name, value, sizeof(value))), value);
}

FS_TEST(setting_getting_and_removing)
{
	char small[2];

	write_file("f", "");
	FAILS(getxattr("f", "user.a", NULL, 0), ENODATA);
	FAILS(setxattr("f", "user.a", "one", 3, XATTR_REPLACE), ENODATA);
	OK(setxattr("f", "user.a", "one", 3, XATTR_CREATE));
	FAILS(setxattr("f", "user.a", "two", 3, XATTR_CREATE), EEXIST);
	OK(setxattr("f", "user.a", "three", 5, 0));
	CHECK_STR(value_of("f", "user.a"), "three");
	CHECK_EQ(getxattr("f", "user.a", NULL, 0), 5);
	FAILS(getxattr("f", "user.a", small, sizeof(small)), ERANGE);
	CHECK_EQ(listxattr("f", NULL, 0), sizeof("user.a"));
	FAILS(listxattr("f", small, sizeof(small)), ERANGE);
	OK(removexattr("f", "user.a"));
	FAILS(removexattr("f", "user.a"), ENODATA);
}

FS_TEST(through_a_descriptor)
{
	int fd = create_file("f", "");
	char text[16];

	OK(fsetxattr(fd, "user.empty", NULL, 0, 0));
	CHECK_EQ(fgetxattr(fd, "user.empty", text, sizeof(text)), 0);
	CHECK_EQ(flistxattr(fd, text, sizeof(text)), sizeof("user.empty"));
	CHECK_STR(text, "user.empty");
	FAILS(fgetxattr(OK(open("f", O_PATH)), "user.empty", NULL, 0), EBADF);
	OK(fremovexattr(fd, "user.empty"));
	CHECK_EQ(flistxattr(fd, NULL, 0), 0);
}

FS_TEST(links_have_no_user_attributes)
{
	write_file("f", "");
	OK(symlink("f", "link"));
	OK(lsetxattr("f", "user.a", "x", 1, 0));
	CHECK_STR(value_of("link", "user.a"), "x");
	CHECK_EQ(lgetxattr("f", "user.a", NULL, 0), 1);
	FAILS(lgetxattr("link", "user.a", NULL, 0), ENODATA);
	FAILS(lsetxattr("link", "user.a", "x", 1, 0), EPERM);
	CHECK_EQ(llistxattr("link", NULL, 0), 0);
	OK(lremovexattr("f", "user.a"));
}

FS_TEST(names_sizes_and_privilege)
{
	write_file("f", "");
	FAILS(setxattr("f", "", "x", 1, 0), ERANGE);
	FAILS(setxattr("f", long_name(XATTR_NAME_MAX + 1), "x", 1, 0), ERANGE);
	FAILS(setxattr("f", "user.", "x", 1, 0), EINVAL);
	FAILS(setxattr("f", "unknown.a", "x", 1, 0), EOPNOTSUPP);
	FAILS(setxattr("f", "user.a", "x", 1, 4), EINVAL);
	FAILS(setxattr("f", "user.a", map_pages(17), XATTR_SIZE_MAX + 1, 0), E2BIG);
	FAILS(setxattr("f", "trusted.a", "x", 1, 0), EPERM);
	FAILS(setxattr("f", "security.a", "x", 1, 0), EPERM);
	OK(setxattr("f", "user.a", "x", 1, 0));
	become_user(ALICE);
	CHECK_STR(value_of("f", "user.a"), "x");
	FAILS(setxattr("f", "user.a", "y", 1, 0), EACCES);
}

FS_TEST(relative_to_a_directory)
{
	int fd = create_file("f", ""), dir = OK(open(".", O_PATH));
	char text[16] = "";
	struct value_args in = { "abc", 3 }, out = { text, sizeof(text) };

	if (syscall(NR_SETXATTRAT, dir, "f", 0, "user.a", &in, sizeof(in)) < 0 && errno == ENOSYS)
		SKIP("the *xattrat calls came with Linux 6.13");
	CHECK_EQ(syscall(NR_GETXATTRAT, fd, NULL, AT_EMPTY_PATH, "user.a", &out, sizeof(out)), 3);
	CHECK_STR(text, "abc");
	CHECK_EQ(syscall(NR_LISTXATTRAT, dir, "f", 0, text, sizeof(text)), sizeof("user.a"));
	FAILS(syscall(NR_GETXATTRAT, dir, "f", 0, "user.a", &out, 8), EINVAL);
	FAILS(syscall(NR_REMOVEXATTRAT, dir, "f", 1, "user.a"), EINVAL);
	OK(syscall(NR_REMOVEXATTRAT, dir, "f", 0, "user.a"));
	FAILS(getxattr("f", "user.a", NULL, 0), ENODATA);
}
