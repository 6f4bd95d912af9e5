/* The file gofer, as a Sentry that cannot be trusted would see it. Each test has its own gofer. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "gofer/fs/gofer.h"
#include "gofer/fs/message.h"
#include "lib/log.h"
#include "lib/writer.h"
#include "test/unit/harness.h"

/* The tests work in a tmpfs of their own, which holds rw/, rw/inner/, ro/, nosuid/ and outside/. */
enum {
	RW,
	INNER, /* read-only, and within RW */
	RO,
	NOSUID,
	EXPORTS
};

enum {
	ENDED = 1 /* the status of a request that the gofer did not survive */
};

static pid_t gofer;
static int control, channel, sandbox_proc = -1;

static char request_bytes[GOFER_MAX_MESSAGE], reply_bytes[GOFER_MAX_MESSAGE];
static struct writer args;
static struct reader results;
static int fds[MESSAGE_MAX_FDS], sent_fd;

static void make_file(const char *path, mode_t mode)
{
	int fd = open(path, O_CREAT | O_WRONLY, 0);

	ck_assert_int_eq(write(fd, "text", 4), 4);
	ck_assert_int_eq(fchmod(fd, mode), 0);
	close(fd);
}

static mode_t mode_of(const char *path)
{
	struct stat st;

	return lstat(path, &st) < 0 ? 0 : st.st_mode;
}

