/* The gofer closes what it is not given, so descriptors that it may need are simply left open. */
#include "runtime/container/tree.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "gofer/fs/pinned.h"
#include "lib/fd.h"
#include "runtime/container/host_root.h"
#include "runtime/container/mounter.h"
#include "runtime/container/trust.h"
#include "runtime/files.h"

#define PLACEHOLDER_SIZE "4k"

struct builder {
	struct arena *arena;
	const struct plan *plan;
	struct host_tree *tree;
};

static int attach_bind(struct builder *b, int root, const struct control_mount *guest,
		       const struct host_mount *host)
{
	uint64_t flags = guest->backing.flags;
	int mount = TRY(mounter_clone(AT_FDCWD, host->source, host->recursive));

	TRY(mounter_attach_in_root(b->arena, mount, root, guest->destination));
	b->tree->exports[guest->backing.export] =
		(struct gofer_export){ mount, flags & MS_RDONLY, flags & MS_NOSUID };
	return mounter_restrict(mount, flags, true);
}

static int attach_tmpfs(struct builder *b, const char *destination, const char *size)
{
	SCOPED(fd) int mount = TRY(mounter_tmpfs(size));

	TRY(mounter_attach_in_root(b->arena, mount, b->tree->root, destination));
	return fd_move(&mount);
}

/* Mount points below the Sentry's own file systems must not be made in the image. */
static int prepare_synthetic(struct builder *b, const char *destination, bool has_children)
{
	SCOPED(fd)
	int fd = has_children ? attach_tmpfs(b, destination, PLACEHOLDER_SIZE)
			      : make_in_root(b->arena, b->tree->root, destination, true);

	return MIN(fd, 0);
}

/* It is read-only. If mount points are needed in it, a placeholder takes them and it lies aside. */
static int attach_lower_layer(struct builder *b, const struct control_mount *guest,
			      const struct host_mount *host)
{
	struct control_mount lower = *guest;

	lower.backing.flags |= MS_RDONLY;
	if (!host->has_children)
		return attach_bind(b, b->tree->root, &lower, host);
	lower.destination = arena_printf(b->arena, "/lower-%u", guest->backing.export);
	TRY(attach_bind(b, b->tree->top, &lower, host));
	return prepare_synthetic(b, guest->destination, true);
}

/* What a tmpfs is about to cover. It stays detached, or ".." would lead into the tmpfs. */
static int export_covered(struct builder *b, const struct control_mount *guest)
{
	SCOPED(fd) int dir = TRY(make_in_root(b->arena, b->tree->root, guest->destination, true));
	SCOPED(fd)
	int below = b->tree->root == b->tree->top
			    ? -1
			    : open_in_root(b->tree->exports[0].fd, guest->destination, O_DIRECTORY);
	int mount = TRY(mounter_clone(below >= 0 ? below : dir, "", true));

	b->tree->exports[guest->backing.export] = (struct gofer_export){ mount, .read_only = true };
	return 0;
}

static int attach_trust(struct builder *b, const struct control_mount *guest)
{
	int mount = TRY(trust_attach(b->arena, b->plan, b->tree));

	b->tree->exports[guest->backing.export] = (struct gofer_export){ mount, .read_only = true };
	return 0;
}

static int attach(struct builder *b, const struct control_mount *guest,
		  const struct host_mount *host)
{
	if (host->trust)
		return attach_trust(b, guest);
	if (guest->backing.kind == CONTROL_MOUNT_EXPORT)
		return attach_bind(b, b->tree->root, guest, host);
	if (guest->backing.kind == CONTROL_MOUNT_THROWAWAY)
		return attach_lower_layer(b, guest, host);
	if (guest->backing.kind == CONTROL_MOUNT_SYNTHETIC)
		return prepare_synthetic(b, guest->destination, host->has_children);
	if (guest->backing.copy_up)
		TRY(export_covered(b, guest));
	b->tree->stores[guest->backing.store] =
		TRY(attach_tmpfs(b, guest->destination, host->size));
	return 0;
}

static int attach_all(struct builder *b)
{
	for (size_t i = 1; i < b->plan->boot.mounts.count; i++) {
		const struct control_mount *guest = &b->plan->boot.mounts.at[i];
		const struct host_mount *host = &b->plan->host_mounts.at[i];

		TRY_AS(attach(b, guest, host),
		       "mounts[%zu]: error mounting \"%s\" to rootfs at \"%s\"", host->index,
		       host->source ?: guest->type, guest->destination);
	}
	return 0;
}

static int pin_all(struct arena *a, int root, const string_list *paths)
{
	FOR_EACH(path, *paths) {
		SCOPED(fd) int dir = open_in_root(root, path_clean(a, *path, ".."), 0);

		if (dir != -ENOENT)
			TRY_AS(dir < 0 ? dir : pinned_add(a, dir, strrchr(*path, '/') + 1),
			       "protect %s", *path);
	}
	return 0;
}

static int make_read_only(int target)
{
	SCOPED(fd) int mount = TRY(mounter_clone(target, "", true));

	TRY(mounter_attach(mount, target, ""));
	return mounter_restrict(mount, MS_RDONLY, true);
}

