/* Joins the caller's streams to those of a detached sandbox's main process, for a while. */
#include <limits.h>
#include <poll.h>

#include "gofer/audit/client.h"
#include "lib/amount.h"
#include "lib/fd.h"
#include "runtime/cmd/do.h"
#include "runtime/container/ending.h"
#include "runtime/container/keeper.h"
#include "runtime/files.h"

enum {
	CHUNK = 4096
};

/* What is waited for. The streams have their own numbers. */
enum {
	SOURCE_KEEPER = KEEPER_STREAMS,
	SOURCE_COUNT
};

struct attachment {
	struct keeper_streams streams; /* -1 for one that has ended */
	int keeper;
	int linger_ms;
	bool input_ended;
	char input[CHUNK]; /* read from the caller, and not yet taken by the guest */
	size_t input_len;
};

static const char *linger = "1s";
static bool no_stdin;

static const struct flag flags[] = {
	{ "linger", 0, FLAG_TEXT, &linger, "TIME",
	  "after the end of input, leave when output pauses this long (1s)" },
	{ "no-stdin", 0, FLAG_SWITCH, &no_stdin, NULL, "only follow the output, to the end" },
	{ 0 },
};

/* Returns whether there was any. */
static int pass_output(struct attachment *at, int stream)
{
	char bytes[CHUNK];
	ssize_t len = errno_result(read(at->streams.fds[stream], bytes, sizeof(bytes)));

	if (len > 0)
		TRY_AS(write_all(stream, bytes, (size_t)len), "write the output");
	else if (len != -EAGAIN)
		at->streams.fds[stream] = -1;
	return len > 0;
}

static int read_input(struct attachment *at)
{
	ssize_t len = errno_result(read(STDIN_FILENO, at->input, sizeof(at->input)));

	at->input_len = (size_t)MAX(len, 0);
	at->input_ended = len <= 0 && len != -EAGAIN;
	return TRY_AS(
		audit_record(&(struct audit_event){ AUDIT_INPUT, .detail = "attach",
						    .args = reader_of(at->input, at->input_len) }),
		"the audit log cannot take the input");
}

/* A guest that has closed its input takes no more. */
static void write_input(struct attachment *at, bool closed)
{
	ssize_t len = closed ? -EPIPE
			     : errno_result(write(at->streams.fds[STDIN_FILENO], at->input,
						  at->input_len));

	if (len == -EAGAIN)
		return;
	at->input_ended = len < 0;
	at->input_len = len < 0 ? 0 : at->input_len - (size_t)len;
	memmove(at->input, at->input + MAX(len, 0), at->input_len);
}

static struct pollfd input_source(const struct attachment *at)
{
	if (at->input_len)
		return (struct pollfd){ at->streams.fds[STDIN_FILENO], POLLOUT };
	return (struct pollfd){ at->input_ended || no_stdin ? -1 : STDIN_FILENO, POLLIN };
}

static int pass_ready(struct attachment *at, const struct pollfd *sources)
{
	short input = sources[STDIN_FILENO].revents;

	if (input && at->input_len)
		write_input(at, input & (POLLERR | POLLHUP));
	else if (input)
		TRY(read_input(at));
	for (int stream = STDOUT_FILENO; stream < KEEPER_STREAMS; stream++)
		TRY(sources[stream].revents ? pass_output(at, stream) : 0);
	return 0;
}

/* Returns 1 if the sandbox has ended, and 0 if it goes on without us. */
static int relay(struct attachment *at)
{
	for (;;) {
		struct pollfd sources[SOURCE_COUNT] = {
			[STDIN_FILENO] = input_source(at),
			[STDOUT_FILENO] = { at->streams.fds[STDOUT_FILENO], POLLIN },
			[STDERR_FILENO] = { at->streams.fds[STDERR_FILENO], POLLIN },
			[SOURCE_KEEPER] = { at->keeper, POLLIN },
		};

		if (!TRY_LIBC(poll(sources, SOURCE_COUNT, at->input_ended ? at->linger_ms : -1),
			      "poll"))
			return 0;
		if (sources[SOURCE_KEEPER].revents)
			return 1;
		TRY(pass_ready(at, sources));
	}
}

static int pass_backlogs(const struct record_dir *dir)
{
	return keeper_take_backlog(dir, STDOUT_FILENO) ?: keeper_take_backlog(dir, STDERR_FILENO);
}

static int pass_last_output(struct attachment *at)
{
	for (int stream = STDOUT_FILENO; stream < KEEPER_STREAMS; stream++) {
		while (TRY(pass_output(at, stream)))
			continue;
	}
	return 0;
}

static int follow(struct attachment *at, const struct record_dir *dir)
{
	TRY(pass_backlogs(dir));
	if (!TRY(relay(at)))
		return 0;
	TRY(pass_last_output(at));
	return ending_await(dir);
}

/* A sandbox that ends meanwhile takes its recorder along, and has no use for input. */
static int follow_on_record(struct attachment *at, const struct found *found)
{
	int audit, result = auditing_connect(&found->dir, found->record.id, &audit);

	if (result < 0 && result != -EPIPE)
		return result;
	no_stdin |= result < 0;
	audit_attach(audit);
	result = follow(at, &found->dir);
	auditing_leave(audit);
	return result;
}

static int replay(const struct record_dir *dir)
{
	int status = TRY(ending_await(dir));

	return pass_backlogs(dir) ?: status;
}

static int run_attach(const struct invocation *call)
{
	SCOPED(found) struct found found = { 0 };
	struct attachment at = { 0 };
	uint64_t linger_ms;

	TRY_IN(flag_duration(linger, &linger_ms), "--linger");
	at.linger_ms = (int)MIN(linger_ms, (uint64_t)INT_MAX);
	TRY(record_find(call->arena, call->options->root, call->args.at[0], &found));
	SCOPED(fd) int keeper = keeper_borrow(&found.dir, &at.streams);

	if (keeper == -EPIPE)
		return replay(&found.dir);
	at.keeper = TRY(keeper);
	return follow_on_record(&at, &found);
}

const struct command attach_command = {
	"attach",
	"[FLAGS] ID",
	"use the streams of a detached sandbox's main process",
	flags,
	1,
	1,
	.standalone = true,
	.failure_status = EXIT_OUR_FAILURE,
	.run = run_attach,
};
