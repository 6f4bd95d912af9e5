/*
 * The gofer's second wall: the host's Landlock holds it to the `read` and `write` lists, even if it
 * is lost itself. Landlock can only allow whole folders that exist, so this wall knows no denial
 * inside an allowed folder, and allows the folder around a file or a missing name.
 */
#pragma once

#include "gofer/fs/gofer.h"

/* Whether there are such lists, and a Landlock that lets files move between folders. */
bool landlock_applies(const struct gofer_config *config);

/* Confines the calling thread, and those that it starts. */
MUST_USE int landlock_confine(const struct gofer_config *config);
