/* The capabilities that a program's file carries. */
#include <linux/xattr.h>

#include "sentry/kernel/exec_private.h"
#include "sentry/sync/clock.h"
#include "sentry/vfs/file.h"
#include "sentry/vfs/xattr.h"

/* Nearly no file has any, and asking is a request to the gofer. A stale entry only withholds. */
struct plain_file {
	uint64_t device, inode;
	struct abi_timespec changed;
};

static struct plain_file plain_files[64];

static ssize_t read_attribute(struct file *f, const struct cred *cred, struct vfs_ns_cap_data *ret)
{
	const struct attr *attr = &f->inode->attr;
	const struct plain_file this = { attr->dev, attr->ino, attr->ctime };
	struct plain_file *known = &plain_files[attr->ino % ARRAY_SIZE(plain_files)];

	if (!memcmp(known, &this, sizeof(this)))
		return -ENODATA;

	ssize_t size = vfs_getxattr(&f->path, cred, XATTR_NAME_CAPS, ret, sizeof(*ret));

	if (size != -ENODATA && size != -EOPNOTSUPP)
		return size;
	/* Change times are coarse: only an old one is sure to differ after the next change. */
	if (this.changed.sec < clock_realtime() / NS_PER_SEC - 1)
		*known = this;
	return -ENODATA;
}

static ssize_t size_of_revision(uint32_t magic)
{
	switch (magic & VFS_CAP_REVISION_MASK) {
	case VFS_CAP_REVISION_1:
		return XATTR_CAPS_SZ_1;
	case VFS_CAP_REVISION_2:
		return XATTR_CAPS_SZ_2;
	case VFS_CAP_REVISION_3:
		return XATTR_CAPS_SZ_3;
	default:
		return -1;
	}
}

static bool is_root_here_or_above(const struct user_ns *ns, uid_t uid)
{
	while (ns && id_map_inside(&ns->uid_map, uid) != 0)
		ns = ns->parent;
	return ns != NULL;
}

static uint64_t set_of(uint32_t low, uint32_t high)
{
	return ((uint64_t)high << 32 | low) & CAP_FULL_SET;
}

int file_caps_read(struct file *f, const struct cred *cred, struct file_caps *ret)
{
	struct vfs_ns_cap_data raw = { 0 };
	ssize_t size = read_attribute(f, cred, &raw);

	if (size == -ENODATA)
		return 0;
	if (TRY(size) != size_of_revision(raw.magic_etc))
		return -EINVAL;
	if (!is_root_here_or_above(cred->user_ns,
				   uid_from_guest(f->inode->sb->user_ns, raw.rootid)))
		return 0;
	*ret = (struct file_caps){
		.present = true,
		.effective = raw.magic_etc & VFS_CAP_FLAGS_EFFECTIVE,
		.permitted = set_of(raw.data[0].permitted, raw.data[1].permitted),
		.inheritable = set_of(raw.data[0].inheritable, raw.data[1].inheritable),
	};
	return 0;
}
