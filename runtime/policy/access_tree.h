/* Building an access map (lib/access_map.h) out of paths and the rules that put them there. */
#pragma once

#include "lib/access_map.h"
#include "lib/policy.h"

struct access_entry {
	const char *path; /* clean */
	size_t layer;     /* the index of the rule's policy */
	enum policy_file_list list;
	const struct policy_rule *rule;
};

typedef LIST_OF(struct access_entry) access_entries;

MUST_USE int access_map_build(struct arena *a, const policy_stack *stack,
			      const access_entries *entries, const struct access_map **ret);

const char *policy_rule_text(struct arena *a, const struct policy_rule *rule);
