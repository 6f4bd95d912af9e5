/* What is valid in a policy, but probably does not do what its writer hoped. */
#pragma once

#include "lib/policy.h"

string_list policy_notes(struct arena *a, struct policy *policy);

/* NULL if the call is not denied. */
const struct policy_rule *policy_call_denial(const struct policy *policy, const char *name);
