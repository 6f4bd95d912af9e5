#include "runtime/container/hooks.h"

#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>

#include "lib/fd.h"
#include "lib/log.h"
#include "runtime/container/channel.h"
#include "runtime/container/holdup.h"
#include "runtime/files.h"
#include "runtime/plan/plan.h"

enum {
	OUTPUT_QUOTED = 200,
	EXIT_NOT_RUN = 127,
	MS_PER_SECOND = 1000,
	DEATH_MS = 2000,
};

static int timeout_ms(const struct oci_hook *hook)
{
	return hook->timeout.set
		       ? (int)MIN(hook->timeout.value, INT_MAX / MS_PER_SECOND) * MS_PER_SECOND
		       : -1;
}

static int timed_out(const struct oci_hook *hook)
{
	return error_set(-ETIMEDOUT, "hook ran past specified timeout of %lds",
			 hook->timeout.value);
}

static int execute(const struct oci_hook *hook, const struct hook_run *run, const int *stdio)
{
	const char *const alone[] = { hook->path, NULL };

	signals_reset();
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		TRY_LIBC(dup2(stdio[fd], fd), "dup2");
	if (run->gofer) {
		TRY_LIBC(setns(run->sentry->pidfd, CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWIPC),
			 "setns");
		TRY_LIBC(setns(run->gofer->pidfd, CLONE_NEWNS), "setns");
	}
	TRY_LIBC(setpgid(0, 0), "setpgid");
	/* The bundle may be gone by the time a container is deleted. */
	IGNORE(chdir(run->state.bundle));
	close_other_fds(STDERR_FILENO + 1, NULL, 0);
	return TRY_LIBC(execve(hook->path,
			       (char *const *)(hook->args.count ? hook->args.at : alone),
			       hook->env.count ? (char *const *)hook->env.at : environ),
			"exec %s", hook->path);
}

/* One that cannot exit is left behind, or its time limit would be none. */
static void end_hook(const struct child *hook)
{
	kill(-hook->pid, SIGKILL);
	child_signal(hook, SIGKILL);
	if (!child_exits_within(hook, DEATH_MS) &&
	    holdup_await_exit(hook, &(string_list){ 0 }, HOLDUP_SPENT) < 0)
		log_warning("a hook's %s", error_message());
}

static int run_on_host(const struct oci_hook *hook, const struct hook_run *run, const int *stdio)
{
	struct child child;

	if (!TRY(child_fork(0, NULL, &child))) {
		execute(hook, run, stdio);
		dprintf(STDERR_FILENO, "%s", error_message());
		_exit(EXIT_NOT_RUN);
	}
	bool in_time = child_exits_within(&child, timeout_ms(hook));

	if (!in_time)
		end_hook(&child);
	int status = child_release(&child);

	return in_time ? control_exit_status(status) : timed_out(hook);
}

static int run_in_guest(struct arena *a, const struct oci_hook *hook, const struct hook_run *run,
			const struct guest_fds *stdio)
{
	SCOPED(fd) int control = TRY(record_connect(run->guest.dir));
	struct control_process process;
	struct control_message exited;

	TRY(plan_process(a, &run->guest.record->process, &process));
	process.program = hook->path;
	process.args = hook->args;
	if (!process.args.count)
		ARENA_APPEND(a, process.args, hook->path);
	if (hook->env.count)
		process.env = hook->env;
	TRY(channel_send_exec(a, control, &process, stdio));
	TRY(pausable_await(&run->guest, control, NULL));
	int result = pausable_poll(&run->guest, control, timeout_ms(hook));

	TRY(result == -ETIMEDOUT ? timed_out(hook) : result);
	TRY(channel_receive(control, &exited));
	return (uint8_t)exited.value;
}

static const char *output_of(struct arena *a, int file)
{
	char text[OUTPUT_QUOTED];
	ssize_t len = pread(file, text, sizeof(text), 0);

	while (len > 0 && text[len - 1] == '\n')
		len--;
	return arena_text(a, text, (size_t)MAX(len, 0));
}

static int run_hook(struct arena *a, const struct oci_hook *hook, const struct hook_run *run)
{
	const char *state = json_encode(a, oci_state_fields, &run->state, false);
	SCOPED(fd) int input = TRY_AS(memory_file(state, strlen(state)), "make a memory file");
	SCOPED(fd) int output = TRY_AS(memory_file("", 0), "make a memory file");
	SCOPED(fd) int errors = TRY_AS(memory_file("", 0), "make a memory file");
	struct guest_fds stdio = { { input, output, errors }, STDERR_FILENO + 1 };
	int status = TRY(run->guest.dir ? run_in_guest(a, hook, run, &stdio)
					: run_on_host(hook, run, stdio.at));

	if (status == 0)
		return 0;
	return error_set(-EIO, "exit status %d, stdout: %s, stderr: %s", status,
			 output_of(a, output), output_of(a, errors));
}

int hooks_run_program(struct arena *a, const struct oci_hook *program)
{
	return run_hook(a, program, &(struct hook_run){ .state.bundle = "/" });
}

static int run_nth(struct arena *a, const oci_hook_list *hooks, size_t n, const char *field,
		   const struct hook_run *run)
{
	return TRY_IN(run_hook(a, &hooks->at[n], run), "hooks.%s: error running hook #%zu", field,
		      n);
}

int hooks_run(struct arena *a, const oci_hook_list *hooks, const char *field,
	      const struct hook_run *run)
{
	for (size_t n = 0; n < hooks->count; n++)
		TRY(run_nth(a, hooks, n, field, run));
	return 0;
}

void hooks_notify_nth(struct arena *a, const oci_hook_list *hooks, size_t n, const char *field,
		      const struct hook_run *run)
{
	if (run_nth(a, hooks, n, field, run) < 0)
		log_warning("%s", error_message());
}

void hooks_notify(struct arena *a, const oci_hook_list *hooks, const char *field,
		  const struct hook_run *run)
{
	for (size_t n = 0; n < hooks->count; n++)
		hooks_notify_nth(a, hooks, n, field, run);
}
