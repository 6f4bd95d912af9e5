/*
 * A JSON document that a person wrote, with the line of everything in it. Unlike lib/json.h it
 * hides nothing: null, unknown keys and repeated keys are all there for the caller to refuse.
 */
#pragma once

#include "lib/arena.h"

enum json_type {
	JSON_IS_NULL,
	JSON_IS_BOOL,
	JSON_IS_NUMBER,
	JSON_IS_STRING,
	JSON_IS_OBJECT,
	JSON_IS_ARRAY,
};

struct json_node {
	enum json_type type;
	uint32_t line;    /* of its key, if it has one */
	const char *key;  /* NULL unless it is an object's member */
	const char *text; /* of a string, a number or a truth value */
	LIST_OF(struct json_node) children;
};

/* The message of an error (lib/error.h) is its cause, and `ret->line` its place. */
MUST_USE int json_tree_parse(struct arena *a, const char *text, size_t len, struct json_node *ret);

/* As in "a string". */
const char *json_type_name(enum json_type type);
