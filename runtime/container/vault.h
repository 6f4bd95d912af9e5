/*
 * The vault: the only process of a sandbox that reads a secret's file or variable. It answers the
 * broker (gofer/proto/vault.h), whose child it is, and it ends with the broker.
 *
 * To follow a rotated file it must keep the file's folder, which may hold other keys. So it is
 * apart from the broker, which parses what the guest and the network send, and all that it takes in
 * is a secret's index.
 */
#pragma once

#include "lib/policy.h"

/*
 * For the broker's process, before it forgets the caller's environment. Returns the socket, above
 * 2; or 0 if there is no secret, and so no vault.
 */
MUST_USE int vault_start(struct arena *a, const policy_stack *policies);
