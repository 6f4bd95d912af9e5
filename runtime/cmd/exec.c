#include <signal.h>

#include "lib/fd.h"
#include "lib/log.h"
#include "runtime/cmd/cli.h"
#include "runtime/container/attend.h"
#include "runtime/container/sandbox.h"
#include "runtime/container/secrets.h"

enum {
	EXIT_EXEC_FAILED = 255
};

static const char *process_file, *cwd, *user, *pid_file, *console_socket, *preserve_fds = "0";
static const char *apparmor, *label, *cgroup = "/";
static const char *timeout, *report_file;
static string_list env, groups, capabilities;
static bool detach, tty, no_new_privs, ignore_paused;

/* What watches over the process from outside the sandbox. */
static struct watchdog watchdog;
static struct report report;
static int audit = -1;

static const struct flag flags[] = {
	{ "process", 'p', FLAG_TEXT, &process_file, "FILE", "the whole process, as JSON" },
	{ "cwd", 0, FLAG_TEXT, &cwd, "DIR", "its working directory" },
	{ "env", 'e', FLAG_LIST, &env, "NAME=VALUE", "set a variable" },
	{ "user", 'u', FLAG_TEXT, &user, "UID[:GID]", "run it as this user" },
	{ "additional-gids", 'g', FLAG_LIST, &groups, "GID", "add a group" },
	{ "cap", 'c', FLAG_LIST, &capabilities, "NAME", "add a capability" },
	{ "no-new-privs", 0, FLAG_SWITCH, &no_new_privs, NULL, "set no_new_privs" },
	{ "detach", 'd', FLAG_SWITCH, &detach, NULL, "return once it has started" },
	{ "timeout", 0, FLAG_TEXT, &timeout, "TIME",
	  "end it and all that it started after this long, and exit with 124" },
	{ "report", 0, FLAG_TEXT, &report_file, "FILE", "write how it ended here, as JSON" },
	{ "pid-file", 0, FLAG_TEXT, &pid_file, "FILE", "write the pid of its stand-in here" },
	{ "preserve-fds", 0, FLAG_TEXT, &preserve_fds, "N",
	  "pass N descriptors after the standard three" },
	{ "tty", 't', FLAG_SWITCH, &tty, NULL, "give it a terminal" },
	{ "console-socket", 0, FLAG_TEXT, &console_socket, "PATH",
	  "send the terminal's master to this socket" },
	{ "ignore-paused", 0, FLAG_SWITCH, &ignore_paused, NULL,
	  "wait for a paused container to be resumed" },
	{ "cgroup", 0, FLAG_TEXT, &cgroup, "PATH", "only /: a sandbox is one cgroup" },
	{ "apparmor", 0, FLAG_TEXT, &apparmor, "PROFILE", "ignored, with a warning" },
	{ "process-label", 0, FLAG_TEXT, &label, "LABEL", "ignored, with a warning" },
	{ 0 },
};

static void add_capabilities(struct arena *a, struct oci_process *p)
{
	p->capabilities = p->capabilities ?: oci_capabilities_of(a, "");
	FOR_EACH(name, capabilities) {
		ARENA_APPEND(a, p->capabilities->bounding, *name);
		ARENA_APPEND(a, p->capabilities->effective, *name);
		ARENA_APPEND(a, p->capabilities->permitted, *name);
		ARENA_APPEND(a, p->capabilities->ambient, *name);
	}
}

/* Starts from the container's own process. */
static int apply_flags(const struct invocation *call, struct oci_process *p)
{
	size_t first = call->args.count > 1 && !strcmp(call->args.at[1], "--") ? 2 : 1;
	uint64_t gid;

	p->args = (string_list){ call->args.at + first, call->args.count - first };
	p->cwd = cwd ?: p->cwd;
	p->terminal = false;
	p->no_new_privileges |= no_new_privs;
	p->apparmor_profile = apparmor;
	p->selinux_label = label;
	FOR_EACH(entry, env)
		env_set(call->arena, &p->env, *entry);
	FOR_EACH(group, groups) {
		TRY_IN(flag_number(*group, UINT32_MAX - 1, &gid), "--additional-gids");
		ARENA_APPEND(call->arena, p->user.groups, (uint32_t)gid);
	}
	add_capabilities(call->arena, p);
	TRY(user ? flag_user(user, &p->user) : 0);
	return oci_process_check(p);
}

static int describe(const struct invocation *call, const struct found *found,
		    struct oci_process *ret)
{
	struct oci_process process = found->record.process;

	TRY(process_file ? oci_process_load(call->arena, process_file, &process)
			 : apply_flags(call, &process));
	process.terminal |= tty;
	/* A process file that leaves these out gets the container's, as under runc. */
	process.capabilities = process.capabilities ?: found->record.process.capabilities;
	process.no_new_privileges |= found->record.process.no_new_privileges;
	if (!process.rlimits.count)
		process.rlimits = found->record.process.rlimits;
	*ret = process;
	return 0;
}

static struct pausable pausable_of(const struct found *found)
{
	return ignore_paused ? (struct pausable){ 0 }
			     : (struct pausable){ &found->dir, &found->record };
}

