/* The broker's host surface. It opens no file and starts nothing. */
#include "gofer/broker/rows.h"

static const struct host_rule rows[] = { BROKER_ROWS };

const struct host_rules host_rules = { rows, ARRAY_SIZE(rows) };
