/* Landlock in a snapshot. A rule whose file cannot be found again allows nothing. */
#include "sentry/sync/heap.h"
#include "sentry/vfs/landlock_private.h"

static const struct field handled_fields[] = {
	FIELD_BITS(struct landlock_handled, fs, LANDLOCK_ALL_FS),
	FIELD_BITS(struct landlock_handled, net, LANDLOCK_ALL_NET),
	FIELD_BITS(struct landlock_handled, scopes, LANDLOCK_ALL_SCOPES),
	{ 0 },
};

static int save_ruleset(struct saver *s, struct ruleset *set)
{
	save_fields(s, &set->handled, handled_fields);
	for (struct rule *rule = NULL; (rule = ruleset_next(set, rule));) {
		save_uint(s, rule->allowed);
		save_int(s, rule->inode ? -1 : (int64_t)rule->port);
		save_inode(s, rule->inode);
	}
	save_uint(s, 0);
	return 0;
}

static int load_ruleset(struct loader *l, struct ruleset *set)
{
	load_fields(l, &set->handled, handled_fields);
	for (uint64_t allowed; (allowed = load_uint(l, LANDLOCK_ALL_FS));) {
		int64_t port = load_int(l, -1, UINT16_MAX);
		struct inode *inode = load_optional(l, &inode_object);

		if (inode || port >= 0)
			TRY(ruleset_allow(set, inode, inode ? 0 : port, allowed));
	}
	return 0;
}

static int ruleset_save(struct saver *s, void *object)
{
	const struct file *f = object;

	file_save_head(s, f);
	TRY(save_ruleset(s, f->data));
	return file_save_body(s, f);
}

static int ruleset_create(struct loader *l, void **ret)
{
	SCOPED(file) struct file *f = NULL;

	TRY(file_load_anonymous(l, &landlock_ruleset_ops, sizeof(struct ruleset), &f));
	TRY(load_ruleset(l, f->data));
	*ret = MOVE(f);
	return 0;
}

OBJECT_TYPE(landlock_ruleset_object) = PLAIN_FILE_OBJECT("landlock_ruleset", ruleset_save,
							 ruleset_create);

static int domain_save(struct saver *s, void *object)
{
	struct landlock_domain *domain = object;

	save_ref(s, &landlock_domain_object, domain->parent);
	save_body(s);
	return save_ruleset(s, &domain->layer);
}

static int domain_create(struct loader *l, void **ret)
{
	struct landlock_domain *parent = load_optional(l, &landlock_domain_object);
	unsigned depth = parent ? parent->depth + 1 : 1;

	TRY(load_require(l, depth <= LANDLOCK_MAX_LAYERS, "there are too many layers"));
	struct landlock_domain *domain = NEW(struct landlock_domain);

	if (!domain)
		return -ENOMEM;
	*domain = (struct landlock_domain){ { 1 }, parent, depth };
	landlock_domain_get(parent);
	*ret = domain;
	return 0;
}

static int domain_fill(struct loader *l, void *object)
{
	return load_ruleset(l, &((struct landlock_domain *)object)->layer);
}

static void domain_hold(void *object)
{
	landlock_domain_get(object);
}

static void domain_release(void *object)
{
	landlock_domain_put(object);
}

OBJECT_TYPE(landlock_domain_object) = { .name = "landlock_domain",
					.save = domain_save,
					.create = domain_create,
					.fill = domain_fill,
					.get = domain_hold,
					.put = domain_release };
