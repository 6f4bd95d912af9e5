#include "sentry/platform/smaps.h"

#include <sys/sysmacros.h>

enum {
	FIELDS_BEFORE_DEVICE = 3,
	HEX = 16
};

static struct host_file parse_mapping(char *text)
{
	for (int i = 0; i < FIELDS_BEFORE_DEVICE; i++) {
		text += strcspn(text, " ");
		text += *text == ' ';
	}
	unsigned major = (unsigned)strtoul(text, &text, HEX);
	unsigned minor = (unsigned)strtoul(text + (*text == ':'), &text, HEX);

	return (struct host_file){ makedev(major, minor), strtoull(text, NULL, 10) };
}

/* The host calls a mapping shared only if its descriptor could write. */
static void end_line(struct smaps_scan *s)
{
	s->line[s->len] = '\0';
	s->len = 0;
	if (s->line[0] < 'A' || s->line[0] > 'Z') {
		s->file = parse_mapping(s->line);
	} else if (!strncmp(s->line, "VmFlags:", strlen("VmFlags:"))) {
		s->file.may_write = strstr(s->line, " sh ");
		s->visit(s->argument, s->file);
	}
}

void smaps_take_piece(struct smaps_scan *s, const char *piece, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		if (piece[i] == '\n')
			end_line(s);
		else if (s->len < SMAPS_LINE_KEPT)
			s->line[s->len++] = piece[i];
	}
}
