/* Files that stand for namespaces, as /proc/PID/ns has them, and setns(2). Nothing here yields. */
#pragma once

#include "sentry/kernel/namespace.h"

struct file;
struct path;
struct task;

/* A namespace of any kind, borrowed: a user_ns, a mount_ns, or else a `struct namespace`. */
struct any_ns {
	enum ns_kind kind;
	void *object; /* NULL: none */
};

/* "mnt", "net" and so on. */
const char *ns_kind_name(enum ns_kind kind);

/* A task that has exited has only its user and pid namespaces. */
struct any_ns task_ns(const struct task *t, enum ns_kind kind);
struct any_ns task_ns_for_children(const struct task *t, enum ns_kind kind);

uint64_t any_ns_inode(struct any_ns ns);
struct user_ns *any_ns_owner(struct any_ns ns); /* NULL for the first user namespace */

/* What the link in /proc leads to, and a descriptor for it. -ENOENT if there is no namespace. */
MUST_USE int nsfs_path(struct any_ns ns, struct path *ret);
MUST_USE int nsfs_open(struct task *t, struct any_ns ns);

/* The namespace that a file stands for, if it is such a file. */
struct any_ns nsfs_namespace(const struct file *f);

/* Moves the calling task into all of them, in this order, or into none. */
MUST_USE int task_enter_namespaces(struct task *t, const struct any_ns *list, size_t count);
