#include "runtime/policy/parse.h"

#include <string.h>

#include "lib/error.h"
#include "lib/fd.h"
#include "lib/suggest.h"
#include "runtime/files.h"
#include "runtime/policy/schema.h"

struct parser {
	struct arena *arena;
	struct policy policy;
};

/* A value of the document, and where it is bound. */
struct value {
	const struct json_node *node;
	const char *path; /* as in "secrets[0].env"; empty for the whole */
	const struct policy_key *key;
	char *object; /* which the key's offset is into */
};

/* Puts the place in front of the message that a failure has left. */
static int at(const struct parser *p, const struct value *v, int result)
{
	if (result >= 0)
		return result;
	return error_prefix(result, "%s: line %u%s%s", p->policy.origin, v->node->line,
			    *v->path ? ": " : "", v->path);
}

static int wrong_type(const struct value *v, const char *expected)
{
	return error_set(-EINVAL, "expected %s, found %s; write it as in %s", expected,
			 v->node->type == JSON_IS_BOOL ? v->node->text
						       : json_type_name(v->node->type),
			 v->key->example);
}

static int expect(const struct parser *p, const struct value *v, enum json_type type)
{
	return v->node->type == type ? 0 : at(p, v, wrong_type(v, json_type_name(type)));
}

static void *storage_of(const struct value *v)
{
	return v->object + v->key->offset;
}

static struct value element_of(struct parser *p, const struct value *list, size_t index)
{
	return (struct value){ &list->node->children.at[index],
			       arena_printf(p->arena, "%s[%zu]", list->path, index), list->key,
			       list->object };
}

static int read_string(struct parser *p, const struct value *v, const char **ret)
{
	TRY(expect(p, v, JSON_IS_STRING));
	*ret = v->node->text;
	return at(p, v, v->key->check(p->arena, ret));
}

static int read_rules(struct parser *p, const struct value *v)
{
	struct policy_list *list = storage_of(v);

	if (v->node->type == JSON_IS_STRING)
		return at(p, v,
			  error_set(-EINVAL,
				    "expected a list, found a string; did you mean [\"%s\"]?",
				    v->node->text));
	TRY(expect(p, v, JSON_IS_ARRAY));
	list->present = true;
	list->self = (struct policy_rule){ v->path, NULL, p->policy.origin, v->node->line };
	for (size_t i = 0; i < v->node->children.count; i++) {
		struct value element = element_of(p, v, i);
		struct policy_rule rule = { v->path, NULL, p->policy.origin, element.node->line };

		TRY(read_string(p, &element, &rule.text));
		ARENA_APPEND(p->arena, list->rules, rule);
	}
	return 0;
}

/* One that has a unit may be a string, and a count may not. */
static int read_amount(struct parser *p, const struct value *v)
{
	bool has_unit = *v->key->example == '"';

	if (v->node->type != JSON_IS_NUMBER)
		TRY(expect(p, v, has_unit ? JSON_IS_STRING : JSON_IS_NUMBER));
	int result = v->key->amount(v->node->text, storage_of(v));

	if (result == -ERANGE)
		error_set(result, "%s is out of range; for no limit, leave the key out",
			  v->node->text);
	return at(p, v, result);
}

static int read_version(struct parser *p, const struct value *v)
{
	TRY(expect(p, v, JSON_IS_NUMBER));
	if (!strcmp(v->node->text, "1") || !strcmp(v->node->text, "1.0"))
		return 0;
	return at(p, v,
		  error_set(-EPROTONOSUPPORT, "%s is unknown; this redoubt reads version %d",
			    v->node->text, POLICY_VERSION));
}

static int read_object(struct parser *p, const struct value *v);

static int add_secret(struct parser *p, const struct value *v, struct policy_secret *secret)
{
	if (!secret->hosts.rules.count)
		return error_set(-EINVAL, "hosts is empty; name the hosts that may be sent it");
	FOR_EACH(other, p->policy.secrets) {
		if (!strcmp(other->env, secret->env))
			return error_set(-EINVAL,
					 "line %u has %s too; give it once, with all its hosts",
					 other->self.line, other->env);
	}
	secret->self =
		(struct policy_rule){ "secrets", secret->env, p->policy.origin, v->node->line };
	ARENA_APPEND(p->arena, p->policy.secrets, *secret);
	return 0;
}

