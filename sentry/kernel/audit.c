#include "sentry/kernel/audit.h"

#include "sentry/host/fd.h"
#include "sentry/kernel/task.h"
#include "sentry/sync/lock.h"
#include "sentry/sync/mutex.h"
#include "sentry/vfs/cred.h"

/* A sandbox has one recorder, whatever containers it holds. */
static struct {
	enum audit_level level;
	int channel;
	struct mutex busy; /* guards the message, and the channel until the answer has come */
	char message[AUDIT_MAX_MESSAGE];
} recorder;

int audit_connect(int channel, enum audit_level level)
{
	if (level != AUDIT_NOTHING)
		recorder.channel = TRY(host_adopt(channel));
	recorder.level = level;
	return 0;
}

bool audit_wants(enum audit_level level)
{
	return recorder.level >= level;
}

static struct writer new_message(void)
{
	return writer_of(recorder.message, sizeof(recorder.message));
}

static int post(const struct writer *w, int fd)
{
	return host_send(recorder.channel, w->bytes, w->wanted, &fd, fd >= 0, 0) < 0 ? -EACCES : 0;
}

static int exchange(const struct writer *w, int fd)
{
	int32_t result;
	size_t count = 0;

	TRY(post(w, fd));
	ssize_t len = host_receive(recorder.channel, &result, sizeof(result), NULL, &count, 0);

	return len != sizeof(result) || result < 0 ? -EACCES : 0;
}

/* Leaves as much as fits in the event itself. */
static int send_long_args(struct reader *args)
{
	while (args->left > AUDIT_MAX_PIECE) {
		struct writer w = new_message();
		struct reader piece;

		TRY(reader_take(args, AUDIT_MAX_PIECE, &piece));
		WRITE(&w, &(uint32_t){ AUDIT_OP_ARGS });
		writer_bytes(&w, piece.at, piece.left);
		TRY(UNLOCKED(post(&w, -1)));
	}
	return 0;
}

int audit_tell(struct audit_event *event, int fd)
{
	const struct task *t = task_current();
	struct writer w = new_message();

	if (!audit_wants(event->rule ? AUDIT_DENIALS : AUDIT_ACTIONS))
		return 0;
	if (t) {
		event->pid = pid_nr(t->process->pid, t->container->pid_ns);
		event->uid = t->cred->uid;
	}
	HOLD(&recorder.busy);
	TRY(send_long_args(&event->args));
	audit_encode(&w, AUDIT_OP_EVENT, event);
	return UNLOCKED(exchange(&w, fd));
}

void audit_file_denied(const char *action, const char *path, const char *rule)
{
	IGNORE(audit_tell(&(struct audit_event){ AUDIT_FILE, rule, .action = action, .path = path },
			  -1));
}

void audit_call_denied(const char *name, const char *rule)
{
	IGNORE(audit_tell(&(struct audit_event){ AUDIT_CALL, rule, .action = name }, -1));
}
