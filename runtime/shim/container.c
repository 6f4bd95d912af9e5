#include "runtime/shim/container.h"

#include <signal.h>
#include <string.h>

#include "lib/error.h"
#include "lib/log.h"
#include "runtime/container/record.h"
#include "runtime/shim/events.h"
#include "runtime/shim/lock.h"

enum {
	NEVER_RAN = 255
};

static LIST_HEAD(, container) containers;

struct container *container_find(const char *id)
{
	struct container *c;

	LIST_FOREACH(c, &containers, link) {
		if (!strcmp(c->id, id))
			break;
	}
	return c;
}

struct process *exec_find(struct container *c, const char *id)
{
	struct process *p;

	LIST_FOREACH(p, &c->execs, link) {
		if (!strcmp(p->id, id))
			break;
	}
	return p;
}

bool containers_exist(void)
{
	return !LIST_EMPTY(&containers);
}

static const char *keep(struct process *p, const char *text)
{
	return text ? arena_text(&p->arena, text, strlen(text)) : NULL;
}

/* The requests of Create and Exec name their streams alike. */
#define NAMES_IN(request)                                                                          \
	(&(StreamNames){ PROTOBUF_C_MESSAGE_INIT(&stream_names__descriptor), (request)->input,     \
			 (request)->output, (request)->errors, (request)->terminal })

static void process_init(struct process *p, struct arena arena, struct container *c, const char *id,
			 const StreamNames *names)
{
	*p = (struct process){ .arena = arena, .container = c, .references = 1 };
	p->id = keep(p, id);
	p->status = TASK_CREATED;
	streams_init(&p->arena, &p->streams, names);
}

struct container *container_add(const CreateRequest *request, const struct options *options)
{
	struct arena arena = { 0 };
	struct container *c = arena_array(&arena, 1, sizeof(*c));
	struct process *init = &c->init;

	process_init(init, arena, c, request->id, NAMES_IN(request));
	c->id = init->id;
	c->bundle = keep(init, request->bundle);
	c->checkpoint = keep(init, request->checkpoint);
	c->options = (struct options){ keep(init, options->binary), keep(init, options->root) };
	FOR_EACH(flag, options->flags)
		ARENA_APPEND(&init->arena, c->options.flags, keep(init, *flag));
	LIST_INSERT_HEAD(&containers, c, link);
	return c;
}

struct process *exec_add(struct container *c, const ExecRequest *request)
{
	struct arena arena = { 0 };
	struct process *p = arena_array(&arena, 1, sizeof(*p));
	byte_string spec = request->spec->value;

	process_init(p, arena, c, request->new_id, NAMES_IN(request));
	p->spec = arena_text(&p->arena, (const char *)spec.data, spec.len);
	process_get(&c->init);
	LIST_INSERT_HEAD(&c->execs, p, link);
	return p;
}

struct process *process_get(struct process *p)
{
	p->references++;
	return p;
}

void process_put(struct process *p)
{
	while (p && !--p->references) {
		struct arena arena = p->arena;

		offspring_forget(&p->host);
		p = is_init(p) ? NULL : &p->container->init;
		arena_drop(&arena);
	}
}

void process_abandon(struct process *p)
{
	offspring_forget(&p->host);
	p->host.status = NEVER_RAN;
	p->host.exited_at = timestamp_now();
	p->status = TASK_STOPPED;
	shim_notify();
}

void process_remove(struct process *p)
{
	if (p->status != TASK_STOPPED)
		process_abandon(p);
	p->deleted = true;
	streams_close(&p->streams);
	if (is_init(p)) {
		oom_monitor_stop(&p->container->oom);
		LIST_REMOVE(p->container, link);
	} else {
		LIST_REMOVE(p, link);
	}
	shim_notify();
	process_put(p);
}

Timestamp *process_exit_time(struct arena *a, const struct process *p)
{
	if (p->status != TASK_STOPPED)
		return NULL;
	return memcpy(MESSAGE_NEW(a, timestamp), &p->host.exited_at, sizeof(Timestamp));
}

static bool exit_is_due(const struct process *p)
{
	return p->host.exited && !p->starting && p->status != TASK_STOPPED;
}

static void report_exit(struct process *p)
{
	ExitEvent event = EXIT_EVENT__INIT;

	oom_monitor_check(&p->container->oom);
	p->status = TASK_STOPPED;
	event.id = TEXT(p->container->id);
	event.process_id = TEXT(p->id);
	event.pid = (uint32_t)p->host.pid;
	event.exit_status = p->host.status;
	event.exited_at = &p->host.exited_at;
	event_publish(TOPIC_EXIT, &event);
	shim_notify();
}

static void settle(struct container *c)
{
	bool execs_left = false;
	struct process *p;

	LIST_FOREACH(p, &c->execs, link) {
		if (exit_is_due(p))
			report_exit(p);
		execs_left |= p->starting || p->status == TASK_RUNNING;
		/* A stand-in ends with its container, and with the right status, if it can run. */
		if (c->init.host.exited)
			offspring_signal(&p->host,
					 c->init.status == TASK_PAUSED ? SIGKILL : SIGCONT);
	}
	if (exit_is_due(&c->init) && !execs_left)
		report_exit(&c->init);
}

void containers_settle(void)
{
	struct container *c;

	LIST_FOREACH(c, &containers, link) {
		if (c->ready)
			settle(c);
	}
}

int container_run(struct arena *a, const struct container *c, const char *verb)
{
	struct command_line command = container_command(a, c, verb);

	COMMAND_ADD(&command, "--", c->id);
	return command_run(&command, NULL, NULL);
}

static int watch(struct container *c)
{
	SCOPED(arena) struct arena a = { 0 };
	SCOPED(found) struct found found = { 0 };

	TRY(record_find(&a, c->options.root, c->id, &found));
	c->cgroup.v2 = found.cgroup.v2;
	for (size_t i = 0; i < CGROUP_HIERARCHIES; i++)
		c->cgroup.dirs[i] = keep(&c->init, found.cgroup.dirs[i]);
	return oom_monitor_start(&c->oom, c->id, &c->cgroup);
}

void container_watch(struct container *c)
{
	if (watch(c) < 0)
		log_warning("the cgroup of %s is not watched: %s", c->id, error_message());
}
