/* Results that never reach the guest: the run loop turns each into a restart or EINTR. */
#pragma once

enum {
	ERESTARTSYS = 512,           /* restart, unless a handler without SA_RESTART runs */
	ERESTARTNOINTR = 513,        /* always restart */
	ERESTARTNOHAND = 514,        /* restart, unless a handler runs */
	ERESTART_RESTARTBLOCK = 516, /* the same, carrying on from the progress kept in the task */
};
