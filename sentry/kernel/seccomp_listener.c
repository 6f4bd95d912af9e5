#include "sentry/kernel/seccomp_listener.h"

#include <sys/ioctl.h>

#include "sentry/host/system.h"
#include "sentry/kernel/copy.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/fdtable.h"

#define ABI_NOTIF_SET_FLAGS SECCOMP_IOW(4, uint64_t)
#define ABI_NOTIF_SYNC_WAKE_UP UINT64_C(1)
#define ABI_NOTIF_ID_VALID_OLD SECCOMP_IOR(2, uint64_t)

/* The part of a request that stays the same when its structure grows. */
#define UNSIZED(request) ((request) & ~(unsigned)(IOC_INOUT | IOCSIZE_MASK))

enum held_state {
	HELD_NEW,
	HELD_RECEIVED,
	HELD_ANSWERED
};

/* On the stack of the task that waits. */
struct held_call {
	TAILQ_ENTRY(held_call) link;
	enum held_state state;
	uint64_t id;
	struct task *task;
	const struct seccomp_data *call;
	struct seccomp_notif_resp answer;
};

struct seccomp_listener {
	struct ref ref; /* the filter's and the file's */
	TAILQ_HEAD(, held_call) held;
	struct waitq changed;
	uint64_t next_id;
	bool killable_once_received, closed, orphaned;
};

static void listener_put(struct seccomp_listener *l)
{
	if (ref_put(&l->ref))
		heap_free(l);
}

void listener_orphan(struct seccomp_listener *l)
{
	l->orphaned = true;
	waitq_wake(&l->changed, POLLHUP);
	listener_put(l);
}

bool listener_is_open(const struct seccomp_listener *l)
{
	return !l->closed;
}

static bool is_committed(const struct seccomp_listener *l, const struct held_call *held)
{
	return l->killable_once_received && held->state == HELD_RECEIVED;
}

static int await_answer(const struct seccomp_listener *l, const struct held_call *held)
{
	while (held->state != HELD_ANSWERED) {
		enum held_state before = held->state;

		if (l->closed)
			return -ENOSYS;
		int result = is_committed(l, held) ? sleep_killable(FOREVER)
						   : sleep_interruptible(FOREVER);

		if (result < 0 && held->state == before)
			return result;
	}
	return 0;
}

int listener_ask(struct seccomp_listener *l, struct task *t, const struct seccomp_data *call,
		 struct seccomp_notif_resp *ret)
{
	struct held_call held = { .id = l->next_id++, .task = t, .call = call };

	TAILQ_INSERT_TAIL(&l->held, &held, link);
	waitq_wake(&l->changed, POLL_READABLE);
	int result = await_answer(l, &held);

	TAILQ_REMOVE(&l->held, &held, link);
	*ret = held.answer;
	return result;
}

static struct held_call *find_in_state(struct seccomp_listener *l, enum held_state state)
{
	struct held_call *held;

	TAILQ_FOREACH(held, &l->held, link) {
		if (held->state == state)
			return held;
	}
	return NULL;
}

/* The result is borrowed until the caller yields. */
static int find_received(struct seccomp_listener *l, uint64_t id, struct held_call **ret)
{
	struct held_call *held;

	TAILQ_FOREACH(held, &l->held, link) {
		if (held->id != id)
			continue;
		*ret = held;
		return held->state == HELD_RECEIVED ? 0 : -EINPROGRESS;
	}
	return -ENOENT;
}

static void answer(struct held_call *held, struct seccomp_notif_resp response)
{
	held->answer = response;
	held->state = HELD_ANSWERED;
	sleeper_wake(held->task->sleeper);
}

static long take_next(struct file *f, void *notification)
{
	struct seccomp_listener *l = f->data;
	struct held_call *held = find_in_state(l, HELD_NEW);

	if (!held)
		return l->orphaned ? -ENOENT : -EAGAIN;
	held->state = HELD_RECEIVED;
	*(struct seccomp_notif *)notification = (struct seccomp_notif){
		held->id, (uint32_t)task_sees(task_current(), held->task->pid), 0, *held->call
	};
	waitq_wake(&l->changed, POLL_WRITABLE);
	return 0;
}

static int receive(struct file *f, struct task *t, gptr address)
{
	static const struct seccomp_notif blank;
	struct seccomp_listener *l = f->data;
	struct seccomp_notif notification;
	struct held_call *held;

	TRY(COPY_IN(t, &notification, address));
	if (memcmp(&notification, &blank, sizeof(blank)) != 0)
		return -EINVAL;
	TRY(file_wait(f, POLLIN | POLLHUP, FOREVER, take_next, &notification));
	int result = COPY_OUT(t, address, &notification);

	if (result < 0 && find_received(l, notification.id, &held) == 0) {
		held->state = HELD_NEW;
		sleeper_wake(held->task->sleeper);
		waitq_wake(&l->changed, POLL_READABLE);
	}
	return result;
}