static void make_tree(void)
{
	static const char *const dirs[] = { "rw", "rw/inner", "rw/dir", "ro", "nosuid", "outside" };

	ck_assert_int_eq(unshare(CLONE_NEWNS), 0);
	ck_assert_int_eq(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
	ck_assert_int_eq(mount("test", "/tmp", "tmpfs", 0, "size=4m"), 0);
	ck_assert_int_eq(chdir("/tmp"), 0);
	for (size_t i = 0; i < ARRAY_SIZE(dirs); i++)
		ck_assert_int_eq(mkdir(dirs[i], 0755), 0);
	make_file("rw/file", 0644);
	make_file("rw/inner/file", 0644);
	make_file("ro/file", 0644);
	make_file("outside/secret", 0600);
}

static NORETURN void become_gofer(int socket)
{
	const struct gofer_export exports[EXPORTS] = {
		[RW] = { open("rw", O_PATH) },
		[INNER] = { open("rw/inner", O_PATH), .read_only = true },
		[RO] = { open("ro", O_PATH), .read_only = true },
		[NOSUID] = { open("nosuid", O_PATH), .nosuid = true },
	};
	const int store = open("outside", O_PATH);
	const struct gofer_config config = { socket,
					     gofer_open_own_fds(),
					     exports,
					     EXPORTS,
					     &store,
					     1,
					     open("ledger", O_WRONLY | O_CREAT, 0600) };

	log_configure((struct log_config){ .fd = -1 });
	_exit(-gofer_serve(&config));
}

static ssize_t receive(int socket)
{
	char space[CMSG_SPACE(sizeof(fds))] __attribute__((aligned(8)));
	struct iovec data = { reply_bytes, sizeof(reply_bytes) };
	struct msghdr message = { NULL, 0, &data, 1, space, sizeof(space) };
	ssize_t len = recvmsg(socket, &message, 0);

	memset(fds, -1, sizeof(fds));
	if (len > 0 && message.msg_controllen)
		memcpy(fds, space + CMSG_LEN(0), CMSG_FIRSTHDR(&message)->cmsg_len - CMSG_LEN(0));
	return len;
}

static void start_gofer(void)
{
	int ends[2];

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	gofer = fork();
	if (gofer == 0)
		become_gofer(ends[1]);
	close(ends[1]);
	control = ends[0];
	ck_assert_int_eq(gofer_send_proc(control, sandbox_proc), 0);
	ck_assert_int_gt(receive(control), 0);
	channel = fds[0];
}

static void start(void)
{
	make_tree();
	start_gofer();
}

static void begin(enum gofer_op op, uint32_t subject)
{
	args = writer_of(request_bytes, sizeof(request_bytes));
	WRITE(&args, (&(struct gofer_request){ op, 0, subject }));
	sent_fd = -1;
}

static int run(void)
{
	int32_t status;

	ck_assert_int_eq(message_send(channel, args.bytes, args.wanted, &sent_fd, sent_fd >= 0), 0);
	ssize_t len = receive(channel);

	if (len <= 0) {
		ck_assert_int_eq(waitpid(gofer, &status, 0), gofer);
		ck_assert_int_eq(status, W_EXITCODE(EXIT_FAILURE, 0));
		return ENDED;
	}
	results = reader_of(reply_bytes, len);
	ck_assert_int_eq(READ(&results, &status), 0);
	return status;
}

static int call(enum gofer_op op, uint32_t subject, const char *name)
{
	begin(op, subject);
	if (name)
		writer_string(&args, name);
	return run();
}

static struct reader target;

static int next_node(void)
{
	struct gofer_node node;

	ck_assert_int_eq(READ(&results, &node), 0);
	if (node.handle >= 0)
		ck_assert_int_eq(reader_blob(&results, &target), 0);
	return node.handle;
}

static int attach(uint32_t export)
{
	return call(GOFER_ATTACH, export, NULL) ?: next_node();
}

static int lookup(int dir, const char *name)
{
	return call(GOFER_LOOKUP, dir, name) ?: next_node();
}

static int create(int dir, const char *name, mode_t mode)
{
	begin(GOFER_CREATE, dir);
	WRITE(&args, (&(struct gofer_create){ mode, 1000, 1001 }));
	writer_string(&args, name);
	return run() ?: next_node();
}

static int set_attributes(int file, struct gofer_setattr set)
{
	begin(GOFER_SETATTR, file);
	WRITE(&args, &set);
	return run();
}

static int set_mode(int file, mode_t mode)
{
	return set_attributes(file, (struct gofer_setattr){ GOFER_SET_MODE, mode });
}

static int set_xattr(int file, const char *name)
{
	begin(GOFER_SETXATTR, file);
	WRITE(&args, &(uint32_t){ 0 });
	writer_blob(&args, "value", 5);
	writer_string(&args, name);
	return run();
}

static int hard_link(int file, int dir, const char *name)
{
	begin(GOFER_LINK, dir);
	WRITE(&args, &file);
	writer_string(&args, name);
	return run();
}

static int move(int from, const char *name, int to)
{
	begin(GOFER_RENAME, from);
	WRITE(&args, (&(struct gofer_rename){ to }));
	writer_string(&args, name);
	writer_string(&args, "moved");
	return run();
}

static bool is_only_a_path(int fd)
{
	return fd >= 0 && (fcntl(fd, F_GETFL) & O_PATH);
}

TEST(a_file_comes_with_a_descriptor_that_only_reads)
{
	char text[8];

	start();
	ck_assert_int_ge(lookup(attach(RW), "file"), 0);
	ck_assert_int_eq(pread(fds[0], text, sizeof(text), 0), 4);
	ck_assert_int_eq(fcntl(fds[0], F_GETFL) & O_ACCMODE, O_RDONLY);
}

TEST(a_directory_comes_with_a_descriptor_that_cannot_be_read)
{
	start();
	int root = attach(RW);

	ck_assert(is_only_a_path(fds[0]));
	int dir = lookup(root, "dir");

	ck_assert(is_only_a_path(fds[0]));
	ck_assert_int_eq(call(GOFER_OPEN_READ, dir, NULL), -EACCES);
}

TEST(a_walk_stops_at_a_link)
{
	start();
	ck_assert_int_eq(symlink("../../outside", "rw/dir/link"), 0);
	begin(GOFER_WALK, attach(RW));
	writer_string(&args, "dir");
	writer_string(&args, "link");
	writer_string(&args, "secret");
	ck_assert_int_eq(run(), 0);
	ck_assert_int_ge(next_node(), 0);
	int link = next_node();

	ck_assert_mem_eq(target.at, "../../outside", target.left);
	ck_assert_uint_eq(results.left, 0);
	ck_assert_int_eq(lookup(link, "secret"), -ENOTDIR);
}

TEST(nothing_reaches_the_target_of_a_link)
{
	struct stat st;

	start();
	ck_assert_int_eq(symlink("/tmp/outside/secret", "rw/link"), 0);
	int root = attach(RW), link = lookup(root, "link");

	ck_assert_int_eq(call(GOFER_OPEN_READ, link, NULL), -EACCES);
	ck_assert_int_eq(call(GOFER_OPEN_WRITE, link, NULL), -EACCES);
	ck_assert_int_eq(create(root, "link", S_IFREG | 0644), -EEXIST);
	ck_assert_int_eq(set_mode(link, 0777), -EOPNOTSUPP);
	ck_assert_int_eq(set_xattr(link, "user.x"), -EPERM);
	ck_assert_int_eq(
		set_attributes(link, (struct gofer_setattr){ GOFER_SET_OWNER | GOFER_SET_TIMES,
							     .uid = 7 }),
		0);
	ck_assert_int_eq(hard_link(link, root, "again"), 0);
	ck_assert(S_ISLNK(mode_of("rw/again")));
	ck_assert_int_eq(stat("outside/secret", &st), 0);
	ck_assert(st.st_mode == (S_IFREG | 0600) && st.st_uid == 0 && st.st_nlink == 1 &&
		  st.st_mtime);
}

TEST(special_files_are_never_opened_and_no_device_is_made)
{
	static const mode_t types[] = { S_IFIFO, S_IFSOCK, S_IFCHR };

	start();
	int root = attach(RW);

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		ck_assert_int_eq(mknod("rw/special", types[i] | 0666, makedev(1, 3)), 0);
		int special = lookup(root, "special");

		ck_assert(is_only_a_path(fds[0]));
		ck_assert_int_eq(call(GOFER_OPEN_READ, special, NULL), -EACCES);
		ck_assert_int_eq(call(GOFER_OPEN_WRITE, special, NULL), -EACCES);
		ck_assert_int_eq(call(GOFER_UNLINK, root, "special"), 0);
	}
	ck_assert_int_eq(create(root, "device", S_IFCHR | 0666), -EPERM);
	ck_assert_int_eq(create(root, "device", S_IFBLK | 0666), -EPERM);
}

