/* Rulesets and domains, between landlock.c and landlock_snapshot.c. */
#pragma once

#include "sentry/vfs/landlock.h"
#include "sentry/vfs/objects.h"

/* About an inode, which it pins, or else about a port. */
struct rule {
	RB_ENTRY(rule) link;
	struct inode *inode;
	uint64_t port;
	uint64_t allowed;
};

struct ruleset {
	struct landlock_handled handled;
	RB_HEAD(rules, rule) rules;
};

struct landlock_domain {
	struct ref ref;
	struct landlock_domain *parent;
	unsigned depth;
	struct ruleset layer;
};

extern const struct file_ops landlock_ruleset_ops;
extern const struct object_type landlock_ruleset_object;

MUST_USE int ruleset_allow(struct ruleset *set, struct inode *inode, uint64_t port,
			   uint64_t access);
struct rule *ruleset_next(struct ruleset *set, struct rule *after); /* NULL starts and ends */