static int respond(struct seccomp_listener *l, struct task *t, gptr address)
{
	struct seccomp_notif_resp response;
	struct held_call *held;

	TRY(COPY_IN(t, &response, address));
	if (response.flags & ~SECCOMP_USER_NOTIF_FLAG_CONTINUE)
		return -EINVAL;
	if (response.flags && (response.error || response.val))
		return -EINVAL;
	TRY(find_received(l, response.id, &held));
	answer(held, response);
	return 0;
}

static int check_id(struct seccomp_listener *l, struct task *t, gptr address)
{
	struct held_call *held;
	uint64_t id;

	TRY(COPY_IN(t, &id, address));
	return find_received(l, id, &held) == 0 ? 0 : -ENOENT;
}

static int give_file(struct task *target, struct file *file,
		     const struct seccomp_notif_addfd *request)
{
	uint64_t limit = task_rlimit(target, RLIMIT_NOFILE);

	if (!(request->flags & SECCOMP_ADDFD_FLAG_SETFD))
		return fd_add(target->files, file, request->newfd_flags, limit);
	if (request->newfd >= MIN(limit, (uint64_t)FD_MAX))
		return -EBADF;
	return fd_replace(target->files, (int)request->newfd, file, request->newfd_flags);
}

static int add_fd(struct seccomp_listener *l, struct task *t, gptr address, size_t size)
{
	SCOPED(file) struct file *file = NULL;
	struct seccomp_notif_addfd request;
	struct held_call *held;

	if (size < sizeof(request) || size >= PAGE_SIZE)
		return -EINVAL;
	TRY(copy_struct_in(t, &request, sizeof(request), address, size));
	if ((request.newfd_flags & ~(unsigned)O_CLOEXEC) ||
	    (request.flags & ~(SECCOMP_ADDFD_FLAG_SETFD | SECCOMP_ADDFD_FLAG_SEND)) ||
	    (request.newfd && !(request.flags & SECCOMP_ADDFD_FLAG_SETFD)))
		return -EINVAL;
	TRY(fd_lookup(t->files, (int)request.srcfd, &file));
	TRY(find_received(l, request.id, &held));
	int fd = TRY(give_file(held->task, file, &request));

	if (request.flags & SECCOMP_ADDFD_FLAG_SEND)
		answer(held, (struct seccomp_notif_resp){ .val = fd });
	return fd;
}

static long listener_ioctl(struct file *f, struct task *t, unsigned request, gptr arg)
{
	switch (request) {
	case SECCOMP_IOCTL_NOTIF_RECV:
		return receive(f, t, arg);
	case SECCOMP_IOCTL_NOTIF_SEND:
		return respond(f->data, t, arg);
	case SECCOMP_IOCTL_NOTIF_ID_VALID:
	case ABI_NOTIF_ID_VALID_OLD:
		return check_id(f->data, t, arg);
	case ABI_NOTIF_SET_FLAGS:
		/* The one flag is a hint to the scheduler. */
		return arg.addr & ~ABI_NOTIF_SYNC_WAKE_UP ? -EINVAL : 0;
	default:
		if (UNSIZED(request) != UNSIZED(SECCOMP_IOCTL_NOTIF_ADDFD))
			return -EINVAL;
		return add_fd(f->data, t, arg, _IOC_SIZE(request));
	}
}

static uint32_t listener_poll(struct file *f, uint32_t wanted)
{
	struct seccomp_listener *l = f->data;

	return (find_in_state(l, HELD_NEW) ? POLL_READABLE : 0) |
	       (find_in_state(l, HELD_RECEIVED) ? POLL_WRITABLE : 0) | (l->orphaned ? POLLHUP : 0);
}

static void listener_release(struct file *f)
{
	struct seccomp_listener *l = f->data;
	struct held_call *held;

	l->closed = true;
	TAILQ_FOREACH(held, &l->held, link)
		sleeper_wake(held->task->sleeper);
	listener_put(l);
}

static const struct file_ops listener_ops = {
	.ioctl = listener_ioctl,
	.poll = listener_poll,
	.release = listener_release,
};

int listener_create(bool killable_once_received, struct seccomp_listener **ret, struct file **file)
{
	SCOPED(heap) struct seccomp_listener *l = NEW(struct seccomp_listener);

	if (!l)
		return -ENOMEM;
	ref_init(&l->ref);
	TAILQ_INIT(&l->held);
	l->killable_once_received = killable_once_received;
	host_random(&l->next_id, sizeof(l->next_id));
	TRY(file_anonymous("seccomp notify", &listener_ops, l, O_RDWR, file));
	ref_get(&l->ref);
	(*file)->waitq = &l->changed;
	*ret = MOVE(l);
	return 0;
}
