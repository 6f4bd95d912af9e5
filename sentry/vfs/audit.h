/*
 * What the Sentry tells the recorder, for the task that the calling thread serves. The kernel
 * defines these. Each yields, and does nothing in a sandbox that has no recorder.
 */
#pragma once

#include "lib/base.h"

struct inode;

/* `action` is "read", "write" or "exec". `rule` names what denied it, and is not empty. */
void audit_file_denied(const char *action, const char *path, const char *rule);
void audit_call_denied(const char *name, const char *rule);

/* Whatever is read from an inode with a tap is captured first. All zeroes is none. */
struct tap {
	uint32_t stream;
	enum tap_kind {
		TAP_FROM_CALLER,
		TAP_FOR_INTERPRETER
	} kind : 8;
	bool flowing;
};

/* Does nothing unless code is captured, and does not yield. */
void audit_tap(struct inode *inode, enum tap_kind kind);

/* Bytes that were just read; none at the end. If it fails they are wiped. */
MUST_USE int audit_tapped(struct tap *tap, void *bytes, size_t len);

/* Does not yield. */
void audit_tap_end(struct tap *tap);
