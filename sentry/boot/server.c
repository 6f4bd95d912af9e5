#include "sentry/boot/server.h"

#include <stdlib.h>
#include <sys/epoll.h>

#include "lib/resident.h"
#include "sentry/boot/log_queue.h"
#include "sentry/boot/program.h"
#include "sentry/boot/service.h"
#include "sentry/host/fd.h"
#include "sentry/host/system.h"
#include "sentry/kernel/signal.h"
#include "sentry/kernel/snapshot.h"
#include "sentry/net/broker.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/thread.h"

#define ACCEPT_PAUSE (50 * NS_PER_MS)

/* That of the container that the Sentry was started for. It lasts as long as the Sentry. */
static struct service *root;

struct service *service_get(struct service *s)
{
	ref_get(&s->ref);
	return s;
}

void service_put(struct service *s)
{
	if (!ref_put(&s->ref))
		return;
	member_drop(&s->member);
	heap_free(s);
}

bool service_is_root(const struct service *s)
{
	return s == root;
}

void service_end(struct service *s, int status)
{
	if (s == root)
		host_exit(status);
	join_end(s, status);
}

int service_start(struct service *s)
{
	if (s->started)
		return error_set(-EALREADY, "cannot start an already running container");
	s->started = true;
	if (s->member.network)
		TRY_AS(broker_settle(s->member.network), "ask the broker about the network");
	container_release(s->member.container, s->first->process);
	if (s == root)
		resident_release_code();
	return 0;
}

void server_signal_init(int signal)
{
	if (root->first->process)
		signal_from_outside(root->first->process, signal);
}

void server_follow_window(void)
{
	if (root->first->console)
		console_follow_window(root->first->console);
}

/* The listener is edge-triggered, or else a lack of descriptors would make this spin. */
static void accept_callers(struct service *s)
{
	int fd;

	while ((fd = host_accept(s->listener.fd)) >= 0) {
		if (!connection_open(s, fd))
			host_close(fd);
	}
	if (fd != -EAGAIN)
		timer_arm(&s->accept_again, deadline_after(ACCEPT_PAUSE));
}

static void on_connect(struct host_watch *watch, uint32_t events)
{
	accept_callers(CONTAINER_OF(watch, struct service, listener));
}

static void on_accept_again(struct timer *timer)
{
	accept_callers(CONTAINER_OF(timer, struct service, accept_again));
}

struct service *service_create(struct gofer *gofer)
{
	struct service *s = NEW(struct service);

	if (!s) {
		gofer_put(gofer);
		return NULL;
	}
	ref_init(&s->ref);
	s->listener = (struct host_watch){ -1, EPOLLIN | EPOLLET, on_connect };
	s->accept_again.fire = on_accept_again;
	member_init(&s->member, gofer);
	return s;
}

static int launch_init(struct service *s, const struct control_boot *boot,
		       enum control_blame *blame)
{
	struct request *request = s->first->pending;

	if (!boot->settings.restores)
		return connection_launch(s->first, &boot->process, NULL, blame);
	SCOPED(host_fd) int socket = request->fds[--request->fd_count];

	return connection_launch(s->first, &boot->process,
				 &(struct restore_request){ &s->member, boot, socket }, blame);
}

static int set_up(struct service *s, const struct control_boot *boot, enum control_blame *blame)
{
	s->first->is_init = true;
	if (!boot->settings.restores)
		platform_stay_on_cpu();
	TRY(member_build(&s->member, boot));
	TRY(launch_init(s, boot, blame));
	s->ready = true;
	return boot->settings.listens ? TRY_AS(host_watch_set(&s->listener), "listen") : 0;
}

int service_boot(struct service *s, const struct control_boot *boot)
{
	enum control_blame blame = BLAME_NONE;
	int result = set_up(s, boot, &blame);

	request_free(MOVE(s->first->pending));
	connection_answer(s->first, result, blame);
	return result;
}

static void boot_main(void *message)
{
	SCOPED(heap) struct control_boot *boot = message;

	if (service_boot(root, boot) < 0)
		host_exit(EXIT_FAILURE);
	log_queue_start();
	resident_release_scratch();
}

int server_start(struct request *request, const struct control_boot *boot, struct gofer *gofer)
{
	struct control_boot *message = heap_copy(boot, sizeof(*boot));
	struct connection *first;

	root = service_create(gofer);
	first = root ? connection_open(root, SENTRY_FD_CONTROL) : NULL;
	if (!message || !first)
		return -ENOMEM;
	root->listener.fd = SENTRY_FD_LISTENER;
	root->first = connection_get(first);
	root->first->pending = request;
	return thread_start(boot_main, message);
}
