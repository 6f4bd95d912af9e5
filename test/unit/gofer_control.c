/* The Sentry's side of the control socket, with a gofer that is slow and a host that is short. */
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "gofer/message.h"
#include "sentry/fs/gofer/call.h"
#include "sentry/sync/lock.h"
#include "test/unit/harness.h"

enum {
	HANDLE = 5,
	NOTHING = -1,
	MANY = 5000,
};

static const int memory_errors[] = { ENOMEM, ENOBUFS };
static const int shortages[] = { ENOMEM, ENOBUFS, ETOOMANYREFS };

static struct gofer *g;
static int control[2];
static int failures_left, failure;

ssize_t sendmsg(int socket, const struct msghdr *message, int flags)
{
	if (!failures_left)
		return syscall(SYS_sendmsg, socket, message, flags);
	failures_left--;
	errno = failure;
	return -1;
}

static void fail_sends(int count, int error)
{
	failures_left = count;
	failure = error;
}

static void answer(int socket)
{
	ck_assert_int_eq(message_send(socket, &(int32_t){ 0 }, sizeof(int32_t), NULL, 0), 0);
}

/* Returns the gofer's end. */
static int give_channel(void)
{
	int ends[2];

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	ck_assert_int_eq(message_send_opened(control[0], ends[1], GOFER_OPS), 0);
	return ends[0];
}

static int begin(struct call *c)
{
	return call_begin(c, g, GOFER_SYNC, 0);
}

static int connect_with_one_channel(void)
{
	SCOPED(call) struct call c = { 0 };

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, control), 0);
	ck_assert_int_eq(host_fds_init(), 0);
	ck_assert_int_eq(events_init(), 0);
	kernel_lock();
	ck_assert_int_eq(gofer_connect(host_adopt(control[1]), &g), 0);
	int channel = give_channel();

	ck_assert_int_eq(begin(&c), 0);
	return channel;
}

static struct {
	struct gofer_request header;
	uint32_t handle;
} heard;

static int next_op(int socket)
{
	memset(&heard, 0, sizeof(heard));
	return recv(socket, &heard, sizeof(heard), MSG_DONTWAIT) > 0 ? heard.header.op : NOTHING;
}

static void abandon_wait_for_space(void)
{
	g->freeing = true;
	sleeper_current()->killed = true;
	ck_assert(!gofer_await_space(g));
	sleeper_current()->killed = false;
	ck_assert_int_eq(next_op(control[0]), GOFER_RELEASE);
}

TEST(a_wait_for_space_can_be_killed_and_the_next_takes_it_over)
{
	connect_with_one_channel();
	abandon_wait_for_space();
	answer(control[0]);
	ck_assert(gofer_await_space(g));
	ck_assert_int_eq(next_op(control[0]), NOTHING);
}

TEST(a_late_answer_about_space_is_not_taken_for_a_channel)
{
	SCOPED(call) struct call first = { 0 };
	SCOPED(call) struct call second = { 0 };

	connect_with_one_channel();
	abandon_wait_for_space();
	answer(control[0]);
	give_channel();
	ck_assert_int_eq(begin(&first), 0);
	ck_assert_int_eq(begin(&second), 0);
	ck_assert_int_eq(next_op(control[0]), GOFER_NEW_CHANNEL);
}

TEST(a_wait_for_a_channel_can_be_killed_and_the_next_takes_it_over)
{
	SCOPED(call) struct call first = { 0 };
	SCOPED(call) struct call second = { 0 };

	connect_with_one_channel();
	sleeper_current()->killed = true;
	ck_assert_int_eq(begin(&first), 0);
	ck_assert_int_eq(begin(&second), -EINTR);
	give_channel();
	ck_assert_int_eq(begin(&second), 0);
	ck_assert_int_eq(next_op(control[0]), GOFER_NEW_CHANNEL);
	ck_assert_int_eq(next_op(control[0]), NOTHING);
}

TEST(a_shortage_loses_neither_the_gofer_nor_a_release)
{
	int channel = connect_with_one_channel();

	for (size_t i = 0; i < ARRAY_SIZE(shortages); i++) {
		SCOPED(call) struct call c = { 0 };

		fail_sends(2, shortages[i]);
		gofer_release(g, HANDLE, true);
		ck_assert_int_eq(begin(&c), 0);
		ck_assert_int_eq(next_op(control[0]), GOFER_RELEASE);
		ck_assert_int_eq(heard.handle, HANDLE);
		fail_sends(1, shortages[i]);
		gofer_release(g, HANDLE, false);
		ck_assert_int_eq(call_run(&c), -ENOMEM);
		answer(channel);
		call_again(&c);
		ck_assert_int_eq(call_run(&c), 0);
		ck_assert_int_eq(next_op(channel), GOFER_SYNC);
		ck_assert_int_eq(heard.header.release_count, 1);
		ck_assert_int_eq(heard.handle, HANDLE);
	}
}

/* Far more than the socket holds. */
static void give_back_many(void)
{
	for (uint32_t i = 1; i <= MANY; i++) {
		gofer_release(g, i, false);
		gofer_unwatch(g, GOFER_QUEUE_CHANGES, i);
	}
}

TEST(a_gofer_that_does_not_read_holds_up_only_its_callers_and_they_can_be_killed)
{
	SCOPED(call) struct call c = { 0 };

	connect_with_one_channel();
	give_back_many();
	sleeper_current()->killed = true;
	ck_assert_int_eq(begin(&c), -EINTR);
	gofer_put(g);
}

static void *serve_events(void *unused)
{
	kernel_lock();
	events_run();
}

TEST(what_it_had_no_room_for_comes_unasked_and_in_order)
{
	pthread_t thread;

	connect_with_one_channel();
	give_back_many();
	kernel_unlock();
	ck_assert_int_eq(pthread_create(&thread, NULL, serve_events, NULL), 0);
	for (uint32_t i = 1; i <= MANY; i++) {
		ck_assert_int_eq(recv(control[0], &heard, sizeof(heard), 0), sizeof(heard));
		ck_assert(heard.header.op == GOFER_UNWATCH_CHANGES && heard.header.subject == i &&
			  heard.handle == i);
	}
}

/* The gofer, its deputy, the broker, the vault and the recorder all answer by this one function. */
TEST(an_answer_outlasts_a_shortage_of_memory)
{
	int ends[2];
	char bytes[8];

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
	for (size_t i = 0; i < ARRAY_SIZE(memory_errors); i++) {
		fail_sends(100, memory_errors[i]);
		answer(ends[0]);
		ck_assert_int_eq(read(ends[1], bytes, sizeof(bytes)), sizeof(int32_t));
		ck_assert_int_eq(read(ends[1], bytes, sizeof(bytes)), -1);
	}
}
