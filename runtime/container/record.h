/*
 * A container's directory under --root, which other runtimes share: its record, its control socket
 * and, until it runs, an empty file named after its status.
 */
#pragma once

#include "runtime/container/child.h"

/* All zeroes is none. */
struct record_dir {
	const char *path;
	int fd;
	bool retired; /* it was ours, though nothing in it says so any more */
};

/* A container that an earlier command made. */
struct found {
	struct record_dir dir;
	struct oci_record record;
	struct child sentry;
	struct cgroup cgroup;
	enum oci_status status;
};

/*
 * Held by `create` until its record names all that it has made, by whoever takes that away, and
 * by `pause`. All zeroes is none.
 */
struct record_lock {
	bool held;
	int fd;
};

/* Where the directory is none, is gone or cannot be locked, it succeeds and holds nothing. */
MUST_USE int record_lock(const struct record_dir *dir, struct record_lock *ret);
void record_lock_drop(struct record_lock *lock);

/* It has been removed, and a later container has its id, and so perhaps its cgroups' names. */
bool record_has_successor(const struct record_dir *dir);

/* Claims the id, with the status OCI_CREATING. Returns the listening control socket. */
MUST_USE int record_claim(struct arena *a, const char *root, const char *id,
			  struct record_dir *ret);
MUST_USE int record_save(struct arena *a, const struct record_dir *dir,
			 const struct oci_record *record);
MUST_USE int record_load(struct arena *a, const struct record_dir *dir, struct oci_record *ret);

/* From the status before it, to OCI_CREATED or OCI_RUNNING. */
MUST_USE int record_advance(const struct record_dir *dir, enum oci_status status);
bool record_is_creating(const struct record_dir *dir);

/* Takes away our own files only, so another runtime's directory stays, unless it is empty. */
MUST_USE int record_remove(struct record_dir *dir);

/* Before that: empties it, but moves the record to `path`. A bare errno; -ENOENT if there is none.
 */
MUST_USE int record_retire(struct record_dir *dir, const char *path);

/* Removes the empty directory that a killed `delete` may leave. False if a container has the id. */
bool record_vacate(struct arena *a, const char *root, const char *id);

/*
 * A `create` may be killed before it has saved a record. So it names each cgroup in a journal
 * before making it, for discard_container().
 */
MUST_USE int record_open_journal(const struct record_dir *dir);
MUST_USE int record_read_journal(struct arena *a, const struct record_dir *dir, string_list *ret);

/* -ENOENT if it is not ours; `dir` is open all the same if there is one. Drop it in any case. */
MUST_USE int record_find(struct arena *a, const char *root, const char *id, struct found *ret);
void found_drop(struct found *found);

MUST_USE int record_connect(const struct record_dir *dir);

/* As channel_await(). A paused sandbox acts on a request later, so its answer is not awaited. */
MUST_USE int found_await(const struct found *found, int control);

struct oci_state found_state(struct arena *a, const struct found *found);
