#include "runtime/cmd/engine.h"
#include "runtime/snapshot/snapshot.h"

static const char *image_path = DEFAULT_IMAGE_PATH, *page_server;
static bool leave_running, pre_dump, lazy_pages;

static const struct flag flags[] = {
	{ "image-path", 0, FLAG_TEXT, &image_path, "DIR", "where to write it (./checkpoint)" },
	{ "leave-running", 0, FLAG_SWITCH, &leave_running, NULL, "do not end the container" },
	{ "pre-dump", 0, FLAG_SWITCH, &pre_dump, NULL, "the same: every snapshot is complete" },
	{ "parent-path", 0, FLAG_TEXT, NULL, "DIR", "no effect: every snapshot is complete" },
	{ "page-server", 0, FLAG_TEXT, &page_server, "ADDRESS", "not supported" },
	{ "lazy-pages", 0, FLAG_SWITCH, &lazy_pages, NULL, "not supported" },
	{ "status-fd", 0, FLAG_TEXT, NULL, "N", "no effect: it is for --lazy-pages" },
	CRIU_FLAGS,
	{ 0 },
};

static int checkpoint(const struct invocation *call)
{
	SCOPED(found) struct found found = { 0 };
	const struct checkpoint_request request = {
		image_path, .saved = leave_running || pre_dump ? NULL : container_delete
	};

	if (page_server || lazy_pages)
		return error_set(-EOPNOTSUPP, "--page-server and --lazy-pages are not supported: "
					      "copy the folder, from which a restore is lazy");
	TRY(record_find(call->arena, call->options->root, call->args.at[0], &found));
	return checkpoint_take(call->arena, &found, &request);
}

static int run_checkpoint(const struct invocation *call)
{
	return TRY_IN(checkpoint(call), "redoubt checkpoint failed");
}

const struct command checkpoint_command = {
	"checkpoint",          "[FLAGS] ID", "save a running container in a folder", flags, 1, 1,
	.run = run_checkpoint,
};
