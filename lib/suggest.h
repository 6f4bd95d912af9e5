/* Finding what a mistyped word was meant to be. */
#pragma once

#include "lib/base.h"

/* Start with `{ typed }`. */
struct suggestion {
	const char *typed;
	const char *best; /* NULL while nothing is close */
	size_t distance;
};

/* Case does not count, and two swapped letters are one slip. */
void suggestion_consider(struct suggestion *s, const char *known);
