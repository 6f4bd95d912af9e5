#include <sys/msg.h>

#include "test/syscalls/harness.h"

static struct {
	long type;
	char text[8193];
} message;

static int make_queue(void)
{
	return OK(msgget(IPC_PRIVATE, 0600));
}

static void send_text(int id, long type, const char *text)
{
	message.type = type;
	memcpy(message.text, text, strlen(text));
	OK(msgsnd(id, &message, strlen(text), 0));
}

static const char *receive_text(int id, long type, int flags)
{
	message.text[OK(msgrcv(id, &message, 100, type, flags))] = '\0';
	return message.text;
}

TEST(a_type_selects_the_message)
{
	int id = make_queue();

	send_text(id, 3, "three");
	send_text(id, 2, "two");
	send_text(id, 1, "one");
	send_text(id, 1, "one more");
	send_text(id, 5, "five");
	CHECK_STR(receive_text(id, -2, 0), "one");
	CHECK_STR(receive_text(id, 3, MSG_EXCEPT), "two");
	CHECK_STR(receive_text(id, 5, 0), "five");
	CHECK_STR(receive_text(id, LONG_MIN, 0), "one more");
	FAILS(msgrcv(id, &message, 100, -2, IPC_NOWAIT), ENOMSG);
	CHECK_STR(receive_text(id, 0, 0), "three");
	CHECK_EQ(message.type, 3);
}

TEST(sizes_and_types_are_checked)
{
	int id = make_queue();

	FAILS(msgsnd(id, &message, 1, 0), EINVAL);
	send_text(id, 1, "too long");
	FAILS(msgsnd(id, &message, 8193, 0), EINVAL);
	FAILS(msgsnd(id, BAD_POINTER, 1, 0), EFAULT);
	FAILS(msgrcv(id, &message, 3, 0, 0), E2BIG);
	CHECK_EQ(msgrcv(id, &message, 3, 0, MSG_NOERROR), 3);
	FAILS(msgrcv(id, &message, 3, 0, IPC_NOWAIT), ENOMSG);
}

TEST(a_sender_waits_for_room)
{
	int id = make_queue();
	struct msqid_ds ds;
	pid_t child;

	OK(msgctl(id, IPC_STAT, &ds));
	ds.msg_qbytes = 16385;
	FAILS(msgctl(id, IPC_SET, &ds), EPERM);
	ds.msg_qbytes = 5;
	OK(msgctl(id, IPC_SET, &ds));
	send_text(id, 1, "full");
	FAILS(msgsnd(id, &message, 2, IPC_NOWAIT), EAGAIN);
	SPAWN(child)
		send_text(id, 1, "next");
	wait_for_state(child, 'S');
	CHECK_STR(receive_text(id, 0, 0), "full");
	WAIT_EXIT(child, 0);
	OK(msgctl(id, IPC_STAT, &ds));
	CHECK(ds.msg_qnum == 1 && ds.msg_cbytes == 4);
	CHECK(ds.msg_lspid == child && ds.msg_lrpid == getpid());
}

TEST(a_waiting_receiver_gets_the_last_message_before_removal)
{
	int id = make_queue();
	pid_t lucky, late;

	SPAWN(lucky)
		CHECK_STR(receive_text(id, 1, 0), "last");
	SPAWN(late)
		FAILS(msgrcv(id, &message, 100, 2, 0), EIDRM);
	wait_for_state(lucky, 'S');
	wait_for_state(late, 'S');
	send_text(id, 1, "last");
	OK(msgctl(id, IPC_RMID, NULL));
	WAIT_EXIT(lucky, 0);
	WAIT_EXIT(late, 0);
}

TEST(a_handler_ends_a_wait_for_good)
{
	int id = make_queue();
	pid_t child;

	count_signal(SIGUSR1, SA_RESTART);
	SPAWN(child)
		FAILS(msgrcv(id, &message, 100, 0, 0), EINTR);
	wait_for_state(child, 'S');
	OK(kill(child, SIGUSR1));
	WAIT_EXIT(child, 0);
}

TEST(a_stranger_is_refused)
{
	int id = make_queue();
	struct msginfo info;

	CHECK_CONTAINS(read_file("/proc/sysvipc/msg"), format("%10d   600", id));
	become_user(NOBODY);
	message.type = 1;
	FAILS(msgsnd(id, &message, 1, 0), EACCES);
	FAILS(msgrcv(id, &message, 1, 0, 0), EACCES);
	FAILS(msgctl(id, IPC_RMID, NULL), EPERM);
	OK(msgctl(0, IPC_INFO, (struct msqid_ds *)&info));
	CHECK(info.msgmax == 8192 && info.msgmnb == 16384);
}
