/*
 * Poststop hooks that are still owed. The one step that deletes a container with such hooks moves
 * its record from its directory to a file in --root. Whoever locks that file runs the hooks, marks
 * each in it when it has ended, and removes it. So one who is killed leaves the rest to the next.
 */
#pragma once

#include "runtime/container/record.h"

/* Where the record goes. The name is of this container alone, whoever has its id later. */
const char *poststop_path(struct arena *a, const struct record_dir *dir,
			  const struct oci_record *record);

/*
 * For one who has seen the container exist, and so was not started by these hooks: it waits for
 * another who is running them. With no path, it runs them all and leaves no marks.
 */
void poststop_run(struct arena *a, const struct oci_record *record, const char *path);

/* Runs those that are left of any container of this id, and says if there were any. Never waits. */
bool poststop_resume(struct arena *a, const char *root, const char *id);
