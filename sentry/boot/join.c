/*
 * The life of a member that joins a running Sentry. One thread sees it through: it makes the
 * template, waits for the boot message, builds the member, and takes it apart when its init has
 * exited, its gofer has died or nobody stands in for it any more.
 */
#include <signal.h>
#include <sys/epoll.h>

#include "lib/fd.h"
#include "sentry/boot/service.h"
#include "sentry/fs/tty/console.h"
#include "sentry/host/fd.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/thread.h"

void join_end(struct service *s, int status)
{
	if (!s->ending)
		s->status = status;
	s->ending = true;
	waitq_wake(&s->changed, ALL_EVENTS);
}

static void on_gofer_gone(struct host_watch *watch, uint32_t events)
{
	host_watch_remove(watch);
	join_end(CONTAINER_OF(watch, struct service, gofer_watch), control_exit_status(SIGKILL));
}

/* Until the member is to end or, if `for_request`, its boot message has come. */
static void await(struct service *s, bool for_request)
{
	SCOPED(waiter) struct waiter w = { 0 };

	waiter_subscribe(&w, &s->changed, ALL_EVENTS);
	while (!s->ending && !(for_request && s->first->pending))
		sleep_uninterruptible(FOREVER);
}

static int boot(struct service *s)
{
	struct control_boot message;

	int result = stock_create(&s->member.stock);

	if (result == -ENOTRECOVERABLE)
		return error_set(result,
				 "the pod must be made anew: the host has killed the process "
				 "that its containers start from, perhaps for lack of memory");
	TRY_AS(result, "make a template for the container's processes");
	connection_send(s->first, CONTROL_JOINED, stock_template_pid(s->member.stock));
	await(s, true);
	if (s->ending)
		return error_set(-EPIPE, "the container was ended while it was being made");
	TRY(request_boot(s->first->pending, &message));
	/* It has been answered. */
	if (service_boot(s, &message) < 0)
		join_end(s, EXIT_FAILURE);
	return 0;
}

static void take_leave(struct connection *c)
{
	if (!c)
		return;
	if (c->console)
		console_disconnect(c->console);
	connection_send(c, CONTROL_EXITED, c->service->status);
	connection_put(c);
}

static void take_apart(struct service *s)
{
	s->ready = false;
	host_watch_remove(&s->listener);
	timer_cancel(&s->accept_again);
	host_fd_drop(&s->listener.fd);
	host_watch_remove(&s->gofer_watch);
	member_end(&s->member);
	gofer_dismiss(s->member.gofer);
	take_leave(MOVE(s->first));
	take_leave(MOVE(s->stand_in));
}

static void member_main(void *service)
{
	SCOPED(service) struct service *s = service;
	int result = boot(s);

	/* The container's budget may be freed before this thread's next job. */
	heap_charge_to(NULL);
	if (result < 0) {
		connection_answer(s->first, result, BLAME_NONE);
		join_end(s, EXIT_FAILURE);
	}
	await(s, false);
	take_apart(s);
}

static int make_service(struct request *request, struct service **ret)
{
	int *fds = request->fds;
	struct gofer *gofer;

	TRY(gofer_connect(fds[JOIN_FD_GOFER], &gofer));
	int link = fd_move(&fds[JOIN_FD_GOFER]);
	struct service *s = *ret = service_create(gofer);

	if (!s)
		return -ENOMEM;
	s->gofer_watch = (struct host_watch){ link, EPOLLRDHUP, on_gofer_gone };
	s->listener.fd = fd_move(&fds[JOIN_FD_LISTENER]);
	struct connection *stand_in = connection_open(s, fds[JOIN_FD_STAND_IN]);

	if (!stand_in)
		return -ENOMEM;
	fds[JOIN_FD_STAND_IN] = -1;
	s->stand_in = connection_get(stand_in);
	return host_watch_set(&s->gofer_watch);
}

int join_begin(struct connection *c, struct request *request)
{
	SCOPED(service) struct service *s = NULL;

	if (!c->service->member.is_pod || c == c->service->first || c->pending || c->process)
		return error_set(-EPERM, "the container is not a pod's sandbox");
	if (request->fd_count != JOIN_FD_COUNT)
		return error_system(-EBADMSG, "read the request");
	int result = make_service(request, &s) ?: thread_start(member_main, s);

	if (result < 0 && s) {
		join_end(s, EXIT_FAILURE);
		take_apart(s);
	}
	TRY_AS(result, "join the pod");
	service_put(c->service);
	c->service = service_get(s);
	MOVE(s)->first = connection_get(c);
	return 0;
}

int join_boot(struct connection *c, struct request **request)
{
	struct service *s = c->service;

	if (c != s->first || c->pending || s->member.container || s->ending)
		return error_set(-EALREADY, "no container waits to be made");
	c->pending = MOVE(*request);
	waitq_wake(&s->changed, ALL_EVENTS);
	return 0;
}