static int mask(int target)
{
	struct stat st;

	TRY(errno_result(fstat(target, &st)));
	SCOPED(fd)
	int cover = TRY(S_ISDIR(st.st_mode) ? mounter_tmpfs(PLACEHOLDER_SIZE)
					    : mounter_clone(AT_FDCWD, "/dev/null", false));

	TRY(mounter_attach(cover, target, ""));
	return mounter_restrict(cover, MS_RDONLY, false);
}

/* Most of these paths are in /proc or /sys, and so are not in this tree. */
static int protect(int root, const string_list *paths, int (*how)(int target))
{
	FOR_EACH(path, *paths) {
		SCOPED(fd) int target = open_in_root(root, *path, 0);

		if (target != -ENOENT && target != -ENOTDIR)
			TRY_AS(target < 0 ? target : how(target), "protect %s", *path);
	}
	return 0;
}

int host_tree_mask(int root, const string_list *paths)
{
	return protect(root, paths, mask);
}

static int start_on_rootfs(struct builder *b)
{
	const char *rootfs = b->plan->rootfs;
	int root = TRY(mounter_clone(AT_FDCWD, rootfs, true));

	TRY(mounter_attach(root, AT_FDCWD, rootfs));
	b->tree->top = b->tree->root = root;
	b->tree->exports[0] =
		(struct gofer_export){ root, b->plan->boot.mounts.at[0].backing.flags & MS_RDONLY };
	return 0;
}

static int make_lower_layer(struct builder *b)
{
	const char *rootfs = b->plan->rootfs;
	int lower = TRY_AS(rootfs ? mounter_clone(AT_FDCWD, rootfs, true) : mounter_tmpfs(NULL),
			   "mount the root");

	TRY_AS(mounter_attach_in_root(b->arena, lower, b->tree->top, "/lower"), "mount the root");
	if (!rootfs)
		TRY(host_root_furnish(b->arena, lower, b->plan->boot.hostname));
	b->tree->exports[0] = (struct gofer_export){ lower, .read_only = true };
	return TRY_AS(mounter_restrict(lower, MS_RDONLY, true), "make the root read-only");
}

/* No mount point may be made in the lower layer, so the other mounts get a tree of their own. */
static int start_on_scaffold(struct builder *b)
{
	struct host_tree *tree = b->tree;
	const char *disk;

	TRY(host_disk_store(b->arena, &disk));
	tree->stores[0] = TRY_AS(mounter_clone(AT_FDCWD, disk, false), "mount %s", disk);
	tree->top = TRY_AS(mounter_tmpfs(NULL), "mount a tmpfs");
	TRY_AS(mounter_attach(tree->top, AT_FDCWD, disk), "mount a tmpfs on %s", disk);
	TRY_LIBC(mount(NULL, disk, NULL, MS_UNBINDABLE, NULL), "mount a tmpfs on %s", disk);
	tree->root = TRY_AS(make_in_root(b->arena, tree->top, "/tree", true), "make the tree");
	return make_lower_layer(b);
}

static void place_exports(const struct builder *b)
{
	FOR_EACH(mount, b->plan->boot.mounts) {
		const struct control_backing *backing = &mount->backing;

		if (backing->kind <= CONTROL_MOUNT_THROWAWAY || backing->copy_up)
			b->tree->exports[backing->export].place =
				access_place_of(b->plan->boot.access, mount->destination);
	}
}

int host_tree_build(struct arena *a, const struct sandbox_request *request, const struct plan *plan,
		    struct host_tree *ret)
{
	struct builder b = { a, plan, ret };

	ret->exports = arena_array(a, plan->export_count, sizeof(*ret->exports));
	ret->stores = arena_array(a, plan->store_count, sizeof(*ret->stores));
	TRY_LIBC(mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL), "detach from the host's mounts");
	if (request->throwaway || request->layered)
		TRY(start_on_scaffold(&b));
	else
		TRY_AS(start_on_rootfs(&b), "root.path: mount %s", plan->rootfs);
	TRY(attach_all(&b));
	if (plan->boot.access)
		place_exports(&b);
	/* If this fails, the Sentry finds out why. */
	if (plan->boot.settings.make_cwd)
		IGNORE(make_in_root(a, ret->root, plan->boot.process.cwd, true));
	TRY(pin_all(a, ret->root, &request->pinned_paths));
	TRY_IN(protect(ret->root, &plan->boot.readonly_paths, make_read_only),
	       "linux.readonlyPaths");
	return TRY_IN(host_tree_mask(ret->root, &plan->boot.masked_paths), "linux.maskedPaths");
}

int host_tree_enter(const struct host_tree *tree)
{
	if (tree->exports[0].read_only)
		TRY_AS(mounter_restrict(tree->top, MS_RDONLY, false), "make the root read-only");
	TRY_LIBC(fchdir(tree->top), "enter the root");
	TRY_LIBC(syscall(SYS_pivot_root, ".", "."), "pivot_root");
	TRY_LIBC(umount2(".", MNT_DETACH), "leave the host's root");
	return TRY_LIBC(chdir("/"), "enter the root");
}
