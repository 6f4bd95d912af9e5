/*
 * The containers that the shim serves, and their processes. The lock guards all of it.
 *
 * Reaping a process is not yet its exit. That is reported by containers_settle(), in the order that
 * containerd relies on: after its start, after any kill for lack of memory, and for a container's
 * init after the exits of its execs.
 */
#pragma once

#include "runtime/shim/invoke.h"
#include "runtime/shim/oom.h"
#include "runtime/shim/streams.h"

/* containerd's numbers. */
enum task_status {
	TASK_CREATED = 1,
	TASK_RUNNING = 2,
	TASK_STOPPED = 3,
	TASK_PAUSED = 4,
};

struct process {
	LIST_ENTRY(process) link;
	struct arena arena; /* holds the process itself; that of an init holds its container */
	struct container *container;
	size_t references; /* calls; for an init also its execs */
	const char *id;
	const char *spec; /* of an exec, as JSON */
	enum task_status status;
	bool busy;     /* a call has it to itself */
	bool starting; /* its start is yet to be published */
	bool deleted;
	struct offspring host; /* the Sentry or a stand-in */
	struct streams streams;
};

struct container {
	LIST_ENTRY(container) link;
	const char *id, *bundle;
	const char *checkpoint; /* if not empty, Start restores this */
	struct options options;
	bool ready; /* Create has succeeded */
	struct process init;
	LIST_HEAD(, process) execs;
	struct cgroup cgroup;
	struct oom_monitor oom;
};

struct container *container_find(const char *id);
bool containers_exist(void);
void containers_settle(void);

/* These copy what they need. The result can be found until process_remove(). */
struct container *container_add(const CreateRequest *request, const struct options *options);
struct process *exec_add(struct container *c, const ExecRequest *request);
struct process *exec_find(struct container *c, const char *id);

/* Removing an init removes its container, whose execs must have gone. It yields. */
void process_remove(struct process *p);

struct process *process_get(struct process *p);
void process_put(struct process *p);
DEFINE_DROP(process, process_put)

static inline bool is_init(const struct process *p)
{
	return p == &p->container->init;
}

/* Ends a process that never ran, with no event. */
void process_abandon(struct process *p);

/* A copy for a reply, which is packed without the lock; NULL until it has stopped. */
Timestamp *process_exit_time(struct arena *a, const struct process *p);

static inline struct command_line container_command(struct arena *a, const struct container *c,
						    const char *verb)
{
	return command_begin(a, &c->options, c->bundle, verb);
}

/* Runs `redoubt VERB ID`. */
MUST_USE int container_run(struct arena *a, const struct container *c, const char *verb);

/* Finds the cgroup that the runtime has made, and watches its memory. */
void container_watch(struct container *c);