static void check_read_only(int dir, int writable)
{
	int file = lookup(dir, "file");

	ck_assert_int_eq(call(GOFER_OPEN_READ, file, NULL), 0);
	ck_assert_int_eq(call(GOFER_OPEN_WRITE, file, NULL), -EROFS);
	ck_assert_int_eq(set_mode(file, 0666), -EROFS);
	ck_assert_int_eq(set_xattr(file, "user.x"), -EROFS);
	ck_assert_int_eq(create(dir, "new", S_IFREG | 0644), -EROFS);
	ck_assert_int_eq(call(GOFER_UNLINK, dir, "file"), -EROFS);
	ck_assert_int_eq(move(dir, "file", writable), -EROFS);
	ck_assert_int_eq(move(writable, "file", dir), -EXDEV);
	ck_assert_int_eq(hard_link(file, writable, "alias"), -EXDEV);
}

TEST(a_read_only_export_refuses_changes_on_a_writable_mount)
{
	start();
	check_read_only(attach(RO), attach(RW));
}

TEST(a_read_only_export_stays_so_when_it_is_reached_from_above)
{
	start();
	check_read_only(lookup(attach(RW), "inner"), attach(RW));
}

TEST(a_directory_that_leaves_its_export_is_lost)
{
	start();
	ck_assert_int_eq(mkdir("rw/dir/deep", 0755), 0);
	int root = attach(RW), deep = lookup(lookup(root, "dir"), "deep");

	ck_assert_int_eq(rename("rw/dir/deep", "rw/deep"), 0);
	ck_assert_int_ge(create(deep, "file", S_IFREG | 0644), 0);
	ck_assert_int_eq(rename("rw/deep", "outside/deep"), 0);
	ck_assert_int_eq(lookup(deep, "file"), -ENOENT);
	ck_assert_int_eq(create(deep, "new", S_IFDIR | 0755), -ENOENT);
	ck_assert_int_eq(move(root, "file", deep), -ENOENT);
}

