#include "runtime/container/beside.h"

#include "lib/fd.h"
#include "runtime/container/secrets.h"
#include "runtime/files.h"

/* An interpreter would leave at the end of its input, and take the sandbox along. */
static int open_endless_input(struct arena *a)
{
	int ends[2];

	TRY_LIBC(pipe2(ends, O_CLOEXEC), "pipe");
	SCOPED(fd) int output = ends[0];
	SCOPED(fd) int input = ends[1];

	return TRY_LIBC(open(arena_printf(a, "/proc/self/fd/%d", output), O_RDWR | O_CLOEXEC),
			"open a pipe");
}

int beside_create(struct sandbox *s, const struct sandbox_request *request)
{
	if (!request->runs_beside)
		return sandbox_create(s, request);
	SCOPED(fd) int input = TRY(open_endless_input(s->arena));
	SCOPED(fd) int null = TRY_LIBC(open("/dev/null", O_WRONLY | O_CLOEXEC), "open /dev/null");
	struct sandbox_request restored = *request;

	restored.fds = (struct guest_fds){ { input, null, null }, STDERR_FILENO + 1 };
	restored.config.process.terminal = request->saved_terminal;
	/* The master stays open for as long as we live, or the terminal would hang up. */
	TRY(request->saved_terminal ? console_make_unrelayed(&restored.fds) : 0);
	return sandbox_create(s, &restored);
}

static int start_command(struct sandbox *s, const struct sandbox_request *request)
{
	struct oci_process wanted = request->config.process;
	struct control_process process;

	TRY(secrets_for_exec(s->arena, s->dir.fd, &wanted.env));
	TRY(plan_process(s->arena, &wanted, &process));
	SCOPED(fd) int control = TRY(record_connect(&s->dir));
	const struct watchdog_request unlimited = { .measured = request->measured,
						    .control = control };

	TRY(watchdog_start(s->arena, &unlimited, &s->watchdog));
	TRY(channel_send_exec(s->arena, control, &process, &request->fds));
	TRY(channel_await(control, &s->blame));
	TRY(channel_request(s->control, CONTROL_DETACH, 0));
	close(s->control);
	s->control = fd_move(&control);
	return 0;
}

int beside_start(struct sandbox *s, const struct sandbox_request *request)
{
	TRY(sandbox_start(s, true));
	return request->runs_beside ? start_command(s, request) : 0;
}
