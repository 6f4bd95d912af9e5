#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/log.h"
#include "runtime/cmd/cli.h"
#include "runtime/container/ending.h"
#include "runtime/container/record.h"

enum {
	COLUMNS = 6,
	COLUMN_MIN = 12,
	COLUMN_GAP = 3,
};

typedef LIST_OF(struct oci_state) state_list;

struct row {
	const char *cells[COLUMNS];
};

static const char *format = "table";
static bool quiet;

static const struct flag flags[] = {
	{ "format", 'f', FLAG_TEXT, &format, "table|json", "how to print them" },
	{ "quiet", 'q', FLAG_SWITCH, &quiet, NULL, "print ids only" },
	{ 0 },
};

static void add_state(const struct invocation *call, const char *id, state_list *states)
{
	SCOPED(found) struct found found = { 0 };
	int result = record_find(call->arena, call->options->root, id, &found);

	if (result == 0)
		ARENA_APPEND(call->arena, *states, found_state(call->arena, &found));
	else if (result != -ENOENT && found.dir.path)
		log_warning("%s", error_message());
}

static int collect(const struct invocation *call, state_list *ret)
{
	struct dirent **entries;
	int count = scandir(call->options->root, &entries, NULL, alphasort);

	if (count < 0)
		return errno == ENOENT ? 0 : error_system(-errno, "read %s", call->options->root);
	for (int i = 0; i < count; i++) {
		add_state(call, entries[i]->d_name, ret);
		free(entries[i]);
	}
	free(entries);
	return 0;
}

static void print_table(struct arena *a, const state_list *states)
{
	LIST_OF(struct row) rows = { 0 };
	int widths[COLUMNS] = { 0 };

	ARENA_APPEND(a, rows,
		     (struct row){ { "ID", "PID", "STATUS", "BUNDLE", "CREATED", "OWNER" } });
	FOR_EACH(s, *states)
		ARENA_APPEND(a, rows,
			     (struct row){ { s->id, arena_printf(a, "%u", s->pid),
					     json_name_of(oci_status_names, s->status), s->bundle,
					     s->created, s->owner ?: "" } });
	FOR_EACH(row, rows) {
		for (size_t i = 0; i < COLUMNS - 1; i++)
			widths[i] = MAX(widths[i],
					MAX((int)strlen(row->cells[i]) + COLUMN_GAP, COLUMN_MIN));
	}
	FOR_EACH(row, rows) {
		for (size_t i = 0; i < COLUMNS; i++)
			printf("%-*s", widths[i], row->cells[i]);
		printf("\n");
	}
}

static int run_list(const struct invocation *call)
{
	state_list states = { 0 };

	ending_sweep_disowned(call->arena, call->options->root);
	TRY(collect(call, &states));
	if (quiet) {
		FOR_EACH(state, states)
			printf("%s\n", state->id);
	} else if (!strcmp(format, "json")) {
		printf("%s\n", json_encode_array(call->arena, oci_state_fields, states.at,
						 states.count, sizeof(*states.at)));
	} else if (!strcmp(format, "table")) {
		print_table(call->arena, &states);
	} else {
		return error_set(-EINVAL, "invalid format option: %s", format);
	}
	return 0;
}

const struct command list_command = {
	"list", "[FLAGS]", "list the containers under --root", flags, 0, 0, .run = run_list,
};
