#include "runtime/container/record.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/fd.h"
#include "lib/passwd.h"
#include "runtime/cgroup/live.h"
#include "runtime/container/channel.h"
#include "runtime/files.h"

#define NAME_PREFIX "redoubt."

/* Not state.json, which runc would take for one of its own. */
#define RECORD_NAME "redoubt.json"
#define JOURNAL_NAME NAME_PREFIX "cgroups"
#define SOCKET_NAME "redoubt.sock"

enum {
	LOCK_ATTEMPTS = 30000,
	LOCK_PAUSE_US = 2000,
};

static const char *const markers[] = {
	[OCI_CREATING] = "redoubt.creating",
	[OCI_CREATED] = "redoubt.created",
};

static int open_dir(const char *path, struct record_dir *ret)
{
	*ret = (struct record_dir){ path, TRY_LIBC(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC),
						   "open %s", path) };
	return 0;
}

static void record_dir_close(struct record_dir *dir)
{
	if (dir->path)
		close(dir->fd);
	*dir = (struct record_dir){ 0 };
}

int record_claim(struct arena *a, const char *root, const char *id, struct record_dir *ret)
{
	const char *path = arena_printf(a, "%s/%s", root, id);

	TRY(oci_id_check(id));
	TRY(make_private_folders(a, root));
	if (mkdir(path, 0700) < 0)
		return errno == EEXIST ? error_set(-EEXIST, "container with id exists: %s", id)
				       : error_system(-errno, "mkdir %s", path);
	int result =
		open_dir(path, ret) ?: write_new_file(ret->fd, markers[OCI_CREATING], "", 0600);

	if (result == 0)
		return channel_listen(ret->fd, SOCKET_NAME);
	/* If it is not empty, it is by now that of another `create`. */
	rmdir(path);
	record_dir_close(ret);
	return error_system(result, "write in %s", path);
}

/* It does not block, since the holder may have been stopped. */
static int await_lock(int fd, const char *path)
{
	for (int i = 0; flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK; i++) {
		if (i == LOCK_ATTEMPTS)
			return error_set(-EBUSY, "another command does not let go of %s", path);
		usleep(LOCK_PAUSE_US);
	}
	return 0;
}

int record_lock(const struct record_dir *dir, struct record_lock *ret)
{
	SCOPED(fd) int fd = dir->path ? openat(dir->fd, ".", O_RDONLY | O_CLOEXEC) : -1;

	if (fd < 0)
		return 0;
	TRY(await_lock(fd, dir->path));
	*ret = (struct record_lock){ true, fd_move(&fd) };
	return 0;
}

/* To close it would not do, since a child may have a copy. */
void record_lock_drop(struct record_lock *lock)
{
	if (!lock->held)
		return;
	flock(lock->fd, LOCK_UN);
	close(lock->fd);
	lock->held = false;
}

bool record_has_successor(const struct record_dir *dir)
{
	struct stat ours, named;

	return dir->path && fstat(dir->fd, &ours) == 0 && stat(dir->path, &named) == 0 &&
	       ours.st_ino != named.st_ino;
}

int record_save(struct arena *a, const struct record_dir *dir, const struct oci_record *record)
{
	return TRY_AS(publish_file(a, dir->fd, RECORD_NAME, oci_record_text(a, record), 0600),
		      "write %s/" RECORD_NAME, dir->path);
}

int record_advance(const struct record_dir *dir, enum oci_status status)
{
	const char *before = markers[status - 1];

	return TRY_LIBC(status == OCI_RUNNING ? unlinkat(dir->fd, before, 0)
					      : renameat(dir->fd, before, dir->fd, markers[status]),
			"record the status in %s", dir->path);
}

static int is_ours(const struct dirent *entry)
{
	return !strncmp(entry->d_name, NAME_PREFIX, strlen(NAME_PREFIX));
}

/* Returns whether there were any. */
static bool remove_all_but_record(int dir)
{
	struct dirent **entries = NULL;
	int count = scandirat(dir, ".", &entries, is_ours, NULL);
	bool removed = false;

	for (int i = 0; i < count; i++) {
		if (strcmp(entries[i]->d_name, RECORD_NAME) != 0)
			removed |= unlinkat(dir, entries[i]->d_name, 0) == 0;
		free(entries[i]);
	}
	free(entries);
	return removed;
}

/* The record goes last, so that a failure can be made good. */
static bool remove_files(int dir)
{
	bool removed = remove_all_but_record(dir);

	return unlinkat(dir, RECORD_NAME, 0) == 0 || removed;
}

