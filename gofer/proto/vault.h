/*
 * How the broker asks the vault for a secret's present value, over SOCK_SEQPACKET.
 *
 * The question is a 32-bit index into the secrets of the sandbox's policies, taken in order. The
 * answer is a 32-bit result, 0 or a negative errno, and then the value: one line, fit for a header.
 */
#pragma once

#include "lib/base.h"

enum {
	VAULT_VALUE_MAX = 16 << 10
};

struct vault_answer {
	int32_t result;
	char value[VAULT_VALUE_MAX + 1]; /* with no terminator */
};

/* Words for a result that is not an errno of open(2) or read(2), or else NULL. */
static inline const char *vault_complaint(int result)
{
	return result == -ENODATA  ? "it is empty"
	       : result == -EILSEQ ? "it holds a line break or another control character"
	       : result == -EFBIG  ? "it is longer than 16 KiB"
	       : result == -EBADFD ? "it is not a regular file"
	       : result == -EXDEV  ? "it has become a link that leaves its folder"
				   : NULL;
}
