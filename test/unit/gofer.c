/* The file gofer, as a Sentry that cannot be trusted would see it. Each test has its own gofer. */
#include <fcntl.h>
#include <glob.h>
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

#include "lib/log.h"
#include "runtime/files.h"
#include "test/unit/gofer_client.h"
#include "test/unit/in_flight.h"

/* The tests work in a tmpfs of their own, which holds rw/, rw/inner/, ro/, nosuid/ and outside/. */
enum {
	RW,
	INNER, /* read-only, and within RW */
	RO,
	NOSUID,
	EXPORTS
};

static mode_t mode_of(const char *path)
{
	struct stat st;

	return lstat(path, &st) < 0 ? 0 : st.st_mode;
}

static void make_tree(void)
{
	static const char *const dirs[] = { "rw", "rw/inner", "rw/dir", "ro", "nosuid", "outside" };

	enter_scratch();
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

static void start(void)
{
	make_tree();
	start_gofer();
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

TEST(descriptors_that_cannot_be_sent_are_an_errno_and_leave_no_handle)
{
	start();
	int root = attach(RW);
	struct rlimit usual = crowd_out(gofer);

	for (int i = 0; i < IN_FLIGHT_LIMIT; i++)
		ck_assert_int_eq(lookup(root, "file"), -ENFILE);
	let_back_in(gofer, usual);
	ck_assert_int_eq(lookup(root, "file"), root + 1);
}

static bool has_thread_at_rest(void)
{
	SCOPED(arena) struct arena a = { 0 };
	bool found = false;
	glob_t calls;
	char *text;

	ck_assert_int_eq(glob(arena_printf(&a, "/proc/%d/task/*/syscall", gofer), 0, NULL, &calls),
			 0);
	for (size_t i = 0; i < calls.gl_pathc; i++)
		found |= read_text(&a, AT_FDCWD, calls.gl_pathv[i], &text) == 0 &&
			 strtol(text, NULL, 10) == SYS_futex;
	globfree(&calls);
	return found;
}

TEST(a_channel_that_cannot_be_sent_does_not_end_the_gofer)
{
	const struct gofer_request request = { GOFER_NEW_CHANNEL };

	start();
	struct rlimit usual = crowd_out(gofer);

	ck_assert_int_eq(message_send(control, &request, sizeof(request), NULL, 0), 0);
	ck_assert_int_eq(receive(control), sizeof(int32_t));
	ck_assert_mem_eq(reply_bytes, &(int32_t){ -ENFILE }, sizeof(int32_t));
	let_back_in(gofer, usual);
	while (!has_thread_at_rest())
		ck_assert_int_eq(waitpid(gofer, NULL, WNOHANG), 0);
	ck_assert_int_ge(attach(RW), 0);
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

static int add_outsider(void)
{
	int entered[2];
	char byte;

	TRY(errno_result(pipe(entered)));
	if (fork() == 0) {
		if (chroot("outside") == 0)
			IGNORE(write(entered[1], "", 1));
		close(entered[1]);
		idle(NULL);
	}
	close(entered[1]);
	return read(entered[0], &byte, 1) == 1 ? 0 : -EIO;
}

/*
 * Pid 1 stands for the Sentry, 2 for the template, 3 for a stub, 4 for a thread of the Sentry and 5
 * for a process that has come from outside.
 */
static NORETURN void become_sandbox(int ready)
{
	pthread_t thread;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (int children = 0; children < 2; children++) {
		if (fork() == 0)
			idle(NULL);
	}
	if (pthread_create(&thread, NULL, idle, NULL) == 0 && add_outsider() == 0 &&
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
	ck_assert_int_eq(stub_file(5, 5, GOFER_STUB_MEM), -EPERM);
	ck_assert_int_eq(stub_file(5, 5, GOFER_STUB_PAGEMAP), -EPERM);
	ck_assert_int_eq(stub_file(5, 5, GOFER_STUB_STAT), -EPERM);
	ck_assert_int_eq(stub_file(5, 5, GOFER_STUB_SMAPS), -EPERM);
	ck_assert_int_eq(stub_file(5, 5, GOFER_STUB_MAPS), -EPERM);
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
