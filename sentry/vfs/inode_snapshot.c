/* Inodes in a snapshot: their attributes, and the ways in which one is found again. */
#include "sentry/sync/heap.h"
#include "sentry/vfs/cred_object.h"
#include "sentry/vfs/fs_objects.h"
#include "sentry/vfs/private.h"

#include <linux/fs.h>

#define ATTR(member) FIELD(struct saved_attrs, attr.member)
#define TIME(member)                                                                               \
	ATTR(member.sec), FIELD_IN(struct saved_attrs, attr.member.nsec, 0, NS_PER_SEC - 1)

static const struct field attr_fields[] = {
	ATTR(ino),
	ATTR(dev),
	ATTR(rdev),
	FIELD_BITS(struct saved_attrs, attr.mode, S_IFMT | MODE_PERMISSIONS),
	ATTR(nlink),
	ATTR(uid),
	ATTR(gid),
	TIME(atime),
	TIME(mtime),
	TIME(ctime),
	TIME(btime),
	FIELD_BITS(struct saved_attrs, flags, FS_NODUMP_FL | FS_NOATIME_FL),
	FIELD(struct saved_attrs, linkable),
	FIELD(struct saved_attrs, has_capabilities),
	{ 0 },
};

void save_attrs(struct saver *s, const struct inode *inode)
{
	struct saved_attrs saved = { inode->attr, inode->flags, inode->linkable,
				     inode->has_capabilities };

	save_fields(s, &saved, attr_fields);
}

static int load_any_attrs(struct loader *l, struct saved_attrs *ret)
{
	*ret = (struct saved_attrs){ 0 };
	load_fields(l, ret, attr_fields);
	return load_status(l);
}

int load_attrs(struct loader *l, struct saved_attrs *ret)
{
	TRY(load_any_attrs(l, ret));
	mode_t mode = loader_limit_mode(l, ret->attr.mode, ret->attr.uid, ret->attr.gid);

	ret->attr.mode = mode;

	return load_require(l,
			    S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode) ||
				    S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode),
			    "a file is of no known type");
}

struct inode_spec attrs_spec(const struct saved_attrs *saved)
{
	const struct attr *attr = &saved->attr;

	return (struct inode_spec){ attr->mode, attr->uid, attr->gid, attr->rdev };
}

void attrs_restore(struct inode *inode, const struct saved_attrs *saved)
{
	struct attr *attr = &inode->attr;

	attr->ino = saved->attr.ino;
	attr->mode = (attr->mode & S_IFMT) | (saved->attr.mode & MODE_PERMISSIONS);
	attr->uid = saved->attr.uid;
	attr->gid = saved->attr.gid;
	attr->atime = saved->attr.atime;
	attr->mtime = saved->attr.mtime;
	attr->ctime = saved->attr.ctime;
	attr->btime = saved->attr.btime;
	inode->flags = saved->flags;
	inode->has_capabilities = saved->has_capabilities;
}

OBJECT_REFERENCES(inode)

OBJECT_TYPE(inode_object) = { .name = "inode", .get = inode_hold, .put = inode_release };

static int pseudo_save(struct saver *s, void *object)
{
	const struct inode *inode = object;
	enum pseudo_fs kind = 0;

	while (superblock_pseudo(kind) != inode->sb)
		kind++;
	save_uint(s, kind);
	save_attrs(s, inode);
	return 0;
}

static int pseudo_create(struct loader *l, void **ret)
{
	static const mode_t types[] = {
		[PSEUDO_PIPE] = S_IFIFO, [PSEUDO_SOCKET] = S_IFSOCK, [PSEUDO_PID] = 0
	};
	enum pseudo_fs kind = (enum pseudo_fs)load_uint(l, PSEUDO_PID);
	struct superblock *sb = superblock_pseudo(kind);
	struct saved_attrs saved;

	TRY(load_any_attrs(l, &saved));
	TRY(load_require(l, saved.attr.ino <= INT64_MAX, "a number is too large"));
	struct inode *inode =
		kind == PSEUDO_ANON ? inode_get(anonymous_inode()) : NEW(struct inode);

	if (!inode)
		return -ENOMEM;
	if (kind != PSEUDO_ANON) {
		inode_init(inode, sb, NULL, &(struct inode_spec){ .mode = types[kind] });
		attrs_restore(inode, &saved);
		sb->last_ino = MAX(sb->last_ino, saved.attr.ino);
	}
	*ret = inode;
	return 0;
}

OBJECT_TYPE(pseudo_inode_object) = { "pseudo_inode", &inode_object, pseudo_save, pseudo_create };

static int named_save(struct saver *s, void *object)
{
	struct dentry *name = inode_present_name(object);

	if (!name)
		return save_refuse(s, "a file that the host has just moved");
	save_dentry(s, name);
	return 0;
}

static int named_create(struct loader *l, void **ret)
{
	const struct dentry *name = load_ref(l, &dentry_object);

	TRY(load_status(l));
	TRY(load_require(l, dentry_is_given(l, name), "the restorer's mounts hide a file"));
	*ret = inode_get(name->inode);
	return 0;
}

OBJECT_TYPE(named_inode_object) = { "named_inode", &inode_object, named_save, named_create };

static const struct object_type *type_of(struct inode *inode)
{
	const struct object_type *own = inode->ops->object ? inode->ops->object(inode) : NULL;

	if (own || !inode->sb->active)
		return own;
	if (!inode->sb->root)
		return &pseudo_inode_object;
	return inode_present_name(inode) ? &named_inode_object : NULL;
}

void save_inode(struct saver *s, struct inode *inode)
{
	const struct object_type *type = inode ? type_of(inode) : NULL;

	save_ref(s, type ?: &named_inode_object, type ? inode : NULL);
}
