#include "sentry/fs/dev.h"

#include <sys/sysmacros.h>

#include "sentry/fs/memory_devices.h"
#include "sentry/fs/pipe.h"
#include "sentry/fs/tmpfs.h"
#include "sentry/fs/tty/devpts.h"
#include "sentry/vfs/registry.h"

#define DEVICE (S_IFCHR | DEFFILEMODE)
#define LINK (S_IFLNK | ACCESSPERMS)
#define DIRECTORY (S_IFDIR | 0755)

static const struct char_driver drivers[] = {
	{ "mem", MEMORY_MAJOR, 0, URANDOM_MINOR + 1, memory_device_open, true },
	{ "/dev/tty", TTY_AUX_MAJOR, CONTROLLING_MINOR, 1, controlling_terminal_open },
	{ "/dev/ptmx", TTY_AUX_MAJOR, PTMX_MINOR, 1, ptmx_open },
	{ "pts", PTS_MAJOR, 0, PTS_MAX, pts_open },
};

static const struct dev_entry {
	const char *name;
	mode_t mode;
	unsigned major, minor;
	const char *target;
} entries[] = {
	{ "null", DEVICE, MEMORY_MAJOR, NULL_MINOR },
	{ "zero", DEVICE, MEMORY_MAJOR, ZERO_MINOR },
	{ "full", DEVICE, MEMORY_MAJOR, FULL_MINOR },
	{ "random", DEVICE, MEMORY_MAJOR, RANDOM_MINOR },
	{ "urandom", DEVICE, MEMORY_MAJOR, URANDOM_MINOR },
	{ "tty", DEVICE, TTY_AUX_MAJOR, CONTROLLING_MINOR },
	{ "ptmx", LINK, .target = "pts/ptmx" },
	{ "fd", LINK, .target = "/proc/self/fd" },
	{ "stdin", LINK, .target = "/proc/self/fd/0" },
	{ "stdout", LINK, .target = "/proc/self/fd/1" },
	{ "stderr", LINK, .target = "/proc/self/fd/2" },
	{ "pts", DIRECTORY },
	{ "shm", DIRECTORY },
	{ "mqueue", DIRECTORY },
};

void devices_register(void)
{
	fs_type_register(&tmpfs_type);
	fs_type_register(&devpts_type);
	fifo_driver_register(fifo_open);
	for (size_t i = 0; i < ARRAY_SIZE(drivers); i++)
		char_driver_register(&drivers[i]);
}

static int add_entry(struct dentry *dir, const struct dev_entry *entry)
{
	struct inode_spec spec = {
		.mode = entry->mode,
		.rdev = makedev(entry->major, entry->minor),
		.target = entry->target,
	};
	SCOPED(dentry) struct dentry *d = NULL;

	TRY(dentry_lookup(dir, entry->name, "", &d));
	return d->inode ? 0 : dentry_create(d, &spec, NULL);
}

int dev_populate(struct dentry *dir)
{
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
		TRY(add_entry(dir, &entries[i]));
	return 0;
}
