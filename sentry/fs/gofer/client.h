/*
 * The Sentry's connection to a gofer. Each request takes a channel of its own, so a slow one holds
 * up nobody else. Once the gofer is gone, or has said something malformed, requests fail with -EIO.
 */
#pragma once

#include "sentry/platform/platform.h"

struct gofer;

/*
 * Takes over `socket`, which is adopted already. Makes no request and does not yield: the gofer may
 * still be starting. Each file system and store on it holds a reference.
 */
MUST_USE int gofer_connect(int socket, struct gofer **ret);
struct gofer *gofer_get(struct gofer *g);
void gofer_put(struct gofer *g); /* does not yield */

/* Other gofers may serve the same volumes, so its later mounts get common inodes (vfs/inode.h). */
void gofer_share_volumes(struct gofer *g);

/* Makes the gofer exit. Files that are open on it can still be read and written. */
void gofer_dismiss(struct gofer *g);

/* For platform_config: `opener` is the struct gofer. */
int gofer_open_stub_file(void *opener, pid_t pid, pid_t tid, enum stub_file which);

/* Names the gofer that lasts as long as the Sentry, for the request below. Borrowed. */
void gofer_set_first(struct gofer *g);

/* Whether a host socket's close is to reset its connection. Yields. */
MUST_USE int gofer_reset_on_close(int socket, bool resets);
