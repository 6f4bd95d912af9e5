/* Hoards of descriptors, names, mounts and what hangs on them. */
#include <linux/aio_abi.h>
#include <linux/landlock.h>
#include <linux/securebits.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/xattr.h>

#include "test/limits/hoarder.h"

static char bytes[1 << 16];
static int subject;

static void open_subject(void)
{
	subject = create_file("subject", "");
}

/* Whether it is read or refused, the Sentry must come through. */
static void read_whole(const char *path)
{
	int fd = open(path, O_RDONLY);

	while (read(fd, bytes, sizeof(bytes)) > 0)
		continue;
	close(fd);
}

HOARD(descriptors, .errors = { ENOMEM })
{
	return eventfd(0, 0);
}

HOARD(descriptor_numbers, .errors = { ENOMEM, EBADF })
{
	return dup2(0, 3 + nth * 4096);
}

HOARD(host_descriptors, .errors = { ENFILE })
{
	int fd = STEP(memfd_create("mapped", 0));

	STEP(ftruncate(fd, PAGE));
	return (long)mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);
}

static void remove_host_files(void)
{
	for (long i = 0; !unlink(numbered("/opt/host/", i)); i++)
		continue;
}

HOARD(host_files, .errors = { ENFILE }, .tidy = remove_host_files)
{
	return open(numbered("/opt/host/", nth), O_RDWR | O_CREAT, 0600);
}

HOARD(pipe_buffers, .errors = { ENOMEM })
{
	int ends[2];

	STEP(pipe2(ends, O_NONBLOCK));
	return write(ends[1], bytes, sizeof(bytes));
}

HOARD(tmpfs_bytes, .prepare = open_subject, .errors = { ENOSPC })
{
	return write(subject, bytes, sizeof(bytes));
}

HOARD(tmpfs_names, .errors = { ENOMEM, ENOSPC })
{
	return mknod(numbered("name", nth), S_IFREG, 0);
}

static void larger_tmpfs(void)
{
	OK(mount("large", ".", "tmpfs", 0, "size=4m"));
	OK(chdir("/mnt"));
}

HOARD(small_files, .prepare = larger_tmpfs, .errors = { ENOMEM, ENOSPC })
{
	int fd = STEP(creat(numbered("file", nth), 0600));

	STEP(write(fd, bytes, 2 * PAGE));
	return close(fd);
}

static void climb(void)
{
	CHECK(syscall(SYS_getcwd, bytes, sizeof(bytes)) < 0);
	IGNORE(rename("/mnt/d", "d"));
	IGNORE(mount("deep", ".", "tmpfs", 0, NULL));
	read_whole("/proc/self/mountinfo");
}

HOARD(deep_folders, .errors = { ENOMEM, ENOSPC }, .use = climb)
{
	STEP(mkdir("d", 0700));
	return chdir("d");
}

static void read_attributes(void)
{
	for (long i = 0; i < 1000; i++)
		CHECK_EQ(fgetxattr(subject, numbered("user.", i), NULL, 0), i % 2);
	OK(fremovexattr(subject, "user.500"));
	FAILS(fgetxattr(subject, "user.500", NULL, 0), ENODATA);
	CHECK(flistxattr(subject, bytes, sizeof(bytes)) < 0);
}

HOARD(extended_attributes, .prepare = open_subject, .errors = { ENOMEM, ENOSPC })
{
	if (nth == 10000)
		read_attributes();
	return fsetxattr(subject, numbered("user.", nth), "v", nth % 2, 0);
}

/* Each call walks what its file has, so one file would only be slow to fill. */
static long file_for(long nth)
{
	if (nth % 256 == 0)
		subject = creat(numbered("file", nth), 0600);
	return subject;
}

static void list_locks(void)
{
	read_whole("/proc/locks");
}

HOARD(locks, .errors = { ENOLCK, ENOMEM }, .use = list_locks)
{
	return fcntl(STEP(file_for(nth)), F_SETLK,
		     &(struct flock){ F_WRLCK, SEEK_SET, 2 * nth, 1 });
}

static int lock_bytes(short type, off_t start, off_t len)
{
	return fcntl(subject, F_SETLK, &(struct flock){ type, SEEK_SET, start, len });
}

TEST(locks_on_one_file)
{
	const off_t most = 16384;

	open_subject();
	for (off_t i = most; i--;)
		OK(lock_bytes(F_WRLCK, 8 * i, 4));
	FAILS(lock_bytes(F_WRLCK, 5, 1), ENOLCK);
	FAILS(lock_bytes(F_UNLCK, 1, 1), ENOLCK);
	OK(lock_bytes(F_RDLCK, 0, 4));
	OK(lock_bytes(F_RDLCK, 4, 1));
	OK(lock_bytes(F_UNLCK, 8, 4));
	FAILS(lock_bytes(F_WRLCK, 1, 1), ENOLCK);
	OK(lock_bytes(F_UNLCK, 1, 1));
	OK(flock(subject, LOCK_EX));
}

