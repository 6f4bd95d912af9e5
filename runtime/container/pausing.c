#include "runtime/container/pausing.h"

#include <poll.h>

#include "runtime/cgroup/live.h"
#include "runtime/container/channel.h"

enum {
	LOOK_MS = 100,
	BRIEF_PAUSE_MS = 500, /* is sat out: `update` makes one, and so do engines to copy a file */
};

/* NULL if nothing is. */
static const char *what_is_paused(const struct pausable *p)
{
	SCOPED(arena) struct arena a = { 0 };
	SCOPED(found) struct found pod = { 0 };

	if (!p->record)
		return NULL;
	struct cgroup own = cgroup_adopt(&a, &p->record->cgroups);

	if (cgroup_frozen(&a, &own))
		return "the container";
	if (p->record->pod.sentry.pid &&
	    record_find(&a, arena_printf(&a, "%s/..", p->dir->path), p->record->pod.id, &pod) ==
		    0 &&
	    pod.status == OCI_PAUSED)
		return "the container's pod";
	return NULL;
}

int pausable_poll(const struct pausable *p, int socket, int milliseconds)
{
	struct pollfd source = { socket, POLLIN };
	int paused_for = 0;

	for (int64_t waited = 0; milliseconds < 0 || waited < milliseconds;) {
		const char *paused = waited ? what_is_paused(p) : NULL;

		if (poll(&source, 1, LOOK_MS) > 0)
			return 0;
		if (paused && p->stays)
			continue;
		waited += LOOK_MS;
		paused_for = paused ? paused_for + LOOK_MS : 0;
		if (paused_for >= BRIEF_PAUSE_MS)
			return error_set(-EINPROGRESS, "%s has been paused", paused);
	}
	return error_set(-ETIMEDOUT, "the sandbox does not answer");
}

int pausable_await(const struct pausable *p, int socket, enum control_blame *blame)
{
	TRY(pausable_poll(p, socket, CHANNEL_REPLY_SECONDS * 1000));
	return channel_await(socket, blame);
}

int pausable_await_sentry(const struct pausable *p, int socket)
{
	struct oci_record record = *p->record;

	if (record.pod.sentry.pid)
		record.cgroups.count = 0;
	return pausable_await(&(struct pausable){ p->dir, &record }, socket, NULL);
}
