#include "sentry/boot/server.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "sentry/boot/profile.h"
#include "sentry/boot/program.h"
#include "sentry/boot/rootfs.h"
#include "sentry/boot/transfer.h"
#include "sentry/host/fd.h"
#include "sentry/host/system.h"
#include "sentry/kernel/seccomp.h"
#include "sentry/net/broker.h"
#include "sentry/net/published.h"
#include "sentry/sync/events.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/thread.h"
#include "syscalls/dispatch.h"

struct connection {
	struct ref ref;
	struct host_watch watch; /* its `fd` is -1 once the runtime has hung up */
	struct process *process; /* a reference; NULL until it has started one */
	struct request *pending; /* is starting a process */
	struct tty *console;     /* a reference, until the process has exited; or NULL */
	bool detached;
};

/* The container that the Sentry was started for. It lasts as long as the Sentry. */
static struct {
	struct control_boot boot;
	struct gofer *gofer;
	struct container *container;
	struct seccomp *profile;
	struct connection *first; /* init's */
	struct host_watch listener;
	struct network *network; /* NULL if it has no way out */
	bool started;
} root;

static struct connection *connection_get(struct connection *c)
{
	ref_get(&c->ref);
	return c;
}

static void connection_put(struct connection *c)
{
	if (!ref_put(&c->ref))
		return;
	if (c->process)
		process_put(c->process);
	if (c->console)
		tty_put(c->console);
	heap_free(c);
}

DEFINE_DROP(connection, connection_put)

static void answer(struct connection *c, int result, enum control_blame blame)
{
	if (c->watch.fd >= 0)
		reply_done(c->watch.fd, result, blame);
}

static void kill_if_orphaned(struct connection *c)
{
	if (c->watch.fd >= 0 || c->detached)
		return;
	if (c == root.first)
		host_exit(control_exit_status(SIGKILL));
	if (c->process)
		signal_from_outside(c->process, SIGKILL);
	if (c->process && c->console)
		console_disconnect(c->console);
}

static void hang_up(struct connection *c)
{
	host_watch_remove(&c->watch);
	host_close(c->watch.fd);
	c->watch.fd = -1;
	kill_if_orphaned(c);
	connection_put(c);
}

static void report_exit(void *connection, int wait_status)
{
	SCOPED(connection) struct connection *c = connection;
	int status = control_exit_status(wait_status);
	struct control_message message = control_message_of(CONTROL_EXITED, status);

	if (c->console) {
		console_drain(c->console);
		tty_put(MOVE(c->console));
	}
	if (c->watch.fd >= 0)
		reply_send(c->watch.fd, &message);
	if (c == root.first)
		host_exit(status);
}

static int launch(struct connection *c, const struct control_process *process,
		  enum control_blame *blame)
{
	struct program program = { root.container, root.profile,      process,    c->pending,
				   report_exit,    connection_get(c), &c->console };
	int result = program_launch(&program, &c->process);

	*blame = program.blame;
	if (result < 0)
		connection_put(c);
	return TRY_IN(result, "unable to start container process");
}

static void exec_main(void *connection)
{
	SCOPED(connection) struct connection *c = connection;
	enum control_blame blame = BLAME_NONE;
	struct control_process process;

	heap_charge_to(&root.container->heap);
	int result = request_process(c->pending, &process) ?: launch(c, &process, &blame);

	request_free(MOVE(c->pending));
	answer(c, result, blame);
	if (result < 0)
		return;
	kill_if_orphaned(c);
	launch_release(c->process);
}

static int begin_exec(struct connection *c, struct request **request)
{
	if (c->pending || c->process)
		return error_set(-EBUSY, "this connection has a process already");
	TRY_AS(thread_start(exec_main, c), "start a thread");
	connection_get(c)->pending = MOVE(*request);
	return 0;
}

static int start_init(void)
{
	if (root.started || !root.first->process)
		return error_set(-EALREADY, "cannot start an already running container");
	root.started = true;
	if (root.network)
		TRY_AS(broker_settle(root.network), "ask the broker about the network");
	launch_release(root.first->process);
	return 0;
}

void server_signal_init(int signal)
{
	if (root.first->process)
		signal_from_outside(root.first->process, signal);
}

void server_follow_window(void)
{
	if (root.first->console)
		console_follow_window(root.first->console);
}

static int signal_container(int signal, bool all)
{
	if (!signal_valid(signal) || !root.first->process)
		return error_set(-EINVAL, "signal %d cannot be sent", signal);
	if (all)
		container_signal_all(root.container, signal);
	else
		server_signal_init(signal);
	return 0;
}

static void signal_own(struct process *p, int signal, bool group)
{
	struct process *member;

	if (!p || !p->group || !signal_valid(signal))
		return;
	if (!group) {
		signal_from_outside(p, signal);
		return;
	}
	LIST_FOREACH(member, &p->group->members, in_group)
		signal_from_outside(member, signal);
}

static struct container_limits limits_from(const struct control_limits *given)
{
	return (struct container_limits){ given->pids, given->memory, given->swap, given->cpu_quota,
					  given->cpu_period };
}

