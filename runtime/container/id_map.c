#include "runtime/container/id_map.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/error.h"
#include "lib/fd.h"
#include "runtime/container/hooks.h"
#include "runtime/files.h"

enum {
	MAP_SIZE_MAX = 16 << 10
};

static const char *const kinds[] = { [ID_MAP_USERS] = "uid", [ID_MAP_GROUPS] = "gid" };

static const char *map_text(struct arena *a, const oci_id_mappings *mappings, char separator)
{
	const char *text = "";

	FOR_EACH(m, *mappings)
		text = arena_printf(a, "%s%u %u %u%c", text, m->container_id, m->host_id, m->size,
				    separator);
	return text;
}

/* Linux lets nobody map a group without root while groups can still be dropped. */
static int write_directly(struct arena *a, const char *process, enum id_map_kind kind,
			  const oci_id_mappings *mappings)
{
	const char *path = arena_printf(a, "/proc/%s/%s_map", process, kinds[kind]);

	if (kind == ID_MAP_GROUPS && geteuid() != 0)
		TRY_AS(write_setting(AT_FDCWD, arena_printf(a, "/proc/%s/setgroups", process),
				     "deny"),
		       "deny setgroups");
	return TRY_AS(write_setting(AT_FDCWD, path, map_text(a, mappings, '\n')), "write %s", path);
}

static int find_program(struct arena *a, const char *name, const char **ret)
{
	const char *search = arena_printf(a, "%s:" OCI_DEFAULT_PATH, getenv("PATH") ?: "");
	string_list dirs = arena_split(a, search, ':');

	FOR_EACH(dir, dirs) {
		*ret = arena_printf(a, "%s/%s", *dir, name);
		if (**dir == '/' && access(*ret, X_OK) == 0)
			return 0;
	}
	return error_set(-EPERM,
			 "to map ids other than the caller's own, install %s (Debian's uidmap)",
			 name);
}

static int write_through_program(struct arena *a, pid_t pid, enum id_map_kind kind,
				 const oci_id_mappings *mappings)
{
	const char *name = arena_printf(a, "new%smap", kinds[kind]);
	const char *words = arena_printf(a, "%s %d %s", name, pid, map_text(a, mappings, ' '));
	struct oci_hook program = { .args = arena_split(a, words, ' ') };

	TRY(find_program(a, name, &program.path));
	return TRY_IN(hooks_run_program(a, &program), "%s", name);
}

static int write_map(struct arena *a, pid_t pid, enum id_map_kind kind,
		     const oci_id_mappings *mappings)
{
	if (!mappings->count)
		return error_set(-EINVAL, "a new user namespace needs some");
	bool only_own = mappings->count == 1 && mappings->at->size == 1 &&
			mappings->at->host_id == (kind == ID_MAP_USERS ? geteuid() : getegid());

	if (geteuid() == 0 || only_own)
		return write_directly(a, arena_printf(a, "%d", pid), kind, mappings);
	return write_through_program(a, pid, kind, mappings);
}

int id_map_write(struct arena *a, pid_t pid, enum id_map_kind kind, const oci_id_mappings *mappings)
{
	return TRY_IN(write_map(a, pid, kind, mappings), "linux.%sMappings", kinds[kind]);
}

int id_map_write_own(struct arena *a, const oci_id_mappings *uids, const oci_id_mappings *gids)
{
	/* The users come last, since from then on we seem to be root. */
	TRY(write_directly(a, "self", ID_MAP_GROUPS, gids));
	return write_directly(a, "self", ID_MAP_USERS, uids);
}

int id_map_read(struct arena *a, pid_t pid, enum id_map_kind kind, const char **text,
		uint32_t *root)
{
	const char *path = arena_printf(a, "/proc/%d/%s_map", pid, kinds[kind]);
	SCOPED(fd) int fd = TRY_LIBC(open(path, O_RDONLY | O_CLOEXEC), "open %s", path);
	char *line;

	TRY_AS(arena_read(a, fd, MAP_SIZE_MAX, &line), "read %s", path);
	for (*text = line; *line; line = strchr(line, '\n') + 1) {
		if (strtoul(line, &line, 10) == 0) {
			*root = (uint32_t)strtoul(line, NULL, 10);
			return 0;
		}
	}
	return error_set(-EINVAL, "linux.%sMappings: %s 0 has no mapping", kinds[kind],
			 kinds[kind]);
}
