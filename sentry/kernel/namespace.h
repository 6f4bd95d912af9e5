/*
 * Namespaces. A task holds an immutable set of them, apart from its user namespace, which is in its
 * credentials, and the pid namespace that it lives in, which is in its pid.
 *
 * What an IPC or a network namespace contains belongs to other modules. Each makes its part on
 * first use, so that a namespace that nobody uses costs nothing.
 */
#pragma once

#include "lib/ref.h"

struct mount_ns;
struct pid_ns;
struct user_ns;

enum ns_kind {
	NS_USER,
	NS_MOUNT,
	NS_PID,
	NS_UTS,
	NS_IPC,
	NS_NET,
	NS_CGROUP,
	NS_TIME,
	NS_KINDS
};

/* A module's state in a namespace, embedded in a structure of its own. */
struct ns_part {
	void (*destroy)(struct ns_part *part); /* does not yield */
};

enum ns_part_id {
	NS_PART_SEM, /* the first four are in an IPC namespace */
	NS_PART_MSG,
	NS_PART_SHM,
	NS_PART_MQUEUE,
	NS_PART_NET, /* in a network namespace */
	NS_PARTS
};

struct namespace
{
	struct ref ref;
	enum ns_kind kind;
	uint64_t inode; /* as /proc/PID/ns shows it */
	struct user_ns *owner;
	struct ns_part *parts[NS_PARTS]; /* each is NULL until its module sets it */
};

enum {
	UTS_NAME_SIZE = 65
};

struct uts_ns {
	struct namespace ns;
	char hostname[UTS_NAME_SIZE], domainname[UTS_NAME_SIZE];
	bool renamed; /* since it was made */
};

struct ns_set {
	struct ref ref;
	struct mount_ns *mount;
	struct pid_ns *pid_for_children;
	struct uts_ns *uts;
	struct namespace *ipc, *net, *cgroup, *time;
};

struct namespace *namespace_get(struct namespace *ns);
void namespace_put(struct namespace *ns);
DEFINE_DROP(namespace, namespace_put)

/* For a namespace that is the first member of a block from heap_alloc(). */
void namespace_init(struct namespace *ns, enum ns_kind kind, struct user_ns *owner);

/* A fresh namespace of every kind, around the given mounts. Takes references of its own. */
MUST_USE int ns_set_create(struct user_ns *owner, struct mount_ns *mount, struct ns_set **ret);

struct ns_set *ns_set_get(struct ns_set *set);
void ns_set_put(struct ns_set *set);
DEFINE_DROP(ns_set, ns_set_put)

/* A set that nobody shares yet, or NULL. The next two edit one, for a kind from NS_PID on. */
MUST_USE struct ns_set *ns_set_copy(const struct ns_set *from);
MUST_USE int ns_set_renew(struct ns_set *set, enum ns_kind kind, struct user_ns *owner);
struct namespace **ns_set_slot(struct ns_set *set, enum ns_kind kind);
