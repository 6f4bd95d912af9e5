/*
 * A process's standard streams. The sandbox gets pipes or a terminal, never containerd's own files,
 * and pumps copy between the two. These need the lock, and one call at a time may use them.
 */
#pragma once

#include "runtime/shim/pump.h"
#include "runtime/shim/sinks.h"

struct streams {
	StreamNames names;
	int theirs[3], ours[3]; /* the pipes' ends, until the pumps start */
	int console_listener;   /* likewise */
	int master;
	int input_holder; /* writes to the input FIFO, so that only CloseIO ends the input */
	bool input_ended; /* which may come before the start */
	int stop;
	struct sinks sinks;
	struct pump pumps[3];
};

/* Copies the names. */
void streams_init(struct arena *a, struct streams *s, const StreamNames *names);

/* Before the runtime is run on `theirs`. A terminal's socket is made at `socket_path`. It yields.
 */
MUST_USE int streams_prepare(struct arena *a, struct streams *s, const char *container_id,
			     const char *socket_path);

/* After the runtime has succeeded. */
MUST_USE int streams_connect(struct streams *s);

void streams_end_input(struct streams *s);
MUST_USE int streams_resize(const struct streams *s, uint32_t rows, uint32_t columns);

/* At any stage, and any number of times. It yields while the last output is delivered. */
void streams_close(struct streams *s);
