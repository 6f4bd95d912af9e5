/*
 * Which files a stub can write through its mappings, from the host's `smaps`. A mapping there is a
 * line that begins with its address, then lines that begin with a capital, of which the last has
 * its flags. The host escapes a line break in a file's name, so a guest cannot add a line.
 */
#include <sys/sysmacros.h>

#include "sentry/host/fd.h"
#include "sentry/platform/internal.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"

enum {
	PIECE_SIZE = 16 << 10,
	LINE_KEPT = 128,
	FIELDS_BEFORE_DEVICE = 3,
	HEX = 16
};

struct scan {
	void (*visit)(void *argument, struct host_file file);
	void *argument;
	struct host_file file;
	size_t len;
	char line[LINE_KEPT + 1];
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
static void end_line(struct scan *s)
{
	s->line[s->len] = '\0';
	s->len = 0;
	if (s->line[0] < 'A' || s->line[0] > 'Z')
		s->file = parse_mapping(s->line);
	else if (!strncmp(s->line, "VmFlags:", strlen("VmFlags:")) && strstr(s->line, " sh "))
		s->visit(s->argument, s->file);
}

static void take_piece(struct scan *s, const char *piece, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		if (piece[i] == '\n')
			end_line(s);
		else if (s->len < LINE_KEPT)
			s->line[s->len++] = piece[i];
	}
}

/* It is empty if the stub's first thread has ended, though others may run. */
static int scan_file(struct scan *s, int fd)
{
	SCOPED(heap) char *piece = heap_buffer(PIECE_SIZE);
	bool empty = true;

	if (!piece)
		return -ENOMEM;
	for (size_t len; (len = TRY(UNLOCKED(host_read(fd, piece, PIECE_SIZE, -1, 0))));
	     empty = false)
		take_piece(s, piece, len);
	return empty ? -ENODATA : 0;
}

static struct stub *living_stub(struct space *s)
{
	struct stub *stub;

	LIST_FOREACH(stub, &s->stubs, in_space)
		if (stub->pid && !stub->killed && !stub->dead)
			return stub_get(stub);
	return NULL;
}

static bool is_refusal(int error)
{
	return error == -ENOENT || error == -EACCES || error == -EPERM;
}

/* If the host will not tell at all, the stub is believed; but not if that is its own doing. */
static int explain_refusal(struct stub *stub)
{
	int error = stub_footprint(stub, &(struct footprint){ 0 });

	return is_refusal(error) ? 0 : error;
}

int space_writable_files(struct space *s, void (*visit)(void *argument, struct host_file file),
			 void *argument)
{
	SCOPED(stub) struct stub *stub = living_stub(s);

	if (!stub)
		return 0;
	SCOPED(host_fd) int fd = stub_open(stub, STUB_FILE_SMAPS);

	if (fd < 0)
		return is_refusal(fd) ? explain_refusal(stub) : fd;
	return scan_file(&(struct scan){ visit, argument }, fd);
}
