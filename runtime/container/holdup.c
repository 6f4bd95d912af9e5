#include "runtime/container/holdup.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>

#include "lib/error.h"
#include "runtime/cgroup/live.h"

enum {
	LOOK_MS = 250,
	SERVER_PATIENCE_MS = 10000, /* a healthy one may upload a file before it answers */
	PATIENCE_MS = 35000,
	LAST_PATIENCE_MS = 1000,
};

/* A thread in a wait that its death does not end. All zeroes is none. */
struct holdup {
	pid_t pid, tid;
	long sleeps; /* how many it has begun */
	bool on_fuse;
	char name[sizeof("fifteen letters")], where[64];
};

static string_list threads_of(struct arena *a, pid_t pid)
{
	const char *path = arena_printf(a, "/proc/%d/task", pid);
	DIR *tasks = opendir(path);
	string_list dirs = { 0 };

	if (!tasks)
		return dirs;
	for (const struct dirent *entry; (entry = readdir(tasks));) {
		if (entry->d_name[0] != '.')
			ARENA_APPEND(a, dirs, arena_printf(a, "%s/%s", path, entry->d_name));
	}
	closedir(tasks);
	return dirs;
}

static void look_at_thread(struct arena *a, pid_t pid, const char *dir, struct holdup *h)
{
	const char *where = cgroup_read(a, dir, "wchan");
	bool on_fuse = strstr(where, "fuse") || strstr(where, "request_wait_answer");

	if (!on_fuse && (h->pid || !strstr(cgroup_read(a, dir, "status"), "\nState:\tD")))
		return;
	pid_t tid = (pid_t)strtol(strrchr(dir, '/') + 1, NULL, 10);

	*h = (struct holdup){ pid, tid, child_status_number(a, tid, "voluntary_ctxt_switches"),
			      on_fuse };
	(void)snprintf(h->name, sizeof(h->name), "%s", cgroup_read(a, dir, "comm"));
	(void)snprintf(h->where, sizeof(h->where), "%s", strlen(where) > 1 ? where : "the kernel");
}

static void look_at_process(struct arena *a, pid_t pid, struct holdup *h)
{
	string_list threads = threads_of(a, pid);

	FOR_EACH(dir, threads)
		look_at_thread(a, pid, *dir, h);
}

/* Linux kills the stubs only once the Sentry's last thread has gone, and waits for them then. */
static void end_offspring(const struct child *parent, pid_t pid, struct holdup *h)
{
	SCOPED(arena) struct arena a = { 0 };
	SCOPED(child) struct child offspring = { 0 };

	if (!child_hold_offspring(&a, parent->pid, pid, &offspring) ||
	    child_exits_within(parent, 0))
		return;
	child_signal(&offspring, SIGKILL);
	look_at_process(&a, pid, h);
}

static struct holdup find_holdup(const struct child *c)
{
	SCOPED(arena) struct arena a = { 0 };
	string_list threads = threads_of(&a, c->pid);
	struct holdup h = { 0 };

	FOR_EACH(dir, threads) {
		string_list children = arena_split(&a, cgroup_read(&a, *dir, "children"), ' ');

		look_at_thread(&a, c->pid, *dir, &h);
		FOR_EACH(pid, children)
			end_offspring(c, (pid_t)strtol(*pid, NULL, 10), &h);
	}
	return h;
}

static int complain(const struct child *c, const struct holdup *h)
{
	if (!h->pid)
		return error_set(-EBUSY, "process %d is killed but does not exit", c->pid);
	return error_set(-EBUSY, "process %d (%s) is killed but cannot exit: it waits %s%s", h->pid,
			 h->name, h->on_fuse ? "" : "in ",
			 h->on_fuse ? "for the server of a FUSE mount" : h->where);
}

static bool lingers(const struct child *c, const string_list *cgroups)
{
	if (child_exits_within(c, LOOK_MS))
		return false;
	SCOPED(arena) struct arena a = { 0 };
	struct cgroup cg = cgroup_adopt(&a, cgroups);

	IGNORE(cgroup_thaw(&a, &cg));
	return true;
}

bool holdup_exits_within(const struct child *c, const string_list *cgroups, int milliseconds)
{
	return !lingers(c, cgroups) || child_exits_within(c, milliseconds);
}

int holdup_await_exit(const struct child *killed, const string_list *cgroups,
		      enum holdup_patience patience)
{
	const int limit = patience == HOLDUP_SPENT ? LAST_PATIENCE_MS : PATIENCE_MS;
	const bool hasty = patience == HOLDUP_HASTY;
	struct holdup last = { 0 };

	for (int waited = 0, still = 0; lingers(killed, cgroups); waited += LOOK_MS) {
		struct holdup h = find_holdup(killed);

		still = h.pid && h.tid == last.tid && h.sleeps == last.sleeps ? still + LOOK_MS : 0;
		if (waited >= limit || (hasty && h.on_fuse && still >= SERVER_PATIENCE_MS))
			return complain(killed, &h);
		last = h;
	}
	return 0;
}

/* Linux does not promise that `children` is whole, nor that there is such a file. */
static int doom_children(const struct child *parent, DIR *processes)
{
	for (const struct dirent *entry; (entry = readdir(processes));) {
		SCOPED(arena) struct arena a = { 0 };
		SCOPED(child) struct child offspring = { 0 };
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid && child_hold_offspring(&a, parent->pid, pid, &offspring) &&
		    !child_exits_within(parent, 0))
			TRY(holdup_doom(&offspring));
	}
	return 0;
}

int holdup_doom(const struct child *c)
{
	if (pidfd_send_signal(c->pidfd, SIGKILL, NULL, 0) < 0 && errno != ESRCH)
		return error_system(-errno, "kill process %d", c->pid);
	DIR *processes = opendir("/proc");

	if (!processes)
		return error_system(-errno, "read /proc");
	int result = doom_children(c, processes);

	closedir(processes);
	return result;
}
