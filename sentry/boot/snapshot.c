#include "sentry/boot/snapshot.h"

#include <sys/socket.h>

#include "lib/fd.h"
#include "sentry/boot/snapshot_files.h"
#include "sentry/host/fd.h"
#include "sentry/kernel/hold.h"
#include "sentry/kernel/seccomp.h"
#include "sentry/kernel/snapshot.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"
#include "sentry/sync/thread.h"
#include "sentry/vfs/cred.h"
#include "sentry/vfs/cred_object.h"

#define REST_TIMEOUT (10 * NS_PER_SEC)

struct checkpoint {
	struct container *container;
	struct seccomp *profile;
	int socket;
};

static int ask_for_file(void *argument)
{
	const struct checkpoint *job = argument;
	struct control_message message = control_message_of(CONTROL_NEW_FILE, 0);
	size_t count = 1;
	int fd;

	reply_send(job->socket, &message);
	ssize_t len =
		UNLOCKED(host_receive(job->socket, &message, sizeof(message), &fd, &count, 0));

	return TRY_AS(len < 0 ? (int)len : count ? fd : -EPIPE, "get a file for the snapshot");
}

static int save(struct checkpoint *job)
{
	SCOPED(saver) struct saver *s = NULL;

	TRY(saver_create(job->container, (struct file_source){ ask_for_file, job }, &s));
	return container_save(s, job->profile, files_prepare_save);
}

/* Nothing runs until the runtime hangs up, so that it may end or freeze what was saved. */
static void checkpoint_main(void *argument)
{
	SCOPED(heap) struct checkpoint *job = argument;
	struct container *c = job->container;
	char byte;

	heap_charge_to(&c->heap);
	int result = container_await_hold(c) < 0
			     ? error_set(-ESRCH, "container not running")
			     : container_settle(c, deadline_after(REST_TIMEOUT));

	reply_done(job->socket, result ?: save(job), BLAME_NONE);
	if (result == 0) {
		IGNORE(UNLOCKED(host_receive(job->socket, &byte, sizeof(byte), NULL, NULL, 0)));
		container_resume(c);
	}
	container_end_hold(c);
	heap_charge_to(NULL);
	host_close(job->socket);
	seccomp_put(job->profile);
	container_put(c);
}

int checkpoint_start(struct member *m, struct request *request)
{
	SCOPED(heap) struct checkpoint *job = NEW(struct checkpoint);

	TRY_AS(request->fd_count != 1 ? -EBADMSG : job ? 0 : -ENOMEM, "read the request");
	TRY_AS(thread_start(checkpoint_main, job), "start a thread");
	*MOVE(job) = (struct checkpoint){ container_get(m->container), seccomp_get(m->profile),
					  fd_move(&request->fds[0]) };
	return 0;
}

struct files {
	int *at;
	size_t count;
};

static void files_drop(struct files *files)
{
	for (size_t i = 0; i < files->count; i++)
		host_close(files->at[i]);
	heap_free(files->at);
}

/* They were all sent before the boot message. */
static int receive_files(int socket, struct files *files)
{
	for (size_t count = HOST_FDS_PER_MESSAGE; count == HOST_FDS_PER_MESSAGE;) {
		int *room = heap_resize(files->at, (files->count + count) * sizeof(*room));
		char byte;

		if (!room)
			return -ENOMEM;
		files->at = room;
		TRY(host_receive(socket, &byte, sizeof(byte), room + files->count, &count,
				 MSG_DONTWAIT));
		files->count += count;
	}
	return 0;
}

/* What the init would have once it had executed a program that is not privileged itself. */
static int limit_creds(struct loader *l, const struct launch_config *config)
{
	SCOPED(cred) struct cred *most = cred_copy(config->cred);

	if (!most)
		return -ENOMEM;
	if (most->uid)
		most->cap_permitted = most->cap_ambient;
	else
		most->cap_permitted = (most->cap_bounding | most->cap_inheritable) &
				      (config->no_new_privs ? most->cap_permitted : CAP_FULL_SET);
	most->cap_effective = most->cap_permitted;
	return creds_limit(l, most);
}

int restore_container(const struct restore_request *request, const struct launch_config *config,
		      struct process **ret)
{
	struct member *m = request->member;
	SCOPED(files) struct files files = { 0 };
	SCOPED(loader) struct loader *l = NULL;

	TRY_AS(receive_files(request->socket, &files), "receive the snapshot's files");
	TRY(loader_create(m->container, files.at, files.count, &l));
	TRY_AS(limit_creds(l, config) ?: files_prepare_load(l, config->files), "begin the restore");
	return container_load(MOVE(l),
			      &(struct restore_terms){ config, m->profile,
						       request->boot->settings.counts_downtime },
			      ret);
}
