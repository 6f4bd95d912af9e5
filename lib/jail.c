#include "lib/jail.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/capability.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/fd.h"

enum {
	CAPABILITY_BITS = 64
};

int jail_empty_root(void)
{
	const unsigned long flags = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC;

	TRY(errno_result(mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL)));
	/* Any directory would do as the mount point; every host that we run on has this one. */
	TRY(errno_result(mount("empty", "/proc", "tmpfs", flags, "size=4k,nr_inodes=1,mode=555")));
	TRY(errno_result(chdir("/proc")));
	TRY(errno_result(syscall(SYS_pivot_root, ".", ".")));
	TRY(errno_result(umount2(".", MNT_DETACH)));
	return (int)errno_result(chdir("/"));
}

int jail_detach_root(void)
{
	const unsigned flags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC;
	SCOPED(fd) int root = (int)TRY(errno_result(open_tree(AT_FDCWD, "/", flags)));

	TRY(errno_result(fchdir(root)));
	return (int)errno_result(chroot("."));
}

/* Until Linux knows no more: cap_max_bits() counts too few if one of its probes has failed. */
static int drop_bounding_set(uint64_t keep)
{
	for (cap_value_t cap = 0; cap < CAPABILITY_BITS; cap++) {
		if (!(keep & BIT(cap)) && cap_drop_bound(cap) < 0)
			return errno == EINVAL ? 0 : -errno;
	}
	return 0;
}

static void cap_state_drop(cap_t *state)
{
	cap_free(*state);
}

int jail_keep_capabilities(uint64_t keep)
{
	SCOPED(cap_state) cap_t held = cap_get_proc();
	SCOPED(cap_state) cap_t kept = held ? cap_init() : NULL;

	if (!kept)
		return -errno;
	for (cap_value_t cap = 0; cap < CAPABILITY_BITS; cap++) {
		cap_flag_value_t permitted = CAP_CLEAR;

		if (keep & BIT(cap))
			cap_get_flag(held, cap, CAP_PERMITTED, &permitted);
		cap_set_flag(kept, CAP_PERMITTED, 1, &cap, permitted);
		cap_set_flag(kept, CAP_EFFECTIVE, 1, &cap, permitted);
	}
	TRY(drop_bounding_set(keep));
	return (int)errno_result(cap_set_proc(kept));
}

int jail_install_filter(const struct sock_fprog *filter)
{
	const unsigned flags = SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH;

	TRY(errno_result(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)));
	return (int)errno_result(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, filter));
}
