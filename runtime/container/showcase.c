#include "runtime/container/showcase.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>

#include "lib/fd.h"
#include "lib/log.h"
#include "runtime/container/mounter.h"
#include "runtime/container/tree.h"

struct showcase {
	struct arena *arena;
	const string_list *masked_paths;
	const struct child *sentry, *gofer;
};

bool showcase_wanted(const struct oci_config *config)
{
	FOR_EACH(pair, config->annotations) {
		if (!strcmp(pair->key, "io.container.manager"))
			return !strcmp(pair->value, "libpod");
	}
	return false;
}

/* It needs the host's /dev/null. The Sentry and the template are no processes of the guest's. */
static int make_proc(const struct showcase *s)
{
	SCOPED(fd) int root = TRY_AS(mounter_tmpfs(NULL), "mount a tmpfs");
	SCOPED(fd) int proc = TRY_AS(mounter_whole_proc(), "mount /proc");
	string_list ours = arena_split(s->arena, "/proc/1 /proc/2", ' ');

	TRY_LIBC(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL),
		 "detach from the host's mounts");
	TRY_AS(mounter_attach(root, AT_FDCWD, "/proc"), "mount a tmpfs");
	TRY_AS(mounter_attach_in_root(s->arena, proc, root, "/proc"), "mount /proc");
	TRY(host_tree_mask(root, s->masked_paths));
	TRY(host_tree_mask(root, &ours));
	TRY_AS(mounter_restrict(proc, MS_RDONLY, true), "make /proc read-only");
	return TRY_AS(mounter_clone(proc, "", true), "mount /proc");
}

/* In the Sentry's pid namespace, and a mount namespace of its own. */
static int mount_both(const struct showcase *s)
{
	SCOPED(fd) int proc = make_proc(s);

	TRY_LIBC(setns(s->gofer->pidfd, CLONE_NEWNS), "join the gofer");
	SCOPED(fd) int tree = TRY_AS(mounter_clone(AT_FDCWD, "/", true), "mount the root");

	TRY_LIBC(setns(s->sentry->pidfd, CLONE_NEWNS), "join the Sentry");
	TRY_AS(mounter_attach(tree, AT_FDCWD, "/"), "mount the root");
	TRY(proc);
	SCOPED(fd) int place = TRY_AS(open_in_root(tree, "/proc", O_DIRECTORY), "open /proc");

	return TRY_AS(mounter_attach(proc, place, ""), "mount /proc");
}

/* The child warns of its own failure. */
static int in_child(const struct showcase *s, uint64_t namespaces,
		    int (*work)(const struct showcase *s))
{
	struct child child;

	if (!TRY(child_fork(namespaces, NULL, &child))) {
		if (work(s) < 0)
			log_warning("podman's cp or top will find nothing: %s", error_message());
		_exit(EXIT_SUCCESS);
	}
	child_exits_within(&child, -1);
	child_release(&child);
	return 0;
}

static int enter_pid_namespace(const struct showcase *s)
{
	TRY_LIBC(setns(s->sentry->pidfd, CLONE_NEWPID), "join the Sentry");
	return in_child(s, CLONE_NEWNS, mount_both);
}

void showcase_mount(struct arena *a, const struct oci_config *config, const struct child *sentry,
		    const struct child *gofer)
{
	const struct showcase s = { a, &config->platform.masked_paths, sentry, gofer };

	if (in_child(&s, 0, enter_pid_namespace) < 0)
		log_warning("podman's cp and top will find nothing: %s", error_message());
}
