/* Unix sockets. */
#include <sys/resource.h>

#include "test/syscalls/sockets.h"

#define NAME_OFFSET offsetof(struct sockaddr_un, sun_path)

static struct name path_name(const char *path)
{
	struct name n = { .un.sun_family = AF_UNIX,
			  .len = (socklen_t)(NAME_OFFSET + strlen(path) + 1) };

	memcpy(n.un.sun_path, path, strlen(path));
	return n;
}

static struct name abstract_name(void)
{
	struct name n = path_name(format("@test-%d", getpid()));

	n.un.sun_path[0] = '\0';
	return n;
}

static ssize_t send_fd(int through, const char *text, int fd)
{
	return send_control(through, text, SOL_SOCKET, SCM_RIGHTS, &fd, sizeof(fd));
}

static int fd_in(struct letter *l)
{
	return *(int *)control_data(l, SOL_SOCKET, SCM_RIGHTS, sizeof(int));
}

FS_TEST(path_is_a_node_with_permissions)
{
	struct name n = path_name("socket");
	int listener = listening(SOCK_STREAM, n, 5), other = OK(socket(AF_UNIX, SOCK_STREAM, 0));
	struct stat st;

	OK(stat("socket", &st));
	CHECK_EQ(st.st_mode, S_IFSOCK | 0755);
	FAILS(bind_to(other, n), EADDRINUSE);
	FAILS(bind_to(listener, path_name("second")), EINVAL);
	FAILS(access("second", F_OK), ENOENT);
	FAILS(connect_to(OK(socket(AF_UNIX, SOCK_DGRAM, 0)), n), EPROTOTYPE);
	FAILS(connect_to(other, path_name("missing")), ENOENT);
	OK(rename("socket", "moved"));
	check_name(peer_of(connected(SOCK_STREAM, path_name("moved"))), n);
	check_name(name_of(OK(accept(listener, NULL, NULL))), n);
	OK(close(listener));
	FAILS(connect_to(other, path_name("moved")), ECONNREFUSED);
	become_user(NOBODY);
	FAILS(connect_to(other, path_name("moved")), EACCES);
}

TEST(abstract_name_lasts_as_long_as_its_socket)
{
	struct name n = abstract_name();
	int first = listening(SOCK_STREAM, n, 1), second = OK(socket(AF_UNIX, SOCK_STREAM, 0));

	CHECK_CONTAINS(read_file("/proc/net/unix"), format(" @test-%d@\n", getpid()));
	FAILS(bind_to(second, n), EADDRINUSE);
	check_name(name_of(bound(SOCK_DGRAM, n)), n);
	OK(close(first));
	FAILS(connect_to(second, n), ECONNREFUSED);
	OK(bind_to(second, n));
}

TEST(name_can_be_left_to_the_kernel)
{
	int fd = OK(socket(AF_UNIX, SOCK_DGRAM, 0));
	struct name n = name_of(fd);

	CHECK_EQ(n.len, NAME_OFFSET);
	OK(bind_to(fd, n));
	n = name_of(fd);
	CHECK_EQ(n.len, NAME_OFFSET + 6);
	CHECK_EQ(strspn(n.un.sun_path + 1, "0123456789abcdef"), 5);
}

TEST(backlog_holds_one_more_than_asked)
{
	struct name n = abstract_name();
	int listener = listening(SOCK_STREAM, n, 0), first = connected(SOCK_STREAM, n);
	pid_t child;

	FAILS(connect_to(OK(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0)), n), EAGAIN);
	SPAWN(child) {
		write_text(connected(SOCK_STREAM, n), "second");
	}
	wait_for_state(child, 'S');
	write_text(first, "first");
	CHECK_STR(read_text(OK(accept(listener, NULL, NULL))), "first");
	CHECK_STR(read_text(OK(accept4(listener, NULL, NULL, SOCK_CLOEXEC))), "second");
	WAIT_EXIT(child, 0);
	first = connected(SOCK_STREAM, n);
	OK(close(listener));
	FAILS(read(first, &n, 1), ECONNRESET);
}

TEST(unconnected_stream_refuses)
{
	int fd = OK(socket(AF_UNIX, SOCK_STREAM, 0));
	struct name n;

	FAILS(write(fd, "x", 1), ENOTCONN);
	FAILS(read(fd, &n, 1), EINVAL);
	FAILS(listen(fd, 1), EINVAL);
	FAILS(accept(fd, NULL, NULL), EINVAL);
	FAILS(getpeername(fd, &n.any, &(socklen_t){ sizeof(n) }), ENOTCONN);
	CHECK_EQ(events_now(fd), POLLOUT | POLLHUP);
}

