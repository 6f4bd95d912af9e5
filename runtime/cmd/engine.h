/* The commands with which an engine looks into a running container, or changes it. */
#pragma once

#include "runtime/cmd/cli.h"
#include "runtime/container/record.h"

extern const struct command ps_command, pause_command, resume_command, update_command;
extern const struct command events_command, features_command;
extern const struct command checkpoint_command, restore_command;

#define DEFAULT_IMAGE_PATH "checkpoint"
#define CRIU_FLAG(name, kind, placeholder)                                                         \
	{                                                                                          \
		name, 0, kind, NULL, placeholder, "no effect: it is for CRIU"                      \
	}

/* Those that runc takes for both of them. */
#define CRIU_FLAGS                                                                                 \
	CRIU_FLAG("work-path", FLAG_TEXT, "DIR"), CRIU_FLAG("tcp-established", FLAG_SWITCH, NULL), \
		CRIU_FLAG("ext-unix-sk", FLAG_SWITCH, NULL),                                       \
		CRIU_FLAG("shell-job", FLAG_SWITCH, NULL),                                         \
		CRIU_FLAG("file-locks", FLAG_SWITCH, NULL),                                        \
		CRIU_FLAG("auto-dedup", FLAG_SWITCH, NULL),                                        \
		CRIU_FLAG("manage-cgroups-mode", FLAG_TEXT, "MODE"),                               \
		CRIU_FLAG("empty-ns", FLAG_TEXT, "NAME")

/* Removes a container in any state, as `delete --force` does. */
MUST_USE int container_delete(struct arena *a, struct found *found);
