#include "runtime/shim/server.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "lib/error.h"
#include "lib/fd.h"
#include "lib/log.h"
#include "runtime/shim/lock.h"
#include "runtime/shim/service.h"
#include "runtime/shim/ttrpc.h"

enum {
	NS_PER_MS = 1000000,
	ACCEPT_RETRY_US = 100000,
};

/* gRPC's numbers. */
enum outcome_code {
	CODE_CANCELLED = 1,
	CODE_UNKNOWN = 2,
	CODE_INVALID_ARGUMENT = 3,
	CODE_DEADLINE_EXCEEDED = 4,
	CODE_NOT_FOUND = 5,
	CODE_ALREADY_EXISTS = 6,
	CODE_RESOURCE_EXHAUSTED = 8,
	CODE_FAILED_PRECONDITION = 9,
	CODE_UNIMPLEMENTED = 12,
};

/* It lives on the stack of the thread that reads it, which outlasts the calls. */
struct connection {
	int socket;
	pthread_mutex_t writing; /* never taken under the shim's lock */
	size_t calls;
	bool closed;
};

struct job {
	struct arena arena;
	struct connection *connection;
	uint32_t stream;
	byte_string body;
};

static struct {
	int listener;
	const char *path;
} server;

static enum outcome_code code_of(int result)
{
	static const uint8_t codes[] = {
		[ECANCELED] = CODE_CANCELLED,         [EINVAL] = CODE_INVALID_ARGUMENT,
		[ETIMEDOUT] = CODE_DEADLINE_EXCEEDED, [ESRCH] = CODE_NOT_FOUND,
		[EALREADY] = CODE_ALREADY_EXISTS,     [EMSGSIZE] = CODE_RESOURCE_EXHAUSTED,
		[EBUSY] = CODE_FAILED_PRECONDITION,   [ENOSYS] = CODE_UNIMPLEMENTED,
	};

	return (size_t)-result < ARRAY_SIZE(codes) && codes[-result] ? codes[-result]
								     : CODE_UNKNOWN;
}

/* containerd drops a reply whose text is not UTF-8, and a message may quote any bytes. */
static char *printable_error(struct arena *a)
{
	char *text = arena_printf(a, "%s", error_message());

	for (char *at = text; *at; at++)
		*at = (unsigned char)*at > '~' ? '?' : *at;
	return text;
}

static void respond(struct connection *c, uint32_t stream, int result, const void *reply)
{
	SCOPED(arena) struct arena a = { 0 };
	Outcome outcome = OUTCOME__INIT;
	Response response = RESPONSE__INIT;

	response.outcome = &outcome;
	if (result < 0) {
		outcome.code = (int32_t)code_of(result);
		outcome.text = printable_error(&a);
	} else if (reply) {
		response.payload = message_pack(&a, reply);
	}
	pthread_mutex_lock(&c->writing);
	IGNORE(frame_write(c->socket, stream, FRAME_RESPONSE, message_pack(&a, &response)));
	pthread_mutex_unlock(&c->writing);
}

static int perform(struct job *job, struct call *call)
{
	const Request *request = message_unpack(call->arena, &request__descriptor, job->body);

	if (!request)
		return error_set(-EINVAL, "the frame does not hold a request");
	call->deadline =
		request->timeout_ns > 0 ? deadline_in(request->timeout_ns / NS_PER_MS + 1) : NEVER;
	shim_lock();
	int result = service_call(call, request);

	/* From here on, a `start` makes a new shim. */
	if (call->last)
		unlink(server.path);
	shim_unlock();
	log_debug("%s: %s", request->method, result < 0 ? error_message() : "done");
	return result;
}

static void count_call(struct connection *c, int change)
{
	shim_lock();
	c->calls += (size_t)change;
	if (c->closed)
		shim_notify();
	shim_unlock();
}

static void job_free(struct job *job)
{
	arena_drop(&job->arena);
	count_call(job->connection, -1);
	free(job);
}
DEFINE_DROP(job, job_free)

static void *run_job(void *argument)
{
	SCOPED(job) struct job *job = argument;
	struct call call = { &job->arena, .abandoned = &job->connection->closed };
	int result = perform(job, &call);

	respond(job->connection, job->stream, result, call.reply);
	if (call.last)
		shutdown(server.listener, SHUT_RDWR);
	return NULL;
}

static int start_job(struct connection *c, const struct frame *frame)
{
	SCOPED(job) struct job *job = malloc(sizeof(*job));

	if (!job)
		return -ENOMEM;
	*job = (struct job){ .connection = c, .stream = frame->stream };
	count_call(c, 1);
	TRY(frame_read_body(&job->arena, c->socket, frame, &job->body));
	int result = thread_start(run_job, job);

	if (result < 0)
		respond(c, frame->stream, result, NULL);
	else
		job = NULL;
	return 0;
}

static int serve_frame(struct connection *c)
{
	struct frame frame;

	TRY(frame_read_header(c->socket, &frame));
	int result = frame_check_request(&frame);

	if (result == 0)
		return start_job(c, &frame);
	/* First, since the body may never come. */
	respond(c, frame.stream, result, NULL);
	return frame_skip_body(c->socket, &frame);
}

static void *serve_connection(void *socket)
{
	struct connection c = { (int)(intptr_t)socket, PTHREAD_MUTEX_INITIALIZER };

	while (serve_frame(&c) == 0)
		;
	shim_lock();
	c.closed = true;
	shim_notify();
	AWAIT(!c.calls, NEVER);
	shim_unlock();
	close(c.socket);
	return NULL;
}

static int admit(void)
{
	SCOPED(fd)
	int socket = TRY_LIBC(accept4(server.listener, NULL, NULL, SOCK_CLOEXEC), "accept");

	TRY(thread_start(serve_connection, (void *)(intptr_t)socket));
	return fd_move(&socket);
}

void server_run(int listener, const char *path)
{
	server.listener = listener;
	server.path = path;
	/* A listener that has been shut down gives EINVAL. */
	for (int result; (result = admit()) != -EINVAL;) {
		if (result < 0) {
			log_warning("%s", error_message());
			usleep(ACCEPT_RETRY_US);
		}
	}
}
