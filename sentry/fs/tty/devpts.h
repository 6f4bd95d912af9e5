/*
 * Pseudo-terminals and devpts. Each mount is an instance with its own numbers: opening its ptmx
 * makes a terminal and a node for it, and closing that master takes the node away again.
 */
#pragma once

#include "sentry/vfs/file.h"

enum {
	TTY_AUX_MAJOR = 5,
	CONTROLLING_MINOR = 0,
	PTMX_MINOR = 2,
	PTS_MAJOR = 136,
	PTS_MAX = 3072, /* in an instance; Linux's kernel.pty.max, less its reserve */
};

/* The drivers of /dev/tty, /dev/ptmx and /dev/pts/N. */
MUST_USE int controlling_terminal_open(struct file *f);
MUST_USE int ptmx_open(struct file *f);
MUST_USE int pts_open(struct file *f);

struct tty;

/* Gives a terminal the lowest free number in the instance of `ptmx`; returns its node. Yields. */
MUST_USE int devpts_add(const struct path *ptmx, const struct cred *owner, struct tty *tty,
			struct path *ret);
void devpts_remove(const struct path *node);

/* The terminal behind a node, borrowed; NULL if it is not in a devpts, or is gone. */
struct tty *devpts_terminal(struct inode *inode);
