#include "runtime/tree_copy.h"

#include <dirent.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include "lib/fd.h"
#include "lib/list.h"
#include "runtime/files.h"

#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

enum {
	DEPTH_MAX = 256 /* Each level holds two descriptors. */
};

/* A file that is being visited. */
struct visited {
	int dir;
	const char *name, *path; /* the path starts at the top's own name */
	struct stat st;
	DIR *contents; /* while it is walked */
	int twin;      /* its copy, if it is a folder that is being walked; or -1 */
};

struct walk {
	struct arena *arena;
	/* Returns whether to go into it. */
	int (*enter)(struct walk *w, struct visited *e);
	int (*leave)(struct walk *w, struct visited *e);
	const char *at;
	size_t depth;
	struct visited *stack;
};

struct copy {
	struct walk walk;
	int top_dir;
	const char *top_name;
	struct stat left_out;
	void *linked; /* a tsearch() tree of entries: the first name of each file that has more */
	char *names, *value; /* of extended attributes */
};

static void entry_close(const struct visited *e)
{
	if (e->contents)
		closedir(e->contents);
	fd_drop(&e->twin);
}

static int visit(struct walk *w, int dir, const char *name, const char *path)
{
	struct visited *e = &w->stack[w->depth];

	w->at = path;
	*e = (struct visited){ dir, name, path, .twin = -1 };
	TRY(errno_result(fstatat(dir, name, &e->st, AT_SYMLINK_NOFOLLOW)));
	if (S_ISDIR(e->st.st_mode) && w->depth == DEPTH_MAX)
		return -ENAMETOOLONG;
	if (!TRY(w->enter(w, e)))
		return w->leave(w, e);
	w->depth++;
	e->contents = fdopendir((int)TRY(errno_result(openat(dir, name, DIRECTORY_FLAGS))));
	return e->contents ? 0 : -errno;
}

static int step(struct walk *w)
{
	struct visited *e = &w->stack[w->depth - 1];

	errno = 0;
	const struct dirent *next = readdir(e->contents);

	if (!next) {
		TRY(-errno);
		entry_close(e);
		w->depth--;
		w->at = e->path;
		return w->leave(w, e);
	}
	if (!strcmp(next->d_name, ".") || !strcmp(next->d_name, ".."))
		return 0;
	const char *path = arena_printf(w->arena, "%s/%s", e->path, next->d_name);

	return visit(w, dirfd(e->contents), strrchr(path, '/') + 1, path);
}

static int walk(struct walk *w, int dir, const char *name, const char *path)
{
	w->stack = arena_array(w->arena, DEPTH_MAX + 1, sizeof(*w->stack));
	int result = visit(w, dir, name, path);

	while (result == 0 && w->depth)
		result = step(w);
	while (w->depth)
		entry_close(&w->stack[--w->depth]);
	return result;
}

static int twin_dir(const struct copy *c)
{
	return c->walk.depth ? c->walk.stack[c->walk.depth - 1].twin : c->top_dir;
}

static const char *twin_name(const struct copy *c, const struct visited *e)
{
	return c->walk.depth ? e->name : c->top_name;
}

static int compare_files(const void *one, const void *other)
{
	const struct stat *a = &((const struct visited *)one)->st;
	const struct stat *b = &((const struct visited *)other)->st;

	return COMPARE(a->st_dev, b->st_dev) ?: COMPARE(a->st_ino, b->st_ino);
}

/* Returns whether the file was copied already, under another name. */
static int link_to_earlier(struct copy *c, const struct visited *e)
{
	struct visited *kept = arena_array(c->walk.arena, 1, sizeof(*kept));

	*kept = *e;
	struct visited **first = tsearch(kept, &c->linked, compare_files);

	if (!first)
		return -ENOMEM;
	if (*first == kept)
		return false;
	TRY(errno_result(linkat(c->top_dir, (*first)->path, twin_dir(c), e->name, 0)));
	return true;
}

static int copy_regular(const struct copy *c, const struct visited *e)
{
	SCOPED(fd)
	int from = (int)TRY(errno_result(openat(
		e->dir, e->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)));
	SCOPED(fd)
	int to = (int)TRY(errno_result(openat(twin_dir(c), twin_name(c, e),
					      O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)));

	if (ioctl(to, FICLONE, from) == 0)
		return 0;
	TRY(errno_result(ftruncate(to, e->st.st_size)));
	return copy_sparse(from, to);
}

static int copy_symlink(const struct copy *c, const struct visited *e)
{
	char target[PATH_MAX] = "";

	TRY(errno_result(readlinkat(e->dir, e->name, target, sizeof(target) - 1)));
	return (int)errno_result(symlinkat(target, twin_dir(c), twin_name(c, e)));
}

