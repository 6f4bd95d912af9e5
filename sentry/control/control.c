/* Each body is described once, by a function that either writes it or reads it. */
#include "sentry/control/control.h"

#include <sys/wait.h>

enum {
	SPACE_ALIGNMENT = 8,
	SPACE_PER_BYTE = 8, /* no element is this much larger in memory than on the wire */
	EXIT_SIGNALLED = 128,
};

struct codec {
	struct writer *out; /* NULL when decoding */
	struct reader in;
	char *space;
	uint64_t space_used, space_size;
	int error; /* the first; the rest then decodes as empty */
};

static void code_bytes(struct codec *c, void *bytes, size_t len)
{
	if (c->out)
		writer_bytes(c->out, bytes, len);
	else if (!c->error)
		c->error = reader_copy(&c->in, bytes, len);
}

#define CODE(c, value) code_bytes(c, &(value), sizeof(value))

static void code_string(struct codec *c, const char **text)
{
	if (c->out)
		writer_string(c->out, *text);
	else if (!c->error)
		c->error = reader_string(&c->in, text);
}

static void *code_count(struct codec *c, void *items, size_t *count, size_t each)
{
	uint64_t start = c->space_used;

	CODE(c, *count);
	if (!c->out && !c->error && *count > c->in.left)
		c->error = -EBADMSG;
	c->space_used += ALIGN_UP((*count + 1) * each, SPACE_ALIGNMENT);
	if (c->out)
		return items;
	if (!c->error && c->space_used <= c->space_size)
		return c->space + start;
	c->error = -EBADMSG;
	*count = 0;
	return NULL;
}

/* Codes a list's length, and runs the statement that follows for each element. */
#define CODE_EACH(c, item, list)                                                                   \
	(list).at = code_count(c, (list).at, &(list).count, sizeof(*(list).at));                   \
	FOR_EACH(item, list)

static void code_strings(struct codec *c, string_list *list)
{
	CODE_EACH(c, text, *list)
	{
		code_string(c, text);
	}
}

static void code_process(struct codec *c, struct control_process *p)
{
	CODE(c, p->identity);
	CODE(c, p->terminal);
	code_string(c, &p->program);
	code_string(c, &p->cwd);
	code_strings(c, &p->args);
	code_strings(c, &p->env);
	CODE_EACH(c, gid, p->groups)
	{
		CODE(c, *gid);
	}
	CODE_EACH(c, limit, p->rlimits)
	{
		CODE(c, *limit);
	}
}

static void code_tree(struct codec *c, struct control_boot *boot)
{
	CODE_EACH(c, mount, boot->mounts)
	{
		CODE(c, mount->backing);
		code_string(c, &mount->destination);
		code_string(c, &mount->type);
		code_string(c, &mount->source);
		code_string(c, &mount->options);
	}
	CODE_EACH(c, device, boot->devices)
	{
		CODE(c, device->node);
		code_string(c, &device->path);
	}
	code_strings(c, &boot->masked_paths);
	code_strings(c, &boot->readonly_paths);
}

static void code_seccomp_rule(struct codec *c, struct control_seccomp_rule *rule)
{
	CODE(c, rule->action);
	code_strings(c, &rule->names);
	CODE_EACH(c, comparison, rule->comparisons)
	{
		CODE(c, *comparison);
	}
}

/* A map starts with its own size. */
static void code_access(struct codec *c, const void **map)
{
	struct reader bytes = { 0 };
	uint32_t size = 0;

	if (c->out) {
		writer_blob(c->out, *map ?: "", *map ? ((const struct access_map *)*map)->size : 0);
		return;
	}
	c->error = c->error ?: reader_blob(&c->in, &bytes);
	*map = bytes.left ? bytes.at : NULL;
	if (*map && (READ(&bytes, &size) < 0 || size != sizeof(size) + bytes.left))
		c->error = -EBADMSG;
}

