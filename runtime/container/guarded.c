#include "runtime/container/guarded.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "lib/log.h"
#include "runtime/files.h"

enum {
	/* An earlier guest may have made them, and each costs mounts. */
	NESTED_DIRS_MAX = 256,
	/* An earlier guest may have taken our permission to look, and the next can give it back. */
	UNKNOWN_TYPE = S_IFMT,
};

struct guard {
	struct arena *arena;
	struct sandbox_request *request;
	const struct oci_mount *writable;
	size_t count;
	string_list nested; /* host folders that may hold further git directories */
	bool warned;
};

/* 0 if there is none. */
static mode_t type_of(struct guard *g, const char *dir, const char *name)
{
	struct stat st;

	if (lstat(path_clean(g->arena, dir, name), &st) == 0)
		return st.st_mode & S_IFMT;
	return errno == ENOENT || errno == ENOTDIR ? 0 : UNKNOWN_TYPE;
}

static void add_once(struct arena *a, string_list *paths, const char *path)
{
	FOR_EACH(known, *paths) {
		if (!strcmp(*known, path))
			return;
	}
	ARENA_APPEND(a, *paths, path);
}

/*
 * Lists a host path wherever the guest could write it, so that a link there leads to nothing
 * hidden. The folders above it are pinned too, or the guest could put others in their place.
 */
static void protect(struct guard *g, const char *path, string_list *list)
{
	struct arena *a = g->arena;

	for (const struct oci_mount *m = g->writable; m < g->writable + g->count; m++) {
		if (!path_within(path, m->source))
			continue;
		const char *seen = path_rebase(a, path, m->source, m->destination);

		if (!oci_has_mount_at(&g->request->config, seen))
			add_once(a, list, seen);
		for (; strcmp(seen, m->destination) != 0; seen = path_clean(a, seen, ".."))
			add_once(a, &g->request->pinned_paths, seen);
	}
}

static void make_read_only(struct guard *g, const char *dir, const char *name)
{
	protect(g, path_clean(g->arena, dir, name), &g->request->config.platform.readonly_paths);
}

/* False if there are too many, or it cannot be seen. */
static bool look_later_in(struct guard *g, const char *dir, const char *name)
{
	mode_t type = type_of(g, dir, name);

	if (type != S_IFDIR)
		return type != UNKNOWN_TYPE;
	if (g->nested.count == NESTED_DIRS_MAX)
		return false;
	ARENA_APPEND(g->arena, g->nested, path_clean(g->arena, dir, name));
	return true;
}

static void close_unsearched(struct guard *g, const char *dir, const char *name)
{
	if (!g->warned)
		log_warning("--rw: git's submodules and work trees have more than %d folders, or "
			    "one that cannot be read, so those that are not searched are read-only",
			    NESTED_DIRS_MAX);
	g->warned = true;
	make_read_only(g, dir, name);
}

/* `commondir` names another directory to take hooks and config from. */
static void protect_git_dir(struct guard *g, const char *dir)
{
	static const char *const settings[] = { "hooks", "config", "config.worktree", "commondir" };
	static const char *const nests[] = { "modules", "worktrees" };

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		make_read_only(g, dir, settings[i]);
	for (size_t i = 0; i < ARRAY_SIZE(nests); i++) {
		if (!look_later_in(g, dir, nests[i]))
			close_unsearched(g, dir, nests[i]);
	}
}

static bool may_have_config(struct guard *g, const char *dir)
{
	mode_t type = type_of(g, dir, "config");

	return type && type != S_IFDIR;
}

/* None of git's own folders has a config, but a submodule may have the name of one. */
static bool is_gits_own(struct guard *g, const char *dir, const char *name)
{
	static const char *const names[] = { "branches", "hooks",   "info",     "lfs",
					     "logs",     "modules", "objects",  "refs",
					     "rr-cache", "svn",     "worktrees" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strcmp(name, names[i]))
			return !may_have_config(g, path_clean(g->arena, dir, name));
	}
	return false;
}

static bool look_later_in_each(struct guard *g, const char *path, bool is_git_dir)
{
	DIR *dir = opendir(path);
	bool fits = dir;

	for (const struct dirent *entry; fits && (entry = readdir(dir));) {
		const char *name = entry->d_name;

		if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
		    !(is_git_dir && is_gits_own(g, path, name)))
			fits = look_later_in(g, path, name);
	}
	if (dir)
		closedir(dir);
	return fits;
}

/*
 * A submodule's name may have slashes, so its git directory can be at any depth. It can also lie
 * below what seems to be another, since an earlier guest may have planted a HEAD on the way.
 */
static void protect_nested(struct guard *g, const char *path)
{
	bool is_git_dir = type_of(g, path, "HEAD") == S_IFREG ||
			  type_of(g, path, "config") == S_IFREG ||
			  type_of(g, path, "commondir") == S_IFREG;

	if (is_git_dir)
		protect_git_dir(g, path);
	if (!look_later_in_each(g, path, is_git_dir))
		close_unsearched(g, path, ".");
}

static void protect_repository(struct guard *g, const char *top)
{
	mode_t dot_git = type_of(g, top, ".git");
	bool bare =
		type_of(g, top, "objects") && type_of(g, top, "refs") && type_of(g, top, "config");

	if (bare || !strcmp(strrchr(top, '/'), "/.git"))
		protect_git_dir(g, top);
	if (dot_git == S_IFDIR)
		protect_git_dir(g, path_clean(g->arena, top, ".git"));
	else if (dot_git) /* A file or a link says where the repository is. */
		make_read_only(g, top, ".git");
}

/* A record names hooks to run. The folder is made now, since a later one could not be hidden. */
static void hide_records(struct guard *g)
{
	const char *root = g->request->options->root;

	mkdir(root, 0700);
	if (path_resolve(g->arena, root, &root) == 0)
		protect(g, root, &g->request->config.platform.masked_paths);
}

/* Or the guest would choose the rules of the next run. */
static void protect_policies(struct guard *g)
{
	const char *path;

	FOR_EACH(policy, g->request->policies) {
		if (path_resolve(g->arena, policy->origin, &path) == 0)
			protect(g, path, &g->request->config.platform.readonly_paths);
	}
}

void guarded_add(struct arena *a, struct sandbox_request *request, const struct oci_mount *writable,
		 size_t count)
{
	struct guard g = { a, request, writable, count };

	for (size_t i = 0; i < count; i++)
		protect_repository(&g, writable[i].source);
	for (size_t i = 0; i < g.nested.count; i++)
		protect_nested(&g, g.nested.at[i]);
	protect_policies(&g);
	if (count)
		hide_records(&g);
}
