/* What all terminals have in a snapshot, their open files, and consoles. */
#include "sentry/fs/tty/console.h"
#include "sentry/fs/tty/objects.h"
#include "sentry/kernel/objects.h"
#include "sentry/kernel/pid.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/fdtable.h"

OBJECT_REFERENCES(tty)

OBJECT_TYPE(terminal_object) = { .name = "terminal", .get = tty_hold, .put = tty_release };

void save_terminal(struct saver *s, const struct tty *tty)
{
	save_ref(s, tty ? tty->ops->object : &pty_object, tty);
}

#define TTY(member) FIELD(struct tty, member)

static const struct field tty_fields[] = {
	TTY(ldisc.termios.iflag),  TTY(ldisc.termios.oflag), TTY(ldisc.termios.cflag),
	TTY(ldisc.termios.lflag),  TTY(ldisc.termios.line),  TTY(ldisc.termios.ispeed),
	TTY(ldisc.termios.ospeed), TTY(ldisc.news),          TTY(ldisc.literal_next),
	TTY(ldisc.erasing),        TTY(ldisc.held),          TTY(ldisc.column),
	TTY(ldisc.line_column),    TTY(ldisc.stopped),       TTY(ldisc.suspended),
	TTY(window.rows),          TTY(window.columns),      TTY(window.x_pixels),
	TTY(window.y_pixels),      TTY(exclusive),           { 0 },
};

enum {
	ENDS_LINE = 1 << CHAR_BIT /* added to a byte of the input */
};

static bool ends_line(const struct ldisc *ld, size_t at)
{
	return ld->ends[at % LDISC_INPUT_SIZE / CHAR_BIT] & BIT(at % CHAR_BIT);
}

static void save_input(struct saver *s, const struct ldisc *ld)
{
	save_uint(s, ld->head - ld->tail);
	save_uint(s, ld->line_start - ld->tail);
	for (size_t at = ld->tail; at != ld->head; at++)
		save_uint(s, ld->input[at % LDISC_INPUT_SIZE] + ends_line(ld, at) * ENDS_LINE);
}

static void load_input(struct loader *l, struct ldisc *ld)
{
	ld->tail = 0;
	ld->head = load_count(l, LDISC_INPUT_SIZE);
	ld->line_start = load_uint(l, ld->head);
	memset(ld->ends, 0, sizeof(ld->ends));
	for (size_t at = 0; at < ld->head; at++) {
		uint64_t value = load_uint(l, ENDS_LINE + UINT8_MAX);

		ld->input[at] = (uint8_t)value;
		ld->ends[at / CHAR_BIT] |= (uint8_t)(value / ENDS_LINE << at % CHAR_BIT);
	}
}

int terminal_save(struct saver *s, const struct tty *tty)
{
	const struct ldisc *ld = &tty->ldisc;

	save_fields(s, tty, tty_fields);
	save_bytes(s, ld->termios.cc, sizeof(ld->termios.cc));
	save_input(s, ld);
	byteq_save(s, &ld->backlog);
	byteq_save(s, &ld->output);
	save_body(s);
	save_ref(s, &session_object, tty->control.session);
	save_pid(s, tty->control.foreground);
	return 0;
}

static bool is_consistent(const struct ldisc *ld)
{
	return ld->held <= ld->output.length &&
	       (!ld->line_start || !ldisc_canonical(ld) || ends_line(ld, ld->line_start - 1));
}

int terminal_load(struct loader *l, struct tty *tty)
{
	struct ldisc *ld = &tty->ldisc;

	load_fields(l, tty, tty_fields);
	load_exactly(l, ld->termios.cc, sizeof(ld->termios.cc));
	load_input(l, ld);
	int result = byteq_load(l, &ld->backlog) ?: byteq_load(l, &ld->output);

	result = result ?: load_require(l, is_consistent(ld), "its queues do not add up");
	if (result < 0)
		ld->tail = ld->line_start = ld->head = ld->held = 0;
	tty->seen_writable = ldisc_can_write(ld);
	return result;
}

/* The link is undone when the session's leader exits, so there has to be one. */
int terminal_fill(struct loader *l, void *object)
{
	struct session *session = load_optional(l, &session_object);
	struct pid *foreground = load_pid(l);
	struct tty *tty = object;

	if (!session)
		return 0;
	const struct task *leader = session->pid->task;

	TRY(load_require(l,
			 !session->terminal && !tty->control.session && leader &&
				 !leader->process->zombie && leader->process->group &&
				 leader->process->group->session == session &&
				 process_leads_session(leader->process),
			 "its session cannot have it"));
	session->terminal = &tty_get(tty)->control;
	tty->control.session = session;
	tty->control.foreground = pid_get(foreground);
	return 0;
}

int terminal_finish(struct loader *l, void *object)
{
	struct tty *tty = object;

	if (tty->disconnected && tty->control.session)
		terminal_disconnect(&tty->control);
	tty->ops->changed(tty);
	return 0;
}

static int console_save(struct saver *s, void *object)
{
	const struct tty *tty = object;

	save_uint(s, console_is_containers(tty));
	return terminal_save(s, tty);
}

/* That of an `exec` has lost its caller. The window is the restorer's. */
static int console_load(struct loader *l, void **ret)
{
	const struct file *first = fd_peek(restorer_of(l)->streams, 0);
	struct tty *given = first ? tty_of_file(first) : NULL;
	SCOPED(tty) struct tty *tty = NULL;
	bool is_containers = load_bool(l);

	if (is_containers && !given)
		return error_set(-ENOTTY, "the snapshot was taken with a terminal, and this "
					  "container has none");
	if (is_containers)
		tty = tty_get(given);
	else
		TRY(pty_create_disconnected(&tty));
	struct abi_winsize window = tty->window;

	TRY(terminal_load(l, tty));
	tty->window = window.rows ? window : tty->window;
	*ret = MOVE(tty);
	return 0;
}

OBJECT_TYPE(console_object) = { "console",    &terminal_object, console_save,
				console_load, terminal_fill,    terminal_finish };

static int file_save(struct saver *s, void *object)
{
	const struct file *f = object;
	const struct tty_file *state = f->data;

	file_save_head(s, f);
	save_terminal(s, state->tty);
	save_uint(s, state->hangups != state->tty->hangups);
	return file_save_body(s, f);
}

static int file_create(struct loader *l, void **ret)
{
	SCOPED(file) struct file *f = NULL;

	TRY(file_load_head(l, &f));
	struct tty *tty = load_ref(l, &terminal_object);
	bool dead = load_bool(l);

	TRY(load_require(l, S_ISCHR(f->inode->attr.mode) && !file_is_path(f), "it is no device"));
	TRY(tty_attach(tty, f));
	*ret = f;
	((struct tty_file *)f->data)->hangups -= dead;
	f = NULL;
	return 0;
}

/* A terminal that no master has claimed is hung up. */
static int tty_file_finish(struct loader *l, void *object)
{
	struct tty_file *state = ((struct file *)object)->data;

	if (state->tty->disconnected)
		state->hangups = state->tty->hangups - 1;
	if (state->hangups != state->tty->hangups)
		tty_file_silence(object);
	return file_finish(l, object);
}

OBJECT_TYPE(tty_file_object) = FILE_OBJECT("terminal_file", file_save, file_create,
					   .fill = file_fill, .finish = tty_file_finish);