TEST(shutdown_alone_does_not_change_the_error)
{
	int listener = listening(SOCK_SEQPACKET | SOCK_NONBLOCK, abstract_name(), 1);

	OK(shutdown(listener, SHUT_RDWR));
	FAILS(send(listener, "x", 1, MSG_OOB), ENOTCONN);
	FAILS(accept(listener, NULL, NULL), EAGAIN);
	OK(fcntl(listener, F_SETFL, 0));
	FAILS(accept(listener, NULL, NULL), EINVAL);
}

TEST(messages_keep_their_bounds)
{
	static const int types[] = { SOCK_DGRAM, SOCK_SEQPACKET };
	static char large[300000];

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		struct pair p = unix_pair(types[i]);

		write_text(p.a, "cut short");
		CHECK_EQ(write(p.a, "", 0), 0);
		write_text(p.a, "last");
		CHECK_EQ(recv(p.b, NULL, 0, MSG_PEEK | MSG_TRUNC), 9);
		CHECK_STR(receive(p.b, 3, 0), "cut");
		CHECK_STR(receive(p.b, 9, 0), "");
		CHECK_STR(read_text(p.b), "last");
		FAILS(write(p.a, large, sizeof(large)), EMSGSIZE);
		OK(close(p.b));
		FAILS(send(p.a, "x", 1, MSG_NOSIGNAL),
		      types[i] == SOCK_DGRAM ? ECONNREFUSED : EPIPE);
	}
}

TEST(datagrams_name_their_sender)
{
	struct name to = path_name("to"), from = path_name("from");
	int receiver = bound(SOCK_DGRAM, to), sender = bound(SOCK_DGRAM, from);
	int stranger = OK(socket(AF_UNIX, SOCK_DGRAM, 0));

	OK(send_to(sender, "named", to));
	OK(send_to(stranger, "anonymous", to));
	check_name(receive_letter(receiver, 0, 0)->from, from);
	CHECK_EQ(receive_letter(receiver, 0, 0)->from.len, 0);
	OK(connect_to(receiver, from));
	FAILS(send_to(stranger, "x", to), EPERM);
}

TEST(full_datagram_queue_makes_the_sender_wait)
{
	int receiver = bound(SOCK_DGRAM, abstract_name());
	int sender = connected(SOCK_DGRAM, abstract_name());
	pid_t child;

	while (send(sender, "x", 1, MSG_DONTWAIT) == 1)
		continue;
	CHECK_EQ(errno, EAGAIN);
	CHECK_EQ(events_now(sender), 0);
	SPAWN(child) {
		await_events(sender, POLLOUT);
	}
	wait_for_state(child, 'S');
	while (recv(receiver, &sender, 0, MSG_DONTWAIT) == 0)
		continue;
	WAIT_EXIT(child, 0);
}

TEST(peek_offset_moves_along)
{
	struct pair p = unix_pair(SOCK_STREAM);

	OK(set_option(p.b, SOL_SOCKET, SO_PEEK_OFF, 0));
	write_text(p.a, "abcdef");
	CHECK_STR(receive(p.b, 2, MSG_PEEK), "ab");
	CHECK_STR(receive(p.b, 2, MSG_PEEK), "cd");
	CHECK_STR(receive(p.b, 3, 0), "abc");
	CHECK_STR(receive(p.b, 2, MSG_PEEK), "ef");
}

TEST(descriptor_travels_with_its_bytes)
{
	struct pair p = unix_pair(SOCK_STREAM);
	int file = create_file("file", "contents");

	write_text(p.a, "a");
	OK(send_fd(p.a, "b", file));
	write_text(p.a, "c");
	OK(close(file));
	OK(close(fd_in(receive_letter(p.b, 64, MSG_PEEK))));

	struct letter *l = receive_letter(p.b, 64, MSG_CMSG_CLOEXEC);

	CHECK_STR(l->text, "ab");
	CHECK_STR(read_text(fd_in(l)), "contents");
	CHECK_EQ(fcntl(fd_in(l), F_GETFD), FD_CLOEXEC);
	CHECK_EQ(receive_letter(p.b, 64, 0)->header.msg_controllen, 0);
}

TEST(descriptors_without_room_are_closed)
{
	struct pair p = unix_pair(SOCK_DGRAM), carried = unix_pair(SOCK_STREAM);
	int fds[254] = { 0, carried.a };

	OK(send_control(p.a, "x", SOL_SOCKET, SCM_RIGHTS, fds, 2 * sizeof(int)));
	OK(close(carried.a));

	struct letter *l = receive_letter(p.b, CMSG_LEN(sizeof(int)), 0);

	CHECK_EQ(l->header.msg_flags, MSG_CTRUNC);
	CHECK_EQ(fd_in(l), carried.a);
	CHECK_STR(read_text(carried.b), "");
	FAILS(send_fd(p.a, "x", BAD_FD), EBADF);
	FAILS(send_control(p.a, "x", SOL_SOCKET, SCM_RIGHTS, fds, sizeof(fds)), EINVAL);
	FAILS(send_control(p.a, "x", SOL_SOCKET, 99, fds, sizeof(int)), EINVAL);
}

