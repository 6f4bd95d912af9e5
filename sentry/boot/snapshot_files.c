#include "sentry/boot/snapshot_files.h"

#include "sentry/fs/objects.h"
#include "sentry/fs/tty/objects.h"
#include "sentry/kernel/container.h"
#include "sentry/kernel/session.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/cred.h"
#include "sentry/vfs/cred_object.h"

/* A mount that only shows the host or the kernel need not be there for the restorer. */
static void save_contents(struct saver *s, const struct mount *m)
{
	const struct object_type *type = m->sb->type->object;

	if (type == &goferfs_object)
		goferfs_save_if_needed(s, m->sb);
	else if (type == &tmpfs_object || type == &overlay_object)
		save_also(s, type, m->sb);
}

static void save_terminal_of(struct saver *s, const struct process *p)
{
	const struct controlling_terminal *control = p->group ? p->group->session->terminal : NULL;
	const struct tty *tty = control ? CONTAINER_OF(control, struct tty, control) : NULL;

	if (tty)
		save_also(s, tty->ops->object, tty);
}

int files_prepare_save(struct saver *s)
{
	const struct container *c = saver_container(s);
	const struct mount *m;
	const struct task *t;

	save_also(s, &mount_ns_object, c->ns->mount);
	TAILQ_FOREACH(m, &c->ns->mount->mounts, in_ns)
		save_contents(s, m);
	TAILQ_FOREACH(t, &c->tasks, in_container)
		save_terminal_of(s, t->process);
	return 0;
}

int files_prepare_load(struct loader *l, struct fdtable *given)
{
	const struct cred *most = loader_cred(l);

	return restorer_set(l, &(struct restorer){
				       .mounts = loader_container(l)->ns->mount,
				       .streams = given,
				       .administers = cred_capable(most, CAP_SYS_ADMIN),
				       .overrides_modes = cred_capable(most, CAP_DAC_OVERRIDE),
			       });
}
