/* A ticker, as part of its owner's record in a snapshot. Neither yields. */
#pragma once

#include "sentry/kernel/ticker.h"
#include "sentry/snapshot/object.h"

/* Each takes the clock too. It may be in a head only if the clock counts no CPU time. */
void save_ticker(struct saver *s, const struct ticker *k);

/* Into an idle ticker that has its `expire`. It runs from then on, if it did. */
MUST_USE int load_ticker(struct loader *l, struct ticker *k);
