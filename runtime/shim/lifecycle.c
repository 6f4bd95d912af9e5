/* Making, starting and removing containers and execs. */
#include <signal.h>
#include <string.h>

#include "lib/error.h"
#include "lib/fd.h"
#include "oci/state.h"
#include "runtime/files.h"
#include "runtime/shim/container.h"
#include "runtime/shim/events.h"
#include "runtime/shim/lock.h"
#include "runtime/shim/rootfs.h"
#include "runtime/shim/service.h"

enum {
	LAST_EXIT_MS = 5000
};

static bool shutting_down;

/* A name in the bundle for a passing file. An exec's id is not fit to be part of one. */
static const char *passing_name(struct arena *a, const char *ending)
{
	static uint64_t serial;

	return arena_printf(a, "redoubt-%lu.%s", ++serial, ending);
}

static int run_and_adopt(struct process *p, struct command_line *command, const char *pid_file)
{
	SCOPED(expectation) struct expectation expectation = expectation_begin();
	struct streams *s = &p->streams;

	COMMAND_ADD(command, "--pid-file", pid_file, "--", p->container->id);
	TRY(command_run_on(command, s->theirs, s->ours[STDERR_FILENO]));
	offspring_adopt(&p->host, TRY(pid_file_read(command->arena, pid_file)), &expectation);
	return streams_connect(s);
}

/* Completes and runs a command that leaves a process behind. */
static int launch(struct process *p, struct command_line *command, const char *pid_file)
{
	struct arena *a = command->arena;
	const struct container *c = p->container;
	SCOPED(fd) int bundle = TRY_LIBC(open(c->bundle, O_PATH | O_CLOEXEC), "open %s", c->bundle);
	/* A bundle's path is too long for a socket's. */
	const char *socket = passing_name(a, "socket");

	if (p->streams.names.terminal)
		COMMAND_ADD(command, "--console-socket", socket);
	int result = streams_prepare(a, &p->streams, c->id,
				     arena_printf(a, "/proc/self/fd/%d/%s", bundle, socket));

	if (result == 0)
		result = run_and_adopt(p, command, pid_file);
	unlinkat(bundle, socket, 0);
	return result;
}

static int launch_init(struct arena *a, struct container *c)
{
	struct command_line command =
		container_command(a, c, *c->checkpoint ? "restore" : "create");

	COMMAND_ADD(&command, "--bundle", c->bundle);
	if (*c->checkpoint)
		COMMAND_ADD(&command, "--image-path", c->checkpoint, "--detach");
	TRY(launch(&c->init, &command, arena_printf(a, "%s/init.pid", c->bundle)));
	container_watch(c);
	return 0;
}

static int launch_exec(struct arena *a, struct process *p)
{
	const struct container *c = p->container;
	const char *spec = arena_printf(a, "%s/%s", c->bundle, passing_name(a, "json"));
	const char *pid_file = arena_printf(a, "%s/%s", c->bundle, passing_name(a, "pid"));
	struct command_line command = container_command(a, c, "exec");

	COMMAND_ADD(&command, "--process", spec, "--detach");
	if (p->streams.names.terminal)
		COMMAND_ADD(&command, "--tty");
	int result = write_new_file(AT_FDCWD, spec, p->spec, 0600);

	result =
		result < 0 ? error_system(result, "write %s", spec) : launch(p, &command, pid_file);
	unlink(spec);
	unlink(pid_file);
	return result;
}

/* Takes away all that the container has on the host. */
static int dismantle(struct arena *a, struct container *c)
{
	struct command_line command = container_command(a, c, "delete");

	COMMAND_ADD(&command, "--force", "--", c->id);
	int result = command_run(&command, NULL, NULL);

	return UNLOCKED(rootfs_unmount(a, c->bundle)) ?: result;
}

static int settle_options(struct arena *a, const CreateRequest *request, struct options *ret)
{
	struct bundle_facts facts;

	TRY(oci_id_check(request->id));
	if (*request->bundle != '/')
		return error_set(-EINVAL, "the bundle \"%s\" is not an absolute path",
				 request->bundle);
	TRY(options_resolve(a, request->options, ret));
	TRY(bundle_examine(a, request->bundle, &facts));
	if (facts.systemd_cgroup)
		ARENA_APPEND(a, ret->flags, "--systemd-cgroup");
	return 0;
}

static int build(struct arena *a, struct container *c, const CreateRequest *request)
{
	TRY(options_save(a, c->bundle, &c->options));
	TRY(UNLOCKED(rootfs_mount(a, c->bundle, request->rootfs, request->n_rootfs)));
	return *c->checkpoint ? 0 : launch_init(a, c);
}

static int undo_build(struct arena *a, struct container *c, int result)
{
	const char *reason = arena_printf(a, "%s", error_message());

	IGNORE(dismantle(a, c));
	process_remove(&c->init);
	return error_set(result, "%s", reason);
}

static void publish_create(struct container *c, const CreateRequest *request)
{
	CreateEvent event = CREATE_EVENT__INIT;

	event.id = request->id;
	event.bundle = request->bundle;
	event.rootfs = request->rootfs;
	event.n_rootfs = request->n_rootfs;
	event.streams = &c->init.streams.names;
	event.checkpoint = request->checkpoint;
	event.pid = (uint32_t)c->init.host.pid;
	event_publish(TOPIC_CREATE, &event);
}

