#include "runtime/pool/private.h"

#include "runtime/files.h"

/* The last of the options that are among `names`, which are separated by spaces; or "". */
static const char *last_option(const struct oci_mount *mount, const char *names)
{
	SCOPED(arena) struct arena scratch = { 0 };
	string_list wanted = arena_split(&scratch, names, ' ');
	const char *last = "";

	FOR_EACH(option, mount->options) {
		FOR_EACH(name, wanted)
			last = strcmp(*option, *name) ? last : *option;
	}
	return last;
}

bool mount_is_bind(const struct oci_mount *mount)
{
	return !strcmp(mount->type ?: "", "bind") || *last_option(mount, "bind rbind");
}

bool mount_has_layer(const struct oci_mount *mount)
{
	return *last_option(mount, "cow");
}

bool mount_writes_through(const struct oci_mount *mount)
{
	return mount_is_bind(mount) && !mount_has_layer(mount) &&
	       !strchr(last_option(mount, "ro rro rw rrw"), 'o');
}

string_list host_sources(struct arena *a, const struct sandbox_request *request, bool written)
{
	const struct oci_root *root = &request->config.root;
	string_list sources = { 0 };

	if (root->path && !(written && (root->readonly || request->throwaway || request->layered)))
		ARENA_APPEND(a, sources, path_clean(a, request->bundle, root->path));
	FOR_EACH(mount, request->config.mounts) {
		if (mount->source && (written ? mount_writes_through(mount) : mount_is_bind(mount)))
			ARENA_APPEND(a, sources, path_clean(a, request->bundle, mount->source));
	}
	return sources;
}

static const char *real_or_same(struct arena *a, const char *path)
{
	const char *real;

	return path_resolve(a, path, &real) == 0 ? real : path;
}

static bool passes_through(struct arena *a, const char *path, const char *folder)
{
	while (strcmp(path, "/") != 0) {
		path = path_clean(a, path, "..");
		if (path_within(real_or_same(a, path), folder))
			return true;
	}
	return false;
}

/* One copy could put a link in the place of a source, and so choose what the next is shown. */
static int check_out_of_reach(struct arena *a, const struct sandbox_request *request)
{
	string_list sources = host_sources(a, request, false);
	string_list written = host_sources(a, request, true);

	FOR_EACH(folder, written) {
		FOR_EACH(source, sources) {
			if (passes_through(a, *source, real_or_same(a, *folder)))
				return error_set(
					-EPERM,
					"--share: a copy could replace %s, which later ones "
					"are shown, since it lies in %s",
					*source, *folder);
		}
	}
	return 0;
}

static bool is_shared(struct arena *a, const string_list *shared, const char *destination)
{
	FOR_EACH(path, *shared) {
		if (!strcmp(path_clean(a, "/", *path), path_clean(a, "/", destination)))
			return true;
	}
	return false;
}

static int check_shareable(struct arena *a, const struct sandbox_request *request, const char *path)
{
	const string_list one = { &path, 1 };

	if (is_shared(a, &one, "/") && !request->throwaway && !request->layered)
		return 0;
	FOR_EACH(mount, request->config.mounts) {
		if (mount_writes_through(mount) && is_shared(a, &one, mount->destination))
			return 0;
	}
	return error_set(-EINVAL, "--share: nothing at %s in the sandbox writes to the host", path);
}

int private_layers_add(struct arena *a, struct sandbox_request *request, const string_list *shared)
{
	FOR_EACH(path, *shared)
		TRY(check_shareable(a, request, *path));
	request->layered = !is_shared(a, shared, "/");
	request->disk = request->disk ?: DEFAULT_DISK;
	FOR_EACH(mount, request->config.mounts) {
		if (!mount_writes_through(mount) || is_shared(a, shared, mount->destination))
			continue;
		if (!request->layered)
			return error_set(-EINVAL,
					 "--share: with a shared root there are no private layers, "
					 "so add --share %s too",
					 mount->destination);
		ARENA_APPEND(a, mount->options, "cow");
	}
	return check_out_of_reach(a, request);
}
