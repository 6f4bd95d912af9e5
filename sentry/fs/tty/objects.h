/* Terminals in a snapshot (vfs/objects.h). */
#pragma once

#include "sentry/fs/objects.h"
#include "sentry/fs/tty/tty.h"

extern const struct object_type terminal_object; /* a base, for a `struct tty` */
extern const struct object_type pty_object, console_object, tty_file_object, pty_master_object;
extern const struct object_type devpts_object, pts_name_object;

void save_terminal(struct saver *s, const struct tty *tty);

/* A terminal's own fields, in its head; and its session, which is its body. */
int terminal_save(struct saver *s, const struct tty *tty);
MUST_USE int terminal_load(struct loader *l, struct tty *tty);
int terminal_fill(struct loader *l, void *tty);
int terminal_finish(struct loader *l, void *tty);

struct tty_file {
	struct tty *tty;
	uint64_t hangups;
	struct file *file;
	LIST_ENTRY(tty_file) link;
};

/* Makes `f` a file of the terminal, with no checks. */
MUST_USE int tty_attach(struct tty *tty, struct file *f);
void tty_file_silence(struct file *f);         /* ends O_ASYNC, as a hang-up does */
struct tty *tty_of_file(const struct file *f); /* borrowed, or NULL */

/* A terminal whose device is gone. */
MUST_USE int pty_create_disconnected(struct tty **ret);
