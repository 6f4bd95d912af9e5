/* Names in a snapshot. One that still leads to its file is looked up again. */
#include "sentry/vfs/fs_objects.h"
#include "sentry/vfs/private.h"

#include <linux/magic.h>

#include "sentry/vfs/cred_object.h"
#include "sentry/vfs/given.h"

enum {
	PSEUDO_NAME_MAX = 512
};

OBJECT_REFERENCES(dentry)

OBJECT_TYPE(dentry_object) = { .name = "dentry", .get = dentry_hold, .put = dentry_release };

/* The cache may not have heard yet that the host has taken the name away. */
static bool leads_to_file(struct dentry *d)
{
	if (d->cached && !d->inode->name)
		d->inode->name = d;
	for (; d->parent; d = d->parent) {
		SCOPED(dentry) struct dentry *now = NULL;

		if (d->cached && !d->parent->inode->ops->entry_object)
			IGNORE(dentry_lookup(d->parent, d->name, "", &now));
		if (!d->cached)
			return false;
	}
	return d == d->sb->root;
}

struct dentry *inode_present_name(struct inode *inode)
{
	struct dentry *root = inode->sb->root;
	SCOPED(dentry) struct dentry *name = inode->name ? dentry_get(inode->name) : NULL;

	if (root && root->inode == inode)
		return root;
	if (name && !leads_to_file(name))
		return NULL;
	dentry_drop(&(struct dentry *){ MOVE(name) });
	return inode->name;
}

static int root_save(struct saver *s, void *object)
{
	save_superblock(s, ((struct dentry *)object)->sb);
	return 0;
}

static int root_create(struct loader *l, void **ret)
{
	const struct superblock *sb = load_ref(l, &superblock_object);

	TRY(load_status(l));
	*ret = dentry_get(sb->root);
	return 0;
}

OBJECT_TYPE(root_dentry_object) = { "root_dentry", &dentry_object, root_save, root_create };

const char *load_name(struct loader *l)
{
	const char *name = load_string(l, NAME_MAX);

	IGNORE(load_require(
		l, *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0,
		"a name is not one component"));
	return name;
}

void entry_save_head(struct saver *s, struct dentry *d)
{
	save_dentry(s, d->parent);
	save_string(s, d->name);
}

int entry_load_head(struct loader *l, struct dentry **parent, const char **name)
{
	*parent = load_ref(l, &dentry_object);
	*name = load_name(l);
	TRY(load_status(l));
	return load_require(l, inode_is_dir((*parent)->inode), "a name is not in a directory");
}

int entry_restore(struct loader *l, struct dentry *parent, const char *name, struct inode *inode,
		  bool deleted, void **ret)
{
	struct dentry *d = deleted ? NULL : dentry_prime(parent, name, inode, 0);

	d = d ?: dentry_uncached(parent, name, inode);
	if (!d)
		return -ENOMEM;
	d->sb = inode->sb;
	*ret = d;
	return 0;
}

/* The names above it were checked with it; doing so again for each would be quadratic. */
static int named_save(struct saver *s, void *object)
{
	struct dentry *d = object;

	save_ref(s, d->parent->parent ? &named_dentry_object : &root_dentry_object, d->parent);
	save_string(s, d->name);
	save_uint(s, d->inode->attr.mode);
	save_uint(s, d->inode->attr.rdev);
	return 0;
}

static int name_changed(struct dentry *d, int error, const char *how)
{
	struct mount whole = { .root = d->sb->root };
	const char *at = d->sb->given_at ?: "";
	char text[PATH_MAX] = "";

	IGNORE(path_to_text(&(struct path){ &whole, d }, &(struct path){ 0 }, "", text,
			    sizeof(text)));
	return error_set(error, "the container's files have changed since the snapshot: %s%s %s",
			 strcmp(at, "/") ? at : "", text, how);
}

/* A socket or a FIFO is only a name, which a fresh volume lacks. The restorer makes it. */
static int make_again(struct loader *l, struct dentry *negative, mode_t mode)
{
	const struct cred *cred = loader_cred(l);
	const struct inode_spec spec = { mode & (S_IFMT | ACCESSPERMS), cred->fsuid, cred->fsgid };
	struct path dir = { given_model(l, negative, 0), negative->parent };

	if (!dir.mount)
		return -ENOENT;
	HOLD(&dir.dentry->inode->lock);
	return entry_create(&dir, negative, cred, &spec, NULL);
}

