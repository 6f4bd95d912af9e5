/* Intrusive lists and red-black trees: no allocation, and no hash for a guest to flood. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <bsd/sys/queue.h>
#include <bsd/sys/tree.h>

/* RB_GENERATE_STATIC, without a warning for each operation that the file leaves unused. */
#define RB_DEFINE(name, type, field, compare)                                                      \
	RB_GENERATE_INTERNAL(name, type, field, compare, __attribute__((unused)) static)

/* -1, 0 or 1, for a tree's comparison function. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