static int read_secrets(struct parser *p, const struct value *v)
{
	TRY(expect(p, v, JSON_IS_ARRAY));
	for (size_t i = 0; i < v->node->children.count; i++) {
		struct value element = element_of(p, v, i);
		struct policy_secret secret = { 0 };

		element.object = (char *)&secret;
		TRY(read_object(p, &element));
		TRY(at(p, &element, add_secret(p, &element, &secret)));
	}
	return 0;
}

/* The recursion is as deep as the tables of keys. */
static int read_value(struct parser *p, const struct value *v)
{
	switch (v->key->kind) {
	case KEY_SECTION:
		return read_object(p, v);
	case KEY_RULES:
		return read_rules(p, v);
	case KEY_SECRETS:
		return read_secrets(p, v);
	case KEY_TEXT:
		return read_string(p, v, storage_of(v));
	case KEY_AMOUNT:
		return read_amount(p, v);
	case KEY_VERSION:
		return read_version(p, v);
	default:
		TRY(expect(p, v, JSON_IS_BOOL));
		*(bool *)storage_of(v) = !strcmp(v->node->text, "true");
		return 0;
	}
}

static const struct policy_key *find_key(const struct policy_key *keys, const char *name)
{
	for (; keys && keys->name; keys++) {
		if (!strcmp(keys->name, name))
			return keys;
	}
	return NULL;
}

static const char *section_with(const char *name)
{
	for (const struct policy_key *section = policy_keys; section->name; section++) {
		if (find_key(section->keys, name))
			return section->name;
	}
	return NULL;
}

static int unknown_key(struct arena *a, const struct policy_key *keys, const char *name)
{
	const char *section = section_with(name), *known = "";
	struct suggestion s = { name };

	for (const struct policy_key *key = keys; key->name; key++) {
		suggestion_consider(&s, key->name);
		known = arena_printf(a, "%s%s%s", known, *known ? ", " : "", key->name);
	}
	if (s.best)
		return error_set(-EINVAL, "unknown key; did you mean \"%s\"?", s.best);
	if (section)
		return error_set(-EINVAL,
				 "unknown key; it belongs in \"%s\", and the keys here are %s",
				 section, known);
	return error_set(-EINVAL, "unknown key; the keys here are %s", known);
}

static const struct json_node *member_of(const struct json_node *object, const char *name)
{
	FOR_EACH(member, object->children) {
		if (!strcmp(member->key, name))
			return member;
	}
	return NULL;
}

static int read_member(struct parser *p, const struct value *object, const struct json_node *node)
{
	const struct json_node *first = member_of(object->node, node->key);
	struct value v = { node,
			   arena_printf(p->arena, "%s%s%.64s", object->path,
					*object->path ? "." : "", node->key),
			   find_key(object->key->keys, node->key), object->object };

	if (!v.key)
		return at(p, &v, unknown_key(p->arena, object->key->keys, node->key));
	if (first != node)
		return at(p, &v,
			  error_set(-EINVAL, "it is given twice; merge it with that on line %u",
				    first->line));
	return read_value(p, &v);
}

static int read_object(struct parser *p, const struct value *v)
{
	TRY(expect(p, v, JSON_IS_OBJECT));
	const struct json_node *version = *v->path ? NULL : member_of(v->node, "version");

	/* A newer file is refused for its version, and not for a key that came with that. */
	TRY(version ? read_member(p, v, version) : 0);
	FOR_EACH(member, v->node->children)
		TRY(read_member(p, v, member));
	for (const struct policy_key *key = v->key->keys; key->name; key++) {
		if (key->required && !member_of(v->node, key->name))
			return at(p, v,
				  error_set(-EINVAL, "%s is missing; add it, as in \"%s\": %s",
					    key->name, key->name, key->example));
	}
	return 0;
}

int policy_parse(struct arena *a, const char *text, size_t len, const char *origin,
		 struct policy *ret)
{
	static const struct policy_key whole = { .example = "{\"version\": 1}",
						 .keys = policy_keys };
	struct parser p = { 0 };
	struct json_node root;
	const struct value v = { &root, "", &whole, (char *)&p.policy };

	p.arena = a;
	p.policy = policy_empty(origin);
	TRY(at(&p, &v, json_tree_parse(a, text, len, &root)));
	TRY(read_object(&p, &v));
	*ret = p.policy;
	return 0;
}

int policy_load(struct arena *a, const char *path, struct policy *ret)
{
	SCOPED(fd)
	int fd = TRY_LIBC(open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC), "open the policy \"%s\"",
			  path);
	char *text;
	ssize_t len = TRY_AS(arena_read(a, fd, POLICY_SIZE_MAX, &text), "read the policy %s", path);

	return policy_parse(a, text, (size_t)len, path, ret);
}
