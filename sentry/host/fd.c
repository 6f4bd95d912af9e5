#include "sentry/host/fd.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "sentry/host/insist.h"
#include "sentry/host/socket.h"

enum {
	UNCHARGED_FDS = 32 + HOST_FDS_PER_MESSAGE, /* our own, and one message being received */
	INITIAL_TABLE = 1024,
	TABLE_HEADROOM = 512,
	TABLE_GROWTH = 8,
	HELD_PER_FREE = 3,
	RESERVED_FDS = 1024,
	LIMIT_PER_RESERVE = 4,
	FREE_PER_BORROWED = 3,
	CONTROL_RESERVE = 16, /* so that a sandbox that has run out can still be signalled */
};

static struct budget descriptors;
static size_t table_size = INITIAL_TABLE;
static _Thread_local struct budget *own_share;

/*
 * An entry is for the descriptor's owner to use, and only the host orders one owner after another.
 * No page of it is touched outside of a pod.
 */
static struct budget *_Atomic share_of[HOST_FD_LIMIT];
static atomic_bool shares_exist;

/* The reserve's descriptors that are open, in no order. An entry without a process is unused. */
static struct loan {
	_Atomic uint64_t process;
	_Atomic int fd; /* plus one, so that 0 is none */
} loans[RESERVED_FDS];
static atomic_size_t loan_count;
static _Thread_local uint64_t own_process;

void host_fds_grow_table(size_t size)
{
	int high = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, (int)MIN(size, descriptors.limit) - 1);

	if (high >= 0)
		close(high);
}

size_t host_fds_plan_table(void)
{
	if (descriptors.used + TABLE_HEADROOM < table_size || table_size >= descriptors.limit)
		return 0;
	table_size *= TABLE_GROWTH;
	return table_size;
}

int host_fds_init(void)
{
	struct rlimit limit;

	TRY(errno_result(getrlimit(RLIMIT_NOFILE, &limit)));
	limit.rlim_cur = MIN(limit.rlim_max, (rlim_t)HOST_FD_LIMIT);
	TRY(errno_result(setrlimit(RLIMIT_NOFILE, &limit)));
	if (limit.rlim_cur < (rlim_t)2 * UNCHARGED_FDS)
		return -EMFILE;
	descriptors.limit = limit.rlim_cur - UNCHARGED_FDS;
	host_fds_grow_table(table_size);
	return 0;
}

struct host_fds_payer host_fds_charge_to(struct budget *share, uint64_t process)
{
	struct host_fds_payer before = { own_share, own_process };

	own_share = share;
	own_process = process;
	if (share)
		shares_exist = true;
	return before;
}

static size_t reserve_size(void)
{
	return MIN(descriptors.limit / LIMIT_PER_RESERVE, (size_t)RESERVED_FDS);
}

/* Here and for a process, each one that is opened is also one fewer free. */
static size_t left_to_share(void)
{
	size_t unused =
		descriptors.limit - MIN(descriptors.used + CONTROL_RESERVE, descriptors.limit);
	size_t most = HELD_PER_FREE * unused;

	if (!own_share)
		return unused;
	size_t held = own_share->used;

	return (most - MIN(most, held)) / (HELD_PER_FREE + 1);
}

static void lend(int fd)
{
	for (struct loan *l = loans; l < loans + reserve_size(); l++) {
		if (!l->process &&
		    atomic_compare_exchange_strong(&l->process, &(uint64_t){ 0 }, own_process)) {
			l->fd = fd + 1;
			loan_count++;
			return;
		}
	}
}

static void end_loan(int fd)
{
	for (struct loan *l = loans; loan_count && l < loans + reserve_size(); l++) {
		if (l->fd == fd + 1) {
			l->fd = 0;
			l->process = 0;
			loan_count--;
			return;
		}
	}
}

static size_t left_to_process(size_t unused)
{
	size_t reserved = MIN(unused, reserve_size()), owed = 0;

	if (unused > 2 * reserved)
		return unused - reserved;
	for (const struct loan *l = loans; loan_count && l < loans + reserve_size(); l++)
		owed += l->process == own_process ? FREE_PER_BORROWED : 0;
	return unused - reserved + (reserved - MIN(reserved, owed)) / (FREE_PER_BORROWED + 1);
}

size_t host_fds_left(void)
{
	return own_process ? left_to_process(left_to_share()) : left_to_share();
}

static int charge(const int *fds, size_t count)
{
	size_t before = left_to_share();

	if (count && (count > host_fds_left() || budget_charge(&descriptors, count) < 0))
		return -ENFILE;
	for (size_t i = 0; own_process && i < count; i++)
		if (before <= reserve_size() + i)
			lend(fds[i]);
	for (size_t i = 0; own_share && i < count; i++) {
		BUG_ON(fds[i] >= HOST_FD_LIMIT);
		share_of[fds[i]] = own_share;
		own_share->used++;
	}
	return 0;
}

int host_adopt(int fd)
{
	return charge(&fd, 1) ?: fd;
}

/* Charges what a host call just opened. */
static int opened(int fd)
{
	if (fd < 0)
		return errno == EMFILE ? -ENFILE : -errno;
	if (host_adopt(fd) >= 0)
		return fd;
	close(fd);
	return -ENFILE;
}

