#include "runtime/shim/service.h"

#include <string.h>

#include "lib/error.h"
#include "runtime/shim/container.h"
#include "runtime/shim/lock.h"

enum subject {
	ON_SHIM,
	ON_PROCESS,
	ON_PROCESS_ALONE, /* such calls on one process take turns */
};

static const struct method {
	const char *name;
	handler *run;
	const ProtobufCMessageDescriptor *request;
	enum subject subject;
} methods[] = {
	{ "Create", task_create, &create_request__descriptor, ON_SHIM },
	{ "Connect", task_connect, &task_request__descriptor, ON_SHIM },
	{ "Shutdown", task_shutdown, &task_request__descriptor, ON_SHIM },
	{ "State", task_state, &process_request__descriptor, ON_PROCESS },
	{ "Wait", task_wait, &process_request__descriptor, ON_PROCESS },
	{ "Pids", task_pids, &task_request__descriptor, ON_PROCESS },
	{ "Stats", task_stats, &task_request__descriptor, ON_PROCESS },
	{ "Kill", task_kill, &kill_request__descriptor, ON_PROCESS },
	{ "Exec", task_exec, &exec_request__descriptor, ON_PROCESS },
	{ "ResizePty", task_resize, &resize_request__descriptor, ON_PROCESS_ALONE },
	{ "CloseIO", task_close, &close_request__descriptor, ON_PROCESS_ALONE },
	{ "Start", task_start, &process_request__descriptor, ON_PROCESS_ALONE },
	{ "Delete", task_delete, &process_request__descriptor, ON_PROCESS_ALONE },
	{ "Pause", task_pause, &task_request__descriptor, ON_PROCESS_ALONE },
	{ "Resume", task_resume, &task_request__descriptor, ON_PROCESS_ALONE },
	{ "Update", task_update, &update_request__descriptor, ON_PROCESS_ALONE },
	{ "Checkpoint", task_checkpoint, &checkpoint_request__descriptor, ON_PROCESS_ALONE },
};

/* Version 3 has the same messages. */
static const struct method *find_method(const Request *request)
{
	if (strcmp(request->service, "containerd.task.v2.Task") != 0 &&
	    strcmp(request->service, "containerd.task.v3.Task") != 0)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(methods); i++) {
		if (!strcmp(methods[i].name, request->method))
			return &methods[i];
	}
	return NULL;
}

static const char *text_in(void *message, const char *name)
{
	const char **field = message_field(message, name, PROTOBUF_C_TYPE_STRING);

	return field ? *field : "";
}

static int find_subject(struct call *call)
{
	const char *id = text_in(call->request, "id"), *exec_id = text_in(call->request, "exec_id");

	call->container = container_find(id);
	if (!call->container || !call->container->ready)
		return error_set(-ESRCH, "container %s does not exist", id);
	call->process = *exec_id ? exec_find(call->container, exec_id) : &call->container->init;
	return call->process ? 0 : error_set(-ESRCH, "process %s does not exist", exec_id);
}

static int run_alone(const struct method *method, struct call *call)
{
	struct process *p = call->process;

	if (!AWAIT(!p->busy, call->deadline))
		return error_set(-ETIMEDOUT, "process %s is busy with an earlier call", p->id);
	if (p->deleted)
		return error_set(-ESRCH, "process %s does not exist", p->id);
	p->busy = true;
	int result = method->run(call);

	p->busy = false;
	shim_notify();
	return result;
}

int service_call(struct call *call, const Request *request)
{
	const struct method *method = find_method(request);

	if (!method)
		return error_set(-ENOSYS, "there is no method %s/%s", request->service,
				 request->method);
	call->request = message_unpack(call->arena, method->request, request->payload);
	if (!call->request)
		return error_set(-EINVAL, "the request of %s is malformed", method->name);
	if (method->subject == ON_SHIM)
		return method->run(call);
	TRY(find_subject(call));
	SCOPED(process) struct process *held = process_get(call->process);

	return method->subject == ON_PROCESS_ALONE ? run_alone(method, call) : method->run(call);
}
