/*
 * Receiving a tree from a sandbox. Each name is one component under a directory that is held open,
 * no link is followed, and a file is always a new one, so no write lands outside the tree.
 */
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "lib/fd.h"
#include "runtime/transfer/transfer.h"

#define OPEN_DIRECTORY (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

struct receiver {
	struct level {
		int fd;
		struct transfer_head head;
		bool keeps_attributes; /* a directory that was there already */
	} levels[TRANSFER_MAX_DEPTH + 1];
	size_t depth;
};

static void receiver_drop(struct receiver *r)
{
	while (r->depth)
		close(r->levels[--r->depth].fd);
}

struct times {
	struct timespec of[2];
};

static struct times times_of(const struct transfer_head *head)
{
	return (struct times){ { { .tv_nsec = UTIME_OMIT },
				 { head->mtime_sec, head->mtime_nsec } } };
}

/* Takes away anything but a directory. */
static int make_way(int dir, const char *name)
{
	return unlinkat(dir, name, 0) < 0 && errno != ENOENT ? -errno : 0;
}

static int make_directory(int dir, const char *name, struct level *level)
{
	level->keeps_attributes = mkdirat(dir, name, S_IRWXU) < 0;
	if (level->keeps_attributes && errno != EEXIST)
		return -errno;
	return (int)errno_result(openat(dir, name, OPEN_DIRECTORY));
}

static int make_file(int dir, const char *name)
{
	TRY(make_way(dir, name));
	return (int)errno_result(
		openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
}

static int make_link(int dir, const char *name, const struct transfer_record *item)
{
	TRY(make_way(dir, name));
	TRY(errno_result(symlinkat(item->text, dir, name)));
	return (int)errno_result(
		utimensat(dir, name, times_of(&item->head).of, AT_SYMLINK_NOFOLLOW));
}

static int make_item(struct receiver *r, int dir, const char *name,
		     const struct transfer_record *item)
{
	struct level level = { .head = item->head };

	if (item->head.kind == TRANSFER_LINK)
		return make_link(dir, name, item);
	if (item->head.kind != TRANSFER_DIRECTORY && item->head.kind != TRANSFER_FILE)
		return -EBADMSG;
	if (r->depth == ARRAY_SIZE(r->levels))
		return -ENAMETOOLONG;
	level.fd = TRY(item->head.kind == TRANSFER_FILE ? make_file(dir, name)
							: make_directory(dir, name, &level));
	r->levels[r->depth++] = level;
	return 0;
}

static int take_item(struct receiver *r, int dir, const char *name,
		     const struct transfer_record *item)
{
	if (item->head.kind == TRANSFER_SPECIAL)
		return skip_special(name, r->depth);
	return TRY_AS(make_item(r, dir, name, item), "%s", name);
}

static int store(const struct level *level, const struct transfer_record *data)
{
	if (!transfer_data_fits(&level->head, data))
		return -EBADMSG;
	for (size_t done = 0; done < data->data.left;)
		done += TRY(
			errno_result(pwrite(level->fd, data->data.at + done, data->data.left - done,
					    data->head.number + (off_t)done)));
	return 0;
}

static int leave(struct receiver *r)
{
	const struct level *level = &r->levels[--r->depth];
	SCOPED(fd) int fd = level->fd;

	if (level->keeps_attributes)
		return 0;
	if (level->head.kind == TRANSFER_FILE)
		TRY(errno_result(ftruncate(fd, level->head.number)));
	TRY(errno_result(fchmod(fd, level->head.mode)));
	return (int)errno_result(futimens(fd, times_of(&level->head).of));
}

static int receive_next(struct receiver *r, struct transfer_link *link)
{
	const struct level *level = &r->levels[r->depth - 1];
	struct transfer_record record;

	TRY(link_receive(link, &record));
	if (record.head.kind == TRANSFER_DATA)
		return TRY_AS(store(level, &record), "write a file");
	if (record.head.kind == TRANSFER_LEAVE)
		return TRY_AS(leave(r), "finish a file");
	return take_item(r, level->fd, record.name, &record);
}

/* As /dev/stdout is, whatever it leads to. */
static bool is_link_to_descriptor(const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS };
	SCOPED(fd)
	int fd = (int)errno_result(syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how)));
	struct stat st;

	return fd == -ELOOP && lstat(path, &st) == 0 && S_ISLNK(st.st_mode);
}

/* The destination is replaced, which must not happen to the likes of /dev/null. */
static int check_replaceable(const char *path)
{
	struct stat st;

	if (stat(path, &st) < 0)
		return 0;
	if (S_ISDIR(st.st_mode))
		return error_set(-ELOOP, "%s is a link; write %s/ to follow it", path, path);
	if (!S_ISREG(st.st_mode) || is_link_to_descriptor(path))
		return error_set(-EINVAL, "%s is neither a directory nor a regular file", path);
	return 0;
}

/* An earlier copy may have left a link at `path`, so one is followed only if a slash asks for it.
 */
static int receive_top(struct receiver *r, struct transfer_link *link, const char *path,
		       const char *name)
{
	SCOPED(fd) int dir = open(path, O_PATH | OPEN_DIRECTORY);
	struct transfer_record item;

	if (dir < 0)
		TRY(check_replaceable(path));
	TRY(link_receive(link, &item));
	return dir >= 0 ? take_item(r, dir, name, &item) : take_item(r, AT_FDCWD, path, &item);
}

int tree_receive(struct transfer_link *link, const char *path, const char *name)
{
	SCOPED(receiver) struct receiver r = { 0 };

	TRY(receive_top(&r, link, path, name));
	while (r.depth)
		TRY(receive_next(&r, link));
	return 0;
}
