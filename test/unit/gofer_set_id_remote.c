/* A set-id chmod on a local mount comes while one on a remote mount has not returned. */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "gofer/fs/set_id.h"
#include "test/unit/harness.h"

static bool is_first = true;

static void check_becomes_set_id(bool is_local)
{
	const struct node n = { .fd = memfd_create("file", 0),
				.type = S_IFREG,
				.flags = is_local ? GOFER_NODE_LOCAL : 0 };
	struct stat st;

	ck_assert_int_eq(set_mode_under(&n, 04755, (struct gofer_owner){ geteuid(), getegid() }),
			 0);
	ck_assert_int_eq(fstat(n.fd, &st), 0);
	ck_assert_int_eq(st.st_mode, S_IFREG | 04755);
}

/* It takes the place of the C library's. */
int chmod(const char *file, mode_t mode)
{
	if (is_first) {
		is_first = false;
		check_becomes_set_id(true);
	}
	return (int)syscall(SYS_chmod, file, mode);
}

TEST(a_chmod_that_waits_for_a_server_holds_up_no_other)
{
	ck_assert_int_eq(chdir("/proc/self/fd"), 0);
	check_becomes_set_id(false);
	ck_assert(!is_first);
}
