/*
 * How a named sandbox of `do` ended. No engine reaps it, so the process that attends it keeps a
 * file in the state directory locked, and writes the exit status there when the sandbox has gone.
 */
#pragma once

#include "runtime/container/record.h"

/* How the ids that we draw ourselves start. */
#define DRAWN_ID_PREFIX "redoubt-do-"

/* Returns the locked file. Closing it, or dying, tells those who wait. */
MUST_USE int ending_open(const struct record_dir *dir);

/* Nobody will ask how this one ended, so if its attendant is killed any sweep may take it. */
void ending_disown(int ending);

/* It only calls write(), so a filtered process may use it. */
void ending_write(int ending, int status);

/* Returns the status, once there is one. -ENOENT if the container is an engine's. */
MUST_USE int ending_await(const struct record_dir *dir);

/* Nobody asks how a sandbox ended that was never taken from its pool. */
MUST_USE int ending_mark_spare(const struct record_dir *dir);
void ending_unmark_spare(int dir);

/* Deletes the sandbox `id` if it has ended, and any other that ended as a spare or long ago. */
void ending_sweep(struct arena *a, const char *root, const char *id);

/* Deletes only those that were disowned and have ended. */
void ending_sweep_disowned(struct arena *a, const char *root);
