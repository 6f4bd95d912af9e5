#include "gofer/proto/audit.h"

#define AT(member) offsetof(struct audit_event, member)

static const size_t texts[] = { AT(rule), AT(container), AT(action), AT(path),  AT(cwd),
				AT(host), AT(address),   AT(secret), AT(detail) };
static const size_t numbers[] = { AT(kind), AT(port), AT(pid), AT(uid), AT(status), AT(stream) };

static void encode_text(struct writer *w, const char *text)
{
	uint32_t size = (uint32_t)strnlen(text, AUDIT_MAX_TEXT) + 1;

	WRITE(w, &size);
	writer_bytes(w, text, size - 1);
	writer_bytes(w, "", 1);
}

void audit_encode(struct writer *w, enum audit_op op, const struct audit_event *event)
{
	const char *base = (const char *)event;

	WRITE(w, &(uint32_t){ op });
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		WRITE(w, (const uint32_t *)(base + numbers[i]));
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		encode_text(w, *(const char *const *)(base + texts[i]) ?: "");
	if (event->args.left)
		writer_bytes(w, event->args.at, event->args.left);
}

static int decode_text(struct reader *body, const char **ret)
{
	const char *text;

	TRY(reader_string(body, &text));
	*ret = *text ? text : NULL;
	return strlen(text) > AUDIT_MAX_TEXT ? -EBADMSG : 0;
}

int audit_decode(struct reader body, struct audit_event *ret)
{
	struct audit_event event = { 0 };
	char *base = (char *)&event;

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		TRY(READ(&body, (uint32_t *)(base + numbers[i])));
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		TRY(decode_text(&body, (const char **)(base + texts[i])));
	if (event.kind >= AUDIT_KINDS)
		return -EBADMSG;
	event.args = body;
	*ret = event;
	return 0;
}

const char *audit_kind_name(uint32_t kind)
{
	static const char *const names[AUDIT_KINDS] = {
		[AUDIT_START] = "start",     [AUDIT_STOP] = "stop", [AUDIT_TIMEOUT] = "timeout",
		[AUDIT_EXITED] = "exit",     [AUDIT_EXEC] = "exec", [AUDIT_SCRIPT] = "script",
		[AUDIT_INPUT] = "input",     [AUDIT_FILE] = "file", [AUDIT_CALL] = "syscall",
		[AUDIT_LOOKUP] = "dns",      [AUDIT_HTTP] = "http", [AUDIT_SECRET] = "secret",
		[AUDIT_CONNECT] = "connect",
	};

	return kind < AUDIT_KINDS ? names[kind] : "";
}
