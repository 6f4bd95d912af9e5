/*
 * What the Sentry tells the recorder, for the task that the calling thread serves. The kernel
 * defines these. Each yields, and does nothing in a sandbox that has no recorder.
 */
#pragma once

#include "lib/base.h"

/* `action` is "read", "write" or "exec". `rule` names what denied it, and is not empty. */
void audit_file_denied(const char *action, const char *path, const char *rule);
void audit_call_denied(const char *name, const char *rule);
