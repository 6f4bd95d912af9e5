/* Open files in a snapshot: what all have in common, and those that are simply opened again. */
#include "sentry/sync/heap.h"
#include "sentry/vfs/cred_object.h"
#include "sentry/vfs/fs_objects.h"
#include "sentry/vfs/landlock.h"
#include "sentry/vfs/owner.h"
#include "sentry/vfs/private.h"
#include "sentry/vfs/registry.h"

#include <signal.h>

#include "sentry/vfs/caller.h"
#include "sentry/vfs/policy.h"

#define KEPT_FLAGS (OPEN_FLAGS & ~(O_CREAT | O_NOCTTY | O_TRUNC | O_CLOEXEC))

OBJECT_REFERENCES(file)

OBJECT_TYPE(file_object) = { .name = "file", .get = file_hold, .put = file_release };

static int unknown_save(struct saver *s, void *object)
{
	const struct file *f = object;
	char text[PATH_MAX] = "";

	IGNORE(path_to_string(&f->path, &(struct path){ 0 }, text, sizeof(text)));
	return save_refuse(s, "an open descriptor of %s", text);
}

static const struct object_type unknown_file_object = { "unknown_file", &file_object,
							unknown_save };

void save_file(struct saver *s, const struct file *f)
{
	const struct object_type *own = f ? f->ops->object : NULL;

	save_ref(s, own ?: !f || file_is_path(f) ? &opened_file_object : &unknown_file_object, f);
}

static const struct field file_fields[] = {
	FIELD_IN(struct file, pos, 0, INT64_MAX),
	FIELD(struct file, created),
	FIELD(struct file, silent),
	FIELD_BITS(struct file, landlock_denied, LANDLOCK_ALL_FS),
	{ 0 },
};

void file_save_head(struct saver *s, const struct file *f)
{
	save_path(s, &f->path);
	save_ref(s, &cred_object, f->cred);
	save_uint(s, f->flags);
	save_fields(s, f, file_fields);
}

int file_load_head(struct loader *l, struct file **ret)
{
	struct path path;

	TRY(load_path(l, &path));
	const struct cred *cred = load_ref(l, &cred_object);
	unsigned flags = load_uint(l, UINT32_MAX) & KEPT_FLAGS;

	TRY(load_status(l));
	TRY(file_alloc(&path, flags, cred, ret));
	load_fields(l, *ret, file_fields);
	return load_status(l);
}

int file_load_pseudo(struct loader *l, enum pseudo_fs kind, struct file **ret)
{
	TRY(file_load_head(l, ret));
	return load_require(l, (*ret)->inode->sb == superblock_pseudo(kind) && !file_is_path(*ret),
			    "a file has an inode of another kind");
}

int file_load_anonymous(struct loader *l, const struct file_ops *ops, size_t size,
			struct file **ret)
{
	TRY(file_load_pseudo(l, PSEUDO_ANON, ret));
	(*ret)->data = heap_alloc(size);
	if (!(*ret)->data)
		return -ENOMEM;
	(*ret)->ops = ops;
	return 0;
}

static const struct field owner_fields[] = {
	FIELD_IN(struct file_owner, type, F_OWNER_TID, F_OWNER_PGRP),
	FIELD_IN(struct file_owner, signal, 0, NSIG - 1),
	{ 0 },
};

static void save_owner(struct saver *s, const struct file_owner *owner)
{
	save_fields(s, owner, owner_fields);
	save_int(s, owner->async.queue ? owner->fd : -1);
	save_pid(s, owner->pid);
	save_ref(s, &cred_object, owner->cred);
}

static int load_owner(struct loader *l, struct file *f)
{
	file_owner_release(f);
	TRY(file_owner_prepare(f));
	load_fields(l, f->owner, owner_fields);
	f->owner->fd = (int)load_int(l, -1, INT_MAX);
	struct pid *pid = load_pid(l);
	const struct cred *cred = load_optional(l, &cred_object);

	TRY(load_require(l, cred || !pid, "nobody has named an owner"));
	f->owner->pid = caller_pid_get(pid);
	f->owner->cred = cred ? cred_get(cred) : NULL;
	return 0;
}

