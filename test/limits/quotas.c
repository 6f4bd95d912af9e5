/* One user takes all that a sysctl allows it, which in a small sandbox is soon done. */
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/uio.h>

#include "test/limits/hoarder.h"

enum {
	PER_INSTANCE = 500,
	FIRST_COPY = 15000,
};

static long fs_setting(const char *name)
{
	return strtol(read_file(format("/proc/sys/fs/%s", name)), NULL, 10);
}

static void act_as(uid_t real, uid_t effective)
{
	OK(setresuid(0, 0, 0));
	OK(setresuid(real, effective, 0));
}

static int watch_file(int instance, long nth)
{
	return inotify_add_watch(instance, numbered("", nth), IN_MODIFY);
}

TEST(inotify_watches_of_one_user)
{
	long most = fs_setting("inotify/max_user_watches");
	int instance = -1, last = -1;

	for (long i = 0; i <= PER_INSTANCE; i++)
		write_file(numbered("", i), "");
	act_as(0, FIRST_USER);
	for (long i = 0; i < most; i++) {
		if (i % PER_INSTANCE == 0)
			instance = OK(inotify_init1(0));
		last = OK(watch_file(instance, i % PER_INSTANCE));
	}
	FAILS(watch_file(OK(inotify_init1(0)), 0), ENOSPC);
	act_as(0, FIRST_USER + 1);
	OK(watch_file(OK(inotify_init1(0)), 0));
	FAILS(watch_file(instance, PER_INSTANCE), ENOSPC);
	OK(watch_file(instance, 0));
	OK(inotify_rm_watch(instance, last));
	OK(watch_file(instance, PER_INSTANCE));
	do_ordinary_work(&(struct hoard){ 0 });
}

static int watch_copy(int instance, long nth)
{
	return epoll_ctl(instance, EPOLL_CTL_ADD, FIRST_COPY + (int)nth,
			 &(struct epoll_event){ 0 });
}

TEST(epoll_watches_of_one_user)
{
	long most = fs_setting("epoll/max_user_watches");
	int instance = -1;

	for (int i = 0; i <= PER_INSTANCE; i++)
		OK(dup2(OK(eventfd(0, 0)), FIRST_COPY + i));
	act_as(FIRST_USER, 0);
	for (long i = 0; i < most; i++) {
		if (i % PER_INSTANCE == 0)
			instance = OK(epoll_create1(0));
		OK(watch_copy(instance, i % PER_INSTANCE));
	}
	FAILS(watch_copy(OK(epoll_create1(0)), 0), ENOSPC);
	act_as(FIRST_USER + 1, 0);
	OK(watch_copy(OK(epoll_create1(0)), 0));
	FAILS(watch_copy(instance, PER_INSTANCE), ENOSPC);
	FAILS(watch_copy(instance, 0), EEXIST);
	OK(epoll_ctl(instance, EPOLL_CTL_DEL, FIRST_COPY, NULL));
	OK(watch_copy(instance, PER_INSTANCE));
	do_ordinary_work(&(struct hoard){ 0 });
}

static long fill_new_pipe(int ends[2])
{
	static char bytes[16 * PAGE];

	OK(pipe2(ends, O_NONBLOCK));
	return write(ends[1], bytes, sizeof(bytes));
}

/* The sandbox has 16 MiB. */
TEST(pipe_pages_of_one_user)
{
	const long pipes = MIB(16) / 4 / (16 * PAGE);
	int full[2], ends[2], file = create_file("text", "text");

	act_as(FIRST_USER, FIRST_USER);
	for (long i = 0; i < pipes; i++)
		CHECK_EQ(fill_new_pipe(full), 16 * PAGE);
	FAILS(fill_new_pipe(ends), ENOMEM);
	FAILS(tee(full[0], ends[1], PAGE, 0), ENOMEM);
	FAILS(splice(file, &(loff_t){ 0 }, ends[1], NULL, PAGE, 0), ENOMEM);
	FAILS(vmsplice(ends[1], &(struct iovec){ &file, 1 }, 1, 0), ENOMEM);
	OK(fcntl(ends[1], F_SETPIPE_SZ, MIB(1)));
	CHECK_EQ(read(full[0], (char[PAGE]){ 0 }, PAGE), PAGE);
	CHECK_EQ(splice(file, &(loff_t){ 0 }, ends[1], NULL, MIB(1), 0), 4);
	CHECK_STR(read_text(ends[0]), "text");
	CHECK_EQ(fill_new_pipe(ends), PAGE);
	act_as(FIRST_USER, 0); /* with CAP_SYS_ADMIN */
	CHECK_EQ(fill_new_pipe(ends), 16 * PAGE);
	act_as(FIRST_USER + 1, FIRST_USER + 1);
	for (long i = 0; i < pipes / 16; i++)
		CHECK_EQ(fill_new_pipe(ends), 16 * PAGE);
	do_ordinary_work(&(struct hoard){ 0 });
}
