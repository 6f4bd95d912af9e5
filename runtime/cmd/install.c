#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/fd.h"
#include "lib/json_edit.h"
#include "lib/log.h"
#include "runtime/cmd/setup.h"
#include "runtime/files.h"

#define DOCKER_CONFIG "/etc/docker/daemon.json"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static const char *config_path = DOCKER_CONFIG;

static const struct flag flags[] = {
	{ "config", 0, FLAG_TEXT, &config_path, "FILE", "the file to change (" DOCKER_CONFIG ")" },
	{ 0 },
};

struct config_file {
	const char *path; /* a link's target, so that the link stays */
	char *text;
	struct stat status;
};

static int load(struct arena *a, struct config_file *file)
{
	if (lstat(file->path, &file->status) < 0 && errno == ENOENT) {
		file->status = (struct stat){ .st_mode = 0644, .st_uid = -1, .st_gid = -1 };
		mkdir(path_clean(a, file->path, ".."), 0755);
		return 0;
	}
	TRY_AS(path_resolve(a, file->path, &file->path), "open");
	SCOPED(fd) int fd = TRY_LIBC(open(file->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), "open");

	TRY_LIBC(fstat(fd, &file->status), "stat");
	if (!S_ISREG(file->status.st_mode))
		return error_set(-EINVAL, "not a regular file");
	ssize_t len = TRY_AS(arena_read(a, fd, JSON_SIZE_MAX, &file->text), "read");

	if (strlen(file->text) != (size_t)len)
		return error_set(-EINVAL, "it has a NUL byte; save it as UTF-8");
	return 0;
}

static int fill(int fd, const struct stat *like, const char *text)
{
	TRY_AS(write_all(fd, text, strlen(text)), "write");
	TRY_LIBC(fchown(fd, like->st_uid, like->st_gid), "keep its owner");
	TRY_LIBC(fchmod(fd, like->st_mode & ALLPERMS), "keep its mode");
	return TRY_LIBC(fsync(fd), "write");
}

/* After a crash at any point the file is either the old or the new. */
static int replace(struct arena *a, const struct config_file *file, const char *text)
{
	const char *draft = arena_printf(a, "%s.%d", file->path, getpid());
	SCOPED(fd)
	int fd = TRY_LIBC(open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), "write");
	int result = fill(fd, &file->status, text);

	if (result == 0 && rename(draft, file->path) < 0)
		result = error_system(-errno, "replace");
	if (result < 0)
		unlink(draft);
	return result;
}

/* Returns whether the file had to change. */
static int register_with_docker(struct arena *a, const char *program)
{
	static const char *const keys[] = { "runtimes", "redoubt", "path", NULL };
	char here[PATH_MAX] = "/";

	if (*config_path != '/' && !getcwd(here, sizeof(here)))
		return error_system(-errno, "find the working directory");
	struct config_file file = { path_clean(a, here, config_path), "" };

	TRY(load(a, &file));
	int mark = strncmp(file.text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK))
			   ? 0
			   : (int)strlen(BYTE_ORDER_MARK);
	const char *old = file.text + mark, *new;

	TRY(json_set_string(a, old[strspn(old, " \t\r\n")] ? old : "{}\n", keys, program, &new));
	if (!strcmp(old, new))
		return false;
	TRY(replace(a, &file, arena_printf(a, "%.*s%s", mark, file.text, new)));
	return true;
}

/* In a sticky directory nobody can replace what is another's. */
static bool others_can_change(const char *path)
{
	struct stat st;

	if (stat(path, &st) < 0)
		return false;
	bool sticky = S_ISDIR(st.st_mode) && (st.st_mode & S_ISVTX);

	return st.st_uid != 0 || (!sticky && (st.st_mode & (S_IWOTH | (st.st_gid ? S_IWGRP : 0))));
}

static void warn_if_exposed(struct arena *a, const char *program)
{
	const char *path = program;

	while (path[1] && !others_can_change(path))
		path = path_clean(a, path, "..");
	if (path[1] && geteuid() == 0)
		log_warning("Docker runs %s as root, but others can change %s; use `make install`",
			    program, path);
}

static int run(const struct invocation *call)
{
	const char *program;

	if (strcmp(call->args.at[0], "docker") != 0)
		return error_set(-EINVAL, "install: expected docker, found \"%s\"",
				 call->args.at[0]);
	TRY_AS(path_resolve(call->arena, "/proc/self/exe", &program), "find this program");
	if (TRY_IN(register_with_docker(call->arena, program), "%s", config_path))
		printf("%s now names %s as the runtime redoubt.\n"
		       "Next: systemctl reload docker; docker run --runtime=redoubt IMAGE\n",
		       config_path, program);
	else
		printf("%s already names %s as the runtime redoubt.\n", config_path, program);
	warn_if_exposed(call->arena, program);
	return 0;
}

const struct command install_command = {
	"install",
	"[--config FILE] docker",
	"register this program as a runtime of Docker",
	flags,
	1,
	1,
	.standalone = true,
	.run = run,
};
