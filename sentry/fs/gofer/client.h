/*
 * The Sentry's connection to a gofer. Each request takes a channel of its own, so a slow one holds
 * up nobody else. Once the gofer is gone, or has said something malformed, requests fail with -EIO.
 */
#pragma once

#include "sentry/platform/platform.h"

struct gofer;

/*
 * Takes over `socket`, which is adopted already. Makes no request and does not yield: the gofer may
 * still be starting. The connection lasts as long as the Sentry.
 */
MUST_USE int gofer_connect(int socket, struct gofer **ret);

/* For platform_config: `opener` is the struct gofer. */
int gofer_open_stub_file(void *opener, pid_t pid, pid_t tid, enum stub_file which);
