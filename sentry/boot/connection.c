/* A connection from the runtime, and the process that it starts and stands for. */
#include <sys/epoll.h>
#include <sys/socket.h>

#include "sentry/boot/log_queue.h"
#include "sentry/boot/program.h"
#include "sentry/boot/service.h"
#include "sentry/host/fd.h"
#include "sentry/kernel/tree.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/thread.h"

struct connection *connection_get(struct connection *c)
{
	ref_get(&c->ref);
	return c;
}

void connection_put(struct connection *c)
{
	if (!ref_put(&c->ref))
		return;
	if (c->process)
		process_put(c->process);
	if (c->console)
		tty_put(c->console);
	tether_drop(&c->tether);
	request_drop(&c->pending);
	service_put(c->service);
	heap_free(c);
}

DEFINE_DROP(connection, connection_put)

void connection_send(struct connection *c, enum control_kind kind, int value)
{
	struct control_message message = control_message_of(kind, value);

	if (c->watch.fd >= 0)
		reply_send(c->watch.fd, &message);
}

bool connection_answer(struct connection *c, int result, enum control_blame blame)
{
	return c->watch.fd >= 0 && reply_done(c->watch.fd, result, blame);
}

bool connection_stands_for_init(const struct connection *c)
{
	return c == c->service->first || c == c->service->stand_in;
}

static void kill_if_orphaned(struct connection *c)
{
	if (c->watch.fd >= 0 || c->detached)
		return;
	if (connection_stands_for_init(c))
		service_end(c->service, control_exit_status(SIGKILL));
	if (c->process)
		tree_kill(c->process);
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
	struct control_message exited = tether_finish(&c->tether, c->process, wait_status);

	if (c->console) {
		console_drain(c->console);
		tty_put(MOVE(c->console));
	}
	if (c->is_init && service_is_root(c->service))
		log_queue_finish();
	/* A member's exit is reported once the rest of it has gone. */
	if ((service_is_root(c->service) || !c->is_init) && c->watch.fd >= 0)
		reply_send(c->watch.fd, &exited);
	if (c->is_init)
		service_end(c->service, exited.value);
}

int connection_launch(struct connection *c, const struct control_process *process,
		      const struct restore_request *restore, enum control_blame *blame)
{
	struct member *m = &c->service->member;
	struct program program = { m->container, m->profile,        process,    c->pending,
				   report_exit,  connection_get(c), &c->console };

	program.restore = restore;
	int result = program_launch(&program, &c->process);

	*blame = program.blame;
	if (result < 0)
		connection_put(c);
	return TRY_IN(result, "unable to %s container process", restore ? "restore" : "start");
}

static void exec_main(void *connection)
{
	SCOPED(connection) struct connection *c = connection;
	enum control_blame blame = BLAME_NONE;
	struct control_process process;

	platform_stay_on_cpu();
	heap_charge_to(&c->service->member.container->heap);
	int result = request_process(c->pending, &process)
			     ?: connection_launch(c, &process, NULL, &blame);

	request_free(MOVE(c->pending));
	bool heard = connection_answer(c, result, blame);

	if (result < 0)
		return;
	tether_tie(&c->tether, c->process);
	/* Its caller has said that it failed, and the hang-up may not have been read yet. */
	if (!heard && !c->detached)
		tree_kill(c->process);
	kill_if_orphaned(c);
	launch_release(c->process);
}

int connection_exec(struct connection *c, struct request **request)
{
	if (c->pending || c->process)
		return error_set(-EBUSY, "this connection has a process already");
	TRY_AS(thread_start(exec_main, c), "start a thread");
	connection_get(c)->pending = MOVE(*request);
	return 0;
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
		connection_serve(c, &request);
		return;
	}
	if (result != -EPIPE)
		connection_answer(c, error_system(result, "read the request"), BLAME_NONE);
	hang_up(c);
}

struct connection *connection_open(struct service *s, int fd)
{
	SCOPED(heap) struct connection *c = NEW(struct connection);

	if (!c)
		return NULL;
	ref_init(&c->ref);
	c->watch = (struct host_watch){ fd, EPOLLIN, on_request };
	if (host_watch_set(&c->watch) < 0)
		return NULL;
	c->service = service_get(s);
	return MOVE(c);
}