TEST(a_proc_in_an_export_is_refused)
{
	start();
	ck_assert_int_eq(mount("proc", "rw/dir", "proc", 0, NULL), 0);
	ck_assert_int_eq(lookup(attach(RW), "dir"), -EACCES);
}

TEST(a_new_file_has_its_owner_and_mode)
{
	struct stat st;

	start();
	ck_assert_int_ge(create(attach(RW), "new", S_IFREG | 04751), 0);
	ck_assert_int_eq(fstat(fds[1], &st), 0);
	ck_assert(st.st_mode == (S_IFREG | 04751) && st.st_uid == 1000 && st.st_gid == 1001);
	ck_assert_int_eq(fcntl(fds[1], F_GETFL) & O_ACCMODE, O_RDWR);
}

TEST(no_privileged_file_is_planted_on_a_nosuid_export)
{
	start();
	make_file("nosuid/old", 06755);
	int root = attach(NOSUID), file = create(root, "new", S_IFREG | 0755);

	ck_assert_int_eq(create(root, "setuid", S_IFREG | 04755), -EPERM);
	ck_assert_int_eq(set_mode(file, 04755), -EPERM);
	ck_assert_int_eq(set_mode(file, 02755), -EPERM);
	ck_assert_int_eq(set_xattr(file, "security.capability"), -EPERM);
	ck_assert_int_eq(call(GOFER_OPEN_WRITE, lookup(root, "old"), NULL), 0);
	ck_assert_int_eq(mode_of("nosuid/old"), S_IFREG | 0755);
	ck_assert_int_ge(create(root, "shared", S_IFDIR | 02775), 0);
	ck_assert_int_eq(mode_of("nosuid/shared"), S_IFDIR | 02775);
}

TEST(attributes_that_steer_the_host_are_out_of_reach)
{
	start();
	ck_assert_int_eq(setxattr("rw/file", "trusted.x", "y", 1, 0), 0);
	int file = lookup(attach(RW), "file");

	ck_assert_int_eq(set_xattr(file, "trusted.overlay.opaque"), -EOPNOTSUPP);
	ck_assert_int_eq(call(GOFER_GETXATTR, file, "trusted.x"), -EOPNOTSUPP);
	ck_assert_int_eq(call(GOFER_LISTXATTR, file, NULL), 0);
	ck_assert_uint_eq(results.left, 0);
}

TEST(a_name_that_is_not_one_component_ends_the_gofer)
{
	static const char *const names[] = { "..", ".", "", "dir/..", "/", "../outside" };

	make_tree();
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		start_gofer();
		ck_assert_int_eq(call(GOFER_LOOKUP, attach(RW), names[i]), ENDED);
	}
}

TEST(a_malformed_request_ends_the_gofer)
{
	start();
	ck_assert_int_eq(call(GOFER_OPS, 0, NULL), ENDED);
	start_gofer();
	ck_assert_int_eq(call(GOFER_ATTACH, EXPORTS, NULL), ENDED);
	start_gofer();
	ck_assert_int_eq(call(GOFER_ATTACH, RW, "left over"), ENDED);
	start_gofer();
	ck_assert_int_eq(call(GOFER_LOOKUP, attach(RW) + 1, "file"), ENDED);
	start_gofer();
	ck_assert_int_eq(call(GOFER_STORE_FILE, 1, NULL), ENDED);
	start_gofer();
	begin(GOFER_ATTACH, RW);
	sent_fd = control;
	ck_assert_int_eq(run(), ENDED);
}

