/* The files in a denied folder of the host's that have other names too. */
#pragma once

#include "runtime/container/plan.h"

/* Adds them to the plan's identities. What cannot be listed is left out, and so are mounts. */
void links_identify(struct arena *a, const char *folder, access_place place, struct plan *plan);
