#include "sentry/vfs/registry.h"

#include <sys/sysmacros.h>

#include "sentry/vfs/file.h"

enum {
	MAX_FS_TYPES = 32,
	MAX_CHAR_DRIVERS = 32
};

static const struct fs_type *types[MAX_FS_TYPES];
static size_t type_count;
static const struct char_driver *drivers[MAX_CHAR_DRIVERS];
static size_t driver_count;
static int (*open_fifo)(struct file *f);

void fs_type_register(const struct fs_type *type)
{
	BUG_ON(type_count == MAX_FS_TYPES);
	types[type_count++] = type;
}

const struct fs_type *fs_type_find(const char *name)
{
	for (size_t i = 0; i < type_count; i++)
		if (!strcmp(types[i]->name, name))
			return types[i];
	return NULL;
}

const struct fs_type *fs_type_at(size_t index)
{
	return index < type_count ? types[index] : NULL;
}

void char_driver_register(const struct char_driver *driver)
{
	BUG_ON(driver_count == MAX_CHAR_DRIVERS);
	drivers[driver_count++] = driver;
}

const struct char_driver *char_driver_find(dev_t rdev)
{
	for (size_t i = 0; i < driver_count; i++)
		if (drivers[i]->major == major(rdev) &&
		    minor(rdev) - drivers[i]->first_minor < drivers[i]->minors)
			return drivers[i];
	return NULL;
}

bool char_driver_is_stateless(dev_t rdev)
{
	return char_driver_find(rdev) && char_driver_find(rdev)->stateless;
}

const struct char_driver *char_driver_at(size_t index)
{
	return index < driver_count ? drivers[index] : NULL;
}

void fifo_driver_register(int (*open)(struct file *f))
{
	open_fifo = open;
}

int special_open(struct file *f)
{
	const struct attr *attr = &f->inode->attr;
	const struct char_driver *driver =
		S_ISCHR(attr->mode) ? char_driver_find(attr->rdev) : NULL;

	if (S_ISFIFO(attr->mode) && open_fifo)
		return open_fifo(f);
	return driver ? driver->open(f) : -ENXIO;
}
