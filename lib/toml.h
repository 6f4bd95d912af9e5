/*
 * TOML, as far as it takes to read flat options and to change one key of a file and keep the rest.
 * The structure is checked; numbers and dates stay text. An error (lib/error.h) names the line.
 */
#pragma once

#include "lib/arena.h"
#include "lib/reader.h"

enum {
	TOML_SIZE_MAX = 1 << 20
};

enum toml_kind {
	TOML_TABLE, /* a header */
	TOML_SCALAR,
	TOML_ARRAY,
	TOML_INLINE_TABLE,
};

struct toml_entry {
	enum toml_kind kind;
	string_list path;   /* from the top of the document */
	size_t table_depth; /* how much of the path its header gives */
	string_list values; /* a scalar, or the scalars in an array, without quotes or escapes */
	unsigned line;
	size_t start, end; /* where its value, or the header, is in the text */
	bool enclosed;     /* in an inline table */
	bool repeated;     /* in an array, so its path may occur again */
};

/* In the order of the text. */
typedef LIST_OF(struct toml_entry) toml_entries;

MUST_USE int toml_parse(struct arena *a, struct reader text, toml_entries *ret);

/* How many keys two paths have in common, from the top. */
size_t toml_shared_depth(const string_list *one, const string_list *other);

/* The entry with this path; the first with a longer one that starts so. NULL if there is none. */
const struct toml_entry *toml_find(const toml_entries *entries, string_list path);
const struct toml_entry *toml_find_below(const toml_entries *entries, string_list path);

/* `text` as a string value. */
const char *toml_quote(struct arena *a, const char *text);

/* Replaces `*text` with one in which the key has this value, which is TOML already. */
MUST_USE int toml_set(struct arena *a, const char **text, string_list path, const char *value);
