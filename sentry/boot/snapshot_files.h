/* What saving and loading a container's files starts from (vfs/objects.h). */
#pragma once

#include "sentry/control/control.h"
#include "sentry/snapshot/object.h"

struct fdtable;
struct gofer;

/* Names what has to be saved though no task refers to it. */
MUST_USE int files_prepare_save(struct saver *s);

/* The restorer's mounts are built. `given` holds the descriptors that a fresh init would get. */
MUST_USE int files_prepare_load(struct loader *l, const struct control_boot *boot,
				struct gofer *gofer, struct fdtable *given);
