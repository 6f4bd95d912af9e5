/* `pool serve`, which describes its sandboxes as `do` or `create` would, and its clients. */
#include <stdio.h>

#include "lib/amount.h"
#include "lib/fd.h"
#include "runtime/cmd/copies.h"
#include "runtime/cmd/do.h"
#include "runtime/files.h"
#include "runtime/policy/choose.h"
#include "runtime/pool/private.h"
#include "runtime/pool/server.h"
#include "runtime/pool/wire.h"

#define USAGE "serve|take|status NAME [FLAGS] [-- COMMAND...]"

static const char *size, *bundle, *ttl;
static string_list shared;

static const struct flag flags[] = {
	{ "ttl", 0, FLAG_TEXT, &ttl, "TIME", "end a sandbox this long after it is taken (20m)" },
	/* The rest are for `serve`. */
	{ "size", 0, FLAG_TEXT, &size, "N", "keep this many ready" },
	SHARE_FLAG(&shared),
	{ "bundle", 'b', FLAG_TEXT, &bundle, "DIR",
	  "make them from this bundle, not as `do` would" },
	DO_SANDBOX_FLAGS,
	{ 0 },
};

static bool is_given(const struct flag *flag)
{
	return flag->kind == FLAG_LIST ? ((const string_list *)flag->value)->count != 0
				       : *(const char **)flag->value != NULL;
}

/* The first flag after the one with that value. */
static const struct flag *given_after(const void *value)
{
	bool passed = false;

	for (const struct flag *flag = flags; flag->name; passed |= flag++->value == value) {
		if (passed && is_given(flag))
			return flag;
	}
	return NULL;
}

static int describe_bundle(const struct invocation *call, struct snapshot *snapshot,
			   struct sandbox_request *ret)
{
	const struct flag *other = given_after(&do_flags.policy);
	struct arena *a = call->arena;

	if (other || call->args.count)
		return error_set(-EINVAL, "%s%s cannot go with --bundle, whose config decides",
				 other ? "--" : "a command", other ? other->name : "");
	*ret = (struct sandbox_request){ call->options };
	TRY_AS(path_resolve(a, bundle, &ret->bundle), "--bundle: %s", bundle);
	ret->origin = path_clean(a, ret->bundle, OCI_CONFIG_NAME);
	TRY(oci_config_load(a, ret->origin, &ret->config));
	TRY(do_flags.policy ? policy_choose_own(a, do_flags.policy, ret) : policy_choose(a, ret));
	TRY_IN(do_flags.disk ? flag_size(do_flags.disk, &ret->disk) : 0, "--disk");
	if (!do_flags.from)
		return 0;
	TRY_IN(snapshot_open(a, do_flags.from, false, snapshot), "--from");
	snapshot_use(a, snapshot, ret);
	ret->saved_terminal = ret->config.process.terminal;
	return 0;
}

static int serve(const struct invocation *call, uint64_t ttl_ms)
{
	SCOPED(snapshot) struct snapshot snapshot = { 0 };
	struct sandbox_request request;
	struct invocation inner = *call;
	uint64_t count;

	inner.args = (string_list){ call->args.at + 2, call->args.count - 2 };
	if (!size || !(bundle || do_flags.from || inner.args.count))
		return error_set(-EINVAL, "usage: redoubt pool serve NAME --size N [FLAGS] "
					  "(--bundle DIR | --from DIR | -- COMMAND...)");
	TRY_IN(flag_number(size, POOL_SIZE_MAX, &count), "--size");
	TRY(bundle ? describe_bundle(&inner, &snapshot, &request)
		   : do_describe(&inner, &snapshot, &request));
	request.named = true;
	TRY(private_layers_add(call->arena, &request, &shared));
	int result = pool_serve(call->arena,
				&(struct pool_terms){ call->args.at[1], count, ttl_ms, &request });

	return result < 0 ? do_blame_limits(&do_flags.limits, result) : 0;
}

static int ask(const struct invocation *call, struct pool_request request)
{
	const struct flag *other = given_after(&ttl);
	struct pool_reply reply;

	if (other || call->args.count > 2)
		return error_set(-EINVAL, "%s%s is for `pool serve`", other ? "--" : "a command",
				 other ? other->name : "");
	TRY(pool_ask(call->arena, call->options->root, call->args.at[1], request, &reply));
	if (reply.id)
		printf("%s\n", reply.id);
	else
		printf("%ld of %ld ready\n", reply.ready.value, reply.size.value);
	return 0;
}

static int run_pool(const struct invocation *call)
{
	const char *verb = call->args.at[0];
	uint64_t ttl_ms = 0;

	TRY_IN(ttl ? flag_duration(ttl, &ttl_ms) : 0, "--ttl");
	if (!strcmp(verb, "serve"))
		return serve(call, ttl_ms);
	if (!strcmp(verb, "take"))
		return ask(call, (struct pool_request){ .op = POOL_TAKE, .ttl_ms = ttl_ms });
	if (!strcmp(verb, "status"))
		return ask(call, (struct pool_request){ .op = POOL_STATUS });
	return error_set(-EINVAL, "usage: redoubt pool " USAGE);
}

const struct command pool_command = {
	"pool",
	USAGE,
	"keep sandboxes ready, or take one of them",
	flags,
	2,
	SIZE_MAX,
	.standalone = true,
	.run = run_pool,
};
