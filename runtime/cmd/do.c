/* One command in a throwaway sandbox, with no bundle. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/cmd/do.h"
#include "runtime/container/network.h"

enum {
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

static string_list published;
static const char *report_file;
static struct report report;
static struct do_life life = { .report = &report };
static bool tty, no_tty;

static const struct flag flags[] = {
	DO_SANDBOX_FLAGS,
	{ "tty", 't', FLAG_SWITCH, &tty, NULL,
	  "give it a terminal, even if a stream is redirected" },
	{ "no-tty", 'T', FLAG_SWITCH, &no_tty, NULL, "give it none, even on a terminal" },
	{ "publish", 0, FLAG_LIST, &published, "[ADDR:]PORT:PORT",
	  "let the host reach a guest's TCP port; ADDR is 127.0.0.1 by default" },
	{ "timeout", 0, FLAG_TEXT, &life.timeout, "TIME",
	  "end it after this long, as in 30s, and exit with 124" },
	{ "report", 0, FLAG_TEXT, &report_file, "FILE", "write how it ended here, as JSON" },
	{ "name", 0, FLAG_TEXT, &life.name, "ID", "let other commands use it under this id" },
	{ "detach", 'd', FLAG_SWITCH, &life.detach, NULL, "print its id and leave it running" },
	{ "ttl", 0, FLAG_TEXT, &life.ttl, "TIME", "end a detached sandbox after this long (20m)" },
	{ 0 },
};

static int describe_terminal(struct arena *a, struct oci_process *p)
{
	bool interactive = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && isatty(STDERR_FILENO) &&
			   tcgetpgrp(STDIN_FILENO) == getpgrp();

	if (tty && no_tty)
		return error_set(-EINVAL, "--tty and --no-tty contradict each other");
	if (tty && life.detach)
		return error_set(-EINVAL,
				 "--tty: a detached sandbox has none; use exec --tty in it");
	p->terminal = tty || (interactive && !no_tty && !life.detach);
	FOR_EACH(entry, p->env) {
		if (!strncmp(*entry, "TERM=", strlen("TERM=")))
			return 0;
	}
	if (p->terminal)
		env_set(a, &p->env, arena_printf(a, "TERM=%s", getenv("TERM") ?: "xterm"));
	return 0;
}

static int report_bad_program(struct arena *a, const struct oci_config *config, int error)
{
	const char *hint = error == -ENOENT ? shown_hint(a, config) : NULL;

	(void)fprintf(stderr, "redoubt: %s\n", error_message());
	if (hint)
		(void)fprintf(stderr, "redoubt: %s\n", hint);
	return error == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static int run_described(const struct invocation *call, struct sandbox *s)
{
	SCOPED(snapshot) struct snapshot snapshot = { 0 };
	struct sandbox_request request;

	TRY(do_describe(call, &snapshot, &request));
	TRY(describe_terminal(call->arena, &request.config.process));
	if (request.saved_terminal && !request.config.process.terminal && !request.runs_beside &&
	    !life.detach)
		return error_set(-ENOTTY,
				 "--from: the snapshot has a terminal; add --tty or --detach");
	FOR_EACH(text, published)
		TRY(network_publish(call->arena, *text, &request));
	int result = do_run(s, &life, &request);

	if (result < 0 && s->blame == BLAME_PROGRAM)
		return report_bad_program(call->arena, &request.config, result);
	return result < 0 ? do_blame_limits(&do_flags.limits, result) : result;
}

static int run_do(const struct invocation *call)
{
	struct sandbox s = SANDBOX_INIT(call->arena);

	if (!call->args.count && !do_flags.from)
		return error_set(-EINVAL, "usage: redoubt do %s", do_command.usage);
	if (report_file && life.detach)
		return error_set(-EINVAL,
				 "--report: a detached sandbox has none; use exec --report in it");
	TRY(report_open(call->arena, &report, report_file));
	int result = run_described(call, &s);

	report.denials = do_denials(&s);
	report.last_word = s.last_word;
	/* Without a policy, a command that got by without the network is left in peace. */
	if (result || s.auditing.config.tally)
		do_hint_denials(call->arena, report.denials,
				do_flags.policy ? call->options->policy : NULL);
	TRY(report_reclaim(&report));
	return report_write(&report, result < 0 ? EXIT_OUR_FAILURE : result) ?: result;
}

const struct command do_command = {
	"do",
	"[FLAGS] -- COMMAND...",
	"run a command in a throwaway sandbox; needs no image",
	flags,
	0,
	SIZE_MAX,
	.flags_first = true,
	.standalone = true,
	.failure_status = EXIT_OUR_FAILURE,
	.run = run_do,
};
