/* What the runtime tells the broker of a governed sandbox, which is a program of its own. */
#pragma once

#include "gofer/broker/http/setup.h"
#include "lib/policy.h"

#define BROKER_PROGRAM "redoubt-broker"

enum {
	BROKER_CONFIG_VERSION = 1,
	BROKER_LAST_BYTES_MS = 2000 /* how long it may outlive the Sentry, to send what is left */
};

/* It travels as JSON in a memory file. The descriptors that it names are inherited. */
struct broker_config {
	uint32_t version;
	const char *id;
	policy_stack policies; /* at least one */

	uint32_t channel; /* to the Sentry */
	uint32_t audit;   /* to the recorder */
	bool unlogged;    /* which keeps no log */
	int64_t log_fd;
	uint32_t log_format, log_level;

	bool allow_metadata, shared, low_ports; /* as in `struct broker` */
	bool apart;                             /* the guest's loopback is not this namespace's */
	bool host_network;                      /* this namespace's loopback is the host's */
	const char *hosts;                      /* the text of a hosts file */
	string_list resolvers, search;
	struct inspection_config inspection;
};

extern const struct json_field broker_config_fields[];
