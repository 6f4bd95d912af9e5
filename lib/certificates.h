/* Bundles of trusted certificates, as text. Nothing here needs a cryptographic library. */
#pragma once

#include "lib/arena.h"
#include "lib/reader.h"

/* Where the distributions keep the system's bundle; ends with NULL. */
extern const char *const certificate_bundles[];

/* The text of a regular file of a bundle's size. */
MUST_USE int certificates_read(struct arena *a, const char *path, const char **ret);

/* That of the first of `certificate_bundles` that can be read, or "". */
const char *certificates_of_host(struct arena *a);

/* Finds the next PEM certificate: the whole block, and the lines of Base64 in it. */
bool certificates_next(const char **text, struct reader *block, struct reader *base64);