int file_save_body(struct saver *s, const struct file *f)
{
	save_body(s);
	save_uint(s, f->owner != NULL);
	if (f->owner)
		save_owner(s, f->owner);
	locks_save(s, f, f);
	return 0;
}

int file_fill(struct loader *l, void *file)
{
	if (load_bool(l))
		TRY(load_owner(l, file));
	return locks_load(l, file, file);
}

int file_finish(struct loader *l, void *file)
{
	struct file *f = file;

	if (f->owner && f->owner->fd >= 0 && (f->flags & O_ASYNC))
		return file_set_async(f, f->owner->fd, true);
	return 0;
}

static int file_error(const struct file *f, int error, const char *before, const char *after)
{
	char text[PATH_MAX] = "";

	IGNORE(path_to_string(&f->path, &(struct path){ 0 }, text, sizeof(text)));
	return after ? error_set(error, "%s%s%s", before, text, after)
		     : error_system(error, "%s%s", before, text);
}

/* Nobody in the sandbox was changing it, so the guest counts on the bytes that it had. */
static bool must_not_change(const struct file *f)
{
	return file_has_storage(f) && !f->writable && f->inode->writers <= 0;
}

static void save_version(struct saver *s, const struct file *f)
{
	const struct attr *attr = &f->inode->attr;
	bool checked = must_not_change(f) && dentry_refresh(f->path.dentry) == 0;

	save_uint(s, checked);
	if (!checked)
		return;
	save_int(s, attr->size);
	save_int(s, attr->mtime.sec);
	save_int(s, attr->mtime.nsec);
}

static int check_version(struct loader *l, const struct file *f)
{
	const struct attr *attr = &f->inode->attr;

	if (!load_bool(l))
		return 0;
	int64_t size = load_int(l, 0, INT64_MAX), sec = load_int(l, INT64_MIN, INT64_MAX);
	int64_t nsec = load_int(l, 0, NS_PER_SEC);

	TRY(load_status(l));
	TRY(dentry_refresh(f->path.dentry));
	if (attr->size == size && attr->mtime.sec == sec && attr->mtime.nsec == nsec)
		return 0;
	return file_error(f, -ESTALE, "the container's files have changed since the snapshot: ",
			  attr->size == size ? " has another modification time"
					     : " has another size");
}

/* A directory that is being read goes on with the names that it had when that began. */
struct listing_saver {
	struct dir_cursor cursor;
	struct saver *saver; /* NULL while counting */
	size_t count;
};

static bool save_listed(struct dir_cursor *c, const char *name, uint64_t ino, unsigned type,
			int64_t next)
{
	struct listing_saver *listing = CONTAINER_OF(c, struct listing_saver, cursor);

	listing->count++;
	if (listing->saver) {
		save_string(listing->saver, name);
		save_uint(listing->saver, ino);
		save_uint(listing->saver, type);
	}
	return true;
}

static int save_listing(struct saver *s, struct file *f)
{
	const struct dir_cursor after_dots = { 2, save_listed };
	struct listing_saver listing = { after_dots };

	save_uint(s, f->ops->set_listing && f->data);
	if (!f->ops->set_listing || !f->data)
		return 0;
	TRY(f->ops->readdir(f, &listing.cursor));
	save_uint(s, listing.count);
	listing = (struct listing_saver){ after_dots, s };
	return f->ops->readdir(f, &listing.cursor);
}

static int load_listing(struct loader *l, struct file *f)
{
	if (!load_bool(l))
		return 0;
	size_t count = load_count(l, SIZE_MAX);
	SCOPED(heap) struct dir_name *names = heap_array(count + 1, sizeof(*names));

	if (!names)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		names[i].name = load_name(l);
		names[i].ino = load_uint(l, UINT64_MAX);
		names[i].type = (uint8_t)load_uint(l, UINT8_MAX);
	}
	TRY(load_status(l));
	return f->ops->set_listing ? f->ops->set_listing(f, names, count) : 0;
}

