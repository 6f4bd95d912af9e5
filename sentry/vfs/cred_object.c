#include "sentry/vfs/cred_object.h"

#include <limits.h>

#include "sentry/sync/heap.h"
#include "sentry/vfs/cred.h"
#include "sentry/vfs/landlock.h"
#include "sentry/vfs/objects.h"

#define ID_FIELD(type, member) FIELD_IN(type, member, 0, ID_INVALID - 1)

enum {
	SECUREBITS_KNOWN = 0xfff
};

OBJECT_REFERENCES(cred)
OBJECT_REFERENCES(user_ns)

int creds_limit(struct loader *l, const struct cred *most)
{
	return loader_set_note(l, &cred_object, (void *)cred_get(most), cred_release);
}

const struct cred *loader_cred(const struct loader *l)
{
	return loader_note(l, &cred_object);
}

static bool may_take_uids(const struct cred *most, uid_t first, uint32_t count)
{
	return (most->cap_permitted & BIT(CAP_SETUID)) || (first == most->uid && count == 1);
}

static bool may_take_gids(const struct cred *most, gid_t first, uint32_t count)
{
	return (most->cap_permitted & BIT(CAP_SETGID)) ||
	       (cred_in_group(most, first) && count == 1);
}

mode_t loader_limit_mode(const struct loader *l, mode_t mode, uid_t uid, gid_t gid)
{
	if (S_ISREG(mode) && !may_take_uids(loader_cred(l), uid, 1))
		mode &= ~(mode_t)S_ISUID;
	if (S_ISREG(mode) && !may_take_gids(loader_cred(l), gid, 1))
		mode &= ~(mode_t)S_ISGID;
	return mode;
}

uint64_t load_namespace_ino(struct loader *l)
{
	uint64_t ino = load_uint(l, UINT32_MAX);

	namespace_reserve_ino(ino);
	return ino;
}

static const struct field user_ns_fields[] = {
	ID_FIELD(struct user_ns, owner),
	ID_FIELD(struct user_ns, group),
	FIELD(struct user_ns, setgroups_denied),
	FIELD(struct user_ns, creator_could_setfcap),
	{ 0 },
};

static const struct field extent_fields[] = {
	FIELD(struct id_extent, inside),
	FIELD(struct id_extent, outside),
	FIELD_IN(struct id_extent, count, 1, ID_INVALID),
	{ 0 },
};

static void save_id_map(struct saver *s, const struct id_map *map)
{
	save_uint(s, map->count);
	for (size_t i = 0; i < map->count; i++)
		save_fields(s, &map->extents[i], extent_fields);
}

static int save_user_ns(struct saver *s, void *object)
{
	const struct user_ns *ns = object;

	save_ref(s, &user_ns_object, ns->parent);
	if (!ns->parent)
		return 0;
	save_fields(s, ns, user_ns_fields);
	save_uint(s, ns->ino);
	save_id_map(s, &ns->uid_map);
	save_id_map(s, &ns->gid_map);
	return 0;
}

static bool lies_in(const struct id_extent *e, const struct id_map *outer)
{
	uint32_t first = id_map_inside(outer, e->outside);

	return first != ID_INVALID && id_map_outside(outer, first, e->count) == e->outside &&
	       e->count <= ID_INVALID - e->inside;
}

static int load_id_map(struct loader *l, struct id_map *map, const struct id_map *outer,
		       bool (*may_take)(const struct cred *most, uint32_t first, uint32_t count))
{
	size_t count = load_count(l, ID_MAP_MAX_EXTENTS);

	if (count && !(map->extents = heap_array(count, sizeof(*map->extents))))
		return -ENOMEM;
	for (; map->count < count; map->count++) {
		struct id_extent *e = &map->extents[map->count];

		load_fields(l, e, extent_fields);
		TRY(load_require(l, lies_in(e, outer), "it maps ids that its parent lacks"));
		if (!may_take(loader_cred(l), e->outside, e->count))
			return error_set(-EPERM,
					 "the snapshot has a user namespace with id %u, which this "
					 "container's user cannot take",
					 e->outside);
	}
	return load_status(l);
}

static int create_user_ns(struct loader *l, void **ret)
{
	struct user_ns *parent = load_optional(l, &user_ns_object);

	TRY(load_require(l, !parent || parent->level <= USER_NS_MAX_LEVEL, "it is too deep"));
	SCOPED(user_ns)
	struct user_ns *ns = parent ? NEW(struct user_ns) : user_ns_get(user_ns_first());

	if (!ns)
		return -ENOMEM;
	if (parent) {
		ref_init(&ns->ref);
		ns->parent = user_ns_get(parent);
		ns->level = parent->level + 1;
		load_fields(l, ns, user_ns_fields);
		ns->ino = load_namespace_ino(l);
		TRY(load_id_map(l, &ns->uid_map, &parent->uid_map, may_take_uids));
		TRY(load_id_map(l, &ns->gid_map, &parent->gid_map, may_take_gids));
	}
	*ret = MOVE(ns);
	return 0;
}

OBJECT_TYPE(user_ns_object) = {
	"user_ns",           .save = save_user_ns,   .create = create_user_ns,
	.get = user_ns_hold, .put = user_ns_release,
};

