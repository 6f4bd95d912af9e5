/*
 * Reading a policy's file. Nothing is skipped or guessed: an error has the file, the line, the key
 * and what to write instead. No secret's file is opened here.
 */
#pragma once

#include "lib/policy.h"

/* A pure function of the bytes. `origin` names them in errors and rules. */
MUST_USE int policy_parse(struct arena *a, const char *text, size_t len, const char *origin,
			  struct policy *ret);

MUST_USE int policy_load(struct arena *a, const char *path, struct policy *ret);