static void code_policies(struct codec *c, struct control_boot *boot)
{
	code_access(c, &boot->access);
	CODE_EACH(c, call, boot->denied_calls)
	{
		code_string(c, &call->name);
		code_string(c, &call->rule);
	}
}

static void code_boot(struct codec *c, struct control_boot *boot)
{
	CODE(c, boot->settings);
	code_string(c, &boot->platform);
	code_string(c, &boot->hostname);
	code_string(c, &boot->domainname);
	code_string(c, &boot->uid_map);
	code_string(c, &boot->gid_map);
	boot->id = boot->id ?: "";
	code_string(c, &boot->id);
	boot->pid_peer = boot->pid_peer ?: "";
	code_string(c, &boot->pid_peer);
	code_tree(c, boot);
	CODE_EACH(c, sysctl, boot->sysctls)
	{
		code_string(c, &sysctl->name);
		code_string(c, &sysctl->value);
	}
	CODE_EACH(c, rule, boot->seccomp_rules)
	{
		code_seccomp_rule(c, rule);
	}
	code_policies(c, boot);
	code_process(c, &boot->process);
}

/* A body ends with the size of the space that its lists need. */
void control_encode_boot(struct writer *w, const struct control_boot *boot)
{
	struct codec c = { w };
	struct control_boot copy = *boot;

	code_boot(&c, &copy);
	WRITE(w, &c.space_used);
}

void control_encode_process(struct writer *w, const struct control_process *process)
{
	struct codec c = { w };
	struct control_process copy = *process;

	code_process(&c, &copy);
	WRITE(w, &c.space_used);
}

ssize_t control_decode_space(struct reader body)
{
	struct reader contents;
	uint64_t size;

	TRY(reader_take(&body, body.left - sizeof(size), &contents));
	TRY(READ(&body, &size));
	return size <= contents.left * SPACE_PER_BYTE ? (ssize_t)size : -EBADMSG;
}

static int decode_end(const struct codec *c, const struct control_process *process)
{
	TRY(c->error);
	FOR_EACH(limit, process->rlimits) {
		if (limit->resource >= RLIM_NLIMITS)
			return -EBADMSG;
	}
	return c->in.left == sizeof(c->space_size) && process->args.count ? 0 : -EBADMSG;
}

int control_decode_boot(struct reader body, void *space, struct control_boot *ret)
{
	struct codec c = { NULL, body, space, 0, (uint64_t)TRY(control_decode_space(body)) };
	struct control_boot boot = { 0 };

	code_boot(&c, &boot);
	TRY(decode_end(&c, &boot.process));
	if (!boot.mounts.count)
		return -EBADMSG;
	*ret = boot;
	return 0;
}

int control_decode_process(struct reader body, void *space, struct control_process *ret)
{
	struct codec c = { NULL, body, space, 0, (uint64_t)TRY(control_decode_space(body)) };
	struct control_process process = { 0 };

	code_process(&c, &process);
	TRY(decode_end(&c, &process));
	*ret = process;
	return 0;
}

struct control_message control_message_of(enum control_kind kind, int value)
{
	return (struct control_message){ CONTROL_VERSION, kind, value };
}

struct control_message control_done(int result, enum control_blame blame)
{
	struct control_message message = control_message_of(CONTROL_DONE, MIN(result, 0));

	if (result < 0) {
		message.detail = blame;
		memcpy(message.text, error_message(), strlen(error_message()));
	}
	return message;
}

size_t control_message_size(const struct control_message *message)
{
	return offsetof(struct control_message, text) + strlen(message->text);
}

int control_message_check(struct control_message *message, size_t len)
{
	const size_t header = offsetof(struct control_message, text);

	if (len < header || len >= sizeof(*message))
		return -EBADMSG;
	message->text[len - header] = '\0';
	return message->version == CONTROL_VERSION ? 0 : -EPROTONOSUPPORT;
}

int control_exit_status(int wait_status)
{
	if (WIFSIGNALED(wait_status))
		return EXIT_SIGNALLED + WTERMSIG(wait_status);
	return WEXITSTATUS(wait_status);
}
