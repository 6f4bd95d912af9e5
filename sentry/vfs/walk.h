/*
 * Resolving a name, one component at a time and without recursion. A walk first reaches the
 * directory of the last component, which each operation then treats in its own way. Yields.
 */
#pragma once

#include "sentry/vfs/vfs.h"

enum {
	MAX_LINKS_FOLLOWED = 40
};

enum last_kind {
	LAST_NAME,
	LAST_DOT,
	LAST_DOTDOT,
	LAST_ROOT, /* there was no component */
};

/* Declare it with WALK(). */
struct walk {
	struct path at;
	enum last_kind kind;
	char last[NAME_MAX + 1];
	bool too_long; /* the last component, which is then cut */
	bool trailing_slash;

	const struct cred *cred;
	unsigned flags;
	struct path root;
	const char *rest;
	char *spliced; /* what `rest` points into once a link has been followed */
	unsigned links;
};

void walk_drop(struct walk *w);
#define WALK(variable) SCOPED(walk) struct walk variable = { 0 }

/* What a file system has checked since this last moved holds for every walk that is under way. */
uint64_t walks_begun(void);

/* Stops with `at` the searchable directory that should hold `last`. */
MUST_USE int walk_to_parent(struct walk *w, const struct pathname *name, unsigned flags);

/* The dentry of a LAST_NAME, perhaps negative. */
MUST_USE int walk_lookup_last(struct walk *w, struct dentry **ret);

/* The same, when an existing name is an error and a missing one will be made. */
MUST_USE int walk_lookup_new(struct walk *w, struct dentry **ret);

enum {
	WALK_DONE,
	WALK_AGAIN /* a link was followed, and the walk is at the parent of its target */
};

/* Steps onto the last component; `d` is its dentry if the caller has looked it up, else NULL. */
MUST_USE int walk_last(struct walk *w, struct dentry *d);
