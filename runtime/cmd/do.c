/* One command in a throwaway sandbox, with no bundle. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/fd.h"
#include "runtime/cmd/cli.h"
#include "runtime/container/attend.h"
#include "runtime/container/host_root.h"
#include "runtime/container/sandbox.h"
#include "runtime/container/shown.h"
#include "runtime/files.h"

#define DEFAULT_DISK GIB(2)

/* Docker's: what root needs to install packages and manage its own processes. */
#define CAPABILITIES                                                                               \
	"CAP_AUDIT_WRITE CAP_CHOWN CAP_DAC_OVERRIDE CAP_FOWNER CAP_FSETID CAP_KILL CAP_MKNOD "     \
	"CAP_NET_BIND_SERVICE CAP_NET_RAW CAP_SETFCAP CAP_SETGID CAP_SETPCAP CAP_SETUID "          \
	"CAP_SYS_CHROOT"

enum {
	EXIT_OUR_FAILURE = 125,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

static string_list read_only, writable, env;
static const char *rootfs, *cwd, *user;

static const struct flag flags[] = {
	{ "ro", 0, FLAG_LIST, &read_only, "PATH[:AT]", "show a host path, read-only" },
	{ "rw", 0, FLAG_LIST, &writable, "PATH[:AT]",
	  "show a host path, and let the guest change it" },
	{ "rootfs", 0, FLAG_TEXT, &rootfs, "DIR",
	  "use this root instead of the host's system folders" },
	{ "env", 0, FLAG_LIST, &env, "NAME[=VALUE]", "set a variable, or pass the host's on" },
	{ "cwd", 0, FLAG_TEXT, &cwd, "DIR", "the working directory" },
	{ "user", 0, FLAG_TEXT, &user, "UID[:GID]", "run as this user of the guest's, not root" },
	{ 0 },
};

static int describe_env(struct arena *a, struct oci_process *p)
{
	p->env = arena_split(a, "PATH=" OCI_DEFAULT_PATH, ' ');
	FOR_EACH(entry, env) {
		if (!**entry || **entry == '=')
			return error_set(-EINVAL, "--env: \"%s\" has no name", *entry);
		if (strchr(*entry, '='))
			env_set(a, &p->env, *entry);
		else if (getenv(*entry))
			env_set(a, &p->env, arena_printf(a, "%s=%s", *entry, getenv(*entry)));
	}
	return 0;
}

/* The caller's own directory if the guest can see it, and else its home. */
static const char *default_cwd(struct arena *a, const struct sandbox_request *request)
{
	const char *here = shown_at(a, &request->config, request->bundle);

	return here ?: rootfs || request->config.process.user.uid ? "/" : HOST_ROOT_HOME;
}

static int describe_process(const struct invocation *call, struct sandbox_request *request)
{
	struct oci_process *p = &request->config.process;
	struct arena *a = call->arena;

	*p = (struct oci_process){ .args = call->args,
				   .capabilities = oci_capabilities_of(a, CAPABILITIES) };
	TRY(user ? flag_user(user, &p->user) : 0);
	if (user && !strchr(user, ':'))
		p->user.gid = p->user.uid;
	p->cwd = path_clean(a, default_cwd(a, request), cwd ?: ".");
	return describe_env(a, p);
}

static int describe(const struct invocation *call, struct sandbox_request *ret)
{
	struct arena *a = call->arena;

	*ret = (struct sandbox_request){ call->options,
					 .id = arena_printf(a, "redoubt-do-%d", getpid()),
					 .throwaway = true, .disk = DEFAULT_DISK };
	TRY(guest_fds_inherit(0, &ret->fds));
	if (path_resolve(a, ".", &ret->bundle) < 0)
		ret->bundle = "/";
	oci_config_default(a, &ret->config);
	ret->config.root = (struct oci_root){ 0 };
	if (rootfs)
		TRY_AS(path_resolve(a, *rootfs ? arena_printf(a, "%s/", rootfs) : "",
				    &ret->config.root.path),
		       "--rootfs: %s", rootfs);
	TRY(shown_add(a, ret, &read_only, &writable));
	return describe_process(call, ret);
}

/* The caller becomes root of a user namespace, so its files are shown as the guest's own. */
static int become_root(struct arena *a)
{
	const char *uid_map = arena_printf(a, "0 %u 1", geteuid());
	const char *gid_map = arena_printf(a, "0 %u 1", getegid());

	if (geteuid() == 0)
		return 0;
	TRY_LIBC(unshare(CLONE_NEWUSER), "without root a user namespace is needed");
	TRY_AS(write_setting(AT_FDCWD, "/proc/self/setgroups", "deny"), "map the user namespace");
	TRY_AS(write_setting(AT_FDCWD, "/proc/self/uid_map", uid_map), "map the user namespace");
	return TRY_AS(write_setting(AT_FDCWD, "/proc/self/gid_map", gid_map),
		      "map the user namespace");
}

static int run_sandbox(struct sandbox *s, const struct sandbox_request *request)
{
	SCOPED(fd) int signals = TRY(attend_prepare(true));

	TRY(become_root(s->arena));
	TRY(sandbox_create(s, request));
	TRY(sandbox_start(s));
	return sandbox_attend(s, signals);
}

static int report_bad_program(struct arena *a, const struct oci_config *config, int error)
{
	const char *hint = error == -ENOENT ? shown_hint(a, config) : NULL;

	(void)fprintf(stderr, "redoubt: %s\n", error_message());
	if (hint)
		(void)fprintf(stderr, "redoubt: %s\n", hint);
	return error == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static int run_do(const struct invocation *call)
{
	struct sandbox s = SANDBOX_INIT(call->arena);
	struct sandbox_request request;

	TRY(describe(call, &request));
	int result = sandbox_finish(&s, run_sandbox(&s, &request));

	if (result < 0 && s.blame == BLAME_PROGRAM)
		return report_bad_program(call->arena, &request.config, result);
	return result;
}

const struct command do_command = {
	"do",
	"[FLAGS] -- COMMAND...",
	"run a command in a throwaway sandbox; needs no image",
	flags,
	1,
	SIZE_MAX,
	.flags_first = true,
	.standalone = true,
	.failure_status = EXIT_OUR_FAILURE,
	.run = run_do,
};
