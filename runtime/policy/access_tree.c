#include "runtime/policy/access_tree.h"

#include <limits.h>
#include <string.h>

#include "lib/error.h"

_Static_assert((int)POLICY_READ == ACCESS_READ && (int)POLICY_WRITE == ACCESS_WRITE &&
		       (int)POLICY_EXEC == ACCESS_EXEC,
	       "a list that allows has the number of its kind of access");

/* A node comes after its parent. */
struct draft {
	struct access_node node;
	const char *name;
	size_t parent;
	bool listed[POLICY_STACK_MAX][ACCESS_KINDS];
	const struct policy_rule *deny, *deny_write;
};

struct builder {
	struct arena *arena;
	const policy_stack *stack;
	LIST_OF(struct draft) drafts;
	string_list texts;
	uint32_t size; /* of the map so far */
	uint32_t lists[POLICY_STACK_MAX][ACCESS_KINDS];
};

const char *policy_rule_text(struct arena *a, const struct policy_rule *rule)
{
	char text[PATH_MAX];
	struct writer w = writer_of(text, sizeof(text));

	policy_rule_write(&w, rule);
	return arena_text(a, text, writer_length(&w));
}

static size_t child_of(struct builder *b, size_t parent, const char *name)
{
	access_place first = b->drafts.at[parent].node.first_child;

	for (size_t i = first / 2; i; i = b->drafts.at[i].node.next_sibling / 2) {
		if (!strcmp(b->drafts.at[i].name, name))
			return i;
	}
	b->drafts.at[parent].node.first_child = (access_place)(2 * b->drafts.count);
	ARENA_APPEND(b->arena, b->drafts,
		     (struct draft){ { .next_sibling = first }, name, parent });
	return b->drafts.count - 1;
}

static int enter(struct builder *b, const struct access_entry *entry)
{
	string_list names = arena_split(b->arena, entry->path, '/');
	size_t index = ACCESS_ROOT / 2;

	if (b->drafts.count + names.count > ACCESS_NODES_MAX)
		return error_set(-E2BIG, "%s: files: the rules hold more than %d names",
				 entry->rule->origin, ACCESS_NODES_MAX);
	FOR_EACH(name, names)
		index = child_of(b, index, *name);
	struct draft *d = &b->drafts.at[index];

	if (entry->list == POLICY_DENY)
		d->deny = d->deny ?: entry->rule;
	else if (entry->list == POLICY_DENY_WRITE)
		d->deny_write = d->deny_write ?: entry->rule;
	else
		d->listed[entry->layer][entry->list] = true;
	return 0;
}

static uint32_t add_text(struct builder *b, const char *text)
{
	uint32_t offset = b->size;

	ARENA_APPEND(b->arena, b->texts, text);
	b->size += (uint32_t)strlen(text) + 1;
	return offset;
}

static uint32_t add_rule(struct builder *b, const struct policy_rule *rule)
{
	return rule ? add_text(b, policy_rule_text(b->arena, rule)) : 0;
}

static void add_lists(struct builder *b)
{
	for (size_t layer = 0; layer < b->stack->count; layer++) {
		for (size_t kind = 0; kind < ACCESS_KINDS; kind++) {
			const struct policy_list *list = &b->stack->at[layer].files[kind];

			b->lists[layer][kind] = list->present ? add_rule(b, &list->self) : 0;
		}
	}
}

static void inherit_lists(struct builder *b, struct draft *d, size_t kind)
{
	for (size_t layer = 0; layer < b->stack->count; layer++) {
		d->listed[layer][kind] |= b->drafts.at[d->parent].listed[layer][kind];
		if (!d->listed[layer][kind] && !d->node.unlisted_by[kind])
			d->node.unlisted_by[kind] = b->lists[layer][kind];
	}
}

static void settle(struct builder *b, struct draft *d)
{
	const struct access_node *above = &b->drafts.at[d->parent].node;
	uint32_t deny = add_rule(b, d->deny), deny_write = deny ?: add_rule(b, d->deny_write);

	d->node.name = add_text(b, d->name);
	for (size_t kind = 0; kind < ACCESS_KINDS; kind++) {
		d->node.denied_by[kind] =
			(kind == ACCESS_WRITE ? deny_write : deny) ?: above->denied_by[kind];
		inherit_lists(b, d, kind);
	}
	for (size_t i = d->parent; deny_write && i; i = b->drafts.at[i].parent)
		b->drafts.at[i].node.guarded_by = b->drafts.at[i].node.guarded_by ?: deny_write;
}

static const struct access_map *flatten(const struct builder *b)
{
	struct access_map *map = arena_array(b->arena, b->size, 1);
	char *text = (char *)&map->nodes[b->drafts.count];

	map->size = b->size;
	for (size_t layer = 0; layer < b->stack->count; layer++)
		map->exec_list = map->exec_list ?: b->lists[layer][ACCESS_EXEC];
	for (size_t i = 0; i < b->drafts.count; i++)
		map->nodes[i] = b->drafts.at[i].node;
	FOR_EACH(next, b->texts)
		text = mempcpy(text, *next, strlen(*next) + 1);
	return map;
}

int access_map_build(struct arena *a, const policy_stack *stack, const access_entries *entries,
		     const struct access_map **ret)
{
	struct builder b = { a, stack };

	BUG_ON(stack->count > POLICY_STACK_MAX);
	while (b.drafts.count <= ACCESS_ROOT / 2)
		ARENA_APPEND(a, b.drafts, (struct draft){ .name = "" });
	FOR_EACH(entry, *entries)
		TRY(enter(&b, entry));
	b.size =
		(uint32_t)(sizeof(struct access_map) + b.drafts.count * sizeof(struct access_node));
	add_lists(&b);
	for (size_t i = ACCESS_ROOT / 2; i < b.drafts.count; i++)
		settle(&b, &b.drafts.at[i]);
	*ret = flatten(&b);
	return 0;
}
