/* What execve puts on record: the program, and the code that an interpreter is handed. */
#include <sys/mman.h>

#include "sentry/kernel/audit.h"
#include "sentry/kernel/exec_private.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/vfs.h"

/* A version may follow each, as in python3.11. */
static const char *const interpreters[] = {
	"ash",       "awk",   "bash",  "bun",    "busybox", "csh",    "dash",  "deno", "erl",
	"escript",   "fish",  "gawk",  "gmake",  "guile",   "java",   "julia", "ksh",  "ld-linux-x",
	"ld-musl-x", "ld.so", "lua",   "luajit", "make",    "mawk",   "mksh",  "nawk", "node",
	"nodejs",    "perl",  "php",   "pwsh",   "pypy",    "python", "qjs",   "R",    "Rscript",
	"ruby",      "sh",    "tclsh", "tcsh",   "zsh",
};

static const char *const names_of_stdin[] = { "-", "-i", "-s", "/dev/stdin", "/dev/fd/0" };

#define FOR_EACH_ARGUMENT(arg, argv)                                                               \
	for (const char *arg = (argv)->bytes;                                                      \
	     (arg += strlen(arg) + 1) < (argv)->bytes + (argv)->len;)

static bool names_interpreter(const char *path)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	size_t len = strcspn(name, "0123456789");

	for (size_t i = 0; i < ARRAY_SIZE(interpreters); i++) {
		if (strlen(interpreters[i]) == len && !strncmp(name, interpreters[i], len))
			return true;
	}
	return false;
}

/* From the container's root, whatever the task has made its own. */
static const char *describe(const struct path *path, char *buffer)
{
	return path_to_string(path, &(struct path){ 0 }, buffer, PATH_MAX) < 0 ? path->dentry->name
									       : buffer;
}

/* The recorder reads the same host file that a mapping would. */
static int tell_of_file(struct audit_event *event, struct file *f)
{
	const struct map_request request = { .length = f->inode->attr.size, .prot = PROT_READ };
	SCOPED(heap) char *path = heap_buffer(PATH_MAX);
	struct map_grant grant;

	if (!path)
		return -ENOMEM;
	TRY(f->mappable.ops->grant(&f->mappable, &request, &grant));
	event->path = describe(&f->path, path);
	return audit_tell(event, grant.fd);
}

int exec_audit_program(const struct exec *e, bool outermost)
{
	if (!audit_wants(AUDIT_ACTIONS))
		return 0;
	SCOPED(heap) char *cwd = heap_buffer(PATH_MAX);

	if (!cwd)
		return -ENOMEM;
	struct audit_event event = {
		AUDIT_EXEC,
		.cwd = describe(&e->task->fs->cwd, cwd),
		.detail = outermost ? NULL : "interpreter of the script",
		.args = reader_of(e->args.argv.bytes, e->args.argv.len),
	};

	return tell_of_file(&event, e->program.file);
}

static int offer_file(struct file *f)
{
	return f->readable && file_has_storage(f)
		       ? tell_of_file(&(struct audit_event){ AUDIT_SCRIPT }, f)
		       : 0;
}

static bool is_stream(const struct inode *inode)
{
	return S_ISFIFO(inode->attr.mode) || S_ISSOCK(inode->attr.mode);
}

/* Returns whether the name is a file's. One that we may not open, the interpreter may not either.
 */
static int offer_name(const struct exec *e, const char *name)
{
	const struct task *t = e->task;
	SCOPED(path) struct path path = { 0 };
	SCOPED(file) struct file *f = NULL;

	if (strnlen(name, PATH_MAX) == PATH_MAX ||
	    vfs_lookup(PATHNAME(t->cred, t->fs, name), LOOKUP_FOLLOW, &path) < 0)
		return false;
	if (is_stream(path_inode(&path)))
		audit_tap(path_inode(&path), TAP_FOR_INTERPRETER);
	else if (!inode_is_regular(path_inode(&path)))
		return false;
	else if (vfs_open_path(&path, t->cred, O_RDONLY | O_NONBLOCK, &f) == 0)
		TRY(offer_file(f));
	return true;
}

/* Options may name code too. What follows a script that no option led to is data. */
static int offer_arguments(const struct exec *e)
{
	bool after_option = false;

	FOR_EACH_ARGUMENT(arg, &e->args.argv)
	{
		const char *value = *arg == '-' ? strchr(arg, '=') : NULL;

		if (value)
			TRY(offer_name(e, value + 1));
		else if (*arg != '-' && TRY(offer_name(e, arg)) && !after_option)
			break;
		after_option = *arg == '-';
	}
	return 0;
}

static bool takes_code_from_stdin(const struct strings *argv)
{
	bool has_operand = false;

	FOR_EACH_ARGUMENT(arg, argv)
	{
		for (size_t i = 0; i < ARRAY_SIZE(names_of_stdin); i++) {
			if (!strcmp(arg, names_of_stdin[i]))
				return true;
		}
		has_operand |= *arg != '-' && !names_interpreter(arg);
	}
	return !has_operand;
}

static int offer_stdin(const struct exec *e)
{
	SCOPED(file) struct file *f = NULL;

	if (fd_lookup_any(e->task->files, 0, &f) < 0)
		return 0;
	if (is_stream(f->inode))
		audit_tap(f->inode, TAP_FOR_INTERPRETER);
	return offer_file(f);
}

int exec_audit_code(const struct exec *e)
{
	if (!audit_wants(AUDIT_CODE))
		return 0;
	if (e->interpreter.file)
		TRY(offer_file(e->interpreter.file));
	if (!names_interpreter(e->program.file->path.dentry->name) &&
	    !names_interpreter(e->args.argv.bytes))
		return 0;
	TRY(offer_arguments(e));
	return takes_code_from_stdin(&e->args.argv) ? offer_stdin(e) : 0;
}
