/* Listings that take several replies. */
#include <dirent.h>
#include <stdio.h>

#include "test/unit/gofer_client.h"

enum {
	NAMES = 400, /* of 200 bytes, which is more than one reply holds */
};

static NORETURN void become_gofer(int socket)
{
	serve_folder(socket, "merged");
}

static const char *path_in(const char *folder, int number)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%0200d", folder, number);
	return path;
}

static int start_on_overlay(void)
{
	enter_scratch();
	ck_assert(!mkdir("lower", 0755) && !mkdir("upper", 0755) && !mkdir("work", 0755) &&
		  !mkdir("merged", 0755));
	for (int i = 0; i < NAMES; i++)
		ck_assert_int_eq(mknod(path_in("upper", i), S_IFREG, 0), 0);
	ck_assert_int_eq(
		mount("test", "merged", "overlay", 0, "lowerdir=lower,upperdir=upper,workdir=work"),
		0);
	start_gofer();
	return attach(0);
}

/* Counts each name in `seen`. True once the directory has ended. */
static bool list_part(int dir, int64_t *offset, int *seen)
{
	struct dirent64 entry;
	uint32_t ended;

	begin(GOFER_LIST, dir);
	WRITE(&args, offset);
	ck_assert_int_eq(run(), 0);
	while (results.left > sizeof(ended)) {
		memcpy(&entry, results.at, MIN(results.left, sizeof(entry)));
		ck_assert_int_eq(reader_copy(&results, &entry, entry.d_reclen), 0);
		if (*entry.d_name != '.')
			seen[strtol(entry.d_name, NULL, 10)]++;
		*offset = entry.d_off;
	}
	ck_assert_int_eq(READ(&results, &ended), 0);
	return ended;
}

TEST(names_that_stay_are_listed_once_whatever_the_host_removes)
{
	int root = start_on_overlay(), seen[NAMES] = { 0 };
	int64_t offset = 0;

	ck_assert(!list_part(root, &offset, seen));
	for (int i = 0; i < NAMES; i += 2)
		ck_assert_int_eq(unlink(path_in("merged", i)), 0);
	ck_assert(list_part(root, &offset, seen));
	for (int i = 1; i < NAMES; i += 2)
		ck_assert_int_eq(seen[i], 1);
}

TEST(a_listing_goes_on_after_another_request)
{
	int root = start_on_overlay(), seen[NAMES] = { 0 };
	int64_t offset = 0;

	ck_assert(!list_part(root, &offset, seen));
	ck_assert_int_eq(lookup(root, "missing"), -ENOENT);
	ck_assert(list_part(root, &offset, seen));
	for (int i = 0; i < NAMES; i++)
		ck_assert_int_eq(seen[i], 1);
}
