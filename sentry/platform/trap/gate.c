#include "sentry/platform/trap/gate.h"

#include <poll.h>
#include <sys/syscall.h>

#include "sentry/host/fd.h"
#include "sentry/host/process.h"
#include "sentry/host/thread.h"
#include "sentry/platform/stub/layout.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, permit) permits;
static LIST_HEAD(, birth) births;
static int listener = -1;

static void gate_lock_drop(const int *unused)
{
	pthread_mutex_unlock(&lock);
}

#define LOCKED()                                                                                   \
	SCOPED(gate_lock) __attribute__((unused)) const int locked_ = pthread_mutex_lock(&lock)

static void grant(struct permit *permit)
{
	permit->granted = true;
	LIST_INSERT_HEAD(&permits, permit, link);
}

void gate_grant(struct permit *permit)
{
	LOCKED();
	grant(permit);
}

void gate_revoke(struct permit *permit)
{
	LOCKED();
	if (permit->granted)
		LIST_REMOVE(permit, link);
	permit->granted = false;
}

void gate_expect(struct birth *birth)
{
	LOCKED();
	LIST_INSERT_HEAD(&births, birth, link);
}

void gate_forget(struct birth *birth)
{
	LOCKED();
	LIST_REMOVE(birth, link);
}

static bool accounts_for(const struct birth *birth, pid_t pid)
{
	return birth->pid ? birth->pid == (uint32_t)pid : birth->claimed == pid;
}

bool gate_awaits(pid_t pid)
{
	struct birth *birth;

	LOCKED();
	LIST_FOREACH(birth, &births, link) {
		if (accounts_for(birth, pid))
			return true;
	}
	return false;
}

void gate_note_death(pid_t pid)
{
	struct birth *birth;

	LOCKED();
	LIST_FOREACH(birth, &births, link) {
		if (accounts_for(birth, pid))
			birth->died = true;
	}
}

/* The bit of the order that it equals, or 0. */
static uint64_t order_of(const struct permit *permit, const struct seccomp_data *call)
{
	for (size_t i = 0; i < permit->count; i++) {
		if (permit->calls[i].nr == (uint64_t)call->nr &&
		    !memcmp(permit->calls[i].arg, call->args, sizeof(call->args)))
			return BIT(i);
	}
	return 0;
}

/* A thread can exit unasked, and its id then pass to another process. */
static bool is_holder(const struct permit *permit, pid_t tid)
{
	return permit->tid == tid && (permit->pid == tid || host_is_thread_of(permit->pid, tid));
}

/* A signal or a freeze restarts a held call. Mapping twice is harmless; cloning twice is not. */
static int judge(const struct seccomp_notif *held)
{
	struct permit *permit;

	LOCKED();
	LIST_FOREACH(permit, &permits, link) {
		uint64_t order =
			is_holder(permit, (pid_t)held->pid) ? order_of(permit, &held->data) : 0;

		if (!order)
			continue;
		if (permit->cloned)
			return -EINTR;
		permit->repeated = permit->spent & order;
		if (permit->repeated)
			break;
		permit->spent |= permit->parting ? order : 0;
		permit->cloned = held->data.nr == SYS_clone;
		return 0;
	}
	return -EPERM;
}

/* Returns the futex to wake. Showing a spent token again, as after a freeze, changes nothing. */
static _Atomic uint32_t *greet(const struct seccomp_notif *held)
{
	struct birth *birth;

	LOCKED();
	LIST_FOREACH(birth, &births, link) {
		if ((birth->token[0] ^ held->data.args[0]) | (birth->token[1] ^ held->data.args[1]))
			continue;
		if (birth->pid)
			return birth->pid == held->pid ? &birth->pid : NULL;
		if (!host_is_child((pid_t)held->pid))
			return NULL;
		if (birth->permit) {
			birth->permit->pid = birth->permit->tid = (pid_t)held->pid;
			grant(birth->permit);
		}
		birth->died = false;
		birth->pid = held->pid;
		return &birth->pid;
	}
	return NULL;
}

static void serve(const struct seccomp_notif *held)
{
	struct seccomp_notif_resp answer = { .id = held->id };
	_Atomic uint32_t *born = NULL;

	if (held->data.nr == SYS_HELLO) {
		born = greet(held);
		answer.error = born ? 0 : -EPERM;
	} else {
		answer.error = judge(held);
		answer.flags = answer.error ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE;
	}
	IGNORE(host_notification_answer(listener, &answer));
	if (born)
		host_futex_wake(born);
}

static void *guard(void *unused)
{
	for (;;) {
		struct seccomp_notif held;
		int error = host_notification_receive(listener, &held);

		if (!error)
			serve(&held);
		else if (error == -ENOENT && (host_poll(listener, 0) & POLLHUP))
			return NULL; /* every stub is gone, the template too */
	}
}

int gate_start(int new_listener)
{
	listener = new_listener;
	host_notifications_tune(listener);
	TRY(host_thread_start(guard, NULL));
	return 0;
}
