/*
 * Sorting in place. The C library's qsort() allocates, and asks the host how much memory it has,
 * which the Sentry may not.
 */
#pragma once

#include <stddef.h>

void sort(void *items, size_t count, size_t size, int (*compare)(const void *a, const void *b));