static int update_limits(struct request *request)
{
	struct control_limits given;

	TRY(request_limits(request, &given));
	struct container_limits limits = limits_from(&given);

	container_set_limits(root.container, &limits);
	platform_set_cpu_quota(limits.cpu_quota, limits.cpu_period);
	return 0;
}

static void serve(struct connection *c, struct request **request)
{
	const struct control_message *message = &(*request)->message;
	int result;

	switch (message->kind) {
	case CONTROL_START:
		answer(c, start_init(), BLAME_NONE);
		break;
	case CONTROL_EXEC:
		result = begin_exec(c, request);
		if (result < 0)
			answer(c, result, BLAME_NONE);
		break;
	case CONTROL_TRANSFER:
		answer(c, transfer_start(root.container, *request), BLAME_NONE);
		break;
	case CONTROL_LIMITS:
		answer(c, update_limits(*request), BLAME_NONE);
		break;
	case CONTROL_DETACH:
		c->detached = true;
		break;
	case CONTROL_SIGNAL_INIT:
	case CONTROL_SIGNAL_ALL:
		answer(c, signal_container(message->value, message->kind == CONTROL_SIGNAL_ALL),
		       BLAME_NONE);
		break;
	case CONTROL_SIGNAL_OWN:
		if (message->value == SIGWINCH && c->console)
			console_follow_window(c->console);
		else
			signal_own(c->process, message->value, message->detail);
		break;
	default:
		answer(c, error_set(-ENOSYS, "request %u is unknown", message->kind), BLAME_NONE);
	}
}

static void on_request(struct host_watch *watch, uint32_t events)
{
	struct connection *c = CONTAINER_OF(watch, struct connection, watch);
	SCOPED(request) struct request *request = NULL;
	int result = request_receive(watch->fd, MSG_DONTWAIT, &request);

	/* A reset comes ahead of the messages that were sent before it. */
	if (result == -EAGAIN || result == -ECONNRESET)
		return;
	if (result == 0) {
		serve(c, &request);
		return;
	}
	if (result != -EPIPE)
		answer(c, error_system(result, "read the request"), BLAME_NONE);
	hang_up(c);
}

/* The connection's first reference is the watch's. */
static struct connection *connection_open(int fd)
{
	SCOPED(heap) struct connection *c = NEW(struct connection);

	if (!c)
		return NULL;
	ref_init(&c->ref);
	c->watch = (struct host_watch){ fd, EPOLLIN, on_request };
	return host_watch_set(&c->watch) == 0 ? MOVE(c) : NULL;
}

/* The listener is edge-triggered, or else a lack of descriptors would make this spin. */
static void on_connect(struct host_watch *watch, uint32_t events)
{
	for (int fd; (fd = host_accept(watch->fd)) >= 0;) {
		if (!connection_open(fd))
			host_close(fd);
	}
}

static int make_container(const struct control_settings *settings)
{
	struct container_config config = {
		.limits = limits_from(&settings->limits),
		.dispatch = settings->strace ? syscall_dispatch_traced : syscall_dispatch,
		.shortcuts_denied = settings->strace ? SHORTCUTS_ALL : 0,
		.init_unprotected = settings->plain_init,
	};

	platform_set_cpu_quota(config.limits.cpu_quota, config.limits.cpu_period);
	return TRY_AS(container_create(&config, &root.container), "make the container");
}

static int make_profile(void)
{
	SCOPED(heap) struct sock_filter *program = heap_buffer(BPF_MAXINSNS * sizeof(*program));
	int count = TRY(program ? profile_compile(&root.boot, program) : -ENOMEM);

	return seccomp_create(program, (size_t)count, &root.profile);
}

static int connect_network(enum control_network kind)
{
	if (kind == CONTROL_NETWORK_NONE)
		return 0;
	TRY(network_of(root.container, root.container->ns->net, &root.network));
	return (kind == CONTROL_NETWORK_BROKER ? broker_attach : published_receive)(
		root.network, SENTRY_FD_NETWORK);
}

static int set_up(enum control_blame *blame)
{
	TRY(make_container(&root.boot.settings));
	root.listener = (struct host_watch){ SENTRY_FD_LISTENER, EPOLLIN | EPOLLET, on_connect };
	heap_charge_to(&root.container->heap);
	if (root.boot.settings.seccomp)
		TRY_AS(make_profile(), "linux.seccomp: compile it");
	TRY(rootfs_build(root.container, root.gofer, &root.boot));
	TRY_AS(connect_network(root.boot.settings.network), "connect the network");
	TRY(launch(root.first, &root.boot.process, blame));
	return root.boot.settings.listens ? TRY_AS(host_watch_set(&root.listener), "listen") : 0;
}

static void boot_main(void *unused)
{
	enum control_blame blame = BLAME_NONE;
	int result = set_up(&blame);

	root.boot = (struct control_boot){ 0 };
	request_free(MOVE(root.first->pending));
	answer(root.first, result, blame);
	if (result < 0)
		host_exit(EXIT_FAILURE);
}

int server_start(struct request *request, const struct control_boot *boot, struct gofer *gofer)
{
	struct connection *first = connection_open(SENTRY_FD_CONTROL);

	if (!first)
		return -ENOMEM;
	root.boot = *boot;
	root.gofer = gofer;
	root.first = connection_get(first);
	root.first->pending = request;
	return thread_start(boot_main, NULL);
}