static int named_create(struct loader *l, void **ret)
{
	SCOPED(dentry) struct dentry *d = NULL;
	struct dentry *parent;
	const char *name;

	TRY(entry_load_head(l, &parent, &name));
	mode_t mode = (mode_t)load_uint(l, S_IFMT | MODE_PERMISSIONS), type = mode & S_IFMT;
	dev_t rdev = load_uint(l, UINT64_MAX);

	TRY(load_status(l));
	TRY_AS(dentry_lookup(parent, name, "", &d), "look for %s", name);
	if (!d->inode && (S_ISSOCK(mode) || S_ISFIFO(mode)))
		IGNORE(make_again(l, d, mode));
	if (!d->inode)
		return name_changed(d, -ENOENT, "is missing");
	if ((S_ISCHR(type) || S_ISBLK(type)) && d->inode->ops->make_device)
		d->inode->ops->make_device(d->inode, type, rdev);
	if ((d->inode->attr.mode & S_IFMT) != type)
		return name_changed(d, -ESTALE, "is another kind of file");
	*ret = MOVE(d);
	return 0;
}

OBJECT_TYPE(named_dentry_object) = { "named_dentry", &dentry_object, named_save, named_create };

/* Such a file gives no way into any other, wherever it is shown. */
static bool is_private_copy(const struct inode *inode)
{
	return inode->sb->type->magic == TMPFS_MAGIC && !inode->sb->given_at && !inode->attr.nlink;
}

struct name_search {
	struct dir_cursor cursor;
	uint64_t ino;
	char name[NAME_MAX + 1];
};

static bool try_name(struct dir_cursor *c, const char *name, uint64_t ino, unsigned type,
		     int64_t next)
{
	struct name_search *search = CONTAINER_OF(c, struct name_search, cursor);

	if (ino == search->ino)
		snprintf(search->name, sizeof(search->name), "%s", name);
	return !*search->name;
}

/* A host file that has a name still, though not this one, most often has it next door. */
static int find_other_name(struct dentry *d, struct dentry **ret)
{
	struct name_search search = { { 2, try_name }, d->inode->attr.ino };
	SCOPED(mount) struct mount *m = NULL;
	SCOPED(file) struct file *dir = NULL;

	TRY(mount_internal(d->parent->sb, &m));
	TRY(file_alloc(&(struct path){ m, d->parent }, O_RDONLY, cred_root(), &dir));
	TRY(file_open_uncounted(dir));
	TRY(dir->ops->readdir(dir, &search.cursor));
	return *search.name ? dentry_lookup(d->parent, search.name, "", ret) : 0;
}

static int deleted_save(struct saver *s, void *object)
{
	struct dentry *d = object;
	SCOPED(dentry) struct dentry *other = NULL;

	if ((d->sb->type->flags & FS_HOST_FILES) && !inode_is_dir(d->inode) && !d->inode->name &&
	    dentry_refresh(d) == 0 && d->inode->attr.nlink)
		IGNORE(find_other_name(d, &other));
	entry_save_head(s, d);
	save_inode(s, d->inode);
	return 0;
}

static int deleted_create(struct loader *l, void **ret)
{
	struct dentry *parent;
	const char *name;

	TRY(entry_load_head(l, &parent, &name));
	struct inode *inode = load_ref(l, &inode_object);

	TRY(load_status(l));
	TRY(load_require(l,
			 (inode->sb == parent->sb || is_private_copy(inode)) &&
				 (inode->dead || !inode_is_dir(inode)),
			 "a deleted name leads to a file that it cannot have had"));
	return entry_restore(l, parent, name, inode, true, ret);
}

OBJECT_TYPE(deleted_dentry_object) = { "deleted_dentry", &dentry_object, deleted_save,
				       deleted_create };

static int pseudo_save(struct saver *s, void *object)
{
	struct dentry *d = object;

	save_string(s, d->name);
	save_inode(s, d->inode);
	return 0;
}

static int pseudo_create(struct loader *l, void **ret)
{
	const char *name = load_string(l, PSEUDO_NAME_MAX);
	struct inode *inode = load_ref(l, &inode_object);

	TRY(load_status(l));
	TRY(load_require(l, !inode->sb->root || (is_private_copy(inode) && inode_is_regular(inode)),
			 "a file is outside its directory"));
	struct dentry *d = dentry_alone(inode, name);

	if (!d)
		return -ENOMEM;
	d->pseudo = true;
	*ret = d;
	return 0;
}

OBJECT_TYPE(pseudo_dentry_object) = { "pseudo_dentry", &dentry_object, pseudo_save, pseudo_create };

static const struct object_type *type_of(struct dentry *d)
{
	if (!d->parent)
		return d->pseudo ? &pseudo_dentry_object : &root_dentry_object;
	if (d->parent->inode->ops->entry_object)
		return d->parent->inode->ops->entry_object;
	return leads_to_file(d) ? &named_dentry_object : &deleted_dentry_object;
}

void save_dentry(struct saver *s, struct dentry *d)
{
	save_ref(s, d ? type_of(d) : &root_dentry_object, d);
}
