/* Amounts, in flags and policies. Each may have a fraction, and must be above zero. */
#pragma once

#include "lib/base.h"

/* Bytes: 512, 64k, 256m, 256MiB, 1.5g, 1t. The units are powers of 1024. */
MUST_USE int flag_size(const char *text, uint64_t *ret);

/* Milliseconds: 500ms, 30s, 20m, 1.5h, 2d. A bare number counts seconds. */
MUST_USE int flag_duration(const char *text, uint64_t *ret);

/* A bare number, multiplied by `scale`. */
MUST_USE int flag_fraction(const char *text, uint64_t scale, uint64_t *ret);
