#include "runtime/policy/notes.h"

#include <string.h>

#include "lib/egress.h"
#include "runtime/files.h"
#include "runtime/policy/access_tree.h"

/* Calls that do one job. */
static const char *const families[] = {
	"chmod fchmod fchmodat fchmodat2",
	"chown fchown lchown fchownat",
	"execve execveat",
	"link linkat",
	"symlink symlinkat",
	"unlink unlinkat",
	"rename renameat renameat2",
	"mknod mknodat",
	"mkdir mkdirat",
	"mount move_mount",
	"accept accept4",
};

const struct policy_rule *policy_call_denial(const struct policy *policy, const char *name)
{
	FOR_EACH(rule, policy->denied_calls.rules) {
		if (!strcmp(rule->text, name))
			return rule;
	}
	return NULL;
}

static void note_family(struct arena *a, const struct policy *policy, const char *family,
			string_list *notes)
{
	string_list names = arena_split(a, family, ' ');
	const struct policy_rule *denied = NULL;
	const char *left = "";

	FOR_EACH(name, names) {
		const struct policy_rule *rule = policy_call_denial(policy, *name);

		denied = denied ?: rule;
		left = rule ? left : arena_printf(a, "%s, %s", left, *name);
	}
	if (denied && *left)
		ARENA_APPEND(a, *notes,
			     arena_printf(a, "%s leaves calls that do the same job:%s",
					  policy_rule_text(a, denied), left + 1));
}

static void note_written_programs(struct arena *a, const struct policy *policy, string_list *notes)
{
	FOR_EACH(exec, policy->files[POLICY_EXEC].rules) {
		bool writable = !policy->files[POLICY_WRITE].present;

		FOR_EACH(write, policy->files[POLICY_WRITE].rules)
			writable |= path_within(exec->text, write->text) ||
				    path_within(write->text, exec->text);
		FOR_EACH(denial, policy->files[POLICY_DENY_WRITE].rules)
			writable &= !path_within(exec->text, denial->text);
		if (writable)
			ARENA_APPEND(a, *notes,
				     arena_printf(a,
						  "%s may be written, so the guest can run its own "
						  "programs there",
						  policy_rule_text(a, exec)));
	}
}

static void note_idle_secrets(struct arena *a, struct policy *policy, string_list *notes)
{
	FOR_EACH(secret, policy->secrets) {
		FOR_EACH(host, secret->hosts.rules) {
			struct egress_decision decision;

			if (egress_explain(a, &(policy_stack){ policy, 1 }, host->text,
					   &decision) == 0 &&
			    !decision.allowed)
				ARENA_APPEND(a, *notes,
					     arena_printf(a, "%s cannot be reached, because of %s",
							  policy_rule_text(a, host),
							  policy_rule_text(a, decision.rule)));
		}
	}
}

string_list policy_notes(struct arena *a, struct policy *policy)
{
	string_list notes = { 0 };

	note_written_programs(a, policy, &notes);
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		note_family(a, policy, families[i], &notes);
	note_idle_secrets(a, policy, &notes);
	if (policy->audit.capture_code && !policy->audit.file)
		ARENA_APPEND(a, notes,
			     "audit.capture_code keeps nothing without audit.file or --audit");
	return notes;
}
