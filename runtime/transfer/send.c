/* Sending a tree of the host's. A guest may be changing it, through a mount, so links stay links.
 */
#include <dirent.h>
#include <fcntl.h>

#include "lib/fd.h"
#include "runtime/transfer/transfer.h"

#define OPEN_HERE (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

struct sender {
	struct transfer_link *link;
	DIR *dirs[TRANSFER_MAX_DEPTH];
	size_t depth;
};

static char buffer[TRANSFER_MAX_DATA];

static void sender_drop(struct sender *s)
{
	while (s->depth)
		closedir(s->dirs[--s->depth]);
}

static int send_leave(struct sender *s)
{
	return link_send(s->link, &(struct transfer_record){ { TRANSFER_LEAVE } });
}

static int send_file(struct sender *s, int dir, const char *name, struct transfer_record *item)
{
	SCOPED(fd) int fd = TRY_LIBC(openat(dir, name, OPEN_HERE), "%s", name);
	struct transfer_record data = { { TRANSFER_DATA } };
	const int64_t size = item->head.number;

	TRY(link_send(s->link, item));
	for (int64_t at = 0; at < size; at += (int64_t)data.data.left) {
		int64_t next = errno_result(lseek(fd, at, SEEK_DATA));

		if (next == -ENXIO || next >= size)
			break;
		data.head.number = at = MAX(at, next);
		size_t wanted = MIN((uint64_t)(size - at), sizeof(buffer));

		data.data = reader_of(buffer, TRY_LIBC(pread(fd, buffer, wanted, at), "%s", name));
		if (!data.data.left)
			break;
		TRY(link_send(s->link, &data));
	}
	return send_leave(s);
}

static int send_link(struct sender *s, int dir, const char *name, struct transfer_record *item)
{
	buffer[TRY_LIBC(readlinkat(dir, name, buffer, PATH_MAX - 1), "%s", name)] = '\0';
	item->text = buffer;
	return link_send(s->link, item);
}

static int enter(struct sender *s, int dir, const char *name, struct transfer_record *item)
{
	if (s->depth == ARRAY_SIZE(s->dirs))
		return error_system(-ENAMETOOLONG, "%s", name);
	SCOPED(fd) int fd = TRY_LIBC(openat(dir, name, OPEN_HERE | O_DIRECTORY), "%s", name);

	s->dirs[s->depth] = fdopendir(fd);
	if (!s->dirs[s->depth])
		return error_system(-errno, "%s", name);
	s->depth++;
	fd_move(&fd);
	return link_send(s->link, item);
}

static int send_item(struct sender *s, int dir, const char *name)
{
	struct stat st;

	TRY_LIBC(fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW), "%s", name);
	struct transfer_record item = {
		transfer_item(st.st_mode, st.st_size, st.st_mtim.tv_sec, st.st_mtim.tv_nsec),
		s->depth ? name : "top",
	};

	switch (item.head.kind) {
	case TRANSFER_DIRECTORY:
		return enter(s, dir, name, &item);
	case TRANSFER_FILE:
		return send_file(s, dir, name, &item);
	case TRANSFER_LINK:
		return send_link(s, dir, name, &item);
	default:
		return skip_special(name, s->depth);
	}
}

static int send_next(struct sender *s)
{
	DIR *dir = s->dirs[s->depth - 1];

	errno = 0;
	const struct dirent *entry = readdir(dir);

	if (!entry && errno)
		return error_system(-errno, "read a directory");
	if (!entry) {
		closedir(s->dirs[--s->depth]);
		return send_leave(s);
	}
	if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
		return 0;
	return send_item(s, dirfd(dir), entry->d_name);
}

int tree_send(struct transfer_link *link, const char *path)
{
	SCOPED(sender) struct sender s = { link };

	TRY(send_item(&s, AT_FDCWD, path));
	while (s.depth)
		TRY(send_next(&s));
	return 0;
}
