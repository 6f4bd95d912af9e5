/* Changes one value in somebody else's JSON document, and leaves every other byte as it was. */
#pragma once

#include "lib/arena.h"

/*
 * Sets the string that `keys` lead to, making the objects on the way. `keys` ends with NULL. The
 * error for a malformed document has the line and the cause.
 */
MUST_USE int json_set_string(struct arena *a, const char *text, const char *const *keys,
			     const char *value, const char **ret);
MUST_USE int json_set_strings(struct arena *a, const char *text, const char *const *keys,
			      const string_list *values, const char **ret);
