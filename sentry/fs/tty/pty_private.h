/* Pseudo-terminals and devpts, between their own files and pty_snapshot.c. */
#pragma once

#include "sentry/fs/tty/devpts.h"
#include "sentry/fs/tty/objects.h"

struct pty {
	struct tty tty;
	struct path node;   /* for as long as the master is open */
	struct waitq waitq; /* the master's */
	bool locked, packets, suspended;
	bool was_opened;
	bool exclusive; /* the master's own, which bars nothing and is not saved */

	/* What the master's waiters were last told. */
	uint32_t seen_events;
	size_t seen_output;
};

struct devpts_options {
	uid_t uid; /* either may be ID_INVALID, for the opener's */
	gid_t gid;
	mode_t mode, ptmx_mode;
	uint32_t max;
};

struct pts_node {
	struct inode inode; /* first, so that it is the heap block */
	struct tty *tty;    /* NULL for ptmx, and once it is out of the directory */
	char name[sizeof("4294967295")];
	TAILQ_ENTRY(pts_node) link;
};

struct devpts {
	struct superblock sb; /* likewise */
	struct devpts_options options;
	TAILQ_HEAD(, pts_node) nodes; /* references, by inode number: ptmx is the first */
};

/* Makes `f` the master, which takes over a reference to the terminal. */
void pty_attach_master(struct pty *pty, struct file *f);

/* A reference to the node of this number, or for -1 to ptmx. It is made if need be. */
MUST_USE int devpts_node(struct devpts *fs, int number, bool removed, struct inode **ret);

/* Gives such a node to a terminal; -EBUSY if it has one. */
MUST_USE int devpts_claim(const struct path *node, struct tty *tty);
