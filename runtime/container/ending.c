#include "runtime/container/ending.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "lib/fd.h"
#include "lib/log.h"
#include "runtime/container/discard.h"
#include "runtime/container/sandbox.h"
#include "runtime/files.h"

#define ENDING_NAME "redoubt.ending"
#define SPARE_NAME "redoubt.spare"
#define DRAFT_NAME ENDING_NAME ".new"

enum {
	KEPT_SECONDS = 20 * 60,
	DISOWNED_TIME = 1, /* of the file */
};

int ending_open(const struct record_dir *dir)
{
	SCOPED(fd)
	int fd = TRY_LIBC(openat(dir->fd, DRAFT_NAME, O_WRONLY | O_CREAT | O_CLOEXEC, 0600),
			  "write in %s", dir->path);

	TRY_LIBC(flock(fd, LOCK_EX), "lock a file in %s", dir->path);
	TRY_LIBC(renameat(dir->fd, DRAFT_NAME, dir->fd, ENDING_NAME), "write in %s", dir->path);
	return fd_move(&fd);
}

void ending_disown(int ending)
{
	futimens(ending, (const struct timespec[]){ { DISOWNED_TIME }, { DISOWNED_TIME } });
}

void ending_write(int ending, int status)
{
	uint8_t byte = (uint8_t)status;

	IGNORE(write_all(ending, &byte, sizeof(byte)));
}

int ending_await(const struct record_dir *dir)
{
	SCOPED(fd) int fd = openat(dir->fd, ENDING_NAME, O_RDONLY | O_CLOEXEC);
	uint8_t status;

	if (fd < 0 && errno == ENOENT)
		return error_set(-ENOENT,
				 "the container was not started by `redoubt do`, and only its "
				 "engine learns its exit status");
	TRY_LIBC(fd, "read in %s", dir->path);
	TRY_LIBC(flock(fd, LOCK_SH), "lock a file in %s", dir->path);
	/* If its attendant was killed, so was the sandbox. */
	return read(fd, &status, sizeof(status)) > 0 ? status : control_exit_status(SIGKILL);
}

int ending_mark_spare(const struct record_dir *dir)
{
	return TRY_AS(write_new_file(dir->fd, SPARE_NAME, "", 0600), "write in %s", dir->path);
}

void ending_unmark_spare(int dir)
{
	unlinkat(dir, SPARE_NAME, 0);
}

static int destroy(struct arena *a, const char *root, const char *id)
{
	SCOPED(found) struct found found = { 0 };
	struct sandbox s = SANDBOX_INIT(a);

	TRY(record_find(a, root, id, &found));
	TRY(sandbox_adopt(&s, &found));
	return sandbox_destroy(&s);
}

/* A caller that was killed as it started its sandbox has left no ending, and perhaps no record. */
static int sweep_unfinished(struct arena *a, const char *root, const char *id)
{
	SCOPED(found) struct found found = { 0 };
	struct stat st;

	if (strncmp(id, DRAWN_ID_PREFIX, strlen(DRAWN_ID_PREFIX)) != 0 ||
	    stat(arena_printf(a, "%s/%s", root, id), &st) < 0 ||
	    st.st_mtime > time(NULL) - KEPT_SECONDS)
		return 0;
	int result = record_find(a, root, id, &found);

	if (result == -ENOENT)
		return discard_container(a, &found.dir);
	return result ?: found.status == OCI_STOPPED ? destroy(a, root, id) : 0;
}

/* The lock also keeps two sweepers apart, so neither takes away a successor of the same name. */
static void sweep_one(struct arena *a, const char *root, const char *id, time_t ended_by)
{
	SCOPED(fd)
	int fd = open(arena_printf(a, "%s/%s/" ENDING_NAME, root, id), O_RDONLY | O_CLOEXEC);
	struct stat st;

	if (fd < 0 && errno == ENOENT && sweep_unfinished(a, root, id) < 0)
		log_debug("%s stays: %s", id, error_message());
	if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &st) < 0)
		return;
	if (access(arena_printf(a, "%s/%s/" SPARE_NAME, root, id), F_OK) == 0)
		ended_by = INT64_MAX;
	if (st.st_nlink && st.st_mtime <= ended_by && destroy(a, root, id) < 0)
		log_debug("%s stays: %s", id, error_message());
}

static void sweep(struct arena *a, const char *root, const char *id, time_t others_ended_by)
{
	DIR *dir = opendir(root);

	if (!dir)
		return;
	for (const struct dirent *entry; (entry = readdir(dir));)
		sweep_one(a, root, entry->d_name,
			  strcmp(entry->d_name, id) ? others_ended_by : INT64_MAX);
	closedir(dir);
}

void ending_sweep(struct arena *a, const char *root, const char *id)
{
	sweep(a, root, id, time(NULL) - KEPT_SECONDS);
}

void ending_sweep_disowned(struct arena *a, const char *root)
{
	sweep(a, root, "", DISOWNED_TIME);
}
