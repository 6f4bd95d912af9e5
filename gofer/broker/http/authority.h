/*
 * The CA that one sandbox trusts.
 *
 * Its key is stored nowhere. It is derived from a key of the host's and the sandbox's lineage, a
 * random number that a restored sandbox inherits: so a guest that has the CA's certificate in its
 * memory goes on trusting its new broker, and a snapshot holds nothing private.
 */
#pragma once

#include <openssl/x509.h>

#include "lib/base.h"

struct authority {
	EVP_PKEY *key;
	X509 *certificate;
};

/* Reads the host's key from the descriptor, and keeps no copy. */
MUST_USE int authority_open(int host_key, const char *lineage, struct authority *ret);
void authority_drop(struct authority *ca);

/* A server's certificate for a name or an address, or NULL. */
X509 *authority_issue(const struct authority *ca, const char *host, EVP_PKEY *key);
