/* What the host says of a stub's memory, which does not depend on the stub having obeyed. */
#include "sentry/host/fd.h"
#include "sentry/platform/internal.h"
#include "sentry/platform/stub/layout.h"

enum statm_field {
	STATM_SIZE,
	STATM_RESIDENT,
	STATM_SHARED,
	STATM_TEXT,
	STATM_LIBRARIES,
	STATM_DATA,
	STATM_FIELDS
};

static struct footprint parse_statm(char *text)
{
	uint64_t bytes[STATM_FIELDS];

	for (size_t i = 0; i < STATM_FIELDS; i++)
		bytes[i] = strtoull(text, &text, 10) * PAGE_SIZE;

	uint64_t file = MIN(bytes[STATM_SHARED], bytes[STATM_RESIDENT]);

	return (struct footprint){
		.mapped = bytes[STATM_SIZE] - MIN(bytes[STATM_SIZE], STUB_END - SLOTS_BASE),
		.writable = bytes[STATM_DATA],
		.anonymous = bytes[STATM_RESIDENT] - file,
		.file = file,
	};
}

int stub_footprint(struct stub *s, struct footprint *ret)
{
	SCOPED(host_fd) int fd = TRY(stub_open_briefly(s, STUB_FILE_STATM));
	char text[160] = "";

	TRY(host_read(fd, text, sizeof(text) - 1, 0, 0));
	if (text[0] == '0')
		return s->killed || s->dead ? -ESRCH : -ENODATA;
	*ret = parse_statm(text);
	return 0;
}
