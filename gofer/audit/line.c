/* The format of a line (docs/audit.md). */
#include "gofer/audit/private.h"
#include "lib/quote.h"

static const char *const source_names[AUDIT_SOURCES] = {
	[AUDIT_BY_RUNTIME] = "runtime",
	[AUDIT_BY_SENTRY] = "sentry",
	[AUDIT_BY_GOFER] = "gofer",
	[AUDIT_BY_BROKER] = "broker",
};

static const char *const action_keys[AUDIT_KINDS] = {
	[AUDIT_FILE] = "access",      [AUDIT_CALL] = "name",   [AUDIT_LOOKUP] = "type",
	[AUDIT_CONNECT] = "protocol", [AUDIT_HTTP] = "method",
};

static void add_text(struct writer *w, const char *key, const char *text)
{
	if (!key || !text || !*text)
		return;
	writer_printf(w, ",\"%s\":", key);
	quote_text(w, text);
}

static void add_number(struct writer *w, const char *key, uint64_t number, bool wanted)
{
	if (wanted)
		writer_printf(w, ",\"%s\":%lu", key, number);
}

/* Bytes that lack a terminator are no argument. */
static void add_args(struct writer *w, struct reader args)
{
	const char *separator = "";
	struct reader arg;

	writer_text(w, ",\"args\":[");
	while (args.left &&
	       reader_take(&args, strnlen((const char *)args.at, args.left) + 1, &arg) == 0) {
		writer_text(w, separator);
		quote_text(w, (const char *)arg.at);
		separator = ",";
	}
	writer_text(w, "]");
}

static void add_evidence(struct writer *w, const struct evidence *e)
{
	add_text(w, "sha256", e->sha256);
	add_number(w, "size", e->size, *e->sha256);
	add_text(w, "captured", e->captured);
	if (e->truncated)
		writer_text(w, ",\"truncated\":true");
}

void line_write(struct writer *w, const struct entry *entry)
{
	const struct audit_event *e = &entry->event;

	add_text(w, "container", e->container);
	add_text(w, "source", source_names[entry->source]);
	add_text(w, "event", audit_kind_name(e->kind));
	add_text(w, "decision", e->rule ? "deny" : "allow");
	add_text(w, "rule", e->rule);
	add_number(w, "pid", e->pid, e->pid);
	add_number(w, "uid", e->uid, e->pid && e->kind != AUDIT_INPUT);
	add_text(w, action_keys[e->kind], e->action);
	add_text(w, "secret", e->secret);
	add_text(w, "host", e->host);
	add_text(w, "address", e->address);
	add_number(w, "port", e->port, e->port);
	add_text(w, "path", e->path);
	add_text(w, "cwd", e->cwd);
	if (e->kind == AUDIT_EXEC)
		add_args(w, e->args);
	add_number(w, "status", e->status, e->kind == AUDIT_EXITED);
	add_evidence(w, &entry->evidence);
	add_text(w, "detail", e->detail);
}
