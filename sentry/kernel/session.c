#include "sentry/kernel/session.h"

#include "sentry/kernel/task.h"
#include "sentry/sync/heap.h"

bool process_leads_session(const struct process *p)
{
	return p->group && p->group->session->pid == p->pid;
}

struct controlling_terminal *process_terminal(const struct process *p)
{
	return p->group && p->has_terminal ? p->group->session->terminal : NULL;
}

void terminal_set_foreground(struct controlling_terminal *terminal, struct pgroup *group)
{
	SCOPED(pid) struct pid *old = terminal->foreground;

	terminal->foreground = group ? pid_get(group->pid) : NULL;
}

/* May drop the last reference to the terminal. */
static void terminal_release(struct controlling_terminal *terminal)
{
	MOVE(terminal->session)->terminal = NULL;
	terminal_set_foreground(terminal, NULL);
	terminal->ops->put(terminal);
}

void terminal_acquire(struct controlling_terminal *terminal, struct process *leader)
{
	struct session *session = leader->group->session;
	struct task *t;

	terminal->ops->get(terminal);
	if (terminal->session)
		terminal_release(terminal);
	/* Those who were in the session before it had this terminal do not get it. */
	TAILQ_FOREACH(t, &leader->container->tasks, in_container)
		if (t->process->group && t->process->group->session == session)
			t->process->has_terminal = t->process == leader;
	session->terminal = terminal;
	terminal->session = session;
	terminal_set_foreground(terminal, leader->group);
}

static void signal_foreground(struct controlling_terminal *terminal, int signal)
{
	if (terminal->foreground && terminal->foreground->group)
		signal_group_kernel(terminal->foreground->group, signal);
}

void terminal_renounce(struct process *p)
{
	struct controlling_terminal *terminal = process_terminal(p);

	p->has_terminal = false;
	if (!terminal || !process_leads_session(p))
		return;
	signal_foreground(terminal, SIGHUP);
	signal_foreground(terminal, SIGCONT);
	terminal_release(terminal);
}

void terminal_disconnect(struct controlling_terminal *terminal)
{
	struct session *session = terminal->session;

	if (!session)
		return;
	if (session->pid->task) {
		signal_process_kernel(session->pid->task->process, SIGHUP);
		signal_process_kernel(session->pid->task->process, SIGCONT);
	}
	pid_put(session->hung_up_foreground);
	session->hung_up_foreground = pid_get(terminal->foreground);
	terminal_release(terminal);
}

void session_leader_exit(struct process *p)
{
	struct session *session = p->group->session;
	SCOPED(pid) struct pid *hung_up = MOVE(session->hung_up_foreground);

	if (session->terminal) {
		signal_foreground(session->terminal, SIGHUP);
		terminal_release(session->terminal);
	} else if (hung_up && hung_up->group) {
		signal_group_kernel(hung_up->group, SIGHUP);
		signal_group_kernel(hung_up->group, SIGCONT);
	}
}

bool pgroup_tied_by(const struct process *member, const struct process *parent)
{
	return parent && parent->group != member->group &&
	       parent->group->session == member->group->session;
}

bool pgroup_orphaned(const struct pgroup *group)
{
	const struct process *p;

	LIST_FOREACH(p, &group->members, in_group)
		if (!p->zombie && pgroup_tied_by(p, p->parent))
			return false;
	return true;
}

void pgroup_hang_up_if_orphaned(struct pgroup *group)
{
	const struct process *p;

	LIST_FOREACH(p, &group->members, in_group)
		if (p->stop_complete)
			break;
	if (!p || !pgroup_orphaned(group))
		return;
	signal_group_kernel(group, SIGHUP);
	signal_group_kernel(group, SIGCONT);
}

struct session *session_get(struct session *session)
{
	session->group_count++;
	return session;
}

void session_put(struct session *session)
{
	if (--session->group_count)
		return;
	if (session->terminal)
		terminal_release(session->terminal);
	pid_put(session->hung_up_foreground);
	session->pid->session = NULL;
	pid_detach(session->pid);
	heap_free(session);
}

void pgroup_enter(struct process *p, struct pgroup *group)
{
	if (p->group == group)
		return;
	if (p->group)
		pgroup_leave(p);
	p->group = group;
	LIST_INSERT_HEAD(&group->members, p, in_group);
}

void pgroup_leave(struct process *p)
{
	struct pgroup *group = MOVE(p->group);

	LIST_REMOVE(p, in_group);
	if (!LIST_EMPTY(&group->members))
		return;
	session_put(group->session);
	group->pid->group = NULL;
	pid_detach(group->pid);
	heap_free(group);
}

static int pgroup_create(struct process *p, struct session *session)
{
	struct pgroup *group = NEW(struct pgroup);

	if (!group)
		return -ENOMEM;
	group->pid = pid_get(p->pid);
	group->pid->group = group;
	group->session = session_get(session);
	pgroup_enter(p, group);
	return 0;
}

int pgroup_join(struct process *p, struct pgroup *group)
{
	if (!group && !p->pid->group)
		return pgroup_create(p, p->group->session);
	pgroup_enter(p, group ?: p->pid->group);
	return 0;
}

int session_create(struct process *p)
{
	SCOPED(heap) struct session *session = NULL;

	if (p->pid->group || p->pid->session)
		return -EPERM;
	session = NEW(struct session);
	if (!session)
		return -ENOMEM;
	TRY(pgroup_create(p, session));
	session->pid = pid_get(p->pid);
	p->pid->session = MOVE(session);
	p->has_terminal = false;
	return 0;
}
