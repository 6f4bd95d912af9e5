/* What a stub has mapped, as the host lists them. */
#include "sentry/host/fd.h"
#include "sentry/platform/internal.h"
#include "sentry/platform/smaps.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"

#define PIECE_SIZE KIB(16)

/*
 * Enough for as many mappings as a process may have, each with a path of PATH_MAX. A stub that maps
 * ahead of the reader can make the file endless.
 */
#define TEXT_MAX MIB(384)

/* It is empty if the stub's first thread has ended, though others may run. */
static int scan_file(struct smaps_scan *s, int fd)
{
	SCOPED(heap) char *piece = heap_buffer(PIECE_SIZE);

	if (!piece)
		return -ENOMEM;
	for (size_t total = 0, len; total < TEXT_MAX; total += len) {
		if (sleeper_current()->killed)
			return -EINTR;
		len = TRY(UNLOCKED(host_read(fd, piece, PIECE_SIZE, -1, 0)));
		if (!len)
			return total ? 0 : -ENODATA;
		smaps_take_piece(s, piece, len);
	}
	return -EFBIG;
}

/* If the host will not tell at all, the stub is believed; but not if that is its own doing. */
static int explain_refusal(struct stub *stub)
{
	int error = stub_footprint(stub, &(struct footprint){ 0 });

	return is_hosts_refusal(error) ? 0 : error;
}

int space_visit_mappings(struct space *s, struct mapping_visitor visitor)
{
	struct stub *living = space_living_stub(s);

	if (!living)
		return 0;
	SCOPED(stub) struct stub *stub = stub_get(living);
	SCOPED(host_fd)
	int fd = stub_open_briefly(stub, visitor.only_writers ? STUB_FILE_SMAPS : STUB_FILE_MAPS);

	if (fd < 0)
		return is_hosts_refusal(fd) ? explain_refusal(stub) : fd;
	return scan_file(&(struct smaps_scan){ visitor }, fd);
}
