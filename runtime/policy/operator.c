#include "runtime/policy/operator.h"

#include "runtime/files.h"

#define LOWER_OR_DIGIT "abcdefghijklmnopqrstuvwxyz0123456789"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* containerd keeps a bundle under the name of its own namespace, and Kubernetes has this one. */
#define CRI_BUNDLES "/k8s.io"

enum {
	NAME_LENGTH_MAX = 200
};

int annotation_of(const json_map *annotations, const char *key, const char **ret)
{
	const char *value = NULL;

	FOR_EACH(pair, *annotations) {
		if (strcmp(pair->key, key) != 0)
			continue;
		if (value)
			return error_set(-EINVAL, "annotations: %s is given twice", key);
		value = pair->value;
	}
	*ret = value;
	return 0;
}

bool engine_copies_annotations(const json_map *annotations)
{
	FOR_EACH(pair, *annotations) {
		if (!strcmp(pair->key, "io.container.manager") ||
		    !strncmp(pair->key, "nerdctl/", strlen("nerdctl/")))
			return true;
	}
	return false;
}

bool is_cri_bundle(struct arena *a, const char *bundle)
{
	return !strcmp(strrchr(path_clean(a, bundle, ".."), '/'), CRI_BUNDLES);
}

static bool is_name(const char *text, const char *others)
{
	return *text && strchr(LOWER_OR_DIGIT UPPER, *text) && !text[strspn(text, others)] &&
	       strlen(text) <= NAME_LENGTH_MAX;
}

static int find_namespace(struct arena *a, const struct sandbox_request *request,
			  const struct operator_shelf *shelf, const char **ret)
{
	const json_map *annotations = &request->config.annotations;

	TRY(annotation_of(annotations, ANNOTATION_NAMESPACE, ret));
	if (!*ret)
		return error_set(-EPERM, "the container is in no Kubernetes namespace");
	if (engine_copies_annotations(annotations))
		return error_set(-EPERM, "under this engine an image could forge its namespace");
	if (!shelf->folder && !is_cri_bundle(a, request->bundle))
		return error_set(-EPERM,
				 "outside Kubernetes the namespace is believed only with %s",
				 shelf->flag);
	if (!is_name(*ret, LOWER_OR_DIGIT "-"))
		return error_set(-EINVAL, "the namespace's name is malformed");
	return 0;
}

static int look_up(struct arena *a, const struct sandbox_request *request,
		   const struct operator_shelf *shelf, const char *name, const char **ret)
{
	const char *folder = shelf->folder ?: shelf->default_folder, *namespace, *real;

	if (!is_name(name, LOWER_OR_DIGIT UPPER "-_."))
		return error_set(-EINVAL, "expected a name of letters, digits, '-', '_' and '.'");
	TRY(find_namespace(a, request, shelf, &namespace));
	TRY_AS(path_resolve(a, folder, &folder), "%s", folder);
	const char *own = path_clean(a, folder, namespace);
	const char *path = arena_printf(a, "%s/%s%s", own, name, shelf->suffix);

	TRY_AS(path_resolve(a, path, &real), "the namespace %s has no \"%s\": %s", namespace, name,
	       path);
	if (!path_within(real, own) || !strcmp(real, own))
		return error_set(-EPERM, "%s leads out of the namespace's folder", path);
	*ret = real;
	return 0;
}

int operator_lookup(struct arena *a, const struct sandbox_request *request,
		    const struct operator_shelf *shelf, const char **ret)
{
	const char *name;

	*ret = NULL;
	TRY(annotation_of(&request->config.annotations, shelf->annotation, &name));
	return TRY_IN(name ? look_up(a, request, shelf, name, ret) : 0, "annotation %s",
		      shelf->annotation);
}
