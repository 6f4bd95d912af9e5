/* User and group ids, and capabilities. */
#include <grp.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>

#include "test/syscalls/harness.h"

enum {
	SYS_LSM_LIST_MODULES = 461,
	LSM_ID_CAPABILITY = 100
};

#define CHECK_IDS(get, real, effective, saved)                                                     \
	do {                                                                                       \
		uid_t ids[3];                                                                      \
		OK(get(&ids[0], &ids[1], &ids[2]));                                                \
		CHECK(ids[0] == (real) && ids[1] == (effective) && ids[2] == (saved));             \
	} while (0)

static struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };

/* The lower half, which holds all that a container has. */
static struct __user_cap_data_struct caps(void)
{
	struct __user_cap_data_struct halves[2];

	OK(syscall(SYS_capget, &header, halves));
	return halves[0];
}

static long set_caps(uint32_t effective, uint32_t permitted, uint32_t inheritable)
{
	struct __user_cap_data_struct halves[2] = { { effective, permitted, inheritable } };

	return syscall(SYS_capset, &header, halves);
}

TEST(setuid_by_root_is_for_good)
{
	FAILS(setuid(-1), EINVAL);
	OK(setgid(7));
	OK(setuid(5));
	CHECK(getuid() == 5 && geteuid() == 5 && getgid() == 7 && getegid() == 7);
	CHECK_IDS(getresuid, 5, 5, 5);
	CHECK_IDS(getresgid, 7, 7, 7);
	CHECK_EQ(caps().permitted, 0);
	FAILS(setuid(0), EPERM);
	FAILS(setgid(0), EPERM);
	CHECK_EQ(prctl(PR_GET_DUMPABLE), 0);
}

TEST(a_user_moves_among_its_own_ids)
{
	OK(setresgid(4, 5, 6));
	OK(setresuid(1, 2, 3));
	OK(setuid(3));
	CHECK_IDS(getresuid, 1, 3, 3);
	FAILS(setresuid(-1, 2, -1), EPERM);
	FAILS(setregid(6, -1), EPERM);
	OK(setregid(-1, 4));
	CHECK_IDS(getresgid, 4, 4, 6);
	OK(setreuid(3, 1));
	CHECK_IDS(getresuid, 3, 1, 1);
	FAILS(getresuid(BAD_POINTER, BAD_POINTER, BAD_POINTER), EFAULT);
}

TEST(effective_capabilities_follow_the_effective_id)
{
	uint32_t all = caps().permitted;

	OK(seteuid(NOBODY));
	CHECK(!caps().effective && caps().permitted == all);
	OK(seteuid(0));
	CHECK_EQ(caps().effective, all);
}

TEST(the_file_ids_decide_access)
{
	struct stat st;

	OK(fchmod(create_file("secret", ""), 0600));
	CHECK_EQ(setfsgid(9), 0);
	CHECK_EQ(setfsuid(8), 0);
	CHECK_EQ(setfsuid(-1), 8);
	CHECK(!(caps().effective & BIT(CAP_DAC_OVERRIDE)) && (caps().effective & BIT(CAP_KILL)));
	FAILS(open("secret", O_RDONLY), EACCES);
	OK(fstat(create_file("mine", ""), &st));
	CHECK(st.st_uid == 8 && st.st_gid == 9);
	setfsuid(0);
	OK(open("secret", O_RDONLY));
}

TEST(groups_are_kept_sorted)
{
	gid_t groups[3];

	OK(setgroups(3, (gid_t[]){ 30, 10, 20 }));
	CHECK_EQ(getgroups(0, NULL), 3);
	FAILS(getgroups(2, groups), EINVAL);
	CHECK_EQ(getgroups(3, groups), 3);
	CHECK(groups[0] == 10 && groups[1] == 20 && groups[2] == 30);
	FAILS(syscall(SYS_setgroups, NGROUPS_MAX + 1, groups), EINVAL);
	FAILS(syscall(SYS_setgroups, 1, BAD_POINTER), EFAULT);
	OK(setgroups(0, NULL));
	CHECK_EQ(getgroups(3, groups), 0);
	become_user(NOBODY);
	FAILS(setgroups(0, NULL), EPERM);
}

TEST(capget_negotiates_a_version)
{
	struct __user_cap_header_struct unknown = { 1 };
	struct __user_cap_data_struct halves[2];

	FAILS(syscall(SYS_capget, &unknown, halves), EINVAL);
	CHECK_EQ(unknown.version, _LINUX_CAPABILITY_VERSION_3);
	unknown.pid = INT_MAX;
	FAILS(syscall(SYS_capget, &unknown, halves), ESRCH);
	FAILS(syscall(SYS_capset, &unknown, halves), EPERM);
	FAILS(syscall(SYS_capget, BAD_POINTER, halves), EFAULT);
}

TEST(capset_only_gives_up)
{
	const uint32_t kill = BIT(CAP_KILL), chown = BIT(CAP_CHOWN);

	OK(set_caps(kill, kill, 0));
	FAILS(set_caps(kill, kill | chown, 0), EPERM);
	FAILS(set_caps(chown, kill, 0), EPERM);
	FAILS(set_caps(kill, kill, chown), EPERM);
	OK(set_caps(0, kill, kill));
	CHECK(!caps().effective && caps().permitted == kill && caps().inheritable == kill);
	FAILS(setuid(NOBODY), EPERM);
}

TEST(keepcaps_and_securebits)
{
	OK(prctl(PR_SET_KEEPCAPS, 1));
	CHECK_EQ(prctl(PR_GET_SECUREBITS), SECBIT_KEEP_CAPS);
	OK(prctl(PR_SET_SECUREBITS, SECBIT_KEEP_CAPS | SECBIT_KEEP_CAPS_LOCKED));
	FAILS(prctl(PR_SET_KEEPCAPS, 0), EPERM);
	FAILS(prctl(PR_SET_SECUREBITS, 0), EPERM);
	OK(setuid(NOBODY));
	CHECK(caps().permitted && !caps().effective);
}

TEST(the_bounding_and_ambient_sets)
{
	uint32_t all = caps().permitted;

	CHECK_EQ(prctl(PR_CAPBSET_READ, CAP_MKNOD), 1);
	OK(prctl(PR_CAPBSET_DROP, CAP_MKNOD));
	CHECK_EQ(prctl(PR_CAPBSET_READ, CAP_MKNOD), 0);
	FAILS(prctl(PR_CAPBSET_READ, 99), EINVAL);
	OK(set_caps(all, all, 0));
	FAILS(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_KILL, 0, 0), EPERM);
	OK(set_caps(all, all, BIT(CAP_KILL)));
	OK(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_KILL, 0, 0));
	CHECK_EQ(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, CAP_KILL, 0, 0), 1);
	OK(set_caps(all, all, 0));
	CHECK_EQ(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, CAP_KILL, 0, 0), 0);
}

TEST(capabilities_are_among_the_security_modules)
{
	uint64_t ids[32];
	uint32_t size = 0;
	long count = syscall(SYS_LSM_LIST_MODULES, ids, &size, 0);

	if (count < 0 && errno == ENOSYS)
		SKIP("the kernel does not list its security modules");
	FAILS(count, E2BIG);
	count = OK(syscall(SYS_LSM_LIST_MODULES, ids, &size, 0));
	CHECK_EQ(size, count * sizeof(*ids));
	CHECK(memmem(ids, size, &(uint64_t){ LSM_ID_CAPABILITY }, sizeof(*ids)));
	FAILS(syscall(SYS_LSM_LIST_MODULES, ids, &size, 1), EINVAL);
}
