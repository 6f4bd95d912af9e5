#include "sentry/kernel/audit.h"

#include <sys/socket.h>

#include "sentry/host/fd.h"
#include "sentry/kernel/task.h"
#include "sentry/sync/lock.h"
#include "sentry/sync/mutex.h"
#include "sentry/vfs/inode.h"

/* A sandbox has one recorder, whatever containers it holds. */
static struct {
	enum audit_level level;
	int channel;
	uint32_t streams;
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

void audit_name_process(struct audit_event *event, const struct process *p)
{
	event->container = p->container->id;
	event->pid = pid_nr(p->pid, p->container->pid_ns);
	event->uid = p->leader ? p->leader->cred->uid : 0;
}

static int tell(enum audit_op op, struct audit_event *event, int fd)
{
	const struct task *t = task_current();
	struct writer w = new_message();

	if (!audit_wants(event->rule ? AUDIT_DENIALS : AUDIT_ACTIONS))
		return 0;
	if (t && !event->container)
		audit_name_process(event, t->process);
	HOLD(&recorder.busy);
	TRY(send_long_args(&event->args));
	audit_encode(&w, op, event);
	return UNLOCKED(op == AUDIT_OP_NOTE ? post(&w, fd) : exchange(&w, fd));
}

int audit_tell(struct audit_event *event, int fd)
{
	return tell(AUDIT_OP_EVENT, event, fd);
}

void audit_tap(struct inode *inode, enum tap_kind kind)
{
	if (audit_wants(AUDIT_CODE) && !inode->tap.stream)
		inode->tap = (struct tap){ ++recorder.streams ?: ++recorder.streams, kind };
}

/* A shell reads a pipe byte by byte, and does nothing until the line is whole. */
int audit_tapped(struct tap *tap, void *bytes, size_t len)
{
	struct audit_event event = {
		AUDIT_INPUT,
		.detail = tap->kind == TAP_FROM_CALLER ? "stdin" : "piped to an interpreter",
		.stream = tap->stream,
		.args = reader_of(bytes, len),
	};

	if (!len) {
		audit_tap_end(tap);
		return 0;
	}
	bool waits = !tap->flowing || len > 1 || *(const char *)bytes == '\n';
	int result = tell(waits ? AUDIT_OP_EVENT : AUDIT_OP_NOTE, &event, -1);

	tap->flowing = true;
	if (result < 0)
		memset(bytes, 0, len);
	return result;
}

/* If the channel is full, the stream ends with the sandbox instead. */
void audit_tap_end(struct tap *tap)
{
	const uint32_t message[] = { AUDIT_OP_END, tap->stream };

	if (tap->flowing)
		IGNORE(host_send(recorder.channel, message, sizeof(message), NULL, 0,
				 MSG_DONTWAIT));
	tap->flowing = false;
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
