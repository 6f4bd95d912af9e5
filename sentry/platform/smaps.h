/*
 * Reads the host's `maps` or `smaps` in pieces of any size. A mapping is a line that begins with
 * its address; in `smaps`, then lines that begin with a capital, of which the last has its flags. A
 * guest chooses the names of the files, but the host escapes a line break in them, so it cannot add
 * a line.
 */
#pragma once

#include "sentry/platform/platform.h"

enum {
	SMAPS_LINE_KEPT = 128
};

struct smaps_scan {
	struct mapping_visitor visitor;
	struct host_mapping mapping;
	size_t len;
	char line[SMAPS_LINE_KEPT + 1];
};

void smaps_take_piece(struct smaps_scan *s, const char *piece, size_t len);
