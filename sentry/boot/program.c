#include "sentry/boot/program.h"

#include <unistd.h>

#include "lib/fd.h"
#include "lib/passwd.h"
#include "sentry/boot/paths.h"
#include "sentry/fs/host.h"
#include "sentry/kernel/exec.h"
#include "sentry/kernel/seccomp.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/fdtable.h"

/* What the new task's thread needs; it outlives the launch only for `exited`. */
struct start {
	const char *path;
	char *const *argv, *const *envp;
	struct seccomp *profile;
	struct tty *console; /* may be NULL */
	void (*exited)(void *argument, int status);
	void *argument;
	bool tried;
};

static int make_cred(const struct control_process *process, struct cred **ret)
{
	const struct control_identity *id = &process->identity;
	SCOPED(cred) struct cred *cred = cred_copy(cred_root());

	if (!cred)
		return -ENOMEM;
	cred->uid = cred->euid = cred->suid = cred->fsuid = id->uid;
	cred->gid = cred->egid = cred->sgid = cred->fsgid = id->gid;
	cred->cap_bounding = id->bounding & CAP_FULL_SET;
	cred->cap_permitted = id->permitted & CAP_FULL_SET;
	cred->cap_effective = id->effective & cred->cap_permitted;
	cred->cap_inheritable = id->inheritable & cred->cap_bounding;
	cred->cap_ambient = id->ambient & cred->cap_permitted & cred->cap_inheritable;
	TRY(cred_set_groups(cred, process->groups.at, process->groups.count));
	*ret = MOVE(cred);
	return 0;
}

static int open_console(struct program *program, const struct fs_context *fs,
			const struct cred *owner, struct file **ret)
{
	SCOPED(path) struct path ptmx = { 0 };

	TRY(program->request->fd_count > 1 ? 0 : -EBADF);
	TRY(vfs_lookup(AS_ROOT(fs, "/dev/pts/ptmx"), LOOKUP_FOLLOW, &ptmx));
	TRY(console_create(fd_move(&program->request->fds[1]), &ptmx, owner, program->console));
	return file_open(console_node(*program->console), O_RDWR | O_NOCTTY, cred_root(), ret);
}

static int add_console(struct program *program, const struct fs_context *fs,
		       const struct cred *owner, struct fdtable *files)
{
	SCOPED(file) struct file *file = NULL;
	SCOPED(path) struct path alias = { 0 };

	TRY(open_console(program, fs, owner, &file));
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		TRY(fd_add(files, file, false, FD_MAX));
	/* The container's console is its init's. */
	if (program->container->task_count)
		return 0;
	console_make_containers(*program->console);
	TRY(vfs_lookup(AS_ROOT(fs, CONSOLE_PATH), LOOKUP_FOLLOW, &alias));
	return mount_bind(&file->path, &alias, false, 0);
}

static int add_files(const struct program *program, size_t first, const struct cred *owner,
		     struct fdtable *files)
{
	struct request *request = program->request;

	for (size_t i = 1 + first; i < request->fd_count; i++) {
		SCOPED(file) struct file *file = NULL;
		int number = program->container->task_count ? HOST_FILE_OF_EXEC : (int)i - 1;

		TRY(host_file_create(fd_move(&request->fds[i]), number, owner->uid, owner->gid,
				     &file));
		TRY(fd_add(files, file, false, FD_MAX));
	}
	return 0;
}

static void tap_stdin(struct fdtable *files)
{
	SCOPED(file) struct file *file = NULL;

	if (fd_lookup_any(files, STDIN_FILENO, &file) == 0)
		audit_tap(file->inode, TAP_FROM_CALLER);
}

static int enter_cwd(struct fs_context *fs, const char *cwd)
{
	SCOPED(path) struct path dir = { 0 };

	TRY_AS(vfs_lookup(AS_ROOT(fs, cwd), LOOKUP_FOLLOW | LOOKUP_DIRECTORY, &dir),
	       "chdir to cwd (\"%s\") failed", cwd);
	fs_context_set_cwd(fs, &dir);
	return 0;
}

/* The last of equal names counts. */
static const char *env_value(const string_list *env, const char *prefix)
{
	const char *value = "";

	FOR_EACH(entry, *env) {
		if (!strncmp(*entry, prefix, strlen(prefix)))
			value = *entry + strlen(prefix);
	}
	return value;
}

static int read_passwd(const struct fs_context *fs, char **ret)
{
	SCOPED(path) struct path path = { 0 };
	SCOPED(file) struct file *file = NULL;

	TRY(vfs_lookup(AS_ROOT(fs, "/etc/passwd"), LOOKUP_FOLLOW, &path));
	if (!inode_is_regular(path_inode(&path)))
		return -EINVAL;
	TRY(file_open(&path, O_RDONLY | O_NONBLOCK, cred_root(), &file));
	size_t size = (size_t)MIN(file->inode->attr.size, PASSWD_SIZE_MAX);

	*ret = heap_alloc(size + 1);
	return *ret ? (int)file_pread(file, *ret, size, 0) : -ENOMEM;
}

static void write_home(struct writer *w, const struct fs_context *fs, uid_t uid)
{
	SCOPED(heap) char *text = NULL;
	struct passwd_entry entry;
	bool listed = read_passwd(fs, &text) >= 0 && passwd_find(text, uid, &entry);

	writer_printf(w, "HOME=%s", listed ? entry.home : "/");
}

