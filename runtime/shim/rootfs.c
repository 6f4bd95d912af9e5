#include "runtime/shim/rootfs.h"

#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/error.h"
#include "runtime/files.h"

#define LOWER "lowerdir="

enum {
	DATA_MAX = 4095, /* the kernel cuts longer options short */
	PROPAGATION = MS_PRIVATE | MS_SHARED | MS_SLAVE | MS_UNBINDABLE,
};

static const struct mount_word {
	const char *on, *off;
	unsigned long flags;
} words[] = {
	{ "ro", "rw", MS_RDONLY },
	{ "nosuid", "suid", MS_NOSUID },
	{ "nodev", "dev", MS_NODEV },
	{ "noexec", "exec", MS_NOEXEC },
	{ "sync", "async", MS_SYNCHRONOUS },
	{ "noatime", "atime", MS_NOATIME },
	{ "nodiratime", "diratime", MS_NODIRATIME },
	{ "relatime", "norelatime", MS_RELATIME },
	{ "strictatime", "nostrictatime", MS_STRICTATIME },
	{ "dirsync", "", MS_DIRSYNC },
	{ "bind", "", MS_BIND },
	{ "rbind", "", MS_BIND | MS_REC },
	{ "private", "", MS_PRIVATE },
	{ "rprivate", "", MS_PRIVATE | MS_REC },
	{ "slave", "", MS_SLAVE },
	{ "rslave", "", MS_SLAVE | MS_REC },
	{ "shared", "", MS_SHARED },
	{ "rshared", "", MS_SHARED | MS_REC },
	{ "defaults", "", 0 },
};

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

static bool apply_word(const char *option, unsigned long *flags)
{
	for (const struct mount_word *word = words; word < words + ARRAY_SIZE(words); word++) {
		if (!strcmp(option, word->on))
			*flags |= word->flags;
		else if (*option && !strcmp(option, word->off))
			*flags &= ~word->flags;
		else
			continue;
		return true;
	}
	return false;
}

static const char *joined(struct arena *a, const char *list, char separator, const char *item)
{
	return *list ? arena_printf(a, "%s%c%s", list, separator, item) : item;
}

/* An image of many layers fits only if they are named from the directory that they share. */
static int shorten_layers(struct arena *a, const char **option)
{
	string_list layers = arena_split(a, *option + strlen(LOWER), ':');
	const char *shared = layers.count ? path_clean(a, layers.at[0], "..") : "/", *list = "";

	FOR_EACH(layer, layers) {
		while (**layer == '/' && !path_within(path_clean(a, *layer, ".."), shared))
			shared = path_clean(a, shared, "..");
	}
	if (!shared[1])
		return 0;
	FOR_EACH(layer, layers)
		list = joined(a, list, ':',
			      path_within(*layer, shared) ? *layer + strlen(shared) + 1 : *layer);
	TRY_LIBC(unshare(CLONE_FS), "unshare the working directory");
	TRY_LIBC(chdir(shared), "enter %s", shared);
	*option = arena_printf(a, LOWER "%s", list);
	return 0;
}

static int read_options(struct arena *a, const Mount *m, bool shorten, unsigned long *flags,
			const char **data)
{
	*data = "";
	for (size_t i = 0; i < m->n_options; i++) {
		const char *option = m->options[i];

		if (starts_with(option, "uidmap=") || starts_with(option, "gidmap=") ||
		    !strcmp(option, "loop"))
			return error_set(-EOPNOTSUPP, "the option %s is not supported", option);
		if (shorten && starts_with(option, LOWER))
			TRY(shorten_layers(a, &option));
		if (!apply_word(option, flags) && !starts_with(option, "X-containerd."))
			*data = joined(a, *data, ',', option);
	}
	return 0;
}

static int mount_one(struct arena *a, const Mount *m, const char *target)
{
	unsigned long flags = 0;
	const char *data;

	TRY(read_options(a, m, false, &flags, &data));
	if (strlen(data) > DATA_MAX)
		TRY(read_options(a, m, true, &flags, &data));
	if (strlen(data) > DATA_MAX)
		return error_set(-E2BIG, "the options are longer than %d bytes", DATA_MAX);
	unsigned long plain = flags & ~(unsigned long)PROPAGATION;

	TRY_LIBC(mount(m->source, target, m->type, plain, data), "mount %s", m->source);
	/* A new bind mount ignores every other flag. */
	if ((plain & MS_BIND) && (plain & ~(unsigned long)(MS_BIND | MS_REC)))
		TRY_LIBC(mount(NULL, target, NULL, plain | MS_REMOUNT, NULL), "set its flags");
	if (flags & PROPAGATION)
		TRY_LIBC(mount(NULL, target, NULL, flags & (PROPAGATION | MS_REC), NULL),
			 "set its propagation");
	return 0;
}

/* The way leads through the image, whose links are not to be trusted. */
static int find_target(struct arena *a, const char *root, const char *inside, const char **ret)
{
	TRY_AS(path_resolve(a, arena_printf(a, "%s/%s", root, inside), ret), "find %s", inside);
	return path_within(*ret, root) ? 0 : error_set(-EINVAL, "%s is outside the root", inside);
}

int rootfs_mount(struct arena *a, const char *bundle, Mount *const *mounts, size_t count)
{
	const char *root = arena_printf(a, "%s/rootfs", bundle), *target;

	if (!count)
		return 0;
	mkdir(root, 0711);
	TRY_AS(path_resolve(a, root, &root), "%s", root);
	for (size_t i = 0; i < count; i++)
		TRY_IN(find_target(a, root, mounts[i]->target, &target)
			       ?: mount_one(a, mounts[i], target),
		       "the root file system (%s)", mounts[i]->type);
	return 0;
}

int rootfs_unmount(struct arena *a, const char *bundle)
{
	const char *root = arena_printf(a, "%s/rootfs", bundle);

	while (umount2(root, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
		;
	return errno == EINVAL || errno == ENOENT ? 0 : error_system(-errno, "unmount %s", root);
}
