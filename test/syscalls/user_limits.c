/* What Linux counts by user: one user's processes share a limit, and another user has its own. */
#include <mqueue.h>
#include <sched.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/shm.h>

#include "test/syscalls/sockets.h"

enum {
	ROOM = 3,
	QUEUE_TEXT = 1000,
	QUEUE_BYTES = QUEUE_TEXT + 96,
};

/* Linux counts over the whole host, where other tests are running. The next id is unused too. */
static uid_t unused_user(void)
{
	uint32_t chance;

	OK(getrandom(&chance, sizeof(chance), 0));
	return BIT(30) | chance >> 3;
}

static void set_limit(int resource, rlim_t most)
{
	OK(setrlimit(resource, &(struct rlimit){ most, most }));
}

/* Returns a process of the user's that has taken all that there is room for. */
static pid_t start_holder(uid_t user, int (*take)(void), int error)
{
	int done[2];
	pid_t holder;

	OK(pipe(done));
	SPAWN(holder) {
		become_user(user);
		for (int i = 0; i < ROOM; i++)
			OK(take());
		FAILS(take(), error);
		write_text(done[1], "full");
		pause();
	}
	close(done[1]);
	CHECK_STR(read_text(done[0]), "full");
	return holder;
}

static void check_counted_by_user(int (*take)(void), int error)
{
	uid_t user = unused_user();

	start_holder(user, take, error);
	start_holder(user + 1, take, error);
	EXITS_WITH(0) {
		become_user(user);
		FAILS(take(), error);
	}
}

static int queue_signal(void)
{
	block_signal(SIGRTMIN);
	return sigqueue(getpid(), SIGRTMIN, (union sigval){ 0 });
}

static int make_timer(void)
{
	return (int)syscall(SYS_timer_create, CLOCK_MONOTONIC, NULL, &(int){ 0 });
}

TEST(queued_signals)
{
	set_limit(RLIMIT_SIGPENDING, ROOM);
	check_counted_by_user(queue_signal, EAGAIN);
}

TEST(timers)
{
	set_limit(RLIMIT_SIGPENDING, ROOM);
	check_counted_by_user(make_timer, EAGAIN);
}

TEST(a_signal_counts_for_its_receiver_until_that_exits)
{
	uid_t user = unused_user();

	set_limit(RLIMIT_SIGPENDING, ROOM);
	pid_t holder = start_holder(user, queue_signal, EAGAIN);

	start_holder(user + 1, make_timer, EAGAIN);
	CHECK_CONTAINS(read_file(format("/proc/%d/status", holder)), "SigQ:\t3/3\n");
	FAILS(sigqueue(holder, SIGRTMIN, (union sigval){ 0 }), EAGAIN);
	OK(kill(holder, SIGKILL));
	WAIT_SIGNAL(holder, SIGKILL);
	start_holder(user, queue_signal, EAGAIN);
}

TEST(a_signal_goes_back_to_the_user_that_it_was_queued_for)
{
	uid_t user = unused_user();
	sigset_t wanted = { 0 };

	OK(setresuid(user, 0, 0));
	OK(queue_signal());
	OK(setresuid(user + 1, 0, 0));
	CHECK_CONTAINS(read_file("/proc/self/status"), "SigQ:\t0/");
	sigaddset(&wanted, SIGRTMIN);
	OK(sigwaitinfo(&wanted, NULL));
	OK(setresuid(user, 0, 0));
	CHECK_CONTAINS(read_file("/proc/self/status"), "SigQ:\t0/");
}

/* Three of these fit the limit. */
static int send_descriptors(void)
{
	struct pair p = unix_pair(SOCK_STREAM);

	set_limit(RLIMIT_NOFILE, 64);
	for (int i = 0; i < 21; i++)
		if (send_control(p.a, "x", SOL_SOCKET, SCM_RIGHTS, &(int){ 0 }, sizeof(int)) < 0)
			return -1;
	return 0;
}

TEST(descriptors_in_flight)
{
	check_counted_by_user(send_descriptors, ETOOMANYREFS);
}

static int make_queue(void)
{
	const struct mq_attr attr = { .mq_maxmsg = 1, .mq_msgsize = QUEUE_TEXT };
	const char *name = format("/queue%d", getuid());
	mqd_t queue = mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, &attr);

	return queue < 0 ? -1 : mq_unlink(name);
}

