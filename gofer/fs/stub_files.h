/*
 * Opening the files of /proc that describe a stub.
 *
 * Landlock keeps a process from the memory of any other that is outside its domain. So a gofer that
 * is about to enter one first forks a deputy, which stays outside and does nothing but this.
 */
#pragma once

#include "gofer/proto/proto.h"

/* The caller has one thread. The deputy lives until the gofer's end of their socket closes. */
MUST_USE int stub_files_fork_deputy(void);

/* Takes over the sandbox's /proc, or -1. Once, before the first stub_file_open(). */
MUST_USE int stub_files_use(int proc);

/* -EBADMSG unless the request is well formed. */
MUST_USE int stub_file_check(const struct gofer_stub_file *which);
MUST_USE int stub_file_open(const struct gofer_stub_file *which);
