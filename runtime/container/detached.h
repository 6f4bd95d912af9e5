/* Starting a sandbox that lives with a keeper (keeper.h), which its caller leaves behind. */
#pragma once

#include "runtime/container/sandbox.h"

/* Of `do`, a clone or a pool: a flag's time to live, if `text` is not NULL, held to the policy's.
 */
MUST_USE int detached_ttl(const char *text, const policy_stack *policies, uint64_t *ret);

/* The same for milliseconds, of which 0 asks for the default. The result is never 0. */
uint64_t detached_ttl_within(uint64_t ms, const policy_stack *policies);

/* Gives it a cgroup whose name no other sandbox of the host has, and returns that name. */
MUST_USE int detached_name_cgroup(struct arena *a, struct sandbox_request *request,
				  const char **ret);

/* Returns once it runs. After a failure nothing is left of the sandbox but its `blame`. */
MUST_USE int detached_run(struct sandbox *s, struct sandbox_request *request, uint64_t ttl_ms);

/*
 * For a fork of a pool's server: becomes the keeper of a spare, whose time is set on `timer` when
 * it is taken. `tether` gets a DONE, and then is as keeper_await_taker() says.
 */
NORETURN void detached_keep_spare(struct arena *a, struct sandbox_request *request, int tether,
				  int timer);
