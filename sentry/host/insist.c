#include "sentry/host/insist.h"

#include <poll.h>

#include "lib/error.h"
#include "lib/log.h"
#include "sentry/host/system.h"

enum {
	PAUSE_MS = 5,
	PAUSES_MOST = 1000,
	EXIT_HOST_FAILED = 125,
};

/* EFAULT too: our addresses are good, so the host had no page to put there. */
static bool is_shortage(int error)
{
	return error == ENOMEM || error == EAGAIN || error == EFAULT;
}

void insist_after(const char *name, int error, unsigned *shortages)
{
	if (error == EINTR)
		return;
	if (is_shortage(error) && ++*shortages <= PAUSES_MOST) {
		poll(NULL, 0, PAUSE_MS);
		return;
	}
	error_system(-error, "the Sentry stops: the host has failed its call of %s", name);
	log_stop_queueing();
	log_error("%s", error_message());
	host_exit(EXIT_HOST_FAILED);
}
