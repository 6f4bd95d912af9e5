/* Root takes a file by another way, at each step of its owner's making it set-id. */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "test/unit/gofer_client.h"

#define ACL_XATTR "system.posix_acl_access"

static const struct gofer_owner owner = { 1000, 1001 };

/* Shared with the gofer. */
static struct {
	int steps_left;
	struct gofer_owner taker;
	bool was_usable, was_closed;
} * race;

/* Members of a group gain nothing by a program that only they can run. */
static bool is_usable_as_another(const struct statx *st)
{
	mode_t mode = st->stx_mode;

	if ((mode & S_ISUID) && st->stx_uid != owner.uid && (mode & 0111))
		return true;
	return (mode & S_ISGID) && st->stx_gid != owner.gid && (mode & 0010) && (mode & 0101);
}

/* The gofer names a file by its descriptor. */
static void before_step(const char *path)
{
	if (race->steps_left-- == 0 &&
	    fchownat(atoi(path), "", race->taker.uid, race->taker.gid, AT_EMPTY_PATH) < 0)
		abort();
}

static int after_step(const char *path, long result)
{
	struct statx st;

	if (result == 0 && statx(atoi(path), "", AT_EMPTY_PATH, STATX_BASIC_STATS, &st) == 0) {
		race->was_usable |= is_usable_as_another(&st);
		race->was_closed |= !(st.stx_mode & S_IXUSR);
	}
	return (int)result;
}

/* These two take the place of the C library's, in the gofer. */
int chmod(const char *file, mode_t mode)
{
	before_step(file);
	return after_step(file, syscall(SYS_chmod, file, mode));
}

int setxattr(const char *path, const char *name, const void *value, size_t size, int flags)
{
	before_step(path);
	return after_step(path, syscall(SYS_setxattr, path, name, value, size, flags));
}

static NORETURN void become_gofer(int socket)
{
	serve_folder(socket, ".");
}

static void start(void)
{
	race = mmap(NULL, sizeof(*race), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	enter_scratch();
	start_gofer();
}

static int change_as_owner(mode_t mode)
{
	begin(GOFER_SETATTR_OWNED, lookup(attach(0), "f"));
	WRITE(&args, &owner);
	WRITE(&args, (&(struct gofer_setattr){ GOFER_SET_MODE, mode }));
	return run();
}

static void make_owned_file(void)
{
	make_file("f", 0700);
	ck_assert_int_eq(chown("f", owner.uid, owner.gid), 0);
}

static void by_chmod(mode_t mode)
{
	make_owned_file();
	ck_assert_int_eq(change_as_owner(mode), 0);
}

static void by_second_chmod(mode_t mode)
{
	make_owned_file();
	ck_assert_int_eq(syscall(SYS_chmod, "f", mode & ~S_IRWXO), 0);
	ck_assert_int_eq(change_as_owner(mode), 0);
}

static void by_creation(mode_t mode)
{
	ck_assert_int_ge(create(attach(0), "f", S_IFREG | mode), 0);
}

static void by_chmod_with_an_access_list(mode_t mode)
{
	/* u::rwx,u:7:r--,g::---,m::r--,o::--- */
	static const uint32_t list[] = { 2, 0x70001, 0, 0x40002, 7, 4, 0, 0x40010, 0, 0x20, 0 };

	make_owned_file();
	ck_assert_int_eq(lsetxattr("f", ACL_XATTR, list, sizeof(list), 0), 0);
	ck_assert_int_eq(change_as_owner(mode), 0);
	ck_assert_int_eq(getxattr("f", ACL_XATTR, NULL, 0), sizeof(list));
}

static mode_t mode_now(void)
{
	struct stat st;

	ck_assert_int_eq(stat("f", &st), 0);
	return st.st_mode & ALLPERMS;
}

/* The last round has no step left for root to come before. */
static void take_at_each_step(void (*change)(mode_t mode), mode_t mode, struct gofer_owner taker)
{
	race->taker = taker;
	for (int step = 0, taken = true; taken; step++) {
		unlink("f");
		race->steps_left = step;
		change(mode);
		taken = race->steps_left < 0;
		ck_assert(taken || step);
		ck_assert_int_eq(mode_now(), taken ? mode & ACCESSPERMS : mode);
	}
}

static void take_in_each_way(void (*change)(mode_t mode))
{
	static const mode_t modes[] = { 04755, 02755, 06755, 06750, 04701 };
	static const struct gofer_owner takers[] = { { 0, 0 }, { 0, -1 }, { -1, 0 } };

	start();
	for (size_t i = 0; i < ARRAY_SIZE(modes); i++)
		for (size_t j = 0; j < ARRAY_SIZE(takers); j++)
			take_at_each_step(change, modes[i], takers[j]);
}

TEST(a_chmod_never_makes_anothers_program_set_id)
{
	take_in_each_way(by_chmod);
	ck_assert(!race->was_usable);
}

TEST(nor_does_the_making_of_a_set_id_file)
{
	take_in_each_way(by_creation);
	ck_assert(!race->was_usable);
}

TEST(a_program_that_is_set_id_already_stays_executable)
{
	take_in_each_way(by_second_chmod);
	ck_assert(!race->was_usable && !race->was_closed);
}

TEST(a_file_keeps_its_access_list_and_is_not_left_set_id)
{
	take_in_each_way(by_chmod_with_an_access_list);
}

TEST(a_former_owner_is_refused)
{
	start();
	make_file("f", 0700);
	ck_assert_int_eq(change_as_owner(0777), -EPERM);
	ck_assert_int_eq(mode_now(), 0700);
}
