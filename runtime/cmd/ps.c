/* The host processes that hold a container's: the Sentry's children, but for the spare ones. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/fd.h"
#include "runtime/cmd/engine.h"
#include "runtime/container/pod.h"
#include "runtime/files.h"

enum {
	TABLE_SIZE_MAX = 256 << 20,
	EXIT_NOT_RUN = 127,
};

static const char *format = "table";

static const struct flag flags[] = {
	{ "format", 'f', FLAG_TEXT, &format, "table|json", "how to print them" },
	{ 0 },
};

static pid_t pid_from(const char *text)
{
	return (pid_t)strtol(text, NULL, 10);
}

static bool is_living_child(struct arena *a, pid_t pid, pid_t parent)
{
	char *text;

	if (read_text(a, AT_FDCWD, arena_printf(a, "/proc/%d/stat", pid), &text) < 0)
		return false;
	string_list fields = arena_split(a, strrchr(text, ')') ?: "", ' ');

	return fields.count > 2 && *fields.at[1] != 'Z' && pid_from(fields.at[2]) == parent;
}

/* A stub is given its title with its first program. */
static bool is_spare(struct arena *a, pid_t pid)
{
	SCOPED(fd) int fd = open(arena_printf(a, "/proc/%d/cmdline", pid), O_RDONLY | O_CLOEXEC);
	char first;

	return fd < 0 || (read(fd, &first, 1) == 1 && !first);
}

static int collect(struct arena *a, pid_t sentry, pid_list *ret)
{
	DIR *proc = opendir("/proc");

	if (!proc)
		return error_system(-errno, "read /proc");
	for (const struct dirent *entry; (entry = readdir(proc));) {
		SCOPED(arena) struct arena scratch = { 0 };
		pid_t pid = pid_from(entry->d_name);

		if (pid && is_living_child(&scratch, pid, sentry) && !is_spare(&scratch, pid))
			ARENA_APPEND(a, *ret, pid);
	}
	closedir(proc);
	return 0;
}

/* The containers of a pod have one Sentry, and are told apart by their cgroups. */
static int collect_in_pod(struct arena *a, const struct found *found, pid_list *ret)
{
	pid_list stubs = { 0 };

	TRY(pod_stubs(a, (pid_t)found->record.pod.sentry.pid ?: found->sentry.pid, &found->cgroup,
		      &stubs));
	FOR_EACH(pid, stubs) {
		if (!is_spare(a, *pid))
			ARENA_APPEND(a, *ret, *pid);
	}
	return 0;
}

static int print_json(const pid_list *pids)
{
	printf("[");
	FOR_EACH(pid, *pids)
		printf("%s%d", pid == pids->at ? "" : ",", *pid);
	printf("]\n");
	return 0;
}

static int run_host_ps(struct arena *a, string_list options, char **ret)
{
	SCOPED(fd) int output = TRY_AS(memory_file("", 0), "make a memory file");
	string_list argv = arena_split(a, options.count ? "ps" : "ps -ef", ' ');
	struct child child;

	FOR_EACH(option, options)
		ARENA_APPEND(a, argv, *option);
	if (!TRY(child_fork(0, NULL, &child))) {
		dup2(output, STDOUT_FILENO);
		execvp(argv.at[0], (char *const *)argv.at);
		_exit(EXIT_NOT_RUN);
	}
	child_exits_within(&child, -1);
	int status = control_exit_status(child_release(&child));

	if (status)
		return error_set(-EIO, "ps: exit status %d", status);
	TRY_LIBC(lseek(output, 0, SEEK_SET), "lseek");
	return (int)TRY_AS(arena_read(a, output, TABLE_SIZE_MAX, ret), "read the output of ps");
}

static int find_pid_column(struct arena *a, const char *heading)
{
	string_list names = arena_split(a, heading, ' ');

	FOR_EACH(name, names) {
		if (!strcmp(*name, "PID"))
			return (int)(name - names.at);
	}
	return error_set(-EINVAL, "couldn't find PID field in ps output");
}

static bool is_listed(const pid_list *pids, pid_t wanted)
{
	FOR_EACH(pid, *pids) {
		if (*pid == wanted)
			return true;
	}
	return false;
}

static int print_table(struct arena *a, const pid_list *pids, string_list options)
{
	char *rest;

	TRY(run_host_ps(a, options, &rest));
	const char *heading = strsep(&rest, "\n");
	size_t column = (size_t)TRY(find_pid_column(a, heading));

	printf("%s\n", heading);
	for (const char *line; (line = strsep(&rest, "\n"));) {
		string_list cells = arena_split(a, line, ' ');

		if (cells.count > column && is_listed(pids, pid_from(cells.at[column])))
			printf("%s\n", line);
	}
	return 0;
}

static int run_ps(const struct invocation *call)
{
	string_list options = { call->args.at + 1, call->args.count - 1 };
	SCOPED(found) struct found found = { 0 };
	pid_list pids = { 0 };

	TRY(record_find(call->arena, call->options->root, call->args.at[0], &found));
	if (found.status != OCI_STOPPED)
		TRY(found.record.pod.id ? collect_in_pod(call->arena, &found, &pids)
					: collect(call->arena, found.sentry.pid, &pids));
	if (!strcmp(format, "json"))
		return print_json(&pids);
	if (!strcmp(format, "table"))
		return print_table(call->arena, &pids, options);
	return error_set(-EINVAL, "invalid format option: %s", format);
}

const struct command ps_command = {
	"ps",
	"[FLAGS] ID [OPTIONS OF PS]",
	"list a container's processes, by their host pids",
	flags,
	1,
	SIZE_MAX,
	.flags_first = true,
	.run = run_ps,
};