static int release_and_attach(uint32_t handle)
{
	args.wanted = 0;
	WRITE(&args, (&(struct gofer_request){ GOFER_ATTACH, 1, RW }));
	WRITE(&args, &handle);
	return run();
}

TEST(handles_are_bounded_and_come_back)
{
	int handle, last = -1, count = 0;

	start();
	for (; (handle = attach(RW)) >= 0; count++) {
		close(fds[0]);
		last = handle;
	}
	ck_assert_int_eq(handle, -ENFILE);
	ck_assert_int_le(count, GOFER_MAX_HANDLES);
	ck_assert_int_eq(release_and_attach(last), 0);
	ck_assert_int_eq(release_and_attach(GOFER_MAX_HANDLES), ENDED);
}

TEST(the_handles_of_a_lost_reply_come_back)
{
	start();
	int root = attach(RW), file = lookup(root, "file");

	args.wanted = 0;
	WRITE(&args, (&(struct gofer_request){ GOFER_SYNC, 0, root, .lost = true }));
	ck_assert_int_eq(run(), 0);
	ck_assert_int_eq(call(GOFER_OPEN_READ, file, NULL), ENDED);
}

static int watch(int file, uint32_t queue)
{
	int32_t number;

	begin(GOFER_WATCH, file);
	WRITE(&args, &queue);
	return run() ?: READ(&results, &number) ?: number;
}

TEST(only_files_and_directories_are_watched)
{
	struct inotify_event event;

	start();
	int root = attach(RW);

	ck_assert_int_eq(watch(root, GOFER_QUEUE_CHANGES), -EINVAL);
	ck_assert_int_eq(call(GOFER_OPEN_QUEUE, GOFER_QUEUE_CHANGES, NULL), 0);
	int queue = fds[0];

	ck_assert_int_eq(symlink("../outside", "rw/link") ?: mkfifo("rw/fifo", 0600), 0);
	ck_assert_int_eq(watch(lookup(root, "link"), GOFER_QUEUE_CHANGES), -EACCES);
	ck_assert_int_eq(watch(lookup(root, "fifo"), GOFER_QUEUE_CHANGES), -EACCES);
	ck_assert_int_eq(watch(lookup(root, "file"), GOFER_QUEUE_CHANGES), 1);
	ck_assert_int_eq(chmod("rw/file", 0600), 0);
	ck_assert_int_eq(read(queue, &event, sizeof(event)), sizeof(event));
	ck_assert_int_eq(event.mask, IN_ATTRIB);
	ck_assert_int_eq(call(GOFER_OPEN_QUEUE, GOFER_QUEUES, NULL), ENDED);
}

TEST(watches_are_bounded)
{
	int number = 0, count = 0;

	start();
	int root = attach(RW);

	ck_assert_int_eq(call(GOFER_OPEN_QUEUE, GOFER_QUEUE_NAMES, NULL), 0);
	for (; number >= 0; count++) {
		char name[16];

		ck_assert_int_lt(snprintf(name, sizeof(name), "%d", count), sizeof(name));
		int dir = create(root, name, S_IFDIR | 0700);

		close(fds[0]);
		number = watch(dir, GOFER_QUEUE_NAMES);
	}
	ck_assert_int_eq(number, -ENOSPC);
	ck_assert_int_lt(count, 3 * GOFER_MAX_NAME_WATCHES);
}

TEST(the_gofers_of_a_host_share_its_queues)
{
	int count = 0;

	for (start(); call(GOFER_OPEN_QUEUE, GOFER_QUEUE_NAMES, NULL) == 0; start_gofer())
		ck_assert_int_le(++count, 16);
	ck_assert_int_eq(count, 16);
	ck_assert_int_eq(call(GOFER_OPEN_QUEUE, GOFER_QUEUE_CHANGES, NULL), 0);
}