static void list_mounts(void)
{
	read_whole("/proc/self/mountinfo");
}

HOARD(mounts, .errors = { ENOMEM, ENOSPC }, .use = list_mounts)
{
	STEP(mkdir(numbered("on", nth), 0700));
	return mount(".", numbered("on", nth), NULL, MS_BIND, NULL);
}

static void cross_stack(void)
{
	char *at = bytes;

	while (at < bytes + PATH_MAX - 16)
		at = stpcpy(at, "on/../");
	OK(access(bytes, F_OK));
	list_mounts();
}

static void make_folder(void)
{
	OK(mkdir("on", 0700));
}

HOARD(stacked_mounts, .prepare = make_folder, .errors = { ENOMEM, ENOSPC }, .use = cross_stack)
{
	return mount("on", "on", NULL, MS_BIND, NULL);
}

static void share_folder(void)
{
	OK(mount(NULL, ".", NULL, MS_SHARED, NULL));
	OK(mkdir("in", 0700));
}

HOARD(doubling_mounts, .prepare = share_folder, .errors = { ENOMEM, ENOSPC }, .use = list_mounts)
{
	return mount(".", "in", NULL, MS_BIND | MS_REC, NULL);
}

static void keep_capabilities(void)
{
	OK(prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP));
}

/* Watches are spread over users, so that no quota stops them before the sandbox's memory does. */
static long inotify_of(long user)
{
	STEP(seteuid(FIRST_USER + user));
	return inotify_init1(0);
}

HOARD(watches, .prepare = keep_capabilities, .errors = { ENOMEM, ENOSPC })
{
	if (nth % 1000 == 0)
		subject = STEP(inotify_of(nth));
	STEP(mkdir(numbered("watched", nth), 0700));
	return inotify_add_watch(subject, numbered("watched", nth), IN_ALL_EVENTS);
}

static void make_events(void)
{
	for (int i = 0; i < 20; i++)
		IGNORE(chmod(".", 0700) + utimensat(AT_FDCWD, ".", NULL, 0));
}

HOARD(watchers, .prepare = keep_capabilities, .errors = { ENOMEM, ENOSPC }, .use = make_events)
{
	return inotify_add_watch(STEP(inotify_of(nth / 1000)), ".", IN_ALL_EVENTS);
}

static void open_counter(void)
{
	subject = OK(eventfd(0, 0));
}

static void count_up(void)
{
	for (int i = 0; i < 30; i++)
		OK(eventfd_write(subject, 1));
}

static long watch_subject(uint32_t events)
{
	static int instance;
	static long number;

	if (number % 1000 == 0) {
		STEP(setresuid(FIRST_USER + number, 0, 0));
		instance = STEP(epoll_create1(0));
	}
	int fd = STEP(dup2(subject, 5000 + number++ % 1000));

	return epoll_ctl(instance, EPOLL_CTL_ADD, fd, &(struct epoll_event){ events });
}

HOARD(epoll_watches, .prepare = open_counter, .errors = { ENOMEM }, .use = count_up)
{
	return watch_subject(EPOLLIN);
}

HOARD(exclusive_watches, .prepare = open_counter, .errors = { ENOMEM }, .use = count_up)
{
	return watch_subject(EPOLLIN | EPOLLEXCLUSIVE);
}

/* Each instance of a layer watches all of the layer below, so the paths multiply. */
HOARD(nested_epoll, .prepare = open_counter, .errors = { ELOOP }, .use = count_up)
{
	const int width = nth ? 40 : 1;
	static int below;
	int first = STEP(epoll_create1(0));

	for (int i = 0; i < 40; i++) {
		int instance = i ? STEP(epoll_create1(0)) : first;

		for (int j = 0; j < width; j++)
			STEP(epoll_ctl(instance, EPOLL_CTL_ADD, nth ? below + j : subject,
				       &(struct epoll_event){ EPOLLIN }));
	}
	return below = first;
}

HOARD(terminals, .errors = { ENOMEM, ENOSPC })
{
	return open("/dev/ptmx", O_RDWR | O_NOCTTY);
}

HOARD(aio_contexts, .errors = { ENOMEM, EAGAIN })
{
	return syscall(SYS_io_setup, 4096, &(aio_context_t){ 0 });
}

static long add_ruleset(void)
{
	struct landlock_ruleset_attr handled = { LANDLOCK_ACCESS_FS_MAKE_FIFO };

	return syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
}

HOARD(landlock_rules, .errors = { ENOMEM })
{
	struct landlock_path_beneath_attr rule = { LANDLOCK_ACCESS_FS_MAKE_FIFO };

	subject = nth ? subject : OK(open(".", O_PATH));
	rule.parent_fd = subject;
	return syscall(SYS_landlock_add_rule, STEP(add_ruleset()), LANDLOCK_RULE_PATH_BENEATH,
		       &rule, 0);
}

HOARD(landlock_layers, .errors = { E2BIG })
{
	return syscall(SYS_landlock_restrict_self, STEP(add_ruleset()), 0);
}