/* What the host's kernel makes up is not worth having, and may have no end. */
static bool is_left_out(const struct copy *c, const struct visited *e)
{
	SCOPED(fd) int fd = openat(e->dir, e->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct statfs fs;

	return (e->st.st_dev == c->left_out.st_dev && e->st.st_ino == c->left_out.st_ino) ||
	       (fstatfs(fd, &fs) == 0 &&
		(fs.f_type == PROC_SUPER_MAGIC || fs.f_type == SYSFS_MAGIC));
}

static int copy_directory(const struct copy *c, struct visited *e)
{
	TRY(errno_result(mkdirat(twin_dir(c), twin_name(c, e), S_IRWXU)));
	if (is_left_out(c, e))
		return false;
	e->twin = (int)TRY(errno_result(openat(twin_dir(c), twin_name(c, e), DIRECTORY_FLAGS)));
	return true;
}

/* A guest cannot open a device of the host's, so a user who may not make one does without. */
static int copy_special(const struct copy *c, struct visited *e)
{
	int result = (int)errno_result(
		mknodat(twin_dir(c), twin_name(c, e), e->st.st_mode & S_IFMT, e->st.st_rdev));

	if (result != -EPERM)
		return result;
	e->st.st_mode = 0;
	return 0;
}

static int make_twin(struct walk *w, struct visited *e)
{
	struct copy *c = CONTAINER_OF(w, struct copy, walk);

	if (S_ISDIR(e->st.st_mode))
		return copy_directory(c, e);
	if (S_ISLNK(e->st.st_mode))
		return copy_symlink(c, e);
	if (!S_ISREG(e->st.st_mode))
		return copy_special(c, e);
	return e->st.st_nlink > 1 && TRY(link_to_earlier(c, e)) ? 0 : copy_regular(c, e);
}

static const char *path_through(struct arena *a, int dir, const char *name)
{
	return dir == AT_FDCWD ? name : arena_printf(a, "/proc/self/fd/%d/%s", dir, name);
}

/* Those that we may not read or set are left out. */
static void copy_xattrs(const struct copy *c, const struct visited *e)
{
	const char *from = path_through(c->walk.arena, e->dir, e->name);
	ssize_t total = llistxattr(from, c->names, XATTR_LIST_MAX);

	for (const char *name = c->names; name < c->names + MAX(total, 0);
	     name += strlen(name) + 1) {
		ssize_t len = lgetxattr(from, name, c->value, XATTR_SIZE_MAX);

		if (len >= 0)
			lsetxattr(path_through(c->walk.arena, twin_dir(c), twin_name(c, e)), name,
				  c->value, (size_t)len, 0);
	}
}

/* A file that we may not give away stays ours, and then must not run as us. */
static int finish_twin(struct walk *w, struct visited *e)
{
	const struct copy *c = CONTAINER_OF(w, struct copy, walk);
	const struct timespec times[] = { e->st.st_atim, e->st.st_mtim };
	const char *name = twin_name(c, e);
	mode_t mode = e->st.st_mode;

	if (!mode)
		return 0;
	if (fchownat(twin_dir(c), name, e->st.st_uid, e->st.st_gid, AT_SYMLINK_NOFOLLOW) < 0)
		mode &= ~(mode_t)(S_ISUID | S_ISGID);
	copy_xattrs(c, e);
	TRY(S_ISLNK(mode) ? 0 : errno_result(fchmodat(twin_dir(c), name, mode & ALLPERMS, 0)));
	return (int)errno_result(utimensat(twin_dir(c), name, times, AT_SYMLINK_NOFOLLOW));
}

static void leave_to_arena(void *entry)
{
}

int file_tree_copy(struct arena *a, const char *source, int dir, const char *name,
		   const char *left_out, const char **at)
{
	SCOPED(arena) struct arena scratch = { 0 };
	struct copy c = { { &scratch, make_twin, finish_twin, name }, dir, name };

	c.names = arena_array(&scratch, XATTR_LIST_MAX, 1);
	c.value = arena_array(&scratch, XATTR_SIZE_MAX, 1);
	int result = (int)errno_result(stat(left_out, &c.left_out))
			     ?: walk(&c.walk, AT_FDCWD, source, name);

	tdestroy(c.linked, leave_to_arena);
	*at = arena_printf(a, "%s%s", source, c.walk.at + strlen(name));
	return result;
}

struct removal {
	struct walk walk;
	bool hoisted;
};

static bool is_too_deep(const struct walk *w, const struct visited *e)
{
	return S_ISDIR(e->st.st_mode) && w->depth == DEPTH_MAX - 1;
}

static int open_up(struct walk *w, struct visited *e)
{
	if (S_ISDIR(e->st.st_mode) && (e->st.st_mode & S_IRWXU) != S_IRWXU)
		TRY(errno_result(fchmodat(e->dir, e->name, S_IRWXU, 0)));
	return S_ISDIR(e->st.st_mode) && !is_too_deep(w, e);
}

/* Moves it to the top, where this walk or the next finds it. */
static int hoist(struct removal *r, const struct visited *e)
{
	const char *name = arena_printf(r->walk.arena, "deep.%ju", (uintmax_t)e->st.st_ino);

	TRY(errno_result(renameat(e->dir, e->name, dirfd(r->walk.stack[0].contents), name)));
	r->hoisted = true;
	return 0;
}

static int take_away(struct walk *w, struct visited *e)
{
	if (is_too_deep(w, e))
		return hoist(CONTAINER_OF(w, struct removal, walk), e);
	return (int)errno_result(
		unlinkat(e->dir, e->name, S_ISDIR(e->st.st_mode) ? AT_REMOVEDIR : 0));
}

int file_tree_remove(int dir, const char *name)
{
	for (;;) {
		SCOPED(arena) struct arena scratch = { 0 };
		struct removal r = { { &scratch, open_up, take_away } };
		int result = walk(&r.walk, dir, name, name);

		if (result != -ENOTEMPTY || !r.hoisted)
			return result;
	}
}
