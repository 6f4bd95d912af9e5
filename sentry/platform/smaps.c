#include "sentry/platform/smaps.h"

#include <sys/sysmacros.h>

enum {
	HEX = 16
};

static char *next_field(char *text)
{
	text += strcspn(text, " ");
	return text + (*text == ' ');
}

static struct host_mapping parse_mapping(char *text)
{
	struct host_mapping m = { .range.start = strtoull(text, &text, HEX) };

	m.range.end = strtoull(text + (*text == '-'), &text, HEX);
	text = next_field(text);
	m.is_writable = memchr(text, 'w', strcspn(text, " "));
	m.is_shared = memchr(text, 's', strcspn(text, " "));
	text = next_field(next_field(text));

	unsigned major = (unsigned)strtoul(text, &text, HEX);
	unsigned minor = (unsigned)strtoul(text + (*text == ':'), &text, HEX);

	m.file = (struct host_file){ makedev(major, minor), strtoull(text, NULL, 10) };
	return m;
}

/* The flags call a mapping shared only if its descriptor could write. */
static void end_line(struct smaps_scan *s)
{
	s->line[s->len] = '\0';
	s->len = 0;

	bool is_first = s->line[0] < 'A' || s->line[0] > 'Z';
	bool is_last_of_writer =
		!strncmp(s->line, "VmFlags:", strlen("VmFlags:")) && strstr(s->line, " sh ");

	if (is_first)
		s->mapping = parse_mapping(s->line);
	if (s->visitor.only_writers ? is_last_of_writer : is_first)
		s->visitor.visit(s->visitor.argument, &s->mapping);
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