static void reply_with_pid(struct call *call, const struct process *p)
{
	PidReply *reply = call->reply = MESSAGE_NEW(call->arena, pid_reply);

	reply->pid = (uint32_t)p->host.pid;
}

int task_create(struct call *call)
{
	const CreateRequest *request = call->request;
	struct options options;

	TRY(UNLOCKED(settle_options(call->arena, request, &options)));
	if (shutting_down)
		return error_set(-EBUSY, "the shim is shutting down");
	if (container_find(request->id))
		return error_set(-EALREADY, "container %s", request->id);
	struct container *c = container_add(request, &options);
	int result = build(call->arena, c, request);

	if (result < 0)
		return undo_build(call->arena, c, result);
	c->ready = true;
	publish_create(c, request);
	containers_settle();
	reply_with_pid(call, &c->init);
	return 0;
}

static int check_can_exec(const struct container *c)
{
	if (c->init.status == TASK_PAUSED)
		return error_set(-EBUSY, "cannot exec in a paused container");
	if (!c->init.host.pid || c->init.host.exited)
		return error_set(-EBUSY, "cannot exec in a stopped container");
	return 0;
}

static void publish_exec(enum topic topic, const struct process *p)
{
	ExecEvent event = EXEC_EVENT__INIT;

	event.id = TEXT(p->container->id);
	event.exec_id = TEXT(p->id);
	event.pid = (uint32_t)p->host.pid;
	event_publish(topic, &event);
}

int task_exec(struct call *call)
{
	const ExecRequest *request = call->request;
	struct container *c = call->container;

	if (!*request->new_id || !request->spec || !request->spec->value.len)
		return error_set(-EINVAL, "an exec needs an id and a process");
	if (exec_find(c, request->new_id) || !strcmp(request->new_id, c->id))
		return error_set(-EALREADY, "process %s", request->new_id);
	TRY(check_can_exec(c));
	publish_exec(TOPIC_EXEC_ADDED, exec_add(c, request));
	return 0;
}

/* So that neither a Wait nor a reader of its output is left hanging. */
static int fail_launch(struct process *p, int result)
{
	offspring_signal(&p->host, SIGKILL);
	process_abandon(p);
	streams_close(&p->streams);
	return result;
}

static int start_exec(struct arena *a, struct process *p)
{
	int result = check_can_exec(p->container) ?: launch_exec(a, p);

	if (result < 0)
		return fail_launch(p, result);
	publish_exec(TOPIC_EXEC_STARTED, p);
	return 0;
}

static int start_init(struct arena *a, struct container *c)
{
	StartEvent event = START_EVENT__INIT;
	int result = *c->checkpoint ? launch_init(a, c) : container_run(a, c, "start");

	if (result < 0)
		return *c->checkpoint ? fail_launch(&c->init, result) : result;
	event.id = TEXT(c->id);
	event.pid = (uint32_t)c->init.host.pid;
	event_publish(TOPIC_START, &event);
	return 0;
}

int task_start(struct call *call)
{
	struct process *p = call->process;

	if (p->status != TASK_CREATED)
		return error_set(-EBUSY, "process %s has been started or has stopped", p->id);
	p->starting = true;
	int result =
		is_init(p) ? start_init(call->arena, p->container) : start_exec(call->arena, p);

	p->starting = false;
	if (result == 0)
		p->status = TASK_RUNNING;
	containers_settle();
	reply_with_pid(call, p);
	return result;
}

/* Another call may be at work on one, or be removing it. */
static void remove_execs(struct container *c)
{
	while (!LIST_EMPTY(&c->execs)) {
		SCOPED(process) struct process *p = process_get(LIST_FIRST(&c->execs));

		AWAIT(!p->busy, NEVER);
		p->busy = true;
		offspring_signal(&p->host, SIGKILL);
		if (!p->deleted)
			process_remove(p);
		p->busy = false;
	}
}

static int delete_container(struct arena *a, struct container *c)
{
	TRY(dismantle(a, c));
	/* One that was never started has only now been killed. */
	AWAIT(!c->init.host.pid || c->init.status == TASK_STOPPED, deadline_in(LAST_EXIT_MS));
	if (c->init.status != TASK_STOPPED)
		process_abandon(&c->init);
	remove_execs(c);
	return 0;
}

static void publish_delete(const struct container *c, const DeleteReply *reply)
{
	DeleteEvent event = DELETE_EVENT__INIT;

	event.id = TEXT(c->id);
	event.pid = reply->pid;
	event.exit_status = reply->exit_status;
	event.exited_at = reply->exited_at;
	event_publish(TOPIC_DELETE, &event);
}

int task_delete(struct call *call)
{
	struct process *p = call->process;
	DeleteReply *reply = call->reply = MESSAGE_NEW(call->arena, delete_reply);

	if (p->status != TASK_CREATED && p->status != TASK_STOPPED)
		return error_set(-EBUSY, "cannot delete process %s, which has not stopped", p->id);
	if (is_init(p))
		TRY(delete_container(call->arena, p->container));
	process_remove(p);
	reply->pid = (uint32_t)p->host.pid;
	reply->exit_status = p->host.status;
	reply->exited_at = process_exit_time(call->arena, p);
	if (is_init(p))
		publish_delete(p->container, reply);
	return 0;
}

/* containerd asks after each container of a pod. */
int task_shutdown(struct call *call)
{
	if (!containers_exist())
		events_flush();
	call->last = !containers_exist() && !shutting_down;
	shutting_down |= call->last;
	return 0;
}
