/* Sending and receiving on sockets. */
#include "sentry/kernel/task.h"
#include "sentry/net/transfer.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"
#include "syscalls/socket.h"

#define MSG_CMSG_COMPAT 0x80000000u

enum {
	CONTROL_IN_MAX = 131072, /* net.core.optmem_max */
	CONTROL_OUT_MAX = 2048,  /* more than any message has */
};

#define FIELD(header, field) gptr_add(header, offsetof(struct abi_msghdr, field))

SYSCALL(sendto)
{
	SCOPED(guest_io) struct guest_io io = { 0 };
	SCOPED(message) struct message m = { .flags = ARG_INT(3) };
	struct address to;

	TRY(guest_io_single(&io, t, ARG_PTR(1), MIN(ARG_ULONG(2), MAX_RW_COUNT)));
	SOCKET_ARG(s, ARG_INT(0));
	if (ARG_ULONG(4)) {
		TRY(address_in(t, ARG_PTR(4), ARG_INT(5), &to));
		m.address = to.len || s->family == AF_INET ? &to : NULL;
	}
	return socket_send(s, &io, &m, true);
}

SYSCALL(recvfrom)
{
	SCOPED(guest_io) struct guest_io io = { 0 };
	struct address from = { 0 };
	SCOPED(message)
	struct message m = { .flags = ARG_INT(3), .address = ARG_ULONG(4) ? &from : NULL };

	TRY(guest_io_single(&io, t, ARG_PTR(1), MIN(ARG_ULONG(2), MAX_RW_COUNT)));
	SOCKET_ARG(s, ARG_INT(0));

	long result = TRY(socket_receive(s, &io, &m, true));

	if (m.address)
		TRY(address_result(t, &from, ARG_PTR(4), ARG_PTR(5)));
	return result;
}

static int header_in(struct task *t, gptr src, struct abi_msghdr *h, struct guest_io *io)
{
	TRY(COPY_IN(t, h, src));
	h->namelen = h->name.addr ? MIN(h->namelen, (int)sizeof(struct sockaddr_storage)) : 0;
	if (h->namelen < 0)
		return -EINVAL;
	if (h->iovlen > ABI_IOV_MAX)
		return -EMSGSIZE;
	return guest_io_import(io, t, h->iov, h->iovlen);
}

/* `*whole` says whether every byte went. */
static long send_one(struct task *t, struct socket *s, gptr header, int flags, bool *whole)
{
	SCOPED(guest_io) struct guest_io io = { 0 };
	SCOPED(message) struct message m = { .flags = flags };
	SCOPED(heap) void *control = NULL;
	struct abi_msghdr h;
	struct address to;

	TRY(header_in(t, header, &h, &io));
	if (h.namelen) {
		TRY(address_in(t, h.name, h.namelen, &to));
		m.address = &to;
	}
	if (h.controllen > CONTROL_IN_MAX)
		return -ENOBUFS;
	if (h.controllen)
		TRY(copy_block_in(t, h.control, h.controllen, &control));
	m.control = reader_of(control, h.controllen);

	size_t len = io.left;
	long result = socket_send(s, &io, &m, !whole);

	if (whole)
		*whole = result == (long)len;
	return result;
}

static int results_out(struct task *t, gptr header, const struct abi_msghdr *h,
		       const struct message *m)
{
	struct {
		uint64_t controllen;
		int32_t flags;
	} __attribute__((packed))
	tail = { m->ancillary.wanted, m->result_flags | (m->flags & MSG_CMSG_CLOEXEC) };

	if (m->address)
		TRY(address_out(t, m->address, h->name, h->namelen, FIELD(header, namelen)));
	TRY(copy_out(t, h->control, m->ancillary.bytes, m->ancillary.wanted));
	return COPY_OUT(t, FIELD(header, controllen), &tail);
}

static long receive_one(struct task *t, struct socket *s, gptr header, int flags, bool resumable)
{
	SCOPED(guest_io) struct guest_io io = { 0 };
	SCOPED(message) struct message m = { .flags = flags };
	char control[CONTROL_OUT_MAX] __attribute__((uninitialized));
	struct address from = { 0 };
	struct abi_msghdr h;

	TRY(header_in(t, header, &h, &io));
	m.address = h.name.addr ? &from : NULL;
	m.ancillary = writer_of(control, h.control.addr ? MIN(h.controllen, sizeof(control)) : 0);

	long result = TRY(socket_receive(s, &io, &m, resumable));

	TRY(results_out(t, header, &h, &m));
	return result;
}

SYSCALL(sendmsg)
{
	if (ARG_UINT(2) & MSG_CMSG_COMPAT)
		return -EINVAL;
	SOCKET_ARG(s, ARG_INT(0));
	return send_one(t, s, ARG_PTR(1), ARG_INT(2), NULL);
}

SYSCALL(recvmsg)
{
	if (ARG_UINT(2) & MSG_CMSG_COMPAT)
		return -EINVAL;
	SOCKET_ARG(s, ARG_INT(0));
	return receive_one(t, s, ARG_PTR(1), ARG_INT(2), true);
}

static gptr nth_header(gptr vector, unsigned index)
{
	return gptr_add(vector, index * sizeof(struct abi_mmsghdr));
}

/* Stores the length of a message that was moved, or passes on the error of one that was not. */
static int length_out(struct task *t, gptr header, long result)
{
	uint32_t len = (uint32_t)TRY(result);

	return COPY_OUT(t, gptr_add(header, offsetof(struct abi_mmsghdr, len)), &len);
}

SYSCALL(sendmmsg)
{
	unsigned count = MIN(ARG_UINT(2), (unsigned)ABI_IOV_MAX), sent = 0;

	if (ARG_UINT(3) & MSG_CMSG_COMPAT)
		return -EINVAL;
	SOCKET_ARG(s, ARG_INT(0));
	for (bool whole = true; whole && sent < count; sent++) {
		gptr header = nth_header(ARG_PTR(1), sent);
		int result = length_out(t, header, send_one(t, s, header, ARG_INT(3), &whole));

		if (result < 0)
			return sent ? (long)sent : result;
	}
	return sent;
}

/* As in Linux, the deadline is only looked at after each message, and a late error is kept. */
static long receive_many(struct task *t, struct socket *s, const struct sys_args *args,
			 int64_t deadline)
{
	int flags = ARG_INT(3);
	unsigned received = 0;

	while (received < ARG_UINT(2) && (!received || clock_monotonic() < deadline)) {
		gptr header = nth_header(ARG_PTR(1), received);
		int result = length_out(t, header, receive_one(t, s, header, flags, false));

		if (result < 0) {
			if (received && result != -EAGAIN && result > -ERESTARTSYS)
				s->error = -result;
			return received ? (long)received : result;
		}
		received++;
		if (flags & MSG_WAITFORONE)
			flags |= MSG_DONTWAIT;
	}
	return received;
}

SYSCALL(recvmmsg)
{
	int64_t timeout = FOREVER;

	if (ARG_UINT(3) & MSG_CMSG_COMPAT)
		return -EINVAL;
	if (ARG_ULONG(4))
		TRY(timespec_in(t, ARG_PTR(4), &timeout));
	SOCKET_ARG(s, ARG_INT(0));
	if (!(ARG_INT(3) & MSG_ERRQUEUE))
		TRY(socket_take_error(s));

	int64_t deadline = deadline_after(timeout);
	long received = TRY(receive_many(t, s, args, deadline));

	if (received && ARG_ULONG(4))
		TRY(timespec_out(t, ARG_PTR(4), MAX(deadline - clock_monotonic(), 0)));
	return received;
}
