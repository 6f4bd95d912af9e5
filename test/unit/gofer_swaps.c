/* Somebody else reaches the folder, and swaps another entry for the one that was just made. */
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <time.h>

#include "lib/log.h"
#include "test/unit/gofer_client.h"

/* With the first name, the other entry is no older than ours, so its birth tells nothing. */
#define TWIN "twin"
#define OLDER "older"

static struct {
	mode_t mode;
	uid_t owner;
	const char *target;
} twin;

static long make(int dir, const char *name, mode_t mode, const char *text)
{
	if (S_ISLNK(mode))
		return syscall(SYS_symlinkat, text, dir, name);
	return syscall(S_ISDIR(mode) ? SYS_mkdirat : SYS_mknodat, dir, name, mode, 0);
}

static void make_twin(int dir)
{
	make(dir, "other", twin.mode, twin.target);
	int fd = openat(dir, "other", O_PATH | O_NOFOLLOW);

	if (fchownat(fd, "", twin.owner, 0, AT_EMPTY_PATH) < 0)
		abort();
}

static int make_and_swap(int dir, const char *name, mode_t mode, const char *text)
{
	if (make(dir, name, mode, text) < 0)
		return -1;
	if (!strcmp(name, TWIN))
		make_twin(dir);
	else if (strcmp(name, OLDER) != 0)
		return 0;
	return renameat2(dir, "other", dir, name, RENAME_EXCHANGE);
}

/* These three take the place of the C library's, in the gofer too. */
int mkdirat(int fd, const char *path, mode_t mode)
{
	return make_and_swap(fd, path, S_IFDIR | mode, NULL);
}

int mknodat(int fd, const char *path, mode_t mode, dev_t dev)
{
	return make_and_swap(fd, path, mode, NULL);
}

int symlinkat(const char *from, int tofd, const char *to)
{
	return make_and_swap(tofd, to, S_IFLNK, from);
}

static NORETURN void become_gofer(int socket)
{
	const struct gofer_export export = { open(".", O_PATH) };
	const struct gofer_config config = { socket, gofer_open_own_fds(), &export, 1 };

	log_configure((struct log_config){ .fd = -1 });
	_exit(-gofer_serve(&config));
}

/* Files are dated by the coarse clock. */
static void let_what_exists_age(void)
{
	struct timespec now, coarse;

	clock_gettime(CLOCK_REALTIME, &now);
	do
		clock_gettime(CLOCK_REALTIME_COARSE, &coarse);
	while (coarse.tv_sec == now.tv_sec ? coarse.tv_nsec <= now.tv_nsec
					   : coarse.tv_sec < now.tv_sec);
}

/* A link leads to "ours". */
static void check_creation(const char *name, mode_t wanted, uid_t owner, mode_t mode)
{
	struct stat st;

	begin(GOFER_CREATE, attach(0));
	WRITE(&args, (&(struct gofer_create){ wanted, 1000, 1001 }));
	writer_string(&args, name);
	if (S_ISLNK(wanted))
		writer_string(&args, "ours");
	ck_assert_int_eq(run(), 0);
	ck_assert_int_eq(lstat(name, &st), 0);
	ck_assert_int_eq(st.st_uid, owner);
	ck_assert_int_eq(st.st_mode, mode);
}

static void check_twin_is_left_alone(mode_t wanted, mode_t mode, uid_t owner, const char *text)
{
	twin = (typeof(twin)){ mode, owner, text };
	enter_scratch();
	start_gofer();
	check_creation("plain", wanted, 1000, wanted);
	check_creation(TWIN, wanted, owner, mode);
}

TEST(roots_new_folder_keeps_its_owner)
{
	check_twin_is_left_alone(S_IFDIR | 0700, S_IFDIR | 0700, 0, NULL);
}

TEST(roots_new_sticky_folder_keeps_its_owner)
{
	check_twin_is_left_alone(S_IFDIR | 01777, S_IFDIR | 01777, 0, NULL);
}

TEST(roots_new_fifo_keeps_its_owner)
{
	check_twin_is_left_alone(S_IFIFO, S_IFIFO, 0, NULL);
}

TEST(a_users_new_socket_keeps_its_owner)
{
	check_twin_is_left_alone(S_IFSOCK | 04755, S_IFSOCK | 0755, 7, NULL);
}

TEST(a_users_folder_keeps_its_owner_whatever_its_mode)
{
	check_twin_is_left_alone(S_IFDIR | 02755, S_IFDIR | 01055, 7, NULL);
}

TEST(a_folder_that_others_could_fill_is_not_taken_for_a_private_one)
{
	check_twin_is_left_alone(S_IFDIR | 0700, S_IFDIR | 01077, 0, NULL);
}

TEST(roots_new_link_to_elsewhere_keeps_its_owner)
{
	check_twin_is_left_alone(S_IFLNK | 0777, S_IFLNK | 0777, 0, "ours/not");
}

TEST(a_users_new_link_keeps_its_owner)
{
	check_twin_is_left_alone(S_IFLNK | 0777, S_IFLNK | 0777, 7, "ours");
}

TEST(an_older_link_keeps_its_owner)
{
	enter_scratch();
	ck_assert_int_eq(symlink("ours", "other"), 0);
	let_what_exists_age();
	start_gofer();
	check_creation(OLDER, S_IFLNK | 0777, 0, S_IFLNK | 0777);
}

TEST(a_default_access_list_still_narrows_a_new_folder)
{
	/* u::rwx,g::r-x,o::--- */
	static const uint32_t list[] = { 2, 0x70001, 0, 0x50004, 0, 0x20, 0 };

	enter_scratch();
	ck_assert_int_eq(setxattr(".", "system.posix_acl_default", list, sizeof(list), 0), 0);
	start_gofer();
	check_creation("plain", S_IFDIR | 0777, 1000, S_IFDIR | 0750);
}

TEST(a_default_access_list_narrows_the_owners_rights_too)
{
	/* u::r-x,g::r-x,o::--- */
	static const uint32_t list[] = { 2, 0x50001, 0, 0x50004, 0, 0x20, 0 };

	enter_scratch();
	ck_assert_int_eq(setxattr(".", "system.posix_acl_default", list, sizeof(list), 0), 0);
	start_gofer();
	check_creation("folder", S_IFDIR | 01777, 1000, S_IFDIR | 01550);
	check_creation("fifo", S_IFIFO | 0666, 1000, S_IFIFO | 0440);
	check_creation("socket", S_IFSOCK | 0777, 1000, S_IFSOCK | 0550);
}

TEST(set_id_bits_bring_back_nothing_that_a_default_access_list_took)
{
	/* u::r-x,g::r-x,o::--- */
	static const uint32_t list[] = { 2, 0x50001, 0, 0x50004, 0, 0x20, 0 };

	enter_scratch();
	ck_assert_int_eq(setxattr(".", "system.posix_acl_default", list, sizeof(list), 0), 0);
	start_gofer();
	check_creation("file", S_IFREG | 06777, 1000, S_IFREG | 06550);
	check_creation("fifo", S_IFIFO | 04666, 1000, S_IFIFO | 04440);
}