static const struct field cred_fields[] = {
	ID_FIELD(struct cred, uid),
	ID_FIELD(struct cred, euid),
	ID_FIELD(struct cred, suid),
	ID_FIELD(struct cred, fsuid),
	ID_FIELD(struct cred, gid),
	ID_FIELD(struct cred, egid),
	ID_FIELD(struct cred, sgid),
	ID_FIELD(struct cred, fsgid),
	FIELD_BITS(struct cred, cap_effective, CAP_FULL_SET),
	FIELD_BITS(struct cred, cap_permitted, CAP_FULL_SET),
	FIELD_BITS(struct cred, cap_inheritable, CAP_FULL_SET),
	FIELD_BITS(struct cred, cap_bounding, CAP_FULL_SET),
	FIELD_BITS(struct cred, cap_ambient, CAP_FULL_SET),
	FIELD_BITS(struct cred, securebits, SECUREBITS_KNOWN),
	{ 0 },
};

static int save_cred(struct saver *s, void *object)
{
	const struct cred *cred = object;
	size_t count = cred->groups ? cred->groups->count : 0;

	save_ref(s, &user_ns_object, cred->user_ns);
	save_fields(s, cred, cred_fields);
	save_uint(s, count);
	for (size_t i = 0; i < count; i++)
		save_uint(s, cred->groups->gid[i]);
	save_body(s);
	save_ref(s, &landlock_domain_object, cred->landlock);
	return 0;
}

static int load_groups(struct loader *l, struct cred *cred)
{
	size_t count = load_count(l, NGROUPS_MAX);
	SCOPED(heap) gid_t *gids = heap_array(count, sizeof(*gids));

	if (!gids)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		gids[i] = (gid_t)load_uint(l, ID_INVALID - 1);
	return load_status(l) ?: cred_set_groups(cred, gids, count);
}

/* In a user namespace of the guest's own, capabilities reach no further than the ids it maps. */
static void limit_capabilities(struct cred *cred, const struct cred *most)
{
	if (!cred->user_ns->parent) {
		cred->cap_bounding &= most->cap_bounding;
		cred->cap_permitted &= most->cap_permitted;
		cred->cap_inheritable &= most->cap_bounding | most->cap_permitted;
	}
	cred->cap_effective &= cred->cap_permitted;
	cred->cap_ambient &= cred->cap_permitted & cred->cap_inheritable;
}

static int load_cred(struct loader *l, struct cred **ret)
{
	struct user_ns *ns = load_ref(l, &user_ns_object);
	SCOPED(cred) struct cred *cred = cred_copy(cred_root());

	TRY(cred ? load_status(l) : -ENOMEM);
	cred_enter_user_ns(cred, ns);
	load_fields(l, cred, cred_fields);
	TRY(load_groups(l, cred));
	limit_capabilities(cred, loader_cred(l));
	*ret = MOVE(cred);
	return 0;
}

/* Leaves a message if the restorer could not take all of its ids. */
static int check_ids(const struct cred *cred, const struct cred *most)
{
	const uid_t uids[] = { cred->uid, cred->euid, cred->suid, cred->fsuid };
	const gid_t gids[] = { cred->gid, cred->egid, cred->sgid, cred->fsgid };
	size_t gid_count = ARRAY_SIZE(gids) + (cred->groups ? cred->groups->count : 0);

	for (size_t i = 0; i < ARRAY_SIZE(uids); i++)
		if (!may_take_uids(most, uids[i], 1))
			return error_set(
				-EPERM,
				"the snapshot has a process of user %u, but this container "
				"runs as user %u without CAP_SETUID",
				uids[i], most->uid);
	for (size_t i = 0; i < gid_count; i++) {
		gid_t gid =
			i < ARRAY_SIZE(gids) ? gids[i] : cred->groups->gid[i - ARRAY_SIZE(gids)];

		if (!may_take_gids(most, gid, 1))
			return error_set(-EPERM,
					 "the snapshot has a process in group %u, which this "
					 "container's user is not in, and it lacks CAP_SETGID",
					 gid);
	}
	return 0;
}

static int create_cred(struct loader *l, void **ret)
{
	const struct cred *most = loader_cred(l);
	SCOPED(cred) struct cred *cred = NULL;

	TRY(load_cred(l, &cred));
	if (check_ids(cred, most) < 0) {
		cred->uid = cred->euid = cred->suid = cred->fsuid = most->uid;
		cred->gid = cred->egid = cred->sgid = cred->fsgid = most->gid;
		TRY(cred_set_groups(cred, NULL, 0));
	}
	*ret = MOVE(cred);
	return 0;
}

static int create_task_cred(struct loader *l, void **ret)
{
	SCOPED(cred) struct cred *cred = NULL;

	TRY(load_cred(l, &cred));
	TRY(check_ids(cred, loader_cred(l)));
	*ret = MOVE(cred);
	return 0;
}

static int fill_cred(struct loader *l, void *object)
{
	struct cred *cred = object;

	cred->landlock = load_optional(l, &landlock_domain_object);
	landlock_domain_get(cred->landlock);
	return 0;
}

OBJECT_TYPE(cred_object) = {
	"cred",           .save = save_cred,   .create = create_cred, .fill = fill_cred,
	.get = cred_hold, .put = cred_release,
};

OBJECT_TYPE(task_cred_object) = {
	"task_cred", &cred_object, save_cred, create_task_cred, fill_cred,
};