static int opened_save(struct saver *s, void *object)
{
	struct file *f = object;

	file_save_head(s, f);
	save_uint(s, f->denies_write);
	save_uint(s, f->holds_read || f->holds_write);
	save_version(s, f);
	TRY(save_listing(s, f));
	return file_save_body(s, f);
}

/* A mode may have changed since the open; but only as its owner, who could change it back. */
static bool could_use(struct inode *inode, const struct cred *cred, unsigned may)
{
	return inode_owner_or_capable(inode, cred) || inode_permission(inode, cred, may) == 0;
}

static int check_modes(const struct file *f, unsigned may)
{
	if (!could_use(f->inode, f->cred, may))
		return -EACCES;
	for (struct dentry *d = f->path.dentry; d != f->path.mount->root && d->parent;
	     d = d->parent)
		if (!could_use(d->parent->inode, f->cred, MAY_EXEC))
			return -EACCES;
	return 0;
}

static int check_access(struct loader *l, const struct file *f, bool executed)
{
	unsigned access = (f->readable ? MAY_READ : 0) | (f->writable ? MAY_WRITE : 0);
	unsigned may = executed ? MAY_EXEC : access;

	TRY(policy_check(&f->path, may));
	if ((f->inode->sb->type->flags & FS_HOST_FILES) && !restorer_of(l)->overrides_modes)
		TRY(check_modes(f, may));
	return 0;
}

static int open_failed(const struct file *f, int error)
{
	return file_error(f, error, f->writable ? "open for writing: " : "open ", NULL);
}

int file_check_allowed(struct loader *l, const struct file *f)
{
	int result = f->path.dentry->pseudo ? 0 : check_access(l, f, false);

	return result < 0 ? open_failed(f, result) : 0;
}

static int open_again(struct loader *l, struct file *f, bool executed, bool counted)
{
	if (file_is_path(f))
		return 0;
	TRY(check_access(l, f, executed));
	TRY(!counted && f->path.dentry->pseudo ? file_open_uncounted(f) : file_open_quietly(f));
	return executed ? file_deny_write(f) : 0;
}

/* The others have a state of their own, or would wait for somebody. */
static bool is_stateless(const struct file *f)
{
	mode_t mode = f->inode->attr.mode;

	if (S_ISCHR(mode))
		return char_driver_is_stateless(f->inode->attr.rdev);
	return S_ISREG(mode) || (S_ISDIR(mode) && !f->writable);
}

static int opened_create(struct loader *l, void **ret)
{
	SCOPED(file) struct file *f = NULL;

	TRY(file_load_head(l, &f));
	bool executed = load_bool(l);
	bool counted = load_bool(l);

	TRY(load_require(l, file_is_path(f) || is_stateless(f), "a file cannot be opened so"));
	TRY(load_require(l, !executed || (inode_is_regular(f->inode) && !f->writable),
			 "it cannot be a program"));
	int result = open_again(l, f, executed, counted);

	if (result < 0)
		return open_failed(f, result);
	TRY(check_version(l, f));
	TRY(load_listing(l, f));
	*ret = MOVE(f);
	return 0;
}

OBJECT_TYPE(opened_file_object) = PLAIN_FILE_OBJECT("opened_file", opened_save, opened_create);

OBJECT_REFERENCES(mappable)

OBJECT_TYPE(mappable_object) = { .name = "mappable",
				 .get = mappable_hold,
				 .put = mappable_release };

static int mapping_save(struct saver *s, void *object)
{
	save_file(s, file_of_mappable(object));
	return 0;
}

static int mapping_create(struct loader *l, void **ret)
{
	struct file *f = load_ref(l, &file_object);

	TRY(load_status(l));
	*ret = mappable_get(&f->mappable);
	return 0;
}

OBJECT_TYPE(file_mapping_object) = { "file_mapping", &mappable_object, mapping_save,
				     mapping_create };
