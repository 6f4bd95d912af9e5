/*
 * containerd-shim-redoubt-v1. containerd runs it with `start` to get the socket of a task service,
 * and with `delete` to clean up when that socket has closed. The service drives the runtime's
 * command line, as runc's shim does.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/error.h"
#include "lib/log.h"
#include "runtime/cmd/cli.h"
#include "runtime/files.h"
#include "runtime/shim/container.h"
#include "runtime/shim/daemon.h"
#include "runtime/shim/lock.h"
#include "runtime/shim/rootfs.h"
#include "runtime/shim/ttrpc.h"

#define NAME "containerd-shim-redoubt-v1"
#define FEATURES_TYPE "types.containerd.io/opencontainers/runtime-spec/1/features/Features"

enum {
	KILLED = 128 + SIGKILL
};

static bool want_info, want_version;

static const struct flag flags[] = {
	{ "namespace", 0, FLAG_TEXT, &shim_flags.namespace, "NAME", "containerd's namespace" },
	{ "id", 0, FLAG_TEXT, &shim_flags.id, "ID", "the container" },
	{ "address", 0, FLAG_TEXT, &shim_flags.address, "SOCKET", "containerd's address" },
	{ "bundle", 0, FLAG_TEXT, &shim_flags.bundle, "DIR", "the bundle (the working directory)" },
	{ "publish-binary", 0, FLAG_TEXT, NULL, "FILE", "unused: events go to $TTRPC_ADDRESS" },
	{ "debug", 0, FLAG_SWITCH, &shim_flags.debug, NULL, "log each call" },
	{ "info", 0, FLAG_SWITCH, &want_info, NULL, "describe the runtime to containerd" },
	{ "version", 'v', FLAG_SWITCH, &want_version, NULL, "print the runtime's version" },
	{ 0 },
};

static int print_help(void)
{
	printf("containerd runs this program for the runtime type io.containerd.redoubt.v1.\n\n"
	       "Usage: " NAME " [FLAGS] start|delete\n\nFlags:\n");
	flags_print(flags);
	return 0;
}

static int print_message(struct arena *a, const void *message)
{
	byte_string bytes = message_pack(a, message);

	return TRY_AS(write_all(STDOUT_FILENO, bytes.data, bytes.len), "write to standard output");
}

static int run_once(const struct command_line *command, char **output)
{
	TRY(reaper_start(containers_settle));
	shim_lock();
	int result = command_run(command, NULL, output);

	shim_unlock();
	return result;
}

static int ask_runtime(struct arena *a, const Any *given, const char *verb, char **output)
{
	struct options options;

	TRY(options_resolve(a, given, &options));
	struct command_line command = command_begin(a, &options, NULL, verb);

	return run_once(&command, output);
}

static int print_version(struct arena *a)
{
	char *text;

	TRY(ask_runtime(a, NULL, "--version", &text));
	return printf("%s", text) < 0;
}

static int print_info(struct arena *a)
{
	InfoReply reply = INFO_REPLY__INIT;
	Any features = ANY__INIT;
	char *text;
	ssize_t len =
		TRY_AS(arena_read(a, STDIN_FILENO, FRAME_BODY_MAX, &text), "read the options");
	Any *given =
		message_unpack(a, &any__descriptor, (byte_string){ (size_t)len, (uint8_t *)text });

	if (!given)
		return error_set(-EINVAL, "the options are malformed");
	TRY(ask_runtime(a, given, "features", &text));
	features.type_url = FEATURES_TYPE;
	features.value = (byte_string){ strlen(text), (uint8_t *)text };
	reply.name = "io.containerd.redoubt.v1";
	reply.options = len ? given : NULL;
	reply.features = &features;
	return print_message(a, &reply);
}

/* If no options were saved, no container was made. */
static int delete_container(struct arena *a)
{
	struct options options;
	int result = options_restore(a, shim_flags.bundle, &options);

	if (result < 0)
		return result == -ENOENT ? 0 : result;
	struct command_line command = command_begin(a, &options, shim_flags.bundle, "delete");

	COMMAND_ADD(&command, "--force", "--", shim_flags.id);
	return run_once(&command, NULL);
}

/* Each step is taken whatever became of the last, as nobody will try again. */
static int clean_up(struct arena *a)
{
	DeleteReply reply = DELETE_REPLY__INIT;
	int pid = pid_file_read(a, arena_printf(a, "%s/init.pid", shim_flags.bundle));

	if (delete_container(a) < 0)
		log_warning("%s", error_message());
	if (rootfs_unmount(a, shim_flags.bundle) < 0)
		log_warning("%s", error_message());
	daemon_sweep(a);
	Timestamp now = timestamp_now();

	reply.pid = (uint32_t)MAX(pid, 0);
	reply.exit_status = KILLED;
	reply.exited_at = &now;
	return print_message(a, &reply);
}

static int settle_flags(struct arena *a)
{
	const char *events = getenv("TTRPC_ADDRESS") ?: "";
	struct log_config log = log_current();

	if (!*shim_flags.namespace || !*shim_flags.id)
		return error_set(-EINVAL, "-namespace and -id are needed; see " NAME " -help");
	events += strncmp(events, "unix://", strlen("unix://")) ? 0 : strlen("unix://");
	shim_flags.events_socket =
		*events ? events : arena_printf(a, "%s.ttrpc", shim_flags.address);
	/* If the bundle has gone, there is nothing left to delete. */
	IGNORE(path_resolve(a, shim_flags.bundle, &shim_flags.bundle));
	log.level = shim_flags.debug ? LOG_LEVEL_DEBUG : log.level;
	log_configure(log);
	return 0;
}

static int dispatch(struct arena *a, string_list words)
{
	string_list args = { 0 };

	shim_flags = (struct shim_flags){ .namespace = "", .id = "", .bundle = ".", .address = "" };
	if (TRY(flags_parse(a, flags, true, words, &args)))
		return print_help();
	if (want_version)
		return print_version(a);
	if (want_info)
		return print_info(a);
	TRY(settle_flags(a));
	if (args.count == 1 && !strcmp(args.at[0], "start"))
		return daemon_start(a);
	if (args.count == 1 && !strcmp(args.at[0], "delete"))
		return clean_up(a);
	return error_set(-EINVAL, "expected start or delete; see " NAME " -help");
}

int main(int argc, char **argv)
{
	SCOPED(arena) struct arena arena = { 0 };
	int result = dispatch(&arena,
			      (string_list){ (const char **)argv + 1, (size_t)MAX(argc - 1, 0) });

	if (result < 0)
		(void)fprintf(stderr, NAME ": %s\n", error_message());
	return result != 0;
}