static int oversee(struct arena *a, const struct found *found, int control)
{
	const struct oci_record *record = &found->record;
	struct child sentry = found->sentry;
	struct watchdog_request wanted = { .what = "timeout",
					   .measured = report.path,
					   .control = control,
					   .sentry = &sentry,
					   .cgroups = &record->cgroups,
					   .pausable = pausable_of(found) };

	TRY(time_limit_of("--timeout", timeout, policy_limits_of(&record->policies).exec_timeout_ms,
			  &wanted.ms));
	if (!wanted.ms && !report.path)
		return 0;
	if (record->pod.sentry.pid)
		TRY(child_find(a, &record->pod.sentry, &sentry));
	TRY(auditing_connect(&found->dir, record->id, &audit));
	TRY(report.path ? auditing_watch(audit, &report.denials) : 0);
	wanted.audit = audit;
	report_begin(a, &report, &record->cgroups);
	return watchdog_start(a, &wanted, &watchdog);
}

/* Returns the connection that owns the new process. */
static int launch(const struct invocation *call, struct console *console)
{
	SCOPED(found) struct found found = { 0 };
	enum control_blame blame = BLAME_NONE;
	struct oci_process wanted;
	struct control_process process;
	struct guest_fds fds;
	uint64_t preserved;

	TRY_IN(flag_number(preserve_fds, INT32_MAX, &preserved), "--preserve-fds");
	TRY(guest_fds_inherit(preserved, &fds));
	TRY(record_find(call->arena, call->options->root, call->args.at[0], &found));
	if (found.status == OCI_STOPPED || found.status == OCI_CREATING)
		return error_set(-ESRCH, "cannot exec in a %s container",
				 json_name_of(oci_status_names, found.status));
	if (found.status == OCI_PAUSED && !ignore_paused)
		return error_set(
			-EBUSY,
			"cannot exec in a paused container (use --ignore-paused to override)");
	if (strcmp(cgroup, "/") != 0)
		return error_set(-EOPNOTSUPP, "--cgroup: sub-cgroups are not supported");
	TRY(describe(call, &found, &wanted));
	TRY(secrets_for_exec(call->arena, found.dir.fd, &wanted.env));
	TRY(plan_process(call->arena, &wanted, &process));
	TRY(console_open(&(struct console_request){ &wanted, console_socket, detach }, &fds,
			 console));
	SCOPED(fd) int control = TRY(record_connect(&found.dir));

	TRY(oversee(call->arena, &found, control));
	TRY(channel_send_exec(call->arena, control, &process, &fds));
	const struct pausable container = pausable_of(&found);
	int result = pausable_await(&container, control, &blame);

	return result < 0 ? plan_blame(result, blame, process_file) : fd_move(&control);
}

/* If the sandbox goes first, the process has been killed with it. */
static NORETURN void stand_in(int control, int signals, struct console *console)
{
	int status = attend_closely(control, signals, console, &report.last_word);

	report_end(&report, watchdog_fired(&watchdog, status));
	if (status < 0)
		status = control_exit_status(SIGKILL);
	if (report.timed_out)
		status = EXIT_TIMED_OUT;
	_exit(report_write(&report, status) < 0 ? EXIT_EXEC_FAILED : status);
}

/* The engine may have resized the terminal already, or closed it, which the Sentry then sees. */
static void watch_window(const struct console *console)
{
	if (console->open && console_control(console->slave) == 0)
		(void)raise(SIGWINCH);
}

static int leave_stand_in(struct arena *a, int control, int signals, struct console *console)
{
	struct child child;

	if (TRY(child_fork(0, NULL, &child))) {
		int result = pid_file_write(a, pid_file, child.pid);

		if (result < 0)
			child_signal(&child, SIGKILL);
		return result;
	}
	setsid();
	watch_window(console);
	if (attend_jail_with(control, signals, console, &report, audit) == 0)
		stand_in(control, signals, console);
	log_error("exec failed: %s", error_message());
	_exit(EXIT_EXEC_FAILED);
}

static int execute(const struct invocation *call)
{
	SCOPED(console) struct console console = { 0 };
	SCOPED(fd) int signals = TRY(attend_prepare(false));
	SCOPED(fd) int control = TRY(launch(call, &console));

	if (detach)
		return leave_stand_in(call->arena, control, signals, &console);
	TRY(pid_file_write(call->arena, pid_file, getpid()));
	TRY(attend_jail_with(control, signals, &console, &report, audit));
	stand_in(control, signals, &console);
}

static int run_exec(const struct invocation *call)
{
	TRY_IN(report_open(call->arena, &report, report_file), "exec failed");
	int result = execute(call);

	if (result == 0)
		return 0;
	report_end(&report, watchdog_fired(&watchdog, result));
	if (report.timed_out)
		return report_write(&report, EXIT_TIMED_OUT) ?: EXIT_TIMED_OUT;
	IGNORE(report_write(&report, EXIT_EXEC_FAILED));
	return TRY_IN(result, "exec failed");
}

const struct command exec_command = {
	"exec",
	"[FLAGS] ID [COMMAND...]",
	"run another process in a container",
	flags,
	1,
	SIZE_MAX,
	.flags_first = true,
	.failure_status = EXIT_EXEC_FAILED,
	.run = run_exec,
};
