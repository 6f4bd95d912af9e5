/* Mounting a tmpfs, and its limits. */
#include <inttypes.h>
#include <linux/magic.h>

#include "lib/writer.h"
#include "sentry/fs/options.h"
#include "sentry/fs/tmpfs/private.h"
#include "sentry/host/system.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/caller.h"

#define DEFAULT_MODE (S_ISVTX | ACCESSPERMS)

/* Half of memory, in pages; the same number of inodes. */
static uint64_t default_limit(void)
{
	return host_memory_size() / PAGE_SIZE / 2;
}

static int parse_size(const struct mount_option *option, uint64_t *pages)
{
	uint64_t bytes;

	TRY(option_size(option, host_memory_size(), &bytes));
	*pages = bytes / PAGE_SIZE + (bytes % PAGE_SIZE != 0);
	return 0;
}

/* Options about where pages lie and how wide inode numbers are, which no program can observe. */
static bool is_hint(const struct mount_option *option)
{
	if (option->value)
		return option_is(option, "huge") || option_is(option, "mpol");
	return option_is(option, "inode32") || option_is(option, "inode64");
}

static int parse_option(const struct mount_option *option, const struct cred *cred,
			struct tmpfs_options *options)
{
	if (option_is(option, "size"))
		return parse_size(option, &options->max_pages);
	if (option_is(option, "nr_blocks"))
		return option_size(option, 0, &options->max_pages);
	if (option_is(option, "nr_inodes"))
		return option_size(option, 0, &options->max_inodes);
	if (option_is(option, "mode"))
		return option_mode(option, &options->mode);
	if (option_is(option, "uid"))
		return option_uid(option, cred, &options->uid);
	if (option_is(option, "gid"))
		return option_gid(option, cred, &options->gid);
	return is_hint(option) ? 0 : -EINVAL;
}

static int parse_options(const char *text, const struct cred *cred, struct tmpfs_options *options)
{
	struct mount_option option;

	while (TRY(option_next(&text, &option)))
		TRY(parse_option(&option, cred, options));
	return 0;
}

int tmpfs_charge_inode(struct tmpfs *fs)
{
	if (fs->options.max_inodes && fs->inodes >= fs->options.max_inodes)
		return -ENOSPC;
	fs->inodes++;
	return 0;
}

static int tmpfs_statfs(struct dentry *d, struct fs_stats *ret)
{
	struct tmpfs *fs = tmpfs_of(d->sb);
	struct node *n;

	LIST_FOREACH(n, &fs->mapped, link)
		contents_recount(n);
	ret->blocks = fs->options.max_pages;
	ret->blocks_free = ret->blocks_available = ret->blocks - MIN(ret->blocks, fs->pages);
	ret->files = fs->options.max_inodes;
	ret->files_free = ret->files - MIN(ret->files, fs->inodes);
	return 0;
}

static bool limit_can_become(uint64_t old, uint64_t new, uint64_t used)
{
	return !new || (old && used <= new);
}

static int tmpfs_remount(struct superblock *sb, const char *text)
{
	struct tmpfs *fs = tmpfs_of(sb);
	struct tmpfs_options wanted = fs->options;

	TRY(parse_options(text, caller_cred(), &wanted));
	if (!limit_can_become(fs->options.max_pages, wanted.max_pages, fs->pages) ||
	    !limit_can_become(fs->options.max_inodes, wanted.max_inodes, fs->inodes))
		return -EINVAL;
	fs->options.max_pages = wanted.max_pages;
	fs->options.max_inodes = wanted.max_inodes;
	fs->remounted = true;
	return 0;
}

static void tmpfs_show_options(struct superblock *sb, struct writer *out)
{
	const struct tmpfs_options *options = &tmpfs_of(sb)->options;

	if (options->max_pages != default_limit())
		writer_printf(out, ",size=%" PRIu64 "k", options->max_pages * (PAGE_SIZE / KIB(1)));
	if (options->max_inodes != default_limit())
		writer_printf(out, ",nr_inodes=%" PRIu64, options->max_inodes);
	if (options->mode != DEFAULT_MODE)
		writer_printf(out, ",mode=%03o", options->mode);
	if (options->uid)
		writer_printf(out, ",uid=%u", options->uid);
	if (options->gid)
		writer_printf(out, ",gid=%u", options->gid);
}

static void tmpfs_shutdown(struct superblock *sb)
{
	struct tmpfs *fs = tmpfs_of(sb);

	while (!LIST_EMPTY(&fs->directories))
		tmpfs_directory_dissolve(LIST_FIRST(&fs->directories));
}

static void tmpfs_destroy(struct superblock *sb)
{
	store_put(tmpfs_of(sb)->store);
	heap_free(tmpfs_of(sb));
}

static const struct superblock_ops tmpfs_ops = {
	.statfs = tmpfs_statfs,
	.remount = tmpfs_remount,
	.show_options = tmpfs_show_options,
	.shutdown = tmpfs_shutdown,
	.destroy = tmpfs_destroy,
};

static int make_root(struct tmpfs *fs)
{
	struct inode_spec spec = { S_IFDIR | fs->options.mode, fs->options.uid, fs->options.gid };
	SCOPED(inode) struct inode *root = NULL;

	TRY(tmpfs_node_create(&fs->sb, &spec, &root));
	tmpfs_directory_adopt(node_of(root));
	return superblock_set_root(&fs->sb, root);
}

static int tmpfs_mount(const struct fs_request *request, struct superblock **ret)
{
	struct tmpfs_options options = { default_limit(), default_limit(), DEFAULT_MODE,
					 request->cred->fsuid, request->cred->fsgid };

	TRY(parse_options(request->options, request->cred, &options));
	struct tmpfs *fs = NEW(struct tmpfs);

	if (!fs)
		return -ENOMEM;
	superblock_init(&fs->sb, &tmpfs_type, &tmpfs_ops);
	SCOPED(superblock) struct superblock *sb = &fs->sb;

	fs->options = options;
	fs->store = store_get(request->data ?: store_default());
	TRY(make_root(fs));
	*ret = MOVE(sb);
	return 0;
}

const struct fs_type tmpfs_type = {
	.name = "tmpfs",
	.magic = TMPFS_MAGIC,
	.flags = FS_USER_NS,
	.create = tmpfs_mount,
	.object = &tmpfs_object,
};
