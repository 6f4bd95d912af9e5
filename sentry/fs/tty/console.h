/*
 * A console: a terminal in the container's devpts whose device is a raw, non-blocking terminal of
 * the host's. Editing, echo, signals and job control are the Sentry's; the host only carries bytes
 * and the window's size. The host's descriptor is closed with the last reference to the terminal.
 */
#pragma once

#include "sentry/fs/tty/tty.h"

#define CONSOLE_PATH "/dev/console"

/* Takes over `fd`, which is adopted already, whether it succeeds or not. Yields. */
MUST_USE int console_create(int fd, const struct path *ptmx, const struct cred *owner,
			    struct tty **ret);

/* Its node in devpts, borrowed; until it is disconnected. */
const struct path *console_node(struct tty *tty);

/* The host's window may have changed. */
void console_follow_window(struct tty *tty);

/* Yields until the host has what was written so far, or the line drops. */
void console_drain(struct tty *tty);

/* Drops the line, as closing the host's master does. */
void console_disconnect(struct tty *tty);

/* The container's own, unlike that of an `exec`, is bound to the restorer's by a restore. */
void console_make_containers(struct tty *tty);
bool console_is_containers(const struct tty *tty);
