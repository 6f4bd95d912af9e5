/* What saving and loading a container's files starts from (vfs/objects.h). */
#pragma once

#include "sentry/snapshot/object.h"

struct fdtable;

/* Names what has to be saved though no task refers to it. */
MUST_USE int files_prepare_save(struct saver *s);

/* The restorer's mounts are built. `given` holds the descriptors that a fresh init would get. */
MUST_USE int files_prepare_load(struct loader *l, struct fdtable *given);
