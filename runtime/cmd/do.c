/* One command in a throwaway sandbox, with no bundle. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/amount.h"
#include "runtime/cmd/do.h"
#include "runtime/container/governed.h"
#include "runtime/container/host_root.h"
#include "runtime/container/network.h"
#include "runtime/container/shown.h"
#include "runtime/files.h"
#include "runtime/policy/choose.h"

#define DEFAULT_DISK GIB(2)

/* Docker's: what root needs to install packages and manage its own processes. */
#define CAPABILITIES                                                                               \
	"CAP_AUDIT_WRITE CAP_CHOWN CAP_DAC_OVERRIDE CAP_FOWNER CAP_FSETID CAP_KILL CAP_MKNOD "     \
	"CAP_NET_BIND_SERVICE CAP_NET_RAW CAP_SETFCAP CAP_SETGID CAP_SETPCAP CAP_SETUID "          \
	"CAP_SYS_CHROOT"

enum {
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

static struct shown_paths shown;
static string_list env, published;
static const char *rootfs, *cwd, *user, *disk, *policy;
static string_list allowed, allowed_paths[ACCESS_KINDS], secrets;
static struct do_limits limits;
static const char *audit_file, *report_file;
static struct report report;
static struct do_life life = { .report = &report };
static bool tty, no_tty;

static const struct flag flags[] = {
	{ "ro", 0, FLAG_LIST, &shown.read_only, "PATH[:AT]", "show a host path, read-only" },
	{ "rw", 0, FLAG_LIST, &shown.writable, "PATH[:AT]",
	  "show a host path, and let the guest change it" },
	{ "cow", 0, FLAG_LIST, &shown.copied, "PATH[:AT]",
	  "show a host path, and keep the guest's changes apart" },
	{ "rootfs", 0, FLAG_TEXT, &rootfs, "DIR",
	  "use this root instead of the host's system folders" },
	{ "env", 0, FLAG_LIST, &env, "NAME[=VALUE]", "set a variable, or pass the host's on" },
	{ "cwd", 0, FLAG_TEXT, &cwd, "DIR", "the working directory" },
	{ "user", 0, FLAG_TEXT, &user, "UID[:GID]", "run as this user of the guest's, not root" },
	{ "tty", 't', FLAG_SWITCH, &tty, NULL,
	  "give it a terminal, even if a stream is redirected" },
	{ "no-tty", 'T', FLAG_SWITCH, &no_tty, NULL, "give it none, even on a terminal" },
	{ "allow", 0, FLAG_LIST, &allowed, "HOST[:PORT]",
	  "let it reach a name, *.domain, address or range" },
	{ "secret", 0, FLAG_LIST, &secrets, "NAME@HOST",
	  "let it use the host's variable NAME at HOST, and never see it" },
	{ "publish", 0, FLAG_LIST, &published, "[ADDR:]PORT:PORT",
	  "let the host reach a guest's TCP port; ADDR is 127.0.0.1 by default" },
	{ "memory", 0, FLAG_TEXT, &limits.memory, "SIZE", "limit its memory, as in 256m" },
	{ "cpus", 0, FLAG_TEXT, &limits.cpus, "N",
	  "limit it to the time of N processors, as in 0.5" },
	{ "pids", 0, FLAG_TEXT, &limits.pids, "N", "limit its processes and threads" },
	{ "disk", 0, FLAG_TEXT, &disk, "SIZE", "limit what its private layers hold (2g)" },
	{ "policy", 0, FLAG_TEXT, &policy, "FILE", "hold it to this policy" },
	{ "allow-read", 0, FLAG_LIST, &allowed_paths[ACCESS_READ], "PATH",
	  "add a guest's path to the policy's files.read" },
	{ "allow-write", 0, FLAG_LIST, &allowed_paths[ACCESS_WRITE], "PATH",
	  "add one to its files.write" },
	{ "allow-exec", 0, FLAG_LIST, &allowed_paths[ACCESS_EXEC], "PATH",
	  "add one to its files.exec" },
	{ "timeout", 0, FLAG_TEXT, &life.timeout, "TIME",
	  "end it after this long, as in 30s, and exit with 124" },
	{ "audit", 0, FLAG_TEXT, &audit_file, "FILE", "append what it does to this log" },
	{ "report", 0, FLAG_TEXT, &report_file, "FILE", "write how it ended here, as JSON" },
	{ "name", 0, FLAG_TEXT, &life.name, "ID", "let other commands use it under this id" },
	{ "detach", 'd', FLAG_SWITCH, &life.detach, NULL, "print its id and leave it running" },
	{ "ttl", 0, FLAG_TEXT, &life.ttl, "TIME", "end a detached sandbox after this long (20m)" },
	{ 0 },
};

static int describe_env(struct arena *a, const struct sandbox_request *request,
			struct oci_process *p)
{
	p->env = arena_split(a, "PATH=" OCI_DEFAULT_PATH, ' ');
	if (p->terminal)
		env_set(a, &p->env, arena_printf(a, "TERM=%s", getenv("TERM") ?: "xterm"));
	FOR_EACH(entry, env) {
		if (!**entry || **entry == '=')
			return error_set(-EINVAL, "--env: \"%s\" has no name", *entry);
		if (strchr(*entry, '='))
			env_set(a, &p->env, *entry);
		else if (getenv(*entry) && !secrets_name(request, *entry))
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

static int describe_terminal(struct oci_process *p)
{
	bool interactive = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && isatty(STDERR_FILENO) &&
			   tcgetpgrp(STDIN_FILENO) == getpgrp();

	if (tty && no_tty)
		return error_set(-EINVAL, "--tty and --no-tty contradict each other");
	if (tty && life.detach)
		return error_set(-EINVAL,
				 "--tty: a detached sandbox has none; use exec --tty in it");
	p->terminal = tty || (interactive && !no_tty && !life.detach);
	return 0;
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
	TRY(describe_terminal(p));
	return describe_env(a, request, p);
}

/* With a policy, even an empty one, a broker sees the guest's attempts on the network. */
static int add_audit_log(struct arena *a, struct sandbox_request *request)
{
	if (!*audit_file)
		return error_set(-EINVAL, "--audit: it needs a file's name");
	request->audit_file = path_clean(a, request->bundle, audit_file);
	policy_for_flags(a, &request->policies);
	return 0;
}

static int describe(const struct invocation *call, struct sandbox_request *ret)
{
	struct arena *a = call->arena;

	*ret = (struct sandbox_request){ call->options, .throwaway = true, .disk = DEFAULT_DISK };
	if (path_resolve(a, ".", &ret->bundle) < 0)
		ret->bundle = "/";
	TRY(policy_choose_own(a, policy, ret));
	oci_config_default(a, &ret->config);
	ret->config.root = (struct oci_root){ 0 };
	if (rootfs)
		TRY_AS(path_resolve(a, *rootfs ? arena_printf(a, "%s/", rootfs) : "",
				    &ret->config.root.path),
		       "--rootfs: %s", rootfs);
	TRY_IN(disk ? flag_size(disk, &ret->disk) : 0, "--disk");
	TRY(shown_add(a, ret, &shown));
	FOR_EACH(text, published)
		TRY(network_publish(a, *text, ret));
	FOR_EACH(text, allowed)
		TRY(governed_allow(a, *text, ret));
	TRY(policy_allow_paths(a, allowed_paths, &ret->policies));
	FOR_EACH(text, secrets)
		TRY(secrets_add_flag(a, *text, ret));
	TRY(audit_file ? add_audit_log(a, ret) : 0);
	TRY(do_limit(&limits, ret));
	return describe_process(call, ret);
}

static int report_bad_program(struct arena *a, const struct oci_config *config, int error)
{
	const char *hint = error == -ENOENT ? shown_hint(a, config) : NULL;

	(void)fprintf(stderr, "redoubt: %s\n", error_message());
	if (hint)
		(void)fprintf(stderr, "redoubt: %s\n", hint);
	return error == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static int run_described(const struct invocation *call, struct sandbox *s)
{
	struct sandbox_request request;

	TRY(describe(call, &request));
	int result = do_run(s, &life, &request);

	if (result < 0 && s->blame == BLAME_PROGRAM)
		return report_bad_program(call->arena, &request.config, result);
	return result < 0 ? do_blame_limits(&limits, result) : result;
}

static int run_do(const struct invocation *call)
{
	struct sandbox s = SANDBOX_INIT(call->arena);

	if (report_file && life.detach)
		return error_set(-EINVAL,
				 "--report: a detached sandbox has none; use exec --report in it");
	TRY(report_open(call->arena, &report, report_file));
	int result = run_described(call, &s);

	report.denials = do_denials(&s);
	report.last_word = s.last_word;
	/* Without a policy, a command that got by without the network is left in peace. */
	if (result || s.auditing.config.tally)
		do_hint_denials(call->arena, report.denials, policy ? call->options->policy : NULL);
	TRY(report_reclaim(&report));
	return report_write(&report, result < 0 ? EXIT_OUR_FAILURE : result) ?: result;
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