/* One block: the list, and behind it the text of HOME if that had to be looked up. */
static const char **make_env(const struct control_process *process, const struct fs_context *fs)
{
	size_t slots = process->env.count + 2;
	const char **env = heap_alloc(slots * sizeof(*env) + PATH_MAX);
	bool homeless = !*env_value(&process->env, "HOME=");
	size_t count = 0;

	if (!env)
		return NULL;
	FOR_EACH(entry, process->env) {
		if (!homeless || strncmp(*entry, "HOME=", strlen("HOME=")) != 0)
			env[count++] = *entry;
	}
	if (homeless) {
		struct writer home = writer_of(env + slots, PATH_MAX);

		write_home(&home, fs, process->identity.uid);
		env[count] = writer_finish(&home);
	}
	return env;
}

static int check_executable(const struct launch_config *config, const char *name, bool *exists)
{
	SCOPED(path) struct path path = { 0 };

	TRY(vfs_lookup(PATHNAME(config->cred, config->fs, name), LOOKUP_FOLLOW, &path));
	*exists = true;
	return inode_is_regular(path_inode(&path)) ? vfs_access(&path, config->cred, MAY_EXEC)
						   : -EACCES;
}

static int search_path(const struct launch_config *config, const char *dirs, const char *name,
		       char *ret)
{
	for (const char *dir = dirs; *dirs; dir++) {
		int len = (int)strcspn(dir, ":");
		struct writer w = writer_of(ret, PATH_MAX);
		bool exists;

		writer_printf(&w, "%.*s%s%s", len, dir, len ? "/" : "", name);
		if (!writer_overflowed(&w) &&
		    check_executable(config, writer_finish(&w), &exists) == 0)
			return 0;
		dir += len;
		if (!*dir)
			break;
	}
	return error_set(-ENOENT, "executable file not found in $PATH");
}

/* The wording is runc's, from which engines choose between 126 and 127. */
static int find_program(const struct launch_config *config, const struct control_process *process,
			char *buffer, const char **ret)
{
	const char *name = process->program;
	bool exists = false;

	*ret = strchr(name, '/') ? name : buffer;
	if (*ret == buffer)
		return search_path(config, env_value(&process->env, "PATH="), name, buffer);
	int result = check_executable(config, name, &exists);

	return result < 0 ? error_system(result, "%s %s", exists ? "run" : "stat", name) : 0;
}

static int load(struct task *t, void *argument)
{
	struct start *start = argument;

	start->tried = true;
	TRY(exec_from_kernel(t, start->path, start->argv, start->envp));
	if (start->console)
		terminal_acquire(&start->console->control, t->process);
	if (start->profile)
		seccomp_attach(t, start->profile);
	return 0;
}

static void report_exit(void *argument, int status)
{
	SCOPED(heap) struct start *start = argument;

	start->exited(start->argument, status);
}

static int execute(struct program *program, struct launch_config *config, struct process **ret)
{
	const struct control_process *process = program->process;
	SCOPED(heap) const char **env = make_env(process, config->fs);
	SCOPED(heap) struct start *start = NEW(struct start);
	char buffer[PATH_MAX];

	TRY_AS(env && start ? 0 : -ENOMEM, "start the process");
	*start = (struct start){ NULL,
				 (char *const *)process->args.at,
				 (char *const *)env,
				 program->profile,
				 *program->console,
				 program->exited,
				 program->argument };
	program->blame = BLAME_PROGRAM;
	TRY_IN(find_program(config, process, buffer, &start->path), "exec: \"%s\"",
	       process->program);
	config->argument = start;
	int result = launch_create(program->container, config, ret);

	if (result == 0)
		start = NULL;
	else if (!start->tried || result == -EAGAIN || result == -ESRCH || result == -EIO)
		program->blame = BLAME_NONE;
	return result < 0 ? error_system(result, "exec %s", start->path) : 0;
}

int program_launch(struct program *program, struct process **ret)
{
	const struct control_process *process = program->process;
	SCOPED(cred) struct cred *cred = NULL;
	SCOPED(fdtable) struct fdtable *files = NULL;
	SCOPED(fs_context) struct fs_context *fs = NULL;

	TRY_AS(make_cred(process, &cred), "process.user");
	TRY_AS(boot_fs_context(program->container, process->identity.umask, &fs), "enter the root");
	TRY_AS(fdtable_create(&files), "make the descriptor table");
	if (process->terminal)
		TRY_AS(add_console(program, fs, cred, files),
		       "process.terminal: make one in /dev/pts");
	TRY_AS(add_files(program, process->terminal ? STDERR_FILENO + 1 : 0, cred, files),
	       "take over the standard streams");
	tap_stdin(files);
	program->blame = BLAME_CWD;
	TRY(program->restore ? 0 : enter_cwd(fs, process->cwd));
	program->blame = BLAME_NONE;
	struct launch_config config = { cred,
					files,
					fs,
					.no_new_privs = process->identity.no_new_privs,
					.oom_score_adj = process->identity.oom_score_adj,
					.load = load,
					.exited = report_exit };

	launch_default_rlimits(config.rlimits);
	FOR_EACH(limit, process->rlimits)
		config.rlimits[limit->resource] = (struct abi_rlimit){ limit->soft, limit->hard };
	if (!program->restore)
		return execute(program, &config, ret);
	config.exited = program->exited;
	config.argument = program->argument;
	return restore_container(program->restore, &config, ret);
}
