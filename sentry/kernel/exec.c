#include "sentry/kernel/exec.h"

#include <linux/personality.h>

#include "lib/log.h"
#include "sentry/kernel/exec_private.h"
#include "sentry/kernel/memory.h"
#include "sentry/kernel/ptrace.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/vfs.h"

/* The most that a program which gains privilege inherits as its stack limit. */
#define SECURE_STACK_LIMIT MIB(8)

enum {
	SCRIPT_DEPTH_MAX = 5
};

static void exec_drop(struct exec *e)
{
	exec_args_drop(&e->args);
	binary_drop(&e->program);
	binary_drop(&e->interpreter);
	cred_drop(&e->cred);
	if (e->context)
		context_destroy(e->context);
	mm_drop(&e->mm);
}

static int open_binary(struct binary *b, const struct pathname *name, unsigned lookup_flags)
{
	struct file *file;

	TRY(vfs_open_exec(name, lookup_flags, &file));
	return binary_open(b, file);
}

static int open_by_name(const struct task *t, struct binary *b, const char *name)
{
	return open_binary(b, PATHNAME(t->cred, t->fs, name), LOOKUP_FOLLOW);
}

static struct reader head_of(const struct binary *b)
{
	return reader_of(b->head, b->head_len);
}

/* Replaces a script by its interpreter, whose name is then the first argument. */
static int follow_script(struct exec *e, bool outermost)
{
	struct script script;

	TRY(script_parse(head_of(&e->program), &script));
	if (outermost) {
		exec_args_shift(&e->args);
		TRY(exec_args_prepend(&e->args, e->filename));
	}
	if (script.argument)
		TRY(exec_args_prepend(&e->args, script.argument));
	TRY(exec_args_prepend(&e->args, script.interpreter));
	return open_by_name(e->task, &e->program, script.interpreter);
}

static int open_interpreter(struct exec *e)
{
	SCOPED(heap) char *name = NULL;

	TRY(binary_interpreter(&e->program, &name));
	TRY(open_by_name(e->task, &e->interpreter, name));
	if (e->interpreter.head_len < sizeof(Elf64_Ehdr))
		return -EIO;

	int error = binary_parse(&e->interpreter);

	/* It goes among the libraries, whatever it asks for. */
	e->interpreter.elf.interpreter_size = 0;
	return error == -ENOEXEC ? -ELIBBAD : error;
}

static int find_program(struct exec *e)
{
	int depth = 0;

	if (!e->args.argv.count)
		TRY(exec_args_prepend(&e->args, ""));
	for (; script_recognised(head_of(&e->program)); depth++) {
		if (depth == SCRIPT_DEPTH_MAX)
			return -ELOOP;
		TRY(exec_audit_program(e, depth == 0));
		TRY(follow_script(e, depth == 0));
	}
	TRY(binary_parse(&e->program));
	TRY(exec_audit_program(e, depth == 0));
	return e->program.elf.interpreter_size ? open_interpreter(e) : 0;
}

static void get_executable(void *file)
{
	file_get(file);
}

static void put_executable(void *file)
{
	file_put(file);
}

void exec_set_file(struct mm *mm, struct file *file)
{
	mm_set_executable(mm, (struct mm_executable){ file, get_executable, put_executable });
}

struct file *exec_file_of(const struct mm *mm)
{
	return mm_executable(mm);
}

static bool is_readable(const struct exec *e, const struct binary *b)
{
	return !b->file || inode_mode_permission(b->file->inode, e->task->cred, MAY_READ) == 0;
}

/* A program or loader that cannot be read is shown only to a namespace that maps its owner. */
static unsigned user_ns_level(const struct exec *e, const struct binary *b)
{
	const struct user_ns *ns = e->cred->user_ns;

	if (is_readable(e, b))
		return ns->level;
	const struct attr *attr = &b->file->inode->attr;

	while (ns->parent && (id_map_inside(&ns->uid_map, attr->uid) == ID_INVALID ||
			      id_map_inside(&ns->gid_map, attr->gid) == ID_INVALID))
		ns = ns->parent;
	return ns->level;
}

static bool acts_as_itself(const struct cred *c)
{
	return c->euid == c->uid && c->fsuid == c->uid && c->egid == c->gid && c->fsgid == c->gid;
}

/* The old ids count too: the program inherits what was opened with them. */
static bool is_dumpable(const struct exec *e)
{
	const struct cred *old = e->task->cred;

	return acts_as_itself(old) && acts_as_itself(e->cred) &&
	       !(e->cred->cap_permitted & ~old->cap_permitted) && is_readable(e, &e->program) &&
	       is_readable(e, &e->interpreter);
}

/* A container that can run no program is ended, so that its engine can start it afresh. */
static int spawn_context(struct exec *e)
{
	struct container *c = e->task->container;
	int result = context_spawn(c->stock, &e->context);

	if (result != -ENOTRECOVERABLE)
		return result;
	log_error("container %s is ended: the host has killed the process that its programs start "
		  "from, perhaps for lack of memory",
		  c->id);
	container_signal_all(c, SIGKILL);
	return result;
}

