/* A channel's box: what passes through it, and what the gofer makes of a bad one. */
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "test/unit/gofer_client.h"

static struct gofer_box *box;

static NORETURN void become_gofer(int socket)
{
	serve_folder(socket, ".");
}

static int start(void)
{
	enter_scratch();
	make_file("file", 0644);
	start_gofer();
	return attach(0);
}

static int memory_file(off_t size, int seals)
{
	int fd = memfd_create("box", MFD_ALLOW_SEALING);

	ck_assert_int_eq(ftruncate(fd, size), 0);
	ck_assert_int_eq(fcntl(fd, F_ADD_SEALS, seals), 0);
	return fd;
}

static int offer(int fd)
{
	begin(GOFER_USE_BOX, 0);
	sent_fd = fd;
	return run();
}

static void use_box(void)
{
	int fd = memory_file(sizeof(*box), F_SEAL_SHRINK);

	box = mmap(NULL, sizeof(*box), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	ck_assert_int_eq(offer(fd), 0);
	ck_assert(box->accepted);
}

static int start_with_box(void)
{
	int root = start();

	use_box();
	return root;
}

static void pass_turn(size_t length)
{
	memcpy(box->bytes, args.bytes, args.wanted);
	box->length = (uint32_t)length;
	box->turn = GOFER_TURN_REQUEST | GOFER_TURN_ASLEEP;
	syscall(SYS_futex, &box->turn, FUTEX_WAKE, 1);
}

/* The reply's length in the box. */
static size_t wait_for_reply(void)
{
	for (uint32_t seen; (seen = box->turn) & GOFER_TURN_REQUEST;)
		syscall(SYS_futex, &box->turn, FUTEX_WAIT, seen, NULL);
	return box->length;
}

static int status_in_box(void)
{
	int32_t status;

	ck_assert_uint_eq(wait_for_reply(), sizeof(status));
	memcpy(&status, box->bytes, sizeof(status));
	return status;
}

static void check_ended(void)
{
	int status;

	ck_assert_int_eq(waitpid(gofer, &status, 0), gofer);
	ck_assert_int_eq(status, W_EXITCODE(EXIT_FAILURE, 0));
}

TEST(short_messages_go_through_the_box)
{
	begin(GOFER_UNLINK, start_with_box());
	writer_string(&args, "file");
	pass_turn(args.wanted);
	ck_assert_int_eq(status_in_box(), 0);
	ck_assert_int_eq(access("file", F_OK), -1);
	pass_turn(args.wanted);
	ck_assert_int_eq(status_in_box(), -ENOENT);
}

TEST(a_reply_with_a_descriptor_comes_on_the_socket)
{
	char text[8];

	begin(GOFER_LOOKUP, start_with_box());
	writer_string(&args, "file");
	pass_turn(args.wanted);
	ck_assert_uint_eq(wait_for_reply(), 0);
	ck_assert_int_gt(receive(channel), 0);
	ck_assert_int_eq(pread(fds[0], text, sizeof(text), 0), 4);
}

TEST(a_request_may_still_come_on_the_socket)
{
	begin(GOFER_RMDIR, start_with_box());
	writer_string(&args, "file");
	ck_assert_int_eq(message_send(channel, args.bytes, args.wanted, NULL, 0), 0);
	pass_turn(0);
	ck_assert_int_eq(status_in_box(), -ENOTDIR);
}

TEST(a_length_beyond_the_box_ends_the_gofer)
{
	const size_t others = sizeof(struct gofer_request) + sizeof(int64_t);
	const uint16_t releases = (sizeof(box->bytes) - others) / sizeof(uint32_t) + 1;
	int root = start();

	for (int i = 1; i <= releases; i++)
		ck_assert_int_eq(attach(0), i);
	use_box();
	/* It is well formed whatever lies beyond the box, for that is half of the offset. */
	args.wanted = 0;
	WRITE(&args, (&(struct gofer_request){ GOFER_LIST, releases, root }));
	for (uint32_t i = 1; i <= releases; i++)
		WRITE(&args, &i);
	WRITE(&args, &(uint32_t){ 0 });
	pass_turn(args.wanted + sizeof(uint32_t));
	check_ended();
}

TEST(a_second_box_ends_the_gofer)
{
	int fd = memory_file(sizeof(*box), F_SEAL_SHRINK);

	start_with_box();
	begin(GOFER_USE_BOX, 0);
	ck_assert_int_eq(message_send(channel, args.bytes, args.wanted, &fd, 1), 0);
	pass_turn(0);
	check_ended();
}

TEST(a_box_that_can_shrink_is_refused)
{
	start();
	ck_assert_int_eq(offer(memory_file(sizeof(*box), F_SEAL_GROW)), ENDED);
}

TEST(a_box_that_is_too_small_is_refused)
{
	start();
	ck_assert_int_eq(offer(memory_file(0, F_SEAL_SHRINK)), ENDED);
}

TEST(a_channel_serves_on_if_its_box_cannot_be_mapped)
{
	int root = start();

	ck_assert_int_eq(offer(memory_file(sizeof(*box), F_SEAL_SHRINK | F_SEAL_WRITE)), -EPERM);
	ck_assert_int_ge(lookup(root, "file"), 0);
}
