/* The Sentry's channel to the recorder (gofer/proto/audit.h). Whatever can fail here yields. */
#pragma once

#include "gofer/proto/audit.h"
#include "sentry/vfs/audit.h"

/* Takes over the descriptor, unless the level is AUDIT_NOTHING. */
MUST_USE int audit_connect(int channel, enum audit_level level);
bool audit_wants(enum audit_level level);

struct process;

void audit_name_process(struct audit_event *event, const struct process *p);

/* Names the calling task if no other is, and sends it with `fd` or -1. -EACCES if it is not on
 * record. */
MUST_USE int audit_tell(struct audit_event *event, int fd);
