/* What the broker's program needs in order to inspect, and how it starts to. */
#pragma once

#include "lib/policy.h"

/* The broker's program, run with this and a lineage, writes out the certificate of that CA. */
#define CERTIFICATE_COMMAND "--certificate"

/* A host's key is this line, which holds the format's version, and then its random bytes. */
#define HOST_KEY_HEADING "redoubt host key 1\n"

enum {
	HOST_KEY_OFFSET = sizeof(HOST_KEY_HEADING) - 1,
	HOST_KEY_SIZE = 32,
};

/* All zeroes if no host is inspected. */
struct inspection_config {
	const char *lineage;   /* public; it and the host's key decide the CA's key */
	json_map placeholders; /* by variable */
	uint32_t host_key;     /* a descriptor */
	uint32_t vault;        /* a descriptor, if there is a secret */
};

/* Call it while the host's root is in sight. The arguments must last. Leaves a message. */
MUST_USE int inspection_start(struct arena *a, const policy_stack *policies,
			      const struct inspection_config *config);

/* Serves CERTIFICATE_COMMAND, with the host's key on standard input. Returns the exit status. */
int inspection_print_certificate(const char *lineage);
