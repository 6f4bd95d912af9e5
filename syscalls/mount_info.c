/* statmount and listmount, for the caller's own namespace. */
#include <sys/mount.h>
#include <sys/sysmacros.h>

#include "sentry/abi/mount.h"
#include "sentry/kernel/copy.h"
#include "sentry/kernel/task.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/mount_ops.h"
#include "syscalls/path.h"

#define MAX_STRINGS (4 * PATH_MAX)

enum {
	MAX_LISTED = 1000000
};

static int request_in(struct task *t, gptr src, struct abi_mount_request *ret)
{
	uint32_t size;

	TRY(COPY_IN(t, &size, src));
	TRY(versioned_in(t, ret, sizeof(*ret), offsetof(struct abi_mount_request, ns_id), src,
			 size));
	if (ret->spare || ret->id <= MOUNT_ID_BASE)
		return -EINVAL;
	return ret->ns_id && ret->ns_id != t->ns->mount->ino ? -ENOENT : 0;
}

/* The root of a mount, borrowed. One outside the caller's root is for administrators only. */
static int find_mount(struct task *t, uint64_t id, struct path *ret)
{
	struct mount *m;

	TAILQ_FOREACH(m, &t->ns->mount->mounts, in_ns) {
		if (m->id != id)
			continue;
		*ret = (struct path){ m, m->root };
		return path_is_under(ret, &t->fs->root) ? 0
							: mount_permitted(t->ns->mount, t->cred);
	}
	return -ENOENT;
}

static void describe_superblock(const struct superblock *sb, struct abi_statmount *out)
{
	out->dev_major = major(sb->dev);
	out->dev_minor = minor(sb->dev);
	out->magic = sb->type->magic;
	out->sb_flags = superblock_ms_flags(sb) & ~MS_MANDLOCK;
}

static void describe_mount(const struct mount *m, struct abi_statmount *out)
{
	const struct mount *parent = m->parent ?: m;
	uint64_t propagation = (m->peers ? MS_SHARED : 0) | (m->master ? MS_SLAVE : 0) |
			       (m->unbindable ? MS_UNBINDABLE : 0);

	out->id = m->id;
	out->parent_id = parent->id;
	out->short_id = (uint32_t)mount_short_id(m);
	out->short_parent_id = (uint32_t)mount_short_id(parent);
	out->attr = mount_attr_of_flags(m->flags);
	out->propagation = propagation ?: MS_PRIVATE;
	out->peer_group = (uint64_t)mount_peer_id(m);
	out->master = (uint64_t)mount_master_id(m);
}

struct report {
	struct abi_statmount head;
	char strings[MAX_STRINGS];
	struct writer out;
};

/* Offset 0 is an empty string. A string that is empty or missing is not reported. */
static uint32_t add_string(struct report *r, uint64_t bit, const char *text)
{
	if (!(r->head.mask & bit) || !*text) {
		r->head.mask &= ~bit;
		return 0;
	}
	if (!r->out.wanted)
		writer_bytes(&r->out, "", 1);
	uint32_t offset = (uint32_t)r->out.wanted;

	writer_bytes(&r->out, text, strlen(text) + 1);
	return offset;
}

static void add_strings(struct report *r, struct mount *m, const struct path *root)
{
	char text[PATH_MAX];
	struct writer options = writer_of(text, sizeof(text));

	r->head.fs_type = add_string(r, ABI_STATMOUNT_FS_TYPE, m->sb->type->name);
	r->head.root = add_string(r, ABI_STATMOUNT_MNT_ROOT,
				  mount_root_text(m, text, sizeof(text)) < 0 ? "" : text);
	r->head.point = add_string(r, ABI_STATMOUNT_MNT_POINT,
				   mount_point_text(m, root, text, sizeof(text)) < 0 ? "" : text);
	if (m->sb->ops->show_options)
		m->sb->ops->show_options(m->sb, &options);
	writer_finish(&options);
	r->head.options = add_string(r, ABI_STATMOUNT_MNT_OPTS, text + (*text == ','));
}

static void describe(struct task *t, struct mount *m, uint64_t mask, struct report *r)
{
	r->head.mask = mask & ABI_STATMOUNT_ALL;
	r->out = writer_of(r->strings, sizeof(r->strings));
	if (mask & ABI_STATMOUNT_SB_BASIC)
		describe_superblock(m->sb, &r->head);
	if (mask & ABI_STATMOUNT_MNT_BASIC)
		describe_mount(m, &r->head);
	if (mask & ABI_STATMOUNT_PROPAGATE_FROM)
		r->head.propagate_from = (uint64_t)mount_dominant_id(m, &t->fs->root);
	if (mask & ABI_STATMOUNT_MNT_NS_ID)
		r->head.ns_id = m->ns->ino;
	add_strings(r, m, &t->fs->root);
}

SYSCALL(statmount)
{
	struct abi_mount_request request;
	struct path path;

	if (ARG_UINT(3))
		return -EINVAL;
	TRY(request_in(t, ARG_PTR(0), &request));
	SCOPED(heap) struct report *r = NEW(struct report);

	if (!r)
		return -ENOMEM;
	TRY(find_mount(t, request.id, &path));
	describe(t, path.mount, request.param, r);
	size_t size = sizeof(r->head) + writer_length(&r->out);

	if (r->out.wanted && size > ARG_ULONG(2))
		return -EOVERFLOW;
	r->head.size = (uint32_t)MIN(size, ARG_ULONG(2));
	return copy_out(t, ARG_PTR(1), r, r->head.size);
}

/* The mounts under `top` that come after `last` in the order asked for. */
static size_t collect(const struct mount_ns *ns, const struct path *top, uint64_t own_id,
		      uint64_t last, bool reverse, struct writer *out)
{
	struct mount *m = reverse ? TAILQ_LAST(&ns->mounts, mount_list) : TAILQ_FIRST(&ns->mounts);

	for (; m; m = reverse ? TAILQ_PREV(m, mount_list, in_ns) : TAILQ_NEXT(m, in_ns))
		if (m->id != own_id && (!last || (reverse ? m->id < last : m->id > last)) &&
		    path_is_under(&(struct path){ m, m->root }, top))
			WRITE(out, &m->id);
	return writer_length(out);
}

SYSCALL(listmount)
{
	struct abi_mount_request request;
	struct grange room;

	if (ARG_UINT(3) & ~ABI_LISTMOUNT_REVERSE)
		return -EINVAL;
	if (ARG_ULONG(2) > MAX_LISTED)
		return -EOVERFLOW;
	TRY(grange_of(ARG_PTR(1), ARG_ULONG(2), sizeof(uint64_t), &room));
	TRY(request_in(t, ARG_PTR(0), &request));
	if (request.param && request.param <= MOUNT_ID_BASE)
		return -EINVAL;
	struct path top = t->fs->root;

	if (request.id != ABI_LSMT_ROOT)
		TRY(find_mount(t, request.id, &top));
	size_t capacity = MIN(grange_length(room), t->ns->mount->count * sizeof(uint64_t));
	SCOPED(heap) uint64_t *ids = heap_buffer(capacity + 1);

	if (!ids)
		return -ENOMEM;
	struct writer out = writer_of(ids, capacity);
	size_t size = collect(t->ns->mount, &top, request.id, request.param, ARG_UINT(3), &out);

	TRY(copy_out(t, ARG_PTR(1), ids, size));
	return (long)(size / sizeof(*ids));
}
