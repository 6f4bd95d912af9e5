/* The keys of a policy's file: schema.c lists them and checks values, and parse.c walks them. */
#pragma once

#include "lib/json_tree.h"
#include "lib/policy.h"

enum key_kind {
	KEY_SECTION, /* an object whose `keys` are stored beside its own */
	KEY_RULES,   /* struct policy_list */
	KEY_SECRETS, /* a list of objects with `keys` */
	KEY_TEXT,    /* const char * */
	KEY_SWITCH,  /* bool */
	KEY_AMOUNT,  /* uint64_t, from a string or a number */
	KEY_VERSION,
};

/* A table of keys ends with a row of zeroes. */
struct policy_key {
	const char *name;
	enum key_kind kind;
	size_t offset;
	const char *example; /* of its value */
	/* Each leaves a message. The first may put a cleaner text in the place of the given one. */
	int (*check)(struct arena *a, const char **text);
	int (*amount)(const char *text, uint64_t *ret);
	const struct policy_key *keys;
	bool required;
};

extern const struct policy_key policy_keys[];
