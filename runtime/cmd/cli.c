#include "runtime/cmd/cli.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/log.h"
#include "runtime/caller.h"
#include "runtime/files.h"

#define VERSION "0.1.0"

static struct runtime_options options;
static const char *rootless_mode = "auto";
static bool show_version;

static const struct flag global_flags[] = {
	{ "root", 0, FLAG_TEXT, &options.root, "DIR", "where state is kept (/run/redoubt)" },
	{ "log", 0, FLAG_TEXT, &options.log, "FILE", "append the log here, not to standard error" },
	{ "log-format", 0, FLAG_TEXT, &options.log_format, "text|json", "the log's format" },
	{ "debug", 0, FLAG_SWITCH, &options.debug, NULL, "log more" },
	{ "systemd-cgroup", 0, FLAG_SWITCH, &options.systemd_cgroup, NULL,
	  "have systemd make the cgroup, from slice:prefix:name" },
	{ "rootless", 0, FLAG_TEXT, &rootless_mode, "MODE",
	  "do without cgroups: true, false or auto" },
	{ "platform", 0, FLAG_TEXT, &options.platform, "trap|ptrace", "how calls are intercepted" },
	{ "strace", 0, FLAG_SWITCH, &options.strace, NULL, "log each of the guest's system calls" },
	{ "allow-metadata", 0, FLAG_SWITCH, &options.allow_metadata, NULL,
	  "let guests reach the cloud metadata addresses" },
	{ "policy", 0, FLAG_TEXT, &options.policy, "FILE",
	  "hold every new sandbox to this policy" },
	{ "policy-dir", 0, FLAG_TEXT, &options.policy_dir, "DIR",
	  "the policies that pods may name (/etc/redoubt/policies)" },
	{ "snapshot-dir", 0, FLAG_TEXT, &options.snapshot_dir, "DIR",
	  "the snapshots that pods may name (/var/lib/redoubt/snapshots)" },
	{ "require-named-policy", 0, FLAG_SWITCH, &options.require_named_policy, NULL,
	  "refuse a container that names no policy" },
	{ "version", 'v', FLAG_SWITCH, &show_version, NULL, "print the version" },
	{ 0 },
};

static int print_help(const struct command *const *commands)
{
	printf("Redoubt runs programs on a Linux kernel of their own, in user space.\n\n"
	       "Usage: redoubt [GLOBAL FLAGS] COMMAND [FLAGS] [ARGUMENTS]\n\nCommands:\n");
	for (; *commands; commands++)
		printf("  %-12s%s\n", (*commands)->name, (*commands)->summary);
	printf("\nGlobal flags:\n");
	flags_print(global_flags);
	printf("\n`redoubt COMMAND --help` describes a command, and redoubt(1) the whole.\n");
	return 0;
}

static int print_command_help(const struct command *command)
{
	printf("redoubt %s: %s\n\nUsage: redoubt %s %s\n%s", command->name, command->summary,
	       command->name, command->usage, command->flags ? "\nFlags:\n" : "");
	flags_print(command->flags);
	return 0;
}

static bool is_either(const char *text, const char *first, const char *second)
{
	return !strcmp(text, first) || !strcmp(text, second);
}

static int open_log(void)
{
	struct log_config log = log_current();
	const char *format = options.log_format ?: "text";

	if (!is_either(format, "text", "json"))
		return error_set(-EINVAL, "invalid log-format: %s", format);
	log.format = strcmp(format, "json") ? LOG_FORMAT_TEXT : LOG_FORMAT_JSON;
	/* Standard error is the guest's too, so only what needs attention goes there. */
	if (options.log && *options.log) {
		log.fd =
			TRY_LIBC(open(options.log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644),
				 "--log: open %s", options.log);
		log.level = LOG_LEVEL_INFO;
	}
	if (options.debug)
		log.level = LOG_LEVEL_DEBUG;
	log_configure(log);
	return 0;
}

static int settle_options(struct arena *a)
{
	TRY(open_log());
	if (!is_either(rootless_mode, "true", "false") && strcmp(rootless_mode, "auto") != 0)
		return error_set(-EINVAL, "--rootless: expected true, false or auto");
	if (options.platform && !is_either(options.platform, "trap", "ptrace"))
		return error_set(-EINVAL, "--platform: expected trap or ptrace");
	options.rootless = strcmp(rootless_mode, "auto") ? !strcmp(rootless_mode, "true")
							 : !caller_is_host_root(a);
	return options.root && *options.root ? 0 : caller_state_root(a, &options.root);
}

/* Engines read the log if they named one, and standard error if not. */
static int report_failure(const struct command *command)
{
	bool plain = !command || command->standalone;

	if (log_current().fd != STDERR_FILENO || !plain)
		log_error("%s", error_message());
	if (log_current().fd != STDERR_FILENO || plain)
		(void)fprintf(stderr, "%s%s\n", plain ? "redoubt: " : "", error_message());
	return command && command->failure_status ? command->failure_status : EXIT_FAILURE;
}

static int invoke(struct arena *a, const struct command *command, string_list words,
		  const struct command *const *commands)
{
	struct invocation call = { a, &options, .commands = commands,
				   .global_flags = global_flags };

	TRY(settle_options(a));
	if (TRY(flags_parse(a, command->flags, command->flags_first, words, &call.args)))
		return print_command_help(command);
	if (call.args.count < command->min_args || call.args.count > command->max_args)
		return error_set(-EINVAL, "usage: redoubt %s %s", command->name, command->usage);
	return command->run(&call);
}

static const struct command *find_command(const struct command *const *commands, const char *name)
{
	while (*commands && strcmp((*commands)->name, name) != 0)
		commands++;
	return *commands;
}

static int dispatch(struct arena *a, string_list words, const struct command *const *commands,
		    const struct command **chosen)
{
	string_list rest = { 0 };
	bool help = TRY(flags_parse(a, global_flags, true, words, &rest));

	if (show_version)
		return printf("redoubt version " VERSION "\nspec: " OCI_VERSION "\n") < 0;
	if (help || !rest.count || !strcmp(rest.at[0], "help")) {
		const struct command *topic =
			rest.count ? find_command(commands, rest.at[rest.count - 1]) : NULL;

		return topic ? print_command_help(topic) : print_help(commands);
	}
	*chosen = find_command(commands, rest.at[0]);
	if (*chosen)
		return invoke(a, *chosen, (string_list){ rest.at + 1, rest.count - 1 }, commands);
	TRY(open_log());
	return error_set(-EINVAL, "unknown command \"%s\"; see redoubt --help", rest.at[0]);
}

/* Or else one of our own descriptors would be taken for the guest's. */
static void fill_closed_stdio(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0)
			BUG_ON(open("/dev/null", O_RDWR) != fd);
	}
}

int cli_main(int argc, char **argv, const struct command *const *commands)
{
	SCOPED(arena) struct arena arena = { 0 };
	string_list words = { (const char **)argv + 1, (size_t)MAX(argc - 1, 0) };
	const struct command *command = NULL;

	fill_closed_stdio();
	/* If our caller ignores it, our children's statuses would be lost. */
	(void)signal(SIGCHLD, SIG_DFL);
	int status = dispatch(&arena, words, commands, &command);

	if (status == 0 && (fflush(stdout) != 0 || ferror(stdout)))
		status = error_system(-(errno ?: EIO), "write to standard output");
	return status < 0 ? report_failure(command) : status;
}
