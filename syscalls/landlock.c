#include "sentry/vfs/landlock.h"

#include "sentry/abi/file.h"
#include "sentry/kernel/copy.h"
#include "sentry/kernel/task.h"
#include "syscalls/path.h"

SYSCALL(landlock_create_ruleset)
{
	SCOPED(file) struct file *ruleset = NULL;
	struct landlock_handled handled;

	if (ARG_UINT(2) == ABI_LANDLOCK_ASK_VERSION && !ARG_ULONG(0) && !ARG_ULONG(1))
		return LANDLOCK_ABI;
	if (ARG_UINT(2))
		return -EINVAL;
	if (!ARG_ULONG(0))
		return -EFAULT;
	TRY(versioned_in(t, &handled, sizeof(handled), sizeof(handled.fs), ARG_PTR(0),
			 ARG_ULONG(1)));
	TRY(landlock_ruleset_create(&handled, &ruleset));
	return file_out(t, ruleset, true);
}

static long add_path_rule(struct task *t, struct file *ruleset, gptr src)
{
	SCOPED(file) struct file *beneath = NULL;
	struct abi_landlock_path_rule rule;

	TRY(COPY_IN(t, &rule, src));
	TRY(landlock_check_rule(ruleset, rule.access, false));
	TRY(fd_lookup_any(t->files, rule.fd, &beneath));
	return landlock_allow_path(ruleset, &beneath->path, rule.access);
}

static long add_port_rule(struct task *t, struct file *ruleset, gptr src)
{
	struct abi_landlock_port_rule rule;

	TRY(COPY_IN(t, &rule, src));
	TRY(landlock_check_rule(ruleset, rule.access, true));
	return landlock_allow_port(ruleset, rule.port, rule.access);
}

SYSCALL(landlock_add_rule)
{
	if (ARG_UINT(3))
		return -EINVAL;
	FILE_ARG(ruleset, ARG_INT(0));
	if (!file_is_landlock_ruleset(ruleset))
		return -EBADFD;
	if (ARG_INT(1) == ABI_LANDLOCK_RULE_PATH)
		return add_path_rule(t, ruleset, ARG_PTR(2));
	return ARG_INT(1) == ABI_LANDLOCK_RULE_PORT ? add_port_rule(t, ruleset, ARG_PTR(2))
						    : -EINVAL;
}

SYSCALL(landlock_restrict_self)
{
	if (!t->no_new_privs && !cred_ns_capable(t->cred, t->cred->user_ns, CAP_SYS_ADMIN))
		return -EPERM;
	if (ARG_UINT(1))
		return -EINVAL;
	FILE_ARG(ruleset, ARG_INT(0));
	if (!file_is_landlock_ruleset(ruleset))
		return -EBADFD;
	SCOPED(cred) struct cred *cred = cred_copy(t->cred);

	if (!cred)
		return -ENOMEM;
	TRY(landlock_restrict(cred, ruleset));
	task_set_cred(t, MOVE(cred));
	return 0;
}
