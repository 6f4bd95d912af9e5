/* Who is signalled about a file (F_SETOWN, F_SETSIG), and O_ASYNC. Nothing here yields. */
#pragma once

#include "sentry/vfs/file.h"

struct pid;

struct file_owner {
	struct pid *pid;         /* NULL: nobody */
	int type;                /* F_OWNER_TID, F_OWNER_PID or F_OWNER_PGRP */
	const struct cred *cred; /* of whoever named the owner */
	int signal;              /* 0: a plain SIGIO */
	int fd;                  /* for si_fd */
	struct file *file;
	struct waiter async;
};

/* Makes sure that f->owner exists. */
MUST_USE int file_owner_prepare(struct file *f);
void file_owner_release(struct file *f);

MUST_USE int file_set_owner(struct file *f, struct pid *pid, int type);

/* Names the calling process, unless there is an owner already. */
MUST_USE int file_default_owner(struct file *f);

/* O_ASYNC is ignored on other files. */
bool file_can_signal(const struct file *f);
MUST_USE int file_set_async(struct file *f, int fd, bool on);

/* `reason` is a POLL_ code of siginfo. */
void file_signal_owner(struct file *f, int fd, int reason);

/* Defined by the kernel. A `reason` of 0 sends `signal` with no details. */
void owner_deliver(const struct file_owner *owner, int signal, int reason, int fd);
