#include "runtime/container/janitor.h"

#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "lib/log.h"
#include "runtime/cgroup/leftover.h"
#include "runtime/cgroup/live.h"
#include "runtime/container/channel.h"
#include "runtime/container/confine.h"
#include "runtime/container/userns.h"
#include "runtime/files.h"

enum {
	LONGEST_PAUSE_MS = 2000
};

struct chore {
	int parent, dir;
	const char *name;
	bool leaf;
};

struct janitor {
	struct arena *arena;
	LIST_OF(struct chore) chores; /* children first */
	fd_list kept;
	uint64_t capabilities;
};

extern const struct sock_fprog janitor_filter;

/* The top of a hierarchy is not writable even for its owner. */
static bool may_write_in(int dir)
{
	struct stat st;

	return fstat(dir, &st) == 0 && st.st_uid == geteuid() && (st.st_mode & S_IWUSR);
}

/* From the root of a mount that is attached nowhere, ".." leads nowhere. */
static int take_on(struct janitor *j, const char *path, bool leaf)
{
	const char *above = path_clean(j->arena, path, ".."), *name = strrchr(path, '/') + 1;
	SCOPED(fd) int parent = open_tree(AT_FDCWD, above, OPEN_TREE_CLONE);
	SCOPED(fd) int dir = parent < 0 ? -1 : openat(parent, name, O_RDONLY | O_DIRECTORY);

	if (dir < 0)
		return errno == ENOENT ? 0 : error_system(-errno, "open %s", path);
	if (leaf && !leftover_claim(dir))
		return 0;
	if (!may_write_in(parent))
		j->capabilities = BIT(CAP_DAC_OVERRIDE);
	ARENA_APPEND(j->arena, j->chores, (struct chore){ parent, dir, name, leaf });
	ARENA_APPEND(j->arena, j->kept, fd_move(&parent));
	ARENA_APPEND(j->arena, j->kept, fd_move(&dir));
	return 0;
}

static int settle(struct janitor *j, const string_list *made)
{
	sigset_t all;

	prctl(PR_SET_NAME, "redoubt-janitor");
	setsid();
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	TRY(userns_become_root());
	TRY_LIBC(unshare(CLONE_NEWNS), "leave the host's mounts");
	for (size_t i = made->count; i--;)
		TRY(take_on(j, made->at[i], cgroup_made_leaf(made, i)));
	return confine_with(j->capabilities, j->kept.at, j->kept.count, &janitor_filter);
}

/* If another has removed it, its name may be a new cgroup's. A parent that others use stays. */
static bool is_done(const struct chore *c)
{
	return !leftover_exists(c->dir) || unlinkat(c->parent, c->name, AT_REMOVEDIR) == 0 ||
	       errno != EBUSY || !c->leaf;
}

/* Others than the occupant may be in there, and cgroup v1 tells nobody when the last has left. */
static NORETURN void work(const struct janitor *j, const struct child *occupant)
{
	child_exits_within(occupant, -1);
	FOR_EACH(chore, j->chores) {
		for (int ms = 1; !is_done(chore); ms = MIN(2 * ms, LONGEST_PAUSE_MS))
			poll(NULL, 0, ms);
	}
	_exit(EXIT_SUCCESS);
}

/* It forks once more, so that a caller that lives on has no child to wait for. */
static NORETURN void become_janitor(struct arena *a, const string_list *made,
				    const struct child *occupant, int report)
{
	struct janitor j = { a };
	struct child second;
	int result = child_fork(0, NULL, &second);

	if (result > 0)
		_exit(EXIT_SUCCESS);
	ARENA_APPEND(a, j.kept, report);
	ARENA_APPEND(a, j.kept, occupant->pid ? occupant->pidfd : -1);
	result = result ?: settle(&j, made);
	struct control_message done = control_done(result, BLAME_NONE);

	IGNORE(channel_send(report, &done));
	if (result == 0)
		work(&j, occupant);
	_exit(EXIT_FAILURE);
}

static int hire(struct arena *a, const string_list *made, const struct child *occupant)
{
	SCOPED(child) struct child first = { 0 };
	int pair[2];

	TRY(channel_pair(pair));
	SCOPED(fd) int ours = pair[0];
	SCOPED(fd) int theirs = pair[1];

	TRY(channel_limit_waits(ours));
	if (!TRY(child_fork(0, NULL, &first)))
		become_janitor(a, made, occupant, theirs);
	close(fd_move(&theirs));
	child_exits_within(&first, -1);
	int result = channel_await(ours, NULL);

	return result == -EPIPE ? error_set(result, "it has been killed") : result;
}

int janitor_start(struct arena *a, const string_list *made, const struct child *occupant)
{
	if (!made->count)
		return 0;
	return TRY_IN(hire(a, made, occupant), "start a process to remove the cgroup later");
}

static void warn_of_user(struct arena *a, const string_list *made)
{
	const char *stays = NULL, *user = "";

	for (size_t i = 0; i < made->count && !*user; i++) {
		string_list pids = { 0 };

		if (!cgroup_made_leaf(made, i) || cgroup_processes(a, made->at[i], &pids) < 0)
			continue;
		stays = made->at[i];
		if (pids.count)
			user = arena_printf(
				a, " by process %s (%s)", *pids.at,
				cgroup_read(a, arena_printf(a, "/proc/%s", *pids.at), "comm"));
	}
	if (stays)
		log_warning("%s is still in use%s, and will be removed once it is empty", stays,
			    user);
}

int janitor_remove(struct arena *a, const string_list *made)
{
	int result = cgroup_remove(made);

	if (result != -EBUSY)
		return result;
	warn_of_user(a, made);
	return janitor_start(a, made, &(struct child){ 0 });
}
