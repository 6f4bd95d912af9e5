/* `policy check` and `policy explain`, which read a policy and start nothing. */
#include "runtime/cmd/policy.h"

#include <fnmatch.h>
#include <stdio.h>

#include "lib/egress.h"
#include "runtime/files.h"
#include "runtime/policy/access_tree.h"
#include "runtime/policy/notes.h"
#include "runtime/policy/parse.h"
#include "sentry/control/calls.h"

#define USAGE "check FILE | explain [--access KIND] FILE PATH|HOST[:PORT]|CALL"

enum {
	EXIT_DENIED = 1,
	EXIT_UNDECIDED = 2,
};

static const char *const access_names[ACCESS_KINDS] = { "read", "write", "exec" };
static const char *asked_access = "read";

static const struct flag flags[] = {
	{ "access", 0, FLAG_TEXT, &asked_access, "read|write|exec",
	  "which access to a path decides the exit status (read)" },
	{ 0 },
};

struct verdict {
	bool allowed;
	const struct policy_rule *rule; /* may be NULL if it is allowed */
};

static int print_verdict(struct arena *a, const char *action, const char *what, struct verdict v)
{
	printf("%s %s: ", action, what);
	if (!v.rule)
		printf("allowed, since no rule restricts it\n");
	else if (v.rule->text)
		printf("%s by %s\n", v.allowed ? "allowed" : "denied", policy_rule_text(a, v.rule));
	else
		printf("denied, since it is not in %s\n", policy_rule_text(a, v.rule));
	return v.allowed ? 0 : EXIT_DENIED;
}

static const struct policy_rule *covering(const struct policy_list *list, const char *path)
{
	const struct policy_rule *nearest = NULL;

	FOR_EACH(rule, list->rules) {
		if (path_within(path, rule->text) &&
		    (!nearest || strlen(rule->text) > strlen(nearest->text)))
			nearest = rule;
	}
	return nearest;
}

static bool is_device(const char *path)
{
	return fnmatch("/dev/@(null|zero|full|random|urandom|tty|console|ptmx|pts/*)", path,
		       FNM_EXTMATCH) == 0;
}

static struct verdict decide_path(const struct policy *policy, const char *path, size_t kind)
{
	const struct policy_list *list = &policy->files[kind];
	const struct policy_rule *rule = covering(&policy->files[POLICY_DENY], path);

	if (!rule && kind == ACCESS_WRITE)
		rule = covering(&policy->files[POLICY_DENY_WRITE], path);
	if (rule)
		return (struct verdict){ false, rule };
	if (!list->present || (kind != ACCESS_EXEC && is_device(path)))
		return (struct verdict){ true };
	rule = covering(list, path);
	return (struct verdict){ rule, rule ?: &list->self };
}

static int explain_path(struct arena *a, const struct policy *policy, const char *path)
{
	struct verdict verdicts[ACCESS_KINDS];
	size_t asked = 0;

	while (asked < ACCESS_KINDS && strcmp(access_names[asked], asked_access) != 0)
		asked++;
	if (asked == ACCESS_KINDS)
		return error_set(-EINVAL, "--access: expected read, write or exec");
	for (size_t kind = 0; kind < ACCESS_KINDS; kind++) {
		verdicts[kind] = decide_path(policy, path, kind);
		if (kind == ACCESS_EXEC && verdicts[kind].allowed && !verdicts[ACCESS_READ].allowed)
			verdicts[kind] = verdicts[ACCESS_READ];
		print_verdict(a, access_names[kind], path, verdicts[kind]);
	}
	return verdicts[asked].allowed ? 0 : EXIT_DENIED;
}

static bool is_call(const char *what)
{
	for (unsigned nr = 0; nr < CONTROL_CALL_LIMIT; nr++) {
		if (!strcmp(control_call_name(nr) ?: "", what))
			return *what;
	}
	return false;
}

static int explain(struct arena *a, struct policy *policy, const char *what)
{
	struct egress_decision decision;

	if (*what == '/')
		return explain_path(a, policy, path_clean(a, "/", what));
	if (is_call(what)) {
		const struct policy_rule *rule = policy_call_denial(policy, what);

		return print_verdict(a, "call", what, (struct verdict){ !rule, rule });
	}
	TRY_IN(egress_explain(a, &(policy_stack){ policy, 1 }, what, &decision),
	       "expected an absolute path, a system call or a host");
	return print_verdict(a, "connect", what,
			     (struct verdict){ decision.allowed, decision.rule });
}

static int check(struct arena *a, struct policy *policy)
{
	string_list notes = policy_notes(a, policy);

	FOR_EACH(note, notes)
		printf("note: %s\n", *note);
	printf("%s is a valid policy\n", policy->origin);
	return 0;
}

static int run(const struct invocation *call)
{
	const char *const *args = call->args.at;
	bool explains = call->args.count == 3;
	struct policy policy;

	if (strcmp(args[0], explains ? "explain" : "check") != 0)
		return error_set(-EINVAL, "usage: redoubt policy " USAGE);
	TRY(policy_load(call->arena, args[1], &policy));
	return explains ? explain(call->arena, &policy, args[2]) : check(call->arena, &policy);
}

const struct command policy_command = {
	"policy",
	USAGE,
	"check a policy, or say which of its rules decides something",
	flags,
	2,
	3,
	.standalone = true,
	.failure_status = EXIT_UNDECIDED,
	.run = run,
};