static int build_space(struct exec *e)
{
	struct mm_caller caller = memory_caller(e->task);
	struct image image;

	TRY(spawn_context(e));
	space_set_title(context_space(e->context), e->args.argv.bytes, e->args.argv.len);
	TRY(mm_create(context_space(e->context), &e->mm));
	caller.mm = e->mm;
	caller.context = e->context;
	if (e->secure)
		caller.stack_limit = MIN(caller.stack_limit, SECURE_STACK_LIMIT);
	image_begin(&image, &caller, !(e->personality & ADDR_NO_RANDOMIZE));
	exec_set_file(e->mm, e->program.file);
	mm_program(e->mm)->dumpable = is_dumpable(e);
	mm_program(e->mm)->user_ns_level =
		MIN(user_ns_level(e, &e->program), user_ns_level(e, &e->interpreter));
	TRY(exec_load(e, &image));
	return exec_build_stack(e, &image);
}

static void commit(struct exec *e, const char *name)
{
	struct task *t = e->task;
	struct abi_rlimit *stack = &t->process->rlimits[RLIMIT_STACK];
	const char *slash = strrchr(name, '/');

	task_exec_commit(t, MOVE(e->context), MOVE(e->mm), MOVE(e->cred), slash ? slash + 1 : name);
	fdtable_close_on_exec(t->files);
	t->personality = e->personality;
	if (e->secure) {
		t->parent_death_signal = 0;
		stack->soft = MIN(stack->soft, SECURE_STACK_LIMIT);
	}
}

/* The program's file is open and the arguments are in. The task is named after `name`, if any. */
static int execute(struct exec *e, const char *name)
{
	SCOPED(task) struct task *leader = task_get(e->task->process->leader);

	TRY(find_program(e));
	TRY(exec_prepare_cred(e));
	TRY(exec_audit_code(e));
	TRY(build_space(e));
	TRY(task_exec_begin(e->task));
	/* A tracer may have attached while the program was being loaded. */
	if (e->gains_privilege && exec_is_unsafe(e->task))
		signal_force_fatal(e->task, SIGKILL);
	else
		commit(e, *name ? name : e->program.file->path.dentry->name);
	memory_confine_if_ruled(e->task);
	ptrace_executed(e->task, leader);
	return 0;
}

/* The name by which the new program can reach a file that was named from a descriptor. */
static int name_through_descriptor(int dirfd, const char *path, char **ret)
{
	size_t size = sizeof("/dev/fd/2147483647/") + strlen(path);
	char *name = heap_buffer(size);

	if (!name)
		return -ENOMEM;
	snprintf(name, size, "/dev/fd/%d%s%s", dirfd, *path ? "/" : "", path);
	*ret = name;
	return 0;
}

static int open_program(struct exec *e, const struct path *dir, const char *path, int flags)
{
	struct pathname name = { e->task->cred, e->task->fs, path, dir };

	exec_args_init(&e->args, task_rlimit(e->task, RLIMIT_STACK));
	return open_binary(&e->program, &name,
			   (flags & AT_SYMLINK_NOFOLLOW ? 0 : LOOKUP_FOLLOW) |
				   (flags & AT_EMPTY_PATH ? LOOKUP_EMPTY : 0));
}

int exec_from_guest(struct task *t, int dirfd, const char *path, gptr argv, gptr envp, int flags)
{
	SCOPED(exec) struct exec e = { .task = t, .filename = path };
	SCOPED(file) struct file *dir = NULL;
	SCOPED(heap) char *long_name = NULL;
	bool name_will_close = false;

	if (!*path && !(flags & AT_EMPTY_PATH))
		return -ENOENT;
	/* Programs ignore a failure of setuid(), so Linux makes this call fail in its place. */
	if (t->over_user_limit && task_user_over_limit(t, t->cred->uid))
		return -EAGAIN;
	t->over_user_limit = false;
	if (flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	if (dirfd != AT_FDCWD && *path != '/') {
		TRY(fd_lookup_any(t->files, dirfd, &dir));
		TRY(name_through_descriptor(dirfd, path, &long_name));
		e.filename = long_name;
		name_will_close = t->files->slots[dirfd].cloexec;
	}
	TRY(open_program(&e, dir ? &dir->path : NULL, path, flags));
	TRY(exec_args_from_guest(&e.args, t, argv, envp));
	if (name_will_close && script_recognised(head_of(&e.program)))
		return -ENOENT;
	return execute(&e, path);
}

int exec_from_kernel(struct task *t, const char *path, char *const *argv, char *const *envp)
{
	SCOPED(exec) struct exec e = { .task = t, .filename = path };

	TRY(open_program(&e, NULL, path, 0));
	TRY(exec_args_from_kernel(&e.args, argv, envp));
	return execute(&e, path);
}
