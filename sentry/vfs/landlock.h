/*
 * Landlock, at version 6 of its interface. A domain is a stack of rulesets in a task's
 * credentials, and an access needs the consent of every layer. Nothing here yields.
 */
#pragma once

#include "sentry/vfs/file.h"

enum {
	LANDLOCK_ABI = 6,
	LANDLOCK_MAX_LAYERS = 16
};

enum landlock_fs_access {
	LANDLOCK_EXECUTE = 1 << 0,
	LANDLOCK_WRITE_FILE = 1 << 1,
	LANDLOCK_READ_FILE = 1 << 2,
	LANDLOCK_READ_DIR = 1 << 3,
	LANDLOCK_REMOVE_DIR = 1 << 4,
	LANDLOCK_REMOVE_FILE = 1 << 5,
	LANDLOCK_MAKE_CHAR = 1 << 6,
	LANDLOCK_MAKE_DIR = 1 << 7,
	LANDLOCK_MAKE_REG = 1 << 8,
	LANDLOCK_MAKE_SOCK = 1 << 9,
	LANDLOCK_MAKE_FIFO = 1 << 10,
	LANDLOCK_MAKE_BLOCK = 1 << 11,
	LANDLOCK_MAKE_SYM = 1 << 12,
	LANDLOCK_REFER = 1 << 13,
	LANDLOCK_TRUNCATE = 1 << 14,
	LANDLOCK_IOCTL_DEV = 1 << 15,
	LANDLOCK_ALL_FS = (1 << 16) - 1,
};

enum landlock_net_access {
	LANDLOCK_BIND_TCP = 1 << 0,
	LANDLOCK_CONNECT_TCP = 1 << 1,
	LANDLOCK_ALL_NET = (1 << 2) - 1,
};

enum landlock_scope {
	LANDLOCK_ABSTRACT_UNIX = 1 << 0,
	LANDLOCK_SIGNAL = 1 << 1,
	LANDLOCK_ALL_SCOPES = (1 << 2) - 1,
};

struct landlock_handled {
	uint64_t fs, net, scopes;
};

MUST_USE int landlock_ruleset_create(const struct landlock_handled *handled, struct file **ret);
bool file_is_landlock_ruleset(const struct file *f);

/* The first checks the access that a rule of either kind names; the others add the rule. */
MUST_USE int landlock_check_rule(const struct file *ruleset, uint64_t access, bool net);
MUST_USE int landlock_allow_path(struct file *ruleset, const struct path *path, uint64_t access);
MUST_USE int landlock_allow_port(struct file *ruleset, uint64_t port, uint64_t access);

/* Adds a copy of the ruleset as a layer of a private cred. */
MUST_USE int landlock_restrict(struct cred *cred, const struct file *ruleset);

/* NULL passes through both. */
void landlock_domain_get(struct landlock_domain *domain);
void landlock_domain_put(struct landlock_domain *domain);

/* Which bits of `access` are refused at a path. */
uint64_t landlock_denied(const struct cred *cred, const struct path *path, uint64_t access);

/* Each is 0 or -EACCES. */
MUST_USE int landlock_check(const struct cred *cred, const struct path *path, uint64_t access);
MUST_USE int landlock_check_make(const struct cred *cred, const struct path *dir, mode_t mode);
MUST_USE int landlock_check_port(const struct cred *cred, uint64_t access, uint16_t port);

enum landlock_move {
	LANDLOCK_MOVE_LINK,
	LANDLOCK_MOVE_RENAME,
	LANDLOCK_MOVE_EXCHANGE,
};

/* Also -EXDEV, if the file would gain rights. Both dentries are in `mount`. */
MUST_USE int landlock_check_move(const struct cred *cred, struct mount *mount, struct dentry *from,
				 struct dentry *to, enum landlock_move how);

/* -EPERM if files are restricted, since changing mounts would undo that. */
MUST_USE int landlock_check_mount(const struct cred *cred);

/* Whether `target` is in the domain of `cred` or in one nested in it. */
bool landlock_may_trace(const struct cred *cred, const struct cred *target);

/* Whether no layer that has this scope keeps `cred` from reaching `target`. */
bool landlock_in_scope(const struct cred *cred, const struct cred *target,
		       enum landlock_scope scope);
