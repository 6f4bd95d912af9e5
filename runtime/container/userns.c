#include "runtime/container/userns.h"

#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/capability.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "lib/fd.h"
#include "runtime/container/channel.h"
#include "runtime/container/child.h"
#include "runtime/container/id_map.h"
#include "runtime/files.h"

int userns_become_root(void)
{
	if (geteuid() == 0)
		return 0;
	SCOPED(arena) struct arena scratch = { 0 };
	const oci_id_mappings uids = { &(struct oci_id_mapping){ 0, geteuid(), 1 }, 1 };
	const oci_id_mappings gids = { &(struct oci_id_mapping){ 0, getegid(), 1 }, 1 };

	TRY_LIBC(unshare(CLONE_NEWUSER), "without root a user namespace is needed");
	return id_map_write_own(&scratch, &uids, &gids);
}

static int join(const char *path)
{
	SCOPED(fd)
	int fd = TRY_LIBC(open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), "open %s", path);

	return TRY_LIBC(setns(fd, CLONE_NEWUSER), "join %s", path);
}

static int create(void)
{
	return TRY_LIBC(unshare(CLONE_NEWUSER), "make a user namespace");
}

/* Maps are written and read through a process in the namespace. It stays until it is hung up on. */
static int start_occupant(const char *path, struct child *ret)
{
	int pair[2];

	TRY(channel_pair(pair));
	SCOPED(fd) int ours = pair[0];
	SCOPED(fd) int theirs = pair[1];

	if (TRY(child_fork(0, NULL, ret)))
		return fd_move(&ours);
	close(ours);
	struct control_message report = control_done(path ? join(path) : create(), BLAME_NONE);

	if (channel_send(theirs, &report) == 0)
		IGNORE(channel_receive(theirs, &report));
	_exit(0);
}

static void occupant_drop(struct child *occupant)
{
	child_signal(occupant, SIGKILL);
	child_exits_within(occupant, -1);
	child_release(occupant);
}

static int learn(struct arena *a, pid_t occupant, struct userns *ns)
{
	const char *path = arena_printf(a, "/proc/%d/ns/user", occupant);

	TRY(id_map_read(a, occupant, ID_MAP_USERS, &ns->uid_map, &ns->root_uid));
	TRY(id_map_read(a, occupant, ID_MAP_GROUPS, &ns->gid_map, &ns->root_gid));
	ns->fd = TRY_LIBC(open(path, O_RDONLY | O_CLOEXEC), "open %s", path);
	ns->open = true;
	return 0;
}

static int find_or_make(struct arena *a, const struct oci_linux *platform, const char *path,
			struct userns *ns)
{
	SCOPED(occupant) struct child occupant = { 0 };
	SCOPED(fd) int socket = TRY(start_occupant(path, &occupant));

	TRY_IN(channel_await(socket, NULL), "linux.namespaces");
	if (!path) {
		TRY(id_map_write(a, occupant.pid, ID_MAP_USERS, &platform->uid_mappings));
		TRY(id_map_write(a, occupant.pid, ID_MAP_GROUPS, &platform->gid_mappings));
	}
	return learn(a, occupant.pid, ns);
}

/* The wording is runc's. */
static int check_without(const struct oci_linux *platform)
{
	if (platform->uid_mappings.count || platform->gid_mappings.count)
		return error_set(-EINVAL,
				 "linux.%cidMappings: user namespace mappings specified, but "
				 "user namespace isn't enabled in the config",
				 platform->uid_mappings.count ? 'u' : 'g');
	if (geteuid() != 0)
		return error_set(-EPERM, "linux.namespaces: rootless container requires user "
					 "namespaces; see redoubt spec --rootless");
	return 0;
}

int userns_open(struct arena *a, const struct oci_config *config, struct userns *ret)
{
	const struct oci_namespace *ns = oci_namespace_of(config, CLONE_NEWUSER);

	*ret = (struct userns){ .fd = -1, .uid_map = "", .gid_map = "" };
	if (!ns)
		return check_without(&config->platform);
	TRY(find_or_make(a, &config->platform, ns->path && *ns->path ? ns->path : NULL, ret));
	if (geteuid() == 0)
		return 0;
	TRY_LIBC(setns(ret->fd, CLONE_NEWUSER), "linux.namespaces: enter the user namespace");
	ret->entered = true;
	ret->root_uid = ret->root_gid = 0;
	return 0;
}

void userns_drop(const struct userns *ns)
{
	if (ns->open)
		close(ns->fd);
}

static void capabilities_drop(cap_t *state)
{
	cap_free(*state);
}

int userns_own_new_files(const struct userns *ns)
{
	if (!ns->open)
		return 0;
	SCOPED(capabilities) cap_t held = cap_get_proc();

	setfsgid(ns->root_gid);
	setfsuid(ns->root_uid);
	return TRY_LIBC(cap_set_proc(held), "keep capabilities");
}

int userns_enter(const struct userns *ns)
{
	if (!ns->open)
		return 0;
	/* In a namespace that an ordinary user has mapped, this is refused and the groups stay. */
	IGNORE(setgroups(0, NULL));
	if (!ns->entered)
		TRY_LIBC(setns(ns->fd, CLONE_NEWUSER), "enter the user namespace");
	TRY_LIBC(setresgid(0, 0, 0), "become root of the user namespace");
	return TRY_LIBC(setresuid(0, 0, 0), "become root of the user namespace");
}

int userns_enter_with_mounts(const struct userns *ns)
{
	TRY(userns_enter(ns));
	return ns->open && !ns->entered ? TRY_LIBC(unshare(CLONE_NEWNS), "copy the mounts") : 0;
}
