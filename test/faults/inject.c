/* Every allocation and host call of the Sentry that can fail for its caller, and how. */
#include <sys/epoll.h>

#include "sentry/control/control.h"
#include "sentry/host/fd.h"
#include "sentry/host/process.h"
#include "sentry/host/socket.h"
#include "sentry/sync/heap.h"
#include "test/faults/faulty.h"

static bool fails_in_way(const struct chain *chain, int way)
{
	if (!ledger_claim(chain, way))
		return false;
	report("fails", chain);
	return true;
}

static bool fails(const struct chain *chain)
{
	return fails_in_way(chain, 0);
}

#define AS_IS(result, chain) (result)

#define INJECT(type, name, failure, note, parameters, ...)                                         \
	WRAP(type, name, UNPACK parameters)                                                        \
	{                                                                                          \
		struct chain chain = CALLERS();                                                    \
                                                                                                   \
		return fails(&chain) ? (failure) : note(__real_##name(__VA_ARGS__), &chain);       \
	}
#define UNPACK(...) __VA_ARGS__

#define ALLOCATES(name, ...) INJECT(void *, name, NULL, hold_block, __VA_ARGS__)
#define OPENS(name, ...) INJECT(int, name, -ENFILE, hold_fd, __VA_ARGS__)
#define GIVES(type, name, failure, ...) INJECT(type, name, failure, AS_IS, __VA_ARGS__)
#define DOES(name, error, ...) GIVES(int, name, -(error), __VA_ARGS__)

/* Only a tracee's death makes these fail. */
#define TRACES(type, name, ...) GIVES(type, name, (host_kill(tid, SIGKILL), -ESRCH), __VA_ARGS__)

// clang-format off
ALLOCATES(heap_alloc, (size_t size), size)
ALLOCATES(heap_buffer, (size_t size), size)
ALLOCATES(heap_array, (size_t count, size_t each), count, each)
ALLOCATES(heap_copy, (const void *bytes, size_t size), bytes, size)
ALLOCATES(heap_string, (const char *text), text)

OPENS(host_adopt, (int fd), fd)
OPENS(host_dup, (int fd), fd)
OPENS(host_memfd, (const char *name, off_t size), name, size)
DOES(host_socket_accept, ENFILE, (int fd, struct address *peer), fd, peer)

DOES(heap_charge, ENOMEM, (struct budget *budget, size_t size), budget, size)
DOES(host_thread_start, EAGAIN, (void *(*body)(void *), void *argument), body, argument)
DOES(host_thread_probe, EAGAIN, (void))
DOES(host_fds_init, EMFILE, (void))
DOES(host_poller_init, EMFILE, (void))
DOES(host_child_signals, EMFILE, (void))
DOES(host_map, ENOMEM, (int fd, off_t at, size_t len, bool rw, void **ret), fd, at, len, rw, ret)

GIVES(ssize_t, host_read, -EIO, (int fd, void *to, size_t len, off_t at, int flags), fd, to, len, at, flags)
GIVES(off_t, host_seek, -EIO, (int fd, off_t offset, int whence), fd, offset, whence)
DOES(host_replace, EBUSY, (int fd, int target), fd, target)
DOES(host_stat, EIO, (int fd, struct stat *ret), fd, ret)
DOES(host_statfs, EIO, (int fd, struct statfs *ret), fd, ret)
DOES(host_truncate, ENOSPC, (int fd, off_t size), fd, size)
DOES(host_allocate, ENOSPC, (int fd, int mode, off_t at, off_t len), fd, mode, at, len)
DOES(host_sync, EIO, (int fd, bool data_only), fd, data_only)
DOES(host_status_flags, EBADF, (int fd), fd)
DOES(host_add_seals, EBUSY, (int fd, unsigned seals), fd, seals)
DOES(host_bytes_ready, EIO, (int fd), fd)
DOES(host_terminal, EIO, (int fd, unsigned request, void *argument), fd, request, argument)

GIVES(ssize_t, host_socket_send, -ENOBUFS, (int fd, const void *from, size_t len, int flags), fd, from, len, flags)
GIVES(ssize_t, host_socket_receive, -ENOMEM, (int fd, struct msghdr *to, int flags), fd, to, flags)
DOES(host_socket_name, ENOBUFS, (int fd, bool peer, struct address *ret), fd, peer, ret)
DOES(host_socket_count, EINVAL, (int fd, unsigned request), fd, request)
DOES(host_socket_get, ENOMEM, (int fd, int level, int name, void *to, size_t room), fd, level, name, to, room)
DOES(host_socket_set, ENOMEM, (int fd, int level, int name, const void *from, size_t len), fd, level, name, from, len)

GIVES(size_t, host_memory_read, 0, (pid_t pid, void *to, uint64_t from, size_t len), pid, to, from, len)
GIVES(size_t, host_memory_write, 0, (pid_t pid, uint64_t to, const void *from, size_t len), pid, to, from, len)
GIVES(int64_t, host_cpu_time, -EINVAL, (pid_t pid, enum host_cpu_clock which), pid, which)
DOES(host_notification_receive, EINTR, (int fd, struct seccomp_notif *ret), fd, ret)

TRACES(int, host_trace_attach, (pid_t tid), tid)
TRACES(int, host_trace_detach, (pid_t tid), tid)
TRACES(int, host_trace_resume, (pid_t tid, bool emulate), tid, emulate)
TRACES(int, host_trace_wait, (pid_t tid), tid)
TRACES(int, host_trace_get_regs, (pid_t tid, void *regs), tid, regs)
TRACES(int, host_trace_set_regs, (pid_t tid, const void *regs), tid, regs)
TRACES(ssize_t, host_trace_get_fpu, (pid_t tid, void *state, size_t room), tid, state, room)
TRACES(int, host_trace_set_fpu, (pid_t tid, const void *state, size_t size), tid, state, size)
TRACES(int, host_trace_signal, (pid_t tid, siginfo_t *ret), tid, ret)
// clang-format on

WRAP(void *, heap_resize, void *block, size_t size)
{
	struct chain chain = CALLERS();

	if (fails(&chain))
		return NULL;
	release_block(block);
	void *moved = __real_heap_resize(block, size);

	hold_block(moved ?: block, &chain);
	return moved;
}

/* The log may also be a full pipe that someone has made non-blocking. */
WRAP(ssize_t, host_write, int fd, const void *from, size_t len, off_t at, int flags)
{
	struct chain chain = CALLERS();

	if (fails(&chain))
		return -ENOSPC;
	if (fd == SENTRY_FD_LOG && fails_in_way(&chain, EAGAIN))
		return -EAGAIN;
	return __real_host_write(fd, from, len, at, flags);
}

bool refuse_threads;

WRAP(int, thread_start, void (*body)(void *), void *argument)
{
	struct chain chain = CALLERS();

	return refuse_threads || fails(&chain) ? -EAGAIN : __real_thread_start(body, argument);
}

/* Twice if it may be kept for later, since the first time the block to keep it in is refused too.
 */
WRAP(ssize_t, host_send, int fd, const void *from, size_t len, const int *fds, size_t count,
     int flags)
{
	struct chain chain = CALLERS();

	if (fails(&chain))
		return -ENOBUFS;
	if ((flags & MSG_DONTWAIT) && fails_in_way(&chain, ENOMEM))
		return -ENOMEM;
	return __real_host_send(fd, from, len, fds, count, flags);
}

WRAP(int, host_accept, int listener)
{
	struct chain chain = CALLERS();
	int fd = TRY(__real_host_accept(listener));

	if (!fails(&chain))
		return hold_fd(fd, &chain);
	host_close(fd);
	return hold_fd(__real_host_accept(listener), &chain);
}

/* Linux shuts the socket down even when it says that there is no connection. */
WRAP(int, host_socket_shutdown, int fd, int how)
{
	struct chain chain = CALLERS();
	int result = __real_host_socket_shutdown(fd, how);

	return fails(&chain) ? -ENOTCONN : result;
}

/* Removing takes no memory. */
WRAP(int, host_poller_control, bool side, int op, int fd, uint32_t events)
{
	struct chain chain = CALLERS();

	if (op != EPOLL_CTL_DEL && fails(&chain))
		return -ENOMEM;
	return __real_host_poller_control(side, op, fd, events);
}

WRAP(int, host_inbox_control, int op, int fd)
{
	struct chain chain = CALLERS();

	return op != EPOLL_CTL_DEL && fails(&chain) ? -ENOMEM : __real_host_inbox_control(op, fd);
}

/* It fails for want of descriptors or, where none can come, of a peer. The message is then lost. */
WRAP(ssize_t, host_receive, int fd, void *to, size_t room, int *fds, size_t *count, int flags)
{
	struct chain chain = CALLERS();
	size_t received = count ? *count : 0;
	ssize_t len = TRY(__real_host_receive(fd, to, room, fds, &received, flags));
	bool failed = (received || !fds) && fails(&chain);

	for (size_t i = 0; i < received; i++) {
		if (failed)
			host_close(fds[i]);
		else
			hold_fd(fds[i], &chain);
	}
	if (count && !failed)
		*count = received;
	return !failed ? len : fds ? -ENFILE : -ECONNRESET;
}
