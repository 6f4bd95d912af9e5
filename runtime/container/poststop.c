#include "runtime/container/poststop.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/log.h"
#include "runtime/container/hooks.h"
#include "runtime/files.h"

#define NAME_PREFIX "@poststop." /* which starts no container's id */

/* One follows the record for each hook that has ended. To JSON it is a blank. */
#define MARK '\t'

enum {
	LOCK_ATTEMPTS = 6000,
	LOCK_PAUSE_US = 10000,
};

const char *poststop_path(struct arena *a, const struct record_dir *dir,
			  const struct oci_record *record)
{
	return arena_printf(a, "%.*s/" NAME_PREFIX "%u.%lu",
			    (int)(strrchr(dir->path, '/') - dir->path), dir->path,
			    record->sentry.pid, record->sentry.start_time);
}

/* Not flock(), which a hook would hold for a killed caller until its execve. */
static bool is_held_by_another(int fd)
{
	return fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK }) < 0 &&
	       (errno == EAGAIN || errno == EACCES);
}

static bool is_removed(int fd)
{
	struct stat st;

	return fstat(fd, &st) == 0 && !st.st_nlink;
}

static size_t count_marks(int fd)
{
	off_t at = lseek(fd, 0, SEEK_END);
	size_t count = 0;

	for (char last; at > 0 && pread(fd, &last, 1, --at) == 1 && last == MARK;)
		count++;
	return count;
}

static void run_one(struct arena *a, const struct oci_record *record, size_t n)
{
	hooks_notify_nth(a, &record->hooks.poststop, n, "poststop",
			 &(struct hook_run){ oci_state_of(record, OCI_STOPPED) });
}

/* A mark that finds no room costs no more than a second run, if we are then killed. */
static void run_unmarked(struct arena *a, const struct oci_record *record, const char *path, int fd)
{
	for (size_t n = count_marks(fd); n < record->hooks.poststop.count; n++) {
		run_one(a, record, n);
		IGNORE(write_all(fd, &(char){ MARK }, 1));
	}
	unlink(path);
}

static int open_owed(const char *path)
{
	return TRY_LIBC(open(path, O_RDWR | O_APPEND | O_NOFOLLOW | O_CLOEXEC), "open %s", path);
}

/* It does not block, since the holder may have been stopped. */
static int run_in_turn(struct arena *a, const struct oci_record *record, const char *path)
{
	SCOPED(fd) int fd = TRY(open_owed(path));

	for (int i = 0; is_held_by_another(fd); i++) {
		if (i == LOCK_ATTEMPTS)
			return error_set(-EBUSY, "another command is still running them");
		usleep(LOCK_PAUSE_US);
	}
	if (!is_removed(fd))
		run_unmarked(a, record, path, fd);
	return 0;
}

void poststop_run(struct arena *a, const struct oci_record *record, const char *path)
{
	for (size_t n = 0; !path && n < record->hooks.poststop.count; n++)
		run_one(a, record, n);
	int result = path ? run_in_turn(a, record, path) : 0;

	if (result < 0 && result != -ENOENT)
		log_warning("hooks.poststop: %s", error_message());
}

/* Closing any descriptor of the file would unlock it, so it is read first. */
static int resume(struct arena *a, const char *root, const char *name, const char *id)
{
	const char *path = arena_printf(a, "%s/%s", root, name);
	struct oci_record record;

	TRY(oci_record_load(a, AT_FDCWD, path, &record));
	if (strcmp(record.id, id) != 0)
		return -ENOENT;
	SCOPED(fd) int fd = TRY(open_owed(path));

	if (is_held_by_another(fd) || is_removed(fd) || !record_vacate(a, root, id))
		return -ENOENT;
	run_unmarked(a, &record, path, fd);
	return 0;
}

static int is_owed(const struct dirent *entry)
{
	return !strncmp(entry->d_name, NAME_PREFIX, strlen(NAME_PREFIX));
}

bool poststop_resume(struct arena *a, const char *root, const char *id)
{
	struct dirent **entries = NULL;
	int count = scandirat(AT_FDCWD, root, &entries, is_owed, NULL);
	bool any = false;

	for (int i = 0; i < count; i++) {
		int result = resume(a, root, entries[i]->d_name, id);

		if (result < 0 && result != -ENOENT)
			log_warning("hooks.poststop: %s", error_message());
		any |= result == 0;
		free(entries[i]);
	}
	free(entries);
	return any;
}
