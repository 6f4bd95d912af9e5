#include "sentry/vfs/fs_setup.h"

#include <sys/mount.h>

#include "lib/log.h"
#include "sentry/mm/loans.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/objects.h"
#include "sentry/vfs/registry.h"

#define MAX_OPTIONS PAGE_SIZE

static const struct {
	const char *set, *clear;
	unsigned flag;
} common_flags[] = {
	{ "ro", "rw", MS_RDONLY },
	{ "sync", "async", MS_SYNCHRONOUS },
	{ "mand", "nomand", MS_MANDLOCK },
	{ "lazytime", "nolazytime", MS_LAZYTIME },
	{ "dirsync", "dirsync", MS_DIRSYNC },
};

void fs_setup_drop(struct fs_setup *setup)
{
	heap_free(setup->source);
	heap_free(setup->options);
	superblock_drop(&setup->sb);
}

int fs_setup_choose(struct fs_setup *setup, const char *type)
{
	setup->type = fs_type_find(type);
	if (setup->type && !(setup->type->flags & FS_INTERNAL))
		return 0;
	log_unsupported("file system type %.32s", type);
	return -ENODEV;
}

static bool set_common_flag(struct fs_setup *setup, const char *key)
{
	for (size_t i = 0; i < ARRAY_SIZE(common_flags); i++) {
		if (!strcmp(key, common_flags[i].set))
			setup->flags |= common_flags[i].flag;
		else if (!strcmp(key, common_flags[i].clear))
			setup->flags &= ~common_flags[i].flag;
		else
			continue;
		return true;
	}
	return false;
}

static int set_source(struct fs_setup *setup, const char *value)
{
	if (!value || setup->source)
		return -EINVAL;
	setup->source = heap_string(value);
	return setup->source ? 0 : -ENOMEM;
}

static int add_option(struct fs_setup *setup, const char *key, const char *value)
{
	if (strpbrk(key, ",=") || (value && strchr(value, ',')))
		return -EINVAL;
	if (!setup->options && !(setup->options = heap_alloc(MAX_OPTIONS)))
		return -ENOMEM;
	size_t used = strlen(setup->options);
	int len = snprintf(setup->options + used, MAX_OPTIONS - used, "%s%s%s%s", used ? "," : "",
			   key, value ? "=" : "", value ?: "");

	if ((size_t)len < MAX_OPTIONS - used)
		return 0;
	setup->options[used] = '\0';
	return -EINVAL;
}

int fs_setup_set(struct fs_setup *setup, const char *key, const char *value)
{
	if (set_common_flag(setup, key))
		return 0;
	return strcmp(key, "source") ? add_option(setup, key, value) : set_source(setup, value);
}

int fs_setup_parse(struct fs_setup *setup, char *options)
{
	for (char *value; (value = strsep(&options, ","));) {
		const char *key = strsep(&value, "=");

		if (*key)
			TRY(fs_setup_set(setup, key, value));
	}
	return 0;
}

static void store_flags(struct superblock *sb, unsigned flags)
{
	sb->read_only = flags & MS_RDONLY;
	sb->flags = flags & SHOWN_FLAGS;
}

int fs_setup_create(struct fs_setup *setup, const struct cred *opener, const struct cred *cred)
{
	struct user_ns *ns = setup->type->flags & FS_USER_NS ? opener->user_ns : user_ns_first();

	if (!cred_ns_capable(cred, ns, CAP_SYS_ADMIN))
		return -EPERM;
	SCOPED(heap) char *options = MOVE(setup->options);
	struct fs_request request = { setup->source, options ?: "", opener };

	TRY(setup->type->create(&request, &setup->sb));
	setup->mountable = true;
	/* One that others use already stays as it is. */
	if (setup->sb->active > 1)
		return 0;
	user_ns_put(setup->sb->user_ns);
	setup->sb->user_ns = user_ns_get(ns);
	store_flags(setup->sb, setup->flags);
	return 0;
}

int fs_setup_reconfigure(struct fs_setup *setup, struct superblock *sb, const struct cred *cred)
{
	SCOPED(heap) char *options = MOVE(setup->options);

	if (!cred_ns_capable(cred, sb->user_ns, CAP_SYS_ADMIN))
		return -EPERM;
	if ((setup->flags & MS_RDONLY) && !sb->writers)
		TRY(loans_settle((struct loan_identity){ .file_system = sb }, LOAN_TO_WRITE));
	if ((setup->flags & MS_RDONLY) && sb->writers)
		return -EBUSY;
	if (options && sb->ops->remount)
		TRY(sb->ops->remount(sb, options));
	store_flags(sb, setup->flags);
	return 0;
}

/* Linux keeps the messages about bad parameters here; we have none. */
static ssize_t setup_read(struct file *f, struct io *dst)
{
	return -ENODATA;
}

static void setup_release(struct file *f)
{
	fs_setup_drop(f->data);
	heap_free(f->data);
}

extern const struct object_type fs_setup_object;

static const struct file_ops setup_ops = {
	.read = setup_read,
	.release = setup_release,
	.object = &fs_setup_object,
};

int fs_setup_open(struct fs_setup *setup, struct file **ret)
{
	SCOPED(heap) struct fs_setup *kept = heap_copy(setup, sizeof(*setup));

	if (!kept)
		return -ENOMEM;
	TRY(file_anonymous("[fscontext]", &setup_ops, NULL, O_RDWR, ret));
	(*ret)->data = MOVE(kept);
	*setup = (struct fs_setup){ 0 };
	return 0;
}

struct fs_setup *fs_setup_of(const struct file *f)
{
	return f->ops == &setup_ops ? f->data : NULL;
}

static int setup_save(struct saver *s, void *object)
{
	const struct fs_setup *setup = fs_setup_of(object);

	file_save_head(s, object);
	save_string(s, setup->type ? setup->type->name : "");
	save_uint(s, setup->flags);
	save_string(s, setup->source ?: "");
	save_string(s, setup->options ?: "");
	save_superblock(s, setup->sb);
	save_uint(s, setup->mountable);
	return file_save_body(s, object);
}

static int setup_load(struct loader *l, void **ret)
{
	SCOPED(file) struct file *f = NULL;

	TRY(file_load_anonymous(l, &setup_ops, sizeof(struct fs_setup), &f));
	struct fs_setup *setup = f->data;
	const char *type = load_string(l, NAME_MAX);

	setup->flags = load_uint(l, UINT32_MAX) & (SHOWN_FLAGS | MS_RDONLY);
	const char *source = load_string(l, PATH_MAX);
	SCOPED(heap) char *options = heap_string(load_string(l, MAX_OPTIONS - 1));
	struct superblock *sb = load_optional(l, &superblock_object);

	setup->sb = sb ? superblock_activate(sb) : NULL;
	setup->mountable = load_bool(l);
	TRY(load_require(l, setup->mountable ? sb && !(sb->type->flags & FS_INTERNAL) : sb || *type,
			 "it has nothing to mount"));
	if (sb && sb->given_at && !restorer_of(l)->administers)
		setup->mountable = false;
	/* One that was picked may be of a type that the guest cannot make. */
	if (sb)
		setup->type = sb->type;
	else
		TRY(fs_setup_choose(setup, type));
	if (*source)
		TRY(set_source(setup, source));
	TRY(options ? fs_setup_parse(setup, options) : -ENOMEM);
	*ret = MOVE(f);
	return 0;
}

OBJECT_TYPE(fs_setup_object) = PLAIN_FILE_OBJECT("fs_setup", setup_save, setup_load);
