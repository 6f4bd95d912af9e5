/*
 * The sandbox's secrets, as the broker holds them. A value is fetched from the vault for each
 * request to one of its hosts, so a rotated file takes effect at once. The last few values of each
 * stay among the masks, because a server may still repeat them.
 */
#pragma once

#include "gofer/broker/http/mask.h"
#include "gofer/broker/http/setup.h"
#include "lib/egress.h"

enum {
	KEY_VALUES_KEPT = 8
};

struct key {
	const struct policy_secret *secret;
	const char *placeholder;
	egress_list hosts;
	struct buffer values[KEY_VALUES_KEPT]; /* the newest first */
};

struct keyring {
	LIST_OF(struct key) keys; /* in the vault's order */
	egress_list inspected;
	struct mask_patterns masks;
	int vault;
};

MUST_USE int keyring_open(struct arena *a, const policy_stack *policies,
			  const struct inspection_config *config, struct keyring *ret);

/* Whether a rule of the list covers the host, which is a clean name or an address. */
bool hosts_include(const egress_list *hosts, const char *host, uint16_t port);

/* Makes values[0] the present value. Leaves a message, which the guest may read. */
MUST_USE int keyring_refresh(struct keyring *ring, struct key *key);
