#include "runtime/shim/pump.h"

#include <poll.h>
#include <stdlib.h>

#include "lib/fd.h"
#include "runtime/shim/lock.h"

enum {
	PIECE_SIZE = 64 << 10
};

/* What has happened on `fd`; nothing if we are to stop. */
static int await_events(const struct pump *pump, int fd, short event)
{
	struct pollfd sources[] = { { fd, event }, { pump->stop, POLLIN } };

	TEMP_FAILURE_RETRY(poll(sources, ARRAY_SIZE(sources), -1));
	return sources[1].revents ? 0 : sources[0].revents;
}

static bool deliver(const struct pump *pump, const char *bytes, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t written = write(pump->to, bytes + done, len - done);

		if (written < 0 &&
		    (errno != EAGAIN || await_events(pump, pump->to, POLLOUT) != POLLOUT))
			return false;
		done += (size_t)MAX(written, 0);
	}
	return true;
}

/* Only a read tells the end: poll can see a hang-up and miss the bytes that came just before it. */
static void copy(const struct pump *pump, char *piece)
{
	for (bool open = pump->to >= 0; await_events(pump, pump->from, POLLIN);) {
		ssize_t len = read(pump->from, piece, PIECE_SIZE);

		if (len == 0 || (len < 0 && errno != EAGAIN))
			return;
		open = open && deliver(pump, piece, (size_t)MAX(len, 0));
	}
}

static void *run(void *argument)
{
	struct pump *pump = argument;
	char *piece = malloc(PIECE_SIZE);

	BUG_ON(!piece);
	copy(pump, piece);
	free(piece);
	fd_drop(&pump->from);
	fd_drop(&pump->to);
	shim_lock();
	pump->running = false;
	shim_notify();
	shim_unlock();
	return NULL;
}

int pump_start(struct pump *pump, int from, int to, int stop)
{
	*pump = (struct pump){ from, to, stop };
	int result = thread_start(run, pump);

	pump->running = result == 0;
	if (result < 0) {
		fd_drop(&from);
		fd_drop(&to);
	}
	return result;
}
