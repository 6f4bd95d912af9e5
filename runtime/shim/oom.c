#include "runtime/shim/oom.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "lib/error.h"
#include "lib/fd.h"
#include "runtime/shim/events.h"
#include "runtime/shim/lock.h"

/* Version 1 wakes us before it has chosen a victim, so we look again a few times. */
enum {
	LOOKS = 10,
	LOOK_INTERVAL_MS = 100,
};

void oom_monitor_check(struct oom_monitor *monitor)
{
	SCOPED(arena) struct arena a = { 0 };
	const struct cgroup *cg = monitor->watch.cgroup;

	if (!cg)
		return;
	uint64_t kills =
		cgroup_value_of(cgroup_read(&a, cgroup_dir(cg, CGROUP_MEMORY),
					    cg->v2 ? "memory.events" : "memory.oom_control"),
				"oom_kill");

	if (kills > monitor->kills) {
		monitor->kills = kills;
		event_announce(TOPIC_OOM, monitor->id);
	}
}

static bool cgroup_exists(const struct cgroup *cg)
{
	return access(cgroup_dir(cg, CGROUP_MEMORY), F_OK) == 0;
}

static void *run(void *argument)
{
	struct oom_monitor *monitor = argument;
	struct pollfd sources[] = { { monitor->watch.fd, monitor->watch.events },
				    { monitor->stop, POLLIN } };

	shim_lock();
	/* The file of a cgroup that systemd has removed would be ready for ever. */
	for (int looks = 0; !sources[1].revents && cgroup_exists(monitor->watch.cgroup);) {
		UNLOCKED(poll(sources, ARRAY_SIZE(sources), looks ? LOOK_INTERVAL_MS : -1));
		looks = sources[0].revents && cgroup_oom_happened(&monitor->watch)
				? LOOKS
				: MAX(looks - 1, 0);
		oom_monitor_check(monitor);
	}
	close(monitor->watch.fd);
	monitor->running = false;
	shim_notify();
	shim_unlock();
	return NULL;
}

int oom_monitor_start(struct oom_monitor *monitor, const char *id, const struct cgroup *cg)
{
	SCOPED(arena) struct arena a = { 0 };
	struct oom_watch watch;

	TRY(cgroup_oom_watch(&a, cg, &watch));
	SCOPED(fd) int watched = watch.fd;

	if (watched < 0)
		return 0;
	*monitor = (struct oom_monitor){ id, watch, .stop = eventfd(0, EFD_CLOEXEC) };
	TRY_LIBC(monitor->stop, "make an eventfd");
	TRY(thread_start(run, monitor));
	monitor->running = true;
	return fd_move(&watched);
}

void oom_monitor_stop(struct oom_monitor *monitor)
{
	if (!monitor->id)
		return;
	eventfd_write(monitor->stop, 1);
	AWAIT(!monitor->running, NEVER);
	fd_drop(&monitor->stop);
	*monitor = (struct oom_monitor){ 0 };
}