TEST(channels_are_bounded)
{
	const struct gofer_request request = { GOFER_NEW_CHANNEL };

	start();
	for (int count = 1; count <= GOFER_MAX_CHANNELS; count++) {
		ck_assert_int_ge(attach(RW), 0);
		ck_assert_int_eq(message_send(control, &request, sizeof(request), NULL, 0), 0);
		ck_assert_int_gt(receive(control), 0);
		channel = fds[0];
	}
	ck_assert_int_eq(channel, -1);
}

static int read_only_copy(int fd)
{
	begin(GOFER_READ_ONLY, 0);
	sent_fd = fd;
	return run();
}

TEST(only_a_nameless_writable_file_is_opened_again)
{
	start();
	ck_assert_int_eq(call(GOFER_STORE_FILE, 0, NULL), 0);
	ck_assert_int_eq(read_only_copy(fds[0]), 0);
	ck_assert_int_eq(fcntl(fds[0], F_GETFL) & O_ACCMODE, O_RDONLY);
	ck_assert_int_eq(read_only_copy(memfd_create("test", 0)), 0);
	ck_assert_int_eq(read_only_copy(open("outside", O_TMPFILE | O_WRONLY, 0600)), -EACCES);
	ck_assert_int_eq(read_only_copy(open("outside/secret", O_RDWR)), -EACCES);
	ck_assert_int_eq(read_only_copy(open("/dev/null", O_RDWR)), -EACCES);
}

static NORETURN void *idle(void *unused)
{
	for (;;)
		pause();
}

/* Pid 1 stands for the Sentry, 2 for the template, 3 for a stub and 4 for a thread of the Sentry.
 */
static NORETURN void become_sandbox(int ready)
{
	pthread_t thread;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (int children = 0; children < 2; children++) {
		if (fork() == 0)
			idle(NULL);
	}
	if (pthread_create(&thread, NULL, idle, NULL) == 0 &&
	    mount("proc", "ro", "proc", 0, NULL) == 0)
		IGNORE(write(ready, "", 1));
	close(ready);
	idle(NULL);
}

static int stub_file(pid_t pid, pid_t tid, uint32_t kind)
{
	begin(GOFER_STUB_FILE, 0);
	WRITE(&args, (&(struct gofer_stub_file){ pid, tid, kind }));
	return run();
}

TEST(only_the_files_of_stubs_are_opened)
{
	int ready[2];
	char byte;

	make_tree();
	ck_assert_int_eq(pipe(ready), 0);
	if (syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0) == 0)
		become_sandbox(ready[1]);
	ck_assert_int_eq(read(ready[0], &byte, 1), 1);
	sandbox_proc = open("ro", O_PATH);
	start_gofer();
	for (uint32_t kind = 0; kind < GOFER_STUB_FILES; kind++) {
		ck_assert_int_eq(stub_file(1, 1, kind), -EPERM);
		ck_assert_int_eq(stub_file(2, 2, kind), -EPERM);
		ck_assert_int_eq(stub_file(1, 4, kind), -EPERM);
		ck_assert_int_eq(stub_file(4, 4, kind), -EPERM);
		ck_assert_int_eq(stub_file(4, 1, kind), -EPERM);
	}
	ck_assert_int_eq(stub_file(3, 3, GOFER_STUB_MEM), 0);
	ck_assert_int_eq(stub_file(3, 3, GOFER_STUB_STATM), 0);
	ck_assert_int_eq(stub_file(3, 3, GOFER_STUB_FILES), ENDED);
}

TEST(the_gofer_ends_with_the_sentry)
{
	int status;

	start();
	close(control);
	ck_assert_int_eq(waitpid(gofer, &status, 0), gofer);
	ck_assert_int_eq(status, 0);
}