TEST(message_queues_count_in_every_namespace)
{
	uid_t user = unused_user();

	set_limit(RLIMIT_MSGQUEUE, ROOM * QUEUE_BYTES);
	check_counted_by_user(make_queue, EMFILE);
	start_holder(user, make_queue, EMFILE);
	become_user(user);
	OK(prctl(PR_SET_DUMPABLE, 1));
	OK(unshare(CLONE_NEWUSER | CLONE_NEWIPC));
	write_file("/proc/self/setgroups", "deny");
	write_file("/proc/self/uid_map", format("0 %d 1", user));
	write_file("/proc/self/gid_map", format("0 %d 1", user));
	FAILS(make_queue(), EMFILE);
}

/* It lasts as long as its maker. */
static int make_segment(void)
{
	int id = OK(shmget(IPC_PRIVATE, PAGE, 0600));

	OK(shmat(id, NULL, 0));
	OK(shmctl(id, IPC_RMID, NULL));
	return id;
}

static int lock_segment(void)
{
	return shmctl(make_segment(), SHM_LOCK, NULL);
}

TEST(locked_segments)
{
	set_limit(RLIMIT_MEMLOCK, ROOM * PAGE);
	check_counted_by_user(lock_segment, ENOMEM);
}

TEST(a_segment_counts_once_and_until_it_is_unlocked_or_gone)
{
	set_limit(RLIMIT_MEMLOCK, PAGE);
	become_user(unused_user());
	int first = make_segment(), second = OK(shmget(IPC_PRIVATE, PAGE, 0600));

	OK(shmctl(first, SHM_LOCK, NULL));
	OK(shmctl(first, SHM_LOCK, NULL));
	FAILS(shmctl(second, SHM_LOCK, NULL), ENOMEM);
	OK(shmctl(first, SHM_UNLOCK, NULL));
	OK(shmctl(second, SHM_LOCK, NULL));
	OK(shmctl(second, IPC_RMID, NULL));
	OK(shmctl(first, SHM_LOCK, NULL));
}

static int fs_setting(const char *name)
{
	return (int)strtol(read_file(format("/proc/sys/fs/%s", name)), NULL, 10);
}

static void need_descriptors(int count)
{
	struct rlimit limit;

	OK(getrlimit(RLIMIT_NOFILE, &limit));
	if ((rlim_t)count + 64 > limit.rlim_cur)
		SKIP("descriptors would run out first");
}

TEST(inotify_instances_count_for_the_effective_user)
{
	int most = fs_setting("inotify/max_user_instances"), last = -1;
	uid_t user = unused_user();

	need_descriptors(most);
	OK(seteuid(user));
	for (int i = 0; i < most; i++)
		last = OK(inotify_init1(0));
	FAILS(inotify_init1(0), EMFILE);
	OK(seteuid(0));
	OK(seteuid(user + 1));
	OK(inotify_init1(0));
	OK(close(last));
	OK(seteuid(0));
	OK(seteuid(user));
	OK(inotify_init1(0));
	FAILS(inotify_init1(0), EMFILE);
}

static int new_pipe(void)
{
	int ends[2];

	OK(pipe(ends));
	OK(close(ends[1]));
	return ends[0];
}

static int pages_of(int fd)
{
	return OK(fcntl(fd, F_GETPIPE_SZ)) / PAGE;
}

TEST(pipes_are_small_for_a_real_user_that_has_many_pages)
{
	const int usual = 16, large = 256;
	int left = fs_setting("pipe-user-pages-soft"), last = -1;
	uid_t user = unused_user();

	if (left < large || left % large)
		SKIP("large pipes cannot meet this host's limit exactly");
	need_descriptors(left / large);
	OK(setresuid(user, 0, 0));
	for (; left; left -= large)
		OK(fcntl(last = new_pipe(), F_SETPIPE_SZ, large * PAGE));
	int small = new_pipe();

	CHECK_EQ(pages_of(small), 2);
	OK(mkfifo("fifo", 0600));
	CHECK_EQ(pages_of(OK(open("fifo", O_RDWR))), 2);
	OK(setresuid(user + 1, 0, 0));
	CHECK_EQ(pages_of(new_pipe()), usual);
	FAILS(fcntl(small, F_SETPIPE_SZ, 4 * PAGE), EPERM);
	OK(fcntl(small, F_SETPIPE_SZ, PAGE));
	OK(fcntl(last, F_SETPIPE_SZ, large / 2 * PAGE));
	OK(fcntl(small, F_SETPIPE_SZ, large / 4 * PAGE));
	FAILS(fcntl(small, F_SETPIPE_SZ, large * PAGE), EPERM);
	OK(close(last));
	OK(fcntl(small, F_SETPIPE_SZ, large / 2 * PAGE));
	OK(setresuid(user, 0, 0));
	CHECK_EQ(pages_of(new_pipe()), usual);
}
