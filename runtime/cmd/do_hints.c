/* What `do` tells the person of each denial, and of the flag that would have allowed it. */
#include <stdio.h>
#include <stdlib.h>

#include "runtime/cmd/do.h"

#define PLAIN_IN_SHELL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.,/:+@%="

enum {
	HINTS_MAX = 8,
	ESCAPED_MAX = 4 * AUDIT_TALLY_TEXT,
};

const struct audit_tally *do_denials(const struct sandbox *s)
{
	char *line = strchr(s->last_word.text, '\n');

	if (s->auditing.config.tally || s->last_word.kind != CONTROL_EXITED || !line)
		return s->auditing.config.tally;
	struct audit_tally *tally = arena_array(s->arena, 1, sizeof(*tally));
	struct audit_denial *d = tally->denials;

	tally->total = d->count = tally->count = 1;
	d->port = (uint16_t)strtoul(line, &line, 10);
	d->kind = d->port ? AUDIT_CONNECT : AUDIT_LOOKUP;
	(void)snprintf(d->subject, sizeof(d->subject), "%s", line + strspn(line, " "));
	(void)snprintf(d->rule, sizeof(d->rule), "egress.allow (empty by default)");
	return tally;
}

static const char *printable(struct arena *a, const char *text)
{
	struct writer w = writer_of(arena_array(a, ESCAPED_MAX, 1), ESCAPED_MAX);

	for (; *text; text++) {
		if (*text == '"')
			writer_bytes(&w, text, 1);
		else
			writer_escaped(&w, text, 1);
	}
	return writer_finish(&w);
}

static bool begins(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

static const char *target_of(struct arena *a, const struct audit_denial *d)
{
	const char *subject = printable(a, d->subject);

	if (!d->port)
		return subject;
	return arena_printf(a, strchr(subject, ':') ? "[%s]:%u" : "%s:%u", subject, d->port);
}

static const char *deed_of(struct arena *a, const struct audit_denial *d)
{
	switch (d->kind) {
	case AUDIT_CALL:
		return arena_printf(a, "the system call %s", printable(a, d->action));
	case AUDIT_FILE:
		return arena_printf(a, "%s of %s", printable(a, d->action), target_of(a, d));
	case AUDIT_LOOKUP:
		return arena_printf(a, "a lookup of %s", target_of(a, d));
	case AUDIT_CONNECT:
		return arena_printf(a, "a connection to %s", target_of(a, d));
	case AUDIT_HTTP:
		return arena_printf(a, "a request to %s", target_of(a, d));
	default:
		return arena_printf(a, "%s %s", audit_kind_name(d->kind), target_of(a, d));
	}
}

/* The guest chose the words, and the person may paste them. */
static const char *flag_hint(struct arena *a, const char *flag, const char *value_name,
			     const struct audit_denial *d)
{
	bool plain = *d->subject && !d->subject[strspn(d->subject, PLAIN_IN_SHELL)];

	return arena_printf(a, "%s %s would allow it", flag, plain ? target_of(a, d) : value_name);
}

static bool is_from(struct arena *a, const char *rule, const char *origin)
{
	return strstr(rule, arena_printf(a, "(%s:", origin)) ||
	       strstr(rule, arena_printf(a, "(%s)", origin));
}

static const char *remedy_of(struct arena *a, const struct audit_denial *d, const char *fixed)
{
	if (fixed && is_from(a, d->rule, fixed))
		return "no flag allows it";
	if (begins(d->rule, "egress.allow"))
		return flag_hint(a, "--allow", "HOST:PORT", d);
	if (begins(d->rule, "files.read"))
		return flag_hint(a, "--allow-read", "PATH", d);
	if (begins(d->rule, "files.write"))
		return flag_hint(a, "--allow-write", "PATH", d);
	if (begins(d->rule, "files.exec"))
		return flag_hint(a, "--allow-exec", "PATH", d);
	return "no flag allows it";
}

void do_hint_denials(struct arena *a, const struct audit_tally *tally, const char *fixed)
{
	uint64_t told = 0;

	for (uint32_t i = 0; tally && i < MIN(tally->count, (uint32_t)HINTS_MAX); i++) {
		const struct audit_denial *d = &tally->denials[i];

		(void)fprintf(stderr, "redoubt: denied %s, by %s; %s\n", deed_of(a, d),
			      printable(a, d->rule), remedy_of(a, d, fixed));
		told += d->count;
	}
	if (tally && tally->total > told)
		(void)fprintf(stderr, "redoubt: and %lu more; --audit FILE lists them all\n",
			      tally->total - told);
}
