#include "runtime/cmd/syscalls.h"

#include <stdio.h>

static bool json;

const struct flag syscalls_flags[] = {
	{ "json", 0, FLAG_SWITCH, &json, NULL, "print an array of nr, name, support and note" },
	{ 0 },
};

static const struct json_field row_fields[] = {
	JSON_FIELD("nr", struct syscall_row, nr, JSON_U32, .always = true),
	JSON_FIELD("name", struct syscall_row, name, JSON_STRING, .always = true),
	JSON_FIELD("support", struct syscall_row, support, JSON_STRING, .always = true),
	JSON_FIELD("note", struct syscall_row, note, JSON_STRING, .always = true),
	{ 0 },
};

int syscalls_print(struct arena *a, const syscall_rows *rows)
{
	if (json) {
		printf("%s\n",
		       json_encode_array(a, row_fields, rows->at, rows->count, sizeof(*rows->at)));
		return 0;
	}
	printf("%3s  %-24s %-8s %s\n", "NR", "NAME", "SUPPORT", "NOTE");
	FOR_EACH(row, *rows) {
		if (row->note)
			printf("%3u  %-24s %-8s %s\n", row->nr, row->name, row->support, row->note);
		else
			printf("%3u  %-24s %s\n", row->nr, row->name, row->support);
	}
	return 0;
}
