/*
 * The Sentry's side of the control connections (sentry/control/control.h). Requests are read on the
 * event thread; those that start a process go on in a thread of their own.
 */
#pragma once

#include "sentry/boot/request.h"
#include "sentry/fs/gofer/client.h"

/*
 * Sets the container up in the background and answers BOOT. It takes over the request, which `boot`
 * points into. The Sentry exits when this container's init does, or if it cannot be started.
 */
MUST_USE int server_start(struct request *request, const struct control_boot *boot,
			  struct gofer *gofer);

/* A signal that the host has sent to the Sentry. */
void server_signal_init(int signal);

/* The host terminal behind init's console has been resized. */
void server_follow_window(void);