TEST(descriptors_in_flight_are_bounded)
{
	struct pair p = unix_pair(SOCK_STREAM);
	int sent = 0;

	become_user(NOBODY);
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 20, 20 }));
	while (send_fd(p.a, "x", 0) == 1)
		CHECK_LE(++sent, 21);
	CHECK_EQ(errno, ETOOMANYREFS);
}

/* Closing a socket is what sets the collector off. */
static void await_collection(int reader)
{
	while (poll(&(struct pollfd){ reader, POLLIN }, 1, 20) == 0)
		OK(close(OK(socket(AF_UNIX, SOCK_DGRAM, 0))));
}

TEST(unreachable_cycle_is_collected_and_reachable_one_is_not)
{
	struct pair lost = unix_pair(SOCK_STREAM), kept = unix_pair(SOCK_STREAM);
	struct pair holder = unix_pair(SOCK_STREAM);
	int ends[2];

	OK(pipe(ends));
	OK(send_fd(lost.a, "x", lost.b));
	OK(send_fd(lost.a, "x", ends[1]));
	OK(send_fd(kept.a, "x", kept.b));
	OK(send_fd(holder.a, "x", kept.b));
	OK(close(ends[1]) | close(lost.a) | close(lost.b) | close(kept.b));
	await_collection(ends[0]);

	int again = fd_in(receive_letter(fd_in(receive_letter(holder.b, 64, 0)), 64, 0));

	write_text(kept.a, "alive");
	CHECK_STR(read_text(again), "alive");
}

TEST(long_chain_of_sockets_closes)
{
	int ends[2];

	OK(pipe(ends));

	int last = ends[1];

	for (int i = 0; i < 1000; i++) {
		struct pair p = unix_pair(SOCK_DGRAM);

		OK(send_fd(p.a, "x", last));
		OK(close(last) | close(p.a));
		last = p.b;
	}
	OK(close(last));
	await_collection(ends[0]);
	CHECK_STR(read_text(ends[0]), "");
}

TEST(peer_credentials_are_those_at_connecting)
{
	int listener = listening(SOCK_SEQPACKET, abstract_name(), 1);
	struct name n = name_of(listener);
	struct ucred peer;
	pid_t child;

	SPAWN(child) {
		become_user(NOBODY);
		OK(getsockopt(connected(SOCK_SEQPACKET, n), SOL_SOCKET, SO_PEERCRED, &peer,
			      &(socklen_t){ sizeof(peer) }));
		CHECK_EQ(peer.pid, getppid());
		CHECK_EQ(peer.uid, 0);
	}
	WAIT_EXIT(child, 0);
	OK(getsockopt(OK(accept(listener, NULL, NULL)), SOL_SOCKET, SO_PEERCRED, &peer,
		      &(socklen_t){ sizeof(peer) }));
	CHECK_MEM(&peer, (&(struct ucred){ child, NOBODY, NOBODY }), sizeof(peer));
}

TEST(claimed_credentials_are_checked)
{
	struct pair p = unix_pair(SOCK_STREAM);
	struct ucred own = { getpid(), 0, 0 }, claim = { getpid(), 7, 8 };

	OK(set_option(p.b, SOL_SOCKET, SO_PASSCRED, 1));
	write_text(p.a, "own");
	OK(send_control(p.a, "claimed", SOL_SOCKET, SCM_CREDENTIALS, &claim, sizeof(claim)));

	struct letter *l = receive_letter(p.b, 64, 0);

	CHECK_STR(l->text, "own");
	CHECK_MEM(control_data(l, SOL_SOCKET, SCM_CREDENTIALS, sizeof(own)), &own, sizeof(own));
	l = receive_letter(p.b, 64, 0);
	CHECK_MEM(control_data(l, SOL_SOCKET, SCM_CREDENTIALS, sizeof(own)), &claim, sizeof(claim));
	own.pid = getppid();
	FAILS(send_control(p.a, "x", SOL_SOCKET, SCM_CREDENTIALS, &own, sizeof(own)), EPERM);
	become_user(NOBODY);
	FAILS(send_control(p.a, "x", SOL_SOCKET, SCM_CREDENTIALS, &claim, sizeof(claim)), EPERM);
}
