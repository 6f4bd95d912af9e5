/* What a cgroup uses, in containerd's form for its version. What the kernel does not say is 0. */
#pragma once

#include "runtime/cgroup/live.h"
#include "runtime/shim/message.h"

Any *metrics_of(struct arena *a, const struct cgroup *cg);
