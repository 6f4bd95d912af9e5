#include "sentry/boot/tether.h"

#include <sys/epoll.h>
#include <sys/wait.h>

#include "lib/fd.h"
#include "sentry/host/fd.h"
#include "sentry/kernel/audit.h"
#include "sentry/kernel/tree.h"
#include "sentry/net/unreached.h"

static void on_cut(struct host_watch *watch, uint32_t events)
{
	struct tether *t = CONTAINER_OF(watch, struct tether, watch);

	t->cut = true;
	if (t->process)
		tree_kill(t->process);
}

int tether_open(struct tether *t, struct request *request, struct process *process)
{
	if (t->open || request->fd_count > 1)
		return error_set(-EINVAL, "this connection has a tether already");
	t->measured = request->message.value;
	if (request->fd_count) {
		t->watch = (struct host_watch){ request->fds[0], EPOLLIN | EPOLLONESHOT, on_cut };
		TRY_AS(host_watch_set(&t->watch), "watch the time limit");
		fd_move(&request->fds[0]);
		t->open = true;
	}
	if (process)
		tether_tie(t, process);
	return 0;
}

void tether_tie(struct tether *t, struct process *process)
{
	t->process = process;
	if (process->tree)
		process->tree->measured = t->measured;
	if (t->cut)
		tree_kill(process);
}

void tether_drop(struct tether *t)
{
	if (!t->open)
		return;
	host_watch_remove(&t->watch);
	host_close(t->watch.fd);
	t->open = false;
}

static void write_last_words(struct control_message *message, const struct process *p,
			     bool measured)
{
	struct writer w = writer_of(message->text, sizeof(message->text));
	const struct usage *used = measured && p->tree ? &p->tree->usage : NULL;

	if (used)
		writer_printf(&w, "%ld %ld %lu", used->user_time, used->system_time,
			      used->peak_resident);
	unreached_write(&w, p->container);
	writer_finish(&w);
}

static void record_exit(const struct process *p, int status)
{
	struct audit_event event = { AUDIT_EXITED, .status = status };

	audit_name_process(&event, p);
	IGNORE(audit_tell(&event, -1));
}

struct control_message tether_finish(struct tether *t, struct process *process, int wait_status)
{
	struct control_message message =
		control_message_of(CONTROL_EXITED, control_exit_status(wait_status));

	message.detail = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
	if (process)
		tree_await(process);
	tether_drop(t);
	if (!process)
		return message;
	record_exit(process, message.value);
	write_last_words(&message, process, t->measured);
	return message;
}
