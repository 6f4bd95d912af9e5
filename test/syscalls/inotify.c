#include <poll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "test/syscalls/files.h"

static const char *const event_names[32] = {
	"access",         "modify",   "attrib",  "close_write", "close",       "open",
	"from",           "to",       "create",  "delete",      "delete_self", "move_self",
	[13] = "unmount", "overflow", "ignored",
};

static int watch(const char *path, uint32_t mask)
{
	int fd = OK(inotify_init1(IN_NONBLOCK));

	CHECK_EQ(inotify_add_watch(fd, path, mask), 1);
	return fd;
}

/* All that is queued, as "kind:name " with a slash after a directory. */
static char *events(int fd)
{
	_Alignas(struct inotify_event) char buffer[PAGE];
	ssize_t len = read(fd, buffer, sizeof(buffer));
	char *text = "";

	for (ssize_t at = 0; at < len;) {
		const struct inotify_event *e = (void *)(buffer + at);

		text = format("%s%s:%s%s ", text, event_names[__builtin_ctz(e->mask)],
			      e->len ? e->name : "", e->mask & IN_ISDIR ? "/" : "");
		at += (ssize_t)(sizeof(*e) + e->len);
	}
	return text;
}

FS_TEST(a_directory_reports_its_entries)
{
	int in = watch(".", IN_ALL_EVENTS), fd = OK(open("f", O_CREAT | O_RDWR, 0600));
	char byte;

	write_text(fd, "a");
	write_text(fd, "b");
	OK(pread(fd, &byte, 1, 0));
	OK(fchmod(fd, 0644));
	OK(close(fd));
	CHECK_STR(events(in), "create:f open:f modify:f access:f attrib:f close_write:f ");
	OK(mkdir("d", 0700));
	OK(rename("f", "g"));
	OK(unlink("g"));
	OK(rmdir("d"));
	CHECK_STR(events(in), "create:d/ from:f to:g delete:g delete:d/ ");
}

FS_TEST(a_file_is_followed_until_it_is_gone)
{
	int fd = create_file("f", ""), in = watch("f", IN_ALL_EVENTS);

	OK(rename("f", "g"));
	OK(link("g", "h"));
	OK(truncate("h", 1));
	OK(unlink("h"));
	CHECK_STR(events(in), "move_self: attrib: modify: attrib: ");
	OK(unlink("g"));
	CHECK_STR(events(in), "attrib: ");
	OK(close(fd));
	CHECK_STR(events(in), "close_write: delete_self: ignored: ");
	FAILS(inotify_rm_watch(in, 1), EINVAL);
}

TEST(the_halves_of_a_rename_share_a_cookie)
{
	int in = watch(".", IN_MOVE), queued;
	uint32_t words[2][8];

	write_file("a", "");
	OK(rename("a", "b"));
	OK(ioctl(in, FIONREAD, &queued));
	CHECK_EQ(queued, sizeof(words));
	FAILS(read(in, words, sizeof(words[0]) - 1), EINVAL);
	CHECK_EQ(read(in, words, sizeof(words)), sizeof(words));
	CHECK_NE(words[0][2], 0);
	CHECK_EQ(words[0][2], words[1][2]);
	FAILS(read(in, words, sizeof(words)), EAGAIN);
}

TEST(masks_are_replaced_or_added_to)
{
	int in = watch(".", IN_CREATE);

	CHECK_EQ(inotify_add_watch(in, ".", IN_DELETE), 1);
	CHECK_EQ(inotify_add_watch(in, ".", IN_ATTRIB | IN_MASK_ADD), 1);
	FAILS(inotify_add_watch(in, ".", IN_OPEN | IN_MASK_CREATE), EEXIST);
	OK(mkdir("d", 0700));
	OK(chmod("d", 0755));
	OK(rmdir("d"));
	OK(inotify_rm_watch(in, 1));
	CHECK_STR(events(in), "attrib:d/ delete:d/ ignored: ");
	CHECK_EQ(inotify_add_watch(in, ".", IN_CREATE | IN_ONESHOT), 2);
	write_file("a", "");
	write_file("b", "");
	CHECK_STR(events(in), "create:a ignored: ");
}

TEST(errors_of_watching)
{
	int in = (int)OK(syscall(SYS_inotify_init)), fd = create_file("f", "");

	FAILS(inotify_init1(1), EINVAL);
	FAILS(inotify_add_watch(in, "f", 0), EINVAL);
	FAILS(inotify_add_watch(fd, "f", IN_OPEN), EINVAL);
	FAILS(inotify_add_watch(in, "missing", IN_OPEN), ENOENT);
	FAILS(inotify_add_watch(in, "f", IN_OPEN | IN_ONLYDIR), ENOTDIR);
	OK(chmod("f", 0600));
	become_user(ALICE);
	FAILS(inotify_add_watch(in, "f", IN_OPEN), EACCES);
}

TEST(a_reader_waits_for_an_event)
{
	int in = OK(inotify_init1(0));
	pid_t pid;

	OK(inotify_add_watch(in, ".", IN_CREATE));
	CHECK_EQ(poll(&(struct pollfd){ in, POLLIN }, 1, 0), 0);
	SPAWN(pid)
		CHECK_STR(events(in), "create:f ");
	wait_for_state(pid, 'S');
	write_file("f", "");
	WAIT_EXIT(pid, 0);
}
