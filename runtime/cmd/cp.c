#include "runtime/cmd/cp.h"

#include <stdio.h>

#include "runtime/transfer/transfer.h"

struct place {
	const char *id; /* NULL on the host */
	const char *path;
};

/* As for docker cp, a path on the host may have a colon once it has had a slash. */
static struct place place_of(struct arena *a, const char *text)
{
	size_t len = strcspn(text, ":/");

	if (!len || text[len] != ':')
		return (struct place){ NULL, text };
	return (struct place){ arena_text(a, text, len), text + len + 1 };
}

/* What a copy is called in a directory. Whatever has no name of its own is merged with it. */
static const char *last_name(struct arena *a, const char *path)
{
	string_list names = arena_split(a, path, '/');
	const char *last = names.count ? names.at[names.count - 1] : ".";

	return strcmp(last, "..") ? last : ".";
}

/* An error may quote the guest. */
static int shown(struct arena *a, int result)
{
	return result < 0 ? error_set(result, "%s", name_shown(a, error_message())) : result;
}

static int copy(const struct invocation *call, struct place from, struct place to)
{
	const char *name = last_name(call->arena, from.path);
	const struct transfer_record out = { { TRANSFER_OUT }, .text = from.path };
	const struct transfer_record in = { { TRANSFER_IN }, name, to.path };
	struct transfer_link *link;

	if (strlen(name) > NAME_MAX)
		return error_system(-ENAMETOOLONG, "%s", from.path);
	TRY(link_open(call->arena, call->options->root, from.id ?: to.id, from.id ? &out : &in,
		      &link));
	TRY(from.id ? tree_receive(link, to.path, name) : tree_send(link, from.path));
	return link_await_end(link);
}

static int run_cp(const struct invocation *call)
{
	struct place from = place_of(call->arena, call->args.at[0]);
	struct place to = place_of(call->arena, call->args.at[1]);

	if (!from.id == !to.id)
		return error_set(-EINVAL, "exactly one of the two must be ID:PATH");
	if (!*from.path || !*to.path)
		return error_set(-EINVAL, "a path is empty");
	return shown(call->arena, copy(call, from, to));
}

const struct command cp_command = {
	"cp",
	"ID:PATH HOST_PATH | HOST_PATH ID:PATH",
	"copy files out of a running container, or into it",
	NULL,
	2,
	2,
	.standalone = true,
	.run = run_cp,
};

static int print_changes(const struct invocation *call)
{
	struct transfer_record record = { { TRANSFER_DIFF } };
	struct transfer_link *link;

	TRY(link_open(call->arena, call->options->root, call->args.at[0], &record, &link));
	for (;;) {
		SCOPED(arena) struct arena scratch = { 0 };

		TRY(link_receive(link, &record));
		if (record.head.kind == TRANSFER_END)
			return TRY_LIBC(fflush(stdout), "write the changes");
		if (record.head.kind != TRANSFER_CHANGE)
			return error_system(-EBADMSG, "read the sandbox's reply");
		printf("%s %s\n", record.name, name_shown(&scratch, record.text));
	}
}

static int run_diff(const struct invocation *call)
{
	return shown(call->arena, print_changes(call));
}

const struct command diff_command = {
	"diff",
	"ID",
	"list what the guest has changed in its private layers",
	NULL,
	1,
	1,
	.standalone = true,
	.run = run_diff,
};
