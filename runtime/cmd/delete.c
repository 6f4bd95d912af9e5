#include <signal.h>

#include "lib/log.h"
#include "runtime/cgroup/live.h"
#include "runtime/cmd/engine.h"
#include "runtime/container/discard.h"
#include "runtime/container/poststop.h"
#include "runtime/container/sandbox.h"

static bool force;

static const struct flag flags[] = {
	{ "force", 'f', FLAG_SWITCH, &force, NULL, "kill it if it is running" },
	{ 0 },
};

static int destroy(struct arena *a, struct found *found, enum holdup_patience patience)
{
	struct sandbox s = SANDBOX_INIT(a);

	s.patience = patience;
	/* What version 1 has frozen does not die before it is thawed. */
	if (found->status == OCI_PAUSED) {
		child_signal(&found->sentry, SIGKILL);
		IGNORE(cgroup_thaw(a, &found->cgroup));
	}
	TRY(sandbox_adopt(&s, found));
	return sandbox_destroy(&s);
}

int container_delete(struct arena *a, struct found *found)
{
	return destroy(a, found, HOLDUP_PATIENT);
}

/* Not if a newer release can read it, or we could with more memory or descriptors. */
static bool is_damaged(const struct found *found, int error)
{
	return found->dir.path && !found->record.id && error != -ENOENT &&
	       error != -EPROTONOSUPPORT && error != -ENOMEM && error != -EMFILE &&
	       error != -ENFILE;
}

static int find_and_delete(const struct invocation *call)
{
	const char *id = call->args.at[0];
	SCOPED(found) struct found found = { 0 };
	int result = record_find(call->arena, call->options->root, id, &found);

	if (force && is_damaged(&found, result))
		log_warning("%s, so no poststop hook can be run", error_message());
	/* A `create` that was killed may have left a directory with no record. */
	if (force && (result == -ENOENT || is_damaged(&found, result)))
		return discard_container(call->arena, &found.dir);
	TRY(result);
	if (!force && found.status != OCI_STOPPED && found.status != OCI_CREATED &&
	    !child_is_doomed(call->arena, &found.sentry))
		return error_set(-EBUSY, "cannot delete container %s that is not stopped: %s", id,
				 json_name_of(oci_status_names, found.status));
	return destroy(call->arena, &found, HOLDUP_HASTY);
}

static int run_delete(const struct invocation *call)
{
	int result = find_and_delete(call);

	if (result == -EAGAIN)
		result = find_and_delete(call);
	if (result < 0 && result != -ENOENT)
		return result;
	const char *message = arena_printf(call->arena, "%s", error_message());

	if (poststop_resume(call->arena, call->options->root, call->args.at[0]) || result == 0)
		return 0;
	return error_set(result, "%s", message);
}

const struct command delete_command = {
	"delete",
	"[--force] ID",
	"remove a container and all that it holds on the host",
	flags,
	1,
	1,
	.run = run_delete,
};