static bool has_record(const struct record_dir *dir)
{
	return faccessat(dir->fd, RECORD_NAME, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* A `create` that has not yet learnt of its deletion may add a file meanwhile. */
static int remove_dir(const struct record_dir *dir)
{
	for (bool ours = dir->retired;; ours = true) {
		bool removed = remove_files(dir->fd);
		int result = (int)errno_result(rmdir(dir->path));

		if (result == 0 || result == -ENOENT || !(ours || removed || has_record(dir)))
			return 0;
		if (result != -ENOTEMPTY || !removed)
			return error_system(result, "remove %s", dir->path);
	}
}

int record_remove(struct record_dir *dir)
{
	int result = dir->path && !record_has_successor(dir) ? remove_dir(dir) : 0;

	record_dir_close(dir);
	return result;
}

int record_retire(struct record_dir *dir, const char *path)
{
	dir->retired = remove_all_but_record(dir->fd);
	TRY(errno_result(renameat(dir->fd, RECORD_NAME, AT_FDCWD, path)));
	dir->retired = true;
	return 0;
}

bool record_vacate(struct arena *a, const char *root, const char *id)
{
	const char *path = arena_printf(a, "%s/%s", root, id);
	struct record_dir dir;

	if (rmdir(path) == 0 || open_dir(path, &dir) < 0)
		return true;
	bool taken = record_is_creating(&dir) || has_record(&dir);

	record_dir_close(&dir);
	return !taken;
}

int record_open_journal(const struct record_dir *dir)
{
	return TRY_LIBC(openat(dir->fd, JOURNAL_NAME, O_WRONLY | O_CREAT | O_CLOEXEC, 0600),
			"write in %s", dir->path);
}

int record_read_journal(struct arena *a, const struct record_dir *dir, string_list *ret)
{
	SCOPED(fd) int journal = openat(dir->fd, JOURNAL_NAME, O_RDONLY | O_CLOEXEC);
	char *text = "";

	if (journal >= 0)
		TRY_AS(arena_read(a, journal, JSON_SIZE_MAX, &text), "read in %s", dir->path);
	*ret = arena_split(a, text, '\n');
	return 0;
}

bool record_is_creating(const struct record_dir *dir)
{
	return faccessat(dir->fd, markers[OCI_CREATING], F_OK, 0) == 0;
}

int record_load(struct arena *a, const struct record_dir *dir, struct oci_record *ret)
{
	return oci_record_load(a, dir->fd, RECORD_NAME, ret);
}

static enum oci_status status_of(struct arena *a, const struct found *found)
{
	if (child_exits_within(&found->sentry, 0))
		return OCI_STOPPED;
	if (cgroup_frozen(a, &found->cgroup))
		return OCI_PAUSED;
	for (enum oci_status status = OCI_CREATING; status < OCI_RUNNING; status++) {
		if (faccessat(found->dir.fd, markers[status], F_OK, 0) == 0)
			return status;
	}
	return OCI_RUNNING;
}

static int load(struct arena *a, const char *path, struct found *ret)
{
	TRY(open_dir(path, &ret->dir));
	TRY_IN(record_load(a, &ret->dir, &ret->record), "%s", path);
	TRY(child_find(a, &ret->record.sentry, &ret->sentry));
	ret->cgroup = cgroup_adopt(a, &ret->record.cgroups);
	ret->cgroup.scope = ret->record.scope;
	ret->status = status_of(a, ret);
	return 0;
}

int record_find(struct arena *a, const char *root, const char *id, struct found *ret)
{
	TRY(oci_id_check(id));
	int result = load(a, arena_printf(a, "%s/%s", root, id), ret);

	if (result == -ENOENT || result == -ENOTDIR)
		return error_set(-ENOENT, "container does not exist");
	return result;
}

void found_drop(struct found *found)
{
	child_release(&found->sentry);
	record_dir_close(&found->dir);
}

int record_connect(const struct record_dir *dir)
{
	return channel_connect(dir->fd, SOCKET_NAME);
}

int found_await(const struct found *found, int control)
{
	return found->status == OCI_PAUSED ? 0
					   : channel_await_unless_frozen(control, &found->cgroup);
}

/* getpwuid() would load the host's name service modules into a static program. */
static const char *user_name(struct arena *a, uid_t uid)
{
	SCOPED(fd) int fd = open("/etc/passwd", O_RDONLY | O_CLOEXEC);
	struct passwd_entry entry;
	char *text;

	if (fd < 0 || arena_read(a, fd, PASSWD_SIZE_MAX, &text) < 0 ||
	    !passwd_find(text, uid, &entry))
		return arena_printf(a, "#%u", uid);
	return entry.name;
}

struct oci_state found_state(struct arena *a, const struct found *found)
{
	struct oci_state state = oci_state_of(&found->record, found->status);
	struct stat st;

	if (fstat(found->dir.fd, &st) == 0)
		state.owner = user_name(a, st.st_uid);
	return state;
}