int host_dup(int fd)
{
	return opened(fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

int host_replace(int fd, int target)
{
	return (int)errno_result(dup3(fd, target, O_CLOEXEC));
}

int host_memfd(const char *name, off_t size)
{
	int fd = TRY(opened(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING)));
	int error = size ? host_truncate(fd, size) : 0;

	if (!error)
		return fd;
	host_close(fd);
	return error;
}

int host_accept(int listener)
{
	for (;;) {
		int fd = (int)TRY(INSIST("accept4", accept4(listener, NULL, NULL, SOCK_CLOEXEC),
					 EAGAIN, ECONNABORTED, EMFILE, ENFILE, ENOBUFS, ENOMEM,
					 EINVAL, ENOTSOCK));

		if (budget_charge(&descriptors, 1) == 0)
			return fd;
		close(fd);
	}
}

/* Linux closes the descriptor whatever it then reports. */
void host_close(int fd)
{
	if (shares_exist && (unsigned)fd < HOST_FD_LIMIT && share_of[fd])
		budget_refund(atomic_exchange(&share_of[fd], NULL), 1);
	end_loan(fd);
	close(fd);
	budget_refund(&descriptors, 1);
}

ssize_t host_read(int fd, void *buffer, size_t len, off_t offset, int flags)
{
	return errno_result(preadv2(fd, &(struct iovec){ buffer, len }, 1, offset, flags));
}

ssize_t host_write(int fd, const void *buffer, size_t len, off_t offset, int flags)
{
	return errno_result(pwritev2(fd, &(struct iovec){ (void *)buffer, len }, 1, offset, flags));
}

off_t host_seek(int fd, off_t offset, int whence)
{
	return errno_result(lseek(fd, offset, whence));
}

/* The C library's fstat() is newfstatat, which takes a path. */
int host_stat(int fd, struct stat *ret)
{
	return (int)errno_result(syscall(SYS_fstat, fd, ret));
}

int host_statfs(int fd, struct statfs *ret)
{
	return (int)errno_result(fstatfs(fd, ret));
}

int host_truncate(int fd, off_t size)
{
	return (int)errno_result(ftruncate(fd, size));
}

int host_allocate(int fd, int mode, off_t offset, off_t len)
{
	return (int)errno_result(fallocate(fd, mode, offset, len));
}

int host_sync(int fd, bool data_only)
{
	return (int)errno_result(data_only ? fdatasync(fd) : fsync(fd));
}

int host_status_flags(int fd)
{
	return (int)errno_result(fcntl(fd, F_GETFL));
}

int host_add_seals(int fd, unsigned seals)
{
	return (int)errno_result(fcntl(fd, F_ADD_SEALS, seals));
}

int host_bytes_ready(int fd)
{
	int count = 0;

	TRY(errno_result(ioctl(fd, FIONREAD, &count)));
	return count;
}

int host_terminal(int fd, unsigned request, void *argument)
{
	return (int)errno_result(ioctl(fd, request, argument));
}

uint32_t host_poll(int fd, uint32_t events)
{
	struct pollfd entry = { .fd = fd, .events = (short)events };

	return INSIST("poll", poll(&entry, 1, 0)) ? (uint16_t)entry.revents : 0;
}

bool host_poll_input(int fd, int milliseconds)
{
	struct pollfd entry = { .fd = fd, .events = POLLIN };

	return INSIST("poll", poll(&entry, 1, milliseconds));
}

/* It does not insist: the caller may be writing the Sentry's last words. */
bool host_await_room(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1) > 0 || errno == EINTR;
}

union rights {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(HOST_FDS_PER_MESSAGE * sizeof(int))];
};

ssize_t host_send(int socket, const void *bytes, size_t len, const int *fds, size_t fd_count,
		  int flags)
{
	struct iovec data = { (void *)bytes, len };
	struct msghdr message = { .msg_iov = &data, .msg_iovlen = 1 };
	union rights rights;

	BUG_ON(fd_count > HOST_FDS_PER_MESSAGE);
	if (fd_count) {
		rights.header = (struct cmsghdr){ CMSG_LEN(fd_count * sizeof(int)), SOL_SOCKET,
						  SCM_RIGHTS };
		memcpy(rights.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
		message.msg_control = &rights;
		message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
	}
	return errno_result(
		sendmsg(socket, &message, (flags & MSG_DONTWAIT) | MSG_NOSIGNAL | HOST_SEND_PROBE));
}

static size_t rights_received(struct msghdr *message, int *fds)
{
	for (struct cmsghdr *c = CMSG_FIRSTHDR(message); c; c = CMSG_NXTHDR(message, c)) {
		if (c->cmsg_level == SOL_SOCKET && c->cmsg_type == SCM_RIGHTS) {
			memcpy(fds, CMSG_DATA(c), c->cmsg_len - CMSG_LEN(0));
			return (c->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		}
	}
	return 0;
}

ssize_t host_receive(int socket, void *bytes, size_t capacity, int *fds, size_t *fd_count,
		     int flags)
{
	union rights rights;
	struct iovec data = { bytes, capacity };
	struct msghdr message = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = sizeof(rights),
	};
	int received[HOST_FDS_PER_MESSAGE];
	ssize_t len = TRY(errno_result(recvmsg(socket, &message, flags & MSG_DONTWAIT)));
	size_t count = rights_received(&message, received);

	if ((message.msg_flags & MSG_TRUNC) || count > (fd_count ? *fd_count : 0))
		len = -EMSGSIZE;
	else if ((message.msg_flags & MSG_CTRUNC) || charge(received, count) < 0)
		len = -ENFILE;
	for (size_t i = 0; i < count; i++) {
		if (len < 0)
			close(received[i]);
		else
			fds[i] = received[i];
	}
	if (len >= 0 && fd_count)
		*fd_count = count;
	return len;
}
