/*
 * `create`; `run`, which goes on to start the container and by default to see it out; and
 * `restore`, which is `run` with a snapshot in place of the program.
 */
#include <stdlib.h>

#include "lib/fd.h"
#include "lib/log.h"
#include "runtime/cmd/engine.h"
#include "runtime/container/attend.h"
#include "runtime/container/pod.h"
#include "runtime/container/sandbox.h"
#include "runtime/files.h"
#include "runtime/policy/choose.h"
#include "runtime/pool/private.h"
#include "runtime/snapshot/pods.h"
#include "runtime/snapshot/snapshot.h"

static const char *bundle = ".", *pid_file, *console_socket, *preserve_fds = "0";
static const char *image_path, *hold_after = "0";
static bool detach, keep, starts_later, verify, count_downtime, layered;

static const struct flag restore_flags[] = {
	{ "image-path", 0, FLAG_TEXT, &image_path, "DIR", "the snapshot (./checkpoint)" },
	{ "verify", 0, FLAG_SWITCH, &verify, NULL, "check every page first" },
	{ "count-downtime", 0, FLAG_SWITCH, &count_downtime, NULL,
	  "move monotonic clocks on by the time since the checkpoint" },
	{ "lazy-pages", 0, FLAG_SWITCH, NULL, NULL, "no effect: a restore is always lazy" },
	CRIU_FLAG("lsm-profile", FLAG_TEXT, "LABEL"),
	CRIU_FLAG("lsm-mount-context", FLAG_TEXT, "LABEL"),
	CRIU_FLAGS,
	/* The rest are those of `run` too. */
	{ "detach", 'd', FLAG_SWITCH, &detach, NULL, "return once the container has started" },
	{ "keep", 0, FLAG_SWITCH, &keep, NULL, "do not delete it when it exits" },
	{ "no-subreaper", 0, FLAG_SWITCH, NULL, NULL, "no effect: the guest has its own init" },
	/* The rest are those of `create` too. */
	{ "bundle", 'b', FLAG_TEXT, &bundle, "DIR", "the bundle, if not the working directory" },
	{ "pid-file", 0, FLAG_TEXT, &pid_file, "FILE", "write the sandbox's host pid here" },
	{ "console-socket", 0, FLAG_TEXT, &console_socket, "PATH",
	  "send the terminal's master to this socket" },
	{ "preserve-fds", 0, FLAG_TEXT, &preserve_fds, "N",
	  "pass N descriptors after the standard three" },
	{ "private", 0, FLAG_SWITCH, &layered, NULL,
	  "put private layers over its root and writable mounts" },
	{ "hold-after", 0, FLAG_TEXT, &hold_after, "N",
	  "wait for a checkpoint after every N system calls" },
	{ "no-pivot", 0, FLAG_SWITCH, NULL, NULL, "no effect: the host's root is always left" },
	{ "no-new-keyring", 0, FLAG_SWITCH, NULL, NULL, "no effect: the guest has no keyrings" },
	{ 0 },
};

enum {
	RUN_FLAGS_AT = 14,
	CREATE_FLAGS_AT = RUN_FLAGS_AT + 3,
};

/* As under runc it has one even without limits, to be paused and measured by. */
static void name_cgroup(struct sandbox_request *request)
{
	const char **path = &request->config.platform.cgroups_path;

	if (*path && **path)
		return;
	*path = request->options->systemd_cgroup ? NULL : request->id;
}

static int read_request(const struct invocation *call, struct sandbox_request *ret)
{
	struct arena *a = call->arena;
	uint64_t preserved;

	*ret = (struct sandbox_request){ call->options, .id = call->args.at[0],
					 .starts_later = starts_later,
					 .counts_downtime = count_downtime };
	TRY(oci_id_check(ret->id));
	TRY_IN(flag_number(preserve_fds, INT32_MAX, &preserved), "--preserve-fds");
	TRY_IN(flag_number(hold_after, INT64_MAX, &ret->hold_after), "--hold-after");
	TRY(guest_fds_inherit(preserved, &ret->fds));
	TRY_AS(path_resolve(a, bundle, &ret->bundle), "--bundle: %s", bundle);
	ret->origin = path_clean(a, ret->bundle, OCI_CONFIG_NAME);
	TRY(oci_config_load(a, ret->origin, &ret->config));
	TRY_IN(pod_admit(a, ret), "%s", ret->origin);
	TRY(ret->pod.sandbox ? 0 : policy_choose(a, ret));
	TRY(layered ? private_layers_add(a, ret, &(string_list){ 0 }) : 0);
	name_cgroup(ret);
	if (getenv("LISTEN_FDS"))
		log_warning("LISTEN_FDS is ignored: a host socket can be passed only as a stream");
	return 0;
}

static int create(const struct invocation *call, bool detached, struct sandbox *s)
{
	SCOPED(snapshot) struct snapshot snapshot = { 0 };
	struct sandbox_request request;
	const struct console_request console = { &request.config.process, console_socket,
						 detached };

	TRY(read_request(call, &request));
	const char *path = image_path;

	TRY(path ? 0 : snapshot_named_by_pod(call->arena, &request, &path));
	if (path) {
		TRY(snapshot_open(call->arena, path, verify, &snapshot));
		snapshot_use(call->arena, &snapshot, &request);
	}
	TRY(console_open(&console, &request.fds, &s->console));
	TRY(sandbox_create(s, &request));
	return pid_file_write(call->arena, pid_file, s->sentry.pid);
}

/* A program that is short-lived may have ended by now, which is no failure. */
static int let_go(struct sandbox *s)
{
	int result = channel_request(s->control, CONTROL_DETACH, 0);

	return result == -EPIPE ? 0 : result;
}

static int run_create(const struct invocation *call)
{
	struct sandbox s = SANDBOX_INIT(call->arena);

	starts_later = true;
	int result = create(call, true, &s) ?: let_go(&s);

	return TRY_IN(result < 0 ? sandbox_finish(&s, result) : 0, "redoubt create failed");
}

static int run_container(const struct invocation *call, struct sandbox *s)
{
	SCOPED(fd) int signals = detach ? -1 : TRY(attend_prepare(true));

	TRY(create(call, detach, s));
	TRY(sandbox_start(s, !detach));
	return detach ? let_go(s) : sandbox_attend(s, signals);
}

static int run_run(const struct invocation *call)
{
	struct sandbox s = SANDBOX_INIT(call->arena);
	int result = run_container(call, &s);

	if (result >= 0 && detach)
		return result;
	if (result >= 0 && keep)
		return sandbox_stop(&s) ?: result;
	return TRY_IN(sandbox_finish(&s, result), "redoubt %s failed",
		      image_path ? "restore" : "run");
}

static int run_restore(const struct invocation *call)
{
	image_path = image_path ?: DEFAULT_IMAGE_PATH;
	return run_run(call);
}

const struct command create_command = {
	"create",
	"[FLAGS] ID",
	"set a bundle's container up, with its program loaded and waiting",
	restore_flags + CREATE_FLAGS_AT,
	1,
	1,
	.run = run_create,
};

const struct command run_command = {
	"run",
	"[FLAGS] ID",
	"create and start a container, wait for it and delete it",
	restore_flags + RUN_FLAGS_AT,
	1,
	1,
	.run = run_run,
};

const struct command restore_command = {
	"restore", "[FLAGS] ID",       "run a bundle's container from a snapshot", restore_flags, 1,
	1,         .run = run_restore,
};
