/*
 * The policies' rules on files (lib/access_map.h), which the gofer enforces whatever the Sentry
 * says. It cannot see what is executed, so `exec` is the Sentry's alone. Any name can be looked up,
 * so a lost Sentry can learn a denied file's attributes, but not its contents.
 *
 * A check is 0 or -EACCES.
 */
#pragma once

#include "gofer/fs/node.h"

void access_init(const struct gofer_config *config);

/* Gives a new node of `dir` its places; "." is the name of a file that has none. */
void access_place_child(struct node *draft, const struct node *dir, const char *name);

/* Completes them once the file's identity is known, and sets the node's flags by them. */
void access_settle(struct node *draft, const struct statx *st);

MUST_USE int access_check(const struct node *n, enum access_kind kind);

/* The mode in which a file that may be written is opened. */
int access_write_mode(const struct node *n);
int access_create_mode(const struct node *dir, const char *name);

/* For making or removing a name that is of this type. */
MUST_USE int access_check_entry(const struct node *dir, const char *name, mode_t type);

/* Also -EXDEV, if other rules would then apply to the file. */
MUST_USE int access_check_link(const struct node *file, const struct node *dir, const char *name);
MUST_USE int access_check_rename(const struct node *old_dir, const char *old_name,
				 const struct node *new_dir, const char *new_name);
