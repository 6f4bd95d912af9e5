#include "runtime/container/discard.h"

#include <signal.h>

#include "lib/fd.h"
#include "runtime/cgroup/live.h"
#include "runtime/container/channel.h"
#include "runtime/container/janitor.h"

enum {
	END_ATTEMPTS = 500,
	END_PAUSE_US = 20000,
};

static void thaw_own(struct arena *a, const string_list *made)
{
	for (size_t i = 0; i < made->count; i++) {
		struct cgroup cg = cgroup_adopt(a, &(string_list){ made->at + i, 1 });

		if (cgroup_made_deepest(made, i))
			IGNORE(cgroup_thaw(a, &cg));
	}
}

/* With no record we know no pid, so the Sentry is asked. Its socket closes when it has obeyed. */
static int end_unrecorded(struct arena *a, const struct record_dir *dir, const string_list *made)
{
	if (record_is_creating(dir))
		return 0;
	for (int i = 0; i < END_ATTEMPTS; i++) {
		SCOPED(fd) int control = record_connect(dir);

		if (control < 0)
			return control == -EPIPE || control == -ENOENT ? 0 : control;
		IGNORE(channel_request(control, CONTROL_SIGNAL_INIT, SIGKILL));
		if (i == 0)
			thaw_own(a, made);
		usleep(END_PAUSE_US);
	}
	return error_set(-EBUSY, "%s has no record, and its sandbox does not end when asked",
			 dir->path);
}

int discard_container(struct arena *a, struct record_dir *dir)
{
	SCOPED(record_lock) struct record_lock lock = { 0 };
	struct oci_record record = { 0 };
	string_list made;

	if (!dir->path)
		return 0;
	TRY(record_lock(dir, &lock));
	if (record_load(a, dir, &record) == 0)
		return error_set(-EAGAIN, "the container has been created meanwhile");
	TRY(record_read_journal(a, dir, &made));
	TRY(end_unrecorded(a, dir, &made));
	/* Its processes leave by themselves, which can take them a moment. */
	TRY(cgroup_remove(&made) == 0 ? 0 : janitor_remove(a, &made));
	return record_remove(dir);
}
