/*
 * A terminal as programs see it: a line discipline with open files, a window and job control.
 *
 * What is at the far end is the device's business. It embeds the terminal, moves bytes with
 * ldisc_receive() and ldisc_transmit(), and calls tty_changed() afterwards; `changed` tells it when
 * that is worthwhile. A pseudo-terminal's master is one such device.
 */
#pragma once

#include "sentry/fs/tty/ldisc.h"
#include "sentry/kernel/session.h"
#include "sentry/vfs/file.h"

struct tty;

/* None yields. */
struct tty_device_ops {
	int (*open)(struct tty *tty);     /* may refuse */
	void (*changed)(struct tty *tty); /* the discipline, or the number of open files */
	void (*destroy)(struct tty *tty); /* frees the containing structure */
	const struct object_type *object; /* in a snapshot */
};

struct tty {
	struct ref ref;
	const struct tty_device_ops *ops;
	struct ldisc ldisc;
	struct controlling_terminal control;
	struct abi_winsize window;
	struct waitq waitq;
	LIST_HEAD(, tty_file) files;
	uint64_t hangups; /* a file is dead once this has changed since it was opened */
	bool exclusive;
	bool disconnected; /* the device is gone for good */

	/* What waiters were last told. */
	uint64_t seen_received;
	bool seen_writable;
};

/* `tty` is zeroed, and gets one reference. */
void tty_init(struct tty *tty, const struct tty_device_ops *ops);
struct tty *tty_get(struct tty *tty);
void tty_put(struct tty *tty);
DEFINE_DROP(tty, tty_put)

/* Wakes whoever can now go on, at both ends. */
void tty_changed(struct tty *tty);

/* Kills the open files, resets the settings and takes the terminal from its session. */
void tty_hang_up(struct tty *tty);

void tty_resize(struct tty *tty, struct abi_winsize window);
void tty_signal_foreground(struct tty *tty, int signal);

/* Makes `f` a file of the terminal, and the terminal the caller's if open(2) would. */
MUST_USE int tty_open(struct tty *tty, struct file *f);

/* The terminal that controls the task, borrowed; or NULL. */
struct tty *tty_controlling(const struct task *t);

/*
 * Job control: 0 if the calling task may use the terminal now. Otherwise its group gets `signal`,
 * SIGTTIN or SIGTTOU, and the call is to be restarted; or, where that cannot work, -EIO.
 */
MUST_USE int tty_check_foreground(struct tty *tty, int signal);

/* One ioctl on a terminal, through a file of its own or through its device's. */
struct tty_request {
	struct tty *tty;
	struct task *task;
	struct file *file;
	bool from_device;
	unsigned number;
	gptr arg;
};

/* These yield, and are -ENOTTY for a request that they do not know. The first tries the others. */
long tty_ioctl(const struct tty_request *r);
long tty_settings_ioctl(const struct tty_request *r);
long tty_job_ioctl(const struct tty_request *r);

/* Stores an int where the request's argument points. Yields. */
MUST_USE int tty_reply(const struct tty_request *r, int64_t value);
