#include "runtime/snapshot/pods.h"

#include <dirent.h>
#include <stdlib.h>

#include "runtime/policy/operator.h"

#define ANNOTATION_RESTORE_CONTAINER ANNOTATION_RESTORE ".container"
#define ANNOTATION_CONTAINER_NAME "io.kubernetes.cri.container-name"

/* A pod's annotations go to all of its containers, also to the one that only holds it open. */
static int is_meant(const struct sandbox_request *request)
{
	const json_map *annotations = &request->config.annotations;
	const char *wanted, *name;

	if (request->pod.id && !request->pod.sandbox)
		return false;
	TRY(annotation_of(annotations, ANNOTATION_RESTORE_CONTAINER, &wanted));
	TRY(annotation_of(annotations, ANNOTATION_CONTAINER_NAME, &name));
	return !wanted || !name || !strcmp(wanted, name);
}

/* A member's namespace is its pod's, which pod_admit() has seen to. */
int snapshot_named_by_pod(struct arena *a, const struct sandbox_request *request, const char **ret)
{
	const struct operator_shelf shelf = { ANNOTATION_RESTORE, "--snapshot-dir",
					      request->options->snapshot_dir, DEFAULT_SNAPSHOT_DIR,
					      "" };

	*ret = NULL;
	return TRY(is_meant(request)) ? operator_lookup(a, request, &shelf, ret) : 0;
}

static bool is_live_peer(struct arena *a, const char *root, const char *id,
			 const struct oci_record *member)
{
	SCOPED(found) struct found other = { 0 };

	return strcmp(id, member->id) != 0 && record_find(a, root, id, &other) == 0 &&
	       other.status != OCI_STOPPED && other.record.pod.sentry.pid &&
	       !strcmp(other.record.pod.id ?: "", member->pod.id);
}

/* Another's processes may hold the far ends of its sockets, or use its IPC objects, and run on. */
int snapshot_check_member(struct arena *a, const struct found *member)
{
	const char *root = arena_printf(a, "%s/..", member->dir.path), *peer = NULL;
	struct dirent **entries = NULL;

	if (!member->record.pod.sentry.pid)
		return error_set(-EOPNOTSUPP, "cannot save a pod's sandbox: name its container");
	for (int i = TRY_LIBC(scandir(root, &entries, NULL, NULL), "read %s", root); i-- > 0;
	     free(entries[i])) {
		if (is_live_peer(a, root, entries[i]->d_name, &member->record))
			peer = arena_printf(a, "%s", entries[i]->d_name);
	}
	free(entries);
	return peer ? error_set(-EOPNOTSUPP,
				"cannot save a container of a pod while another runs, with which "
				"it shares its network and IPC: %s",
				peer)
		    : 0;
}
