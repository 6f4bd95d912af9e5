#include "runtime/snapshot/pods.h"

#include <string.h>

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
