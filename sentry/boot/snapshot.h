/* The runtime's requests for snapshots (sentry/control/control.h). Failures leave a message. */
#pragma once

#include "sentry/boot/member.h"
#include "sentry/boot/request.h"
#include "sentry/kernel/launch.h"

/* Saves the member on a thread of its own, which reports on the request's socket. */
MUST_USE int checkpoint_start(struct member *m, struct request *request);

struct restore_request {
	struct member *member;
	const struct control_boot *boot;
	int socket; /* holds the snapshot's files */
};

/* In place of launch_create(): fills the member, which is built, from a snapshot. Yields. */
MUST_USE int restore_container(const struct restore_request *request,
			       const struct launch_config *config, struct process **ret);
