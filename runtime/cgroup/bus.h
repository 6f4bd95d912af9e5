/*
 * As much of a D-Bus client as calling systemd takes. libsystemd and libdbus cannot be linked
 * statically, and loading either would slow every sandbox's start.
 */
#pragma once

#include "lib/arena.h"
#include "lib/reader.h"
#include "lib/writer.h"

struct bus {
	struct arena *arena;
	int fd;
	uint32_t serial;
};

struct bus_peer {
	const char *name, *path, *interface;
};

struct bus_message {
	uint8_t type;
	uint32_t reply_serial;
	const char *member, *error;
	struct reader body;
};

/* Connects to a bus's socket, and asks for the signals that `match` describes. */
MUST_USE int bus_open(struct bus *bus, const char *path, const char *match);
void bus_drop(struct bus *bus);

/* -EREMOTE if the peer refuses; `reply->error` then names the cause. Signals before it are lost. */
MUST_USE int bus_call(struct bus *bus, const struct bus_peer *peer, const char *member,
		      const char *signature, const struct writer *body, struct bus_message *reply);
MUST_USE int bus_await_signal(struct bus *bus, const char *member, struct bus_message *ret);

void bus_put_u32(struct writer *w, uint32_t value);
void bus_put_u64(struct writer *w, uint64_t value);
void bus_put_string(struct writer *w, const char *text);
void bus_put_signature(struct writer *w, const char *signature);
void bus_begin_struct(struct writer *w);

struct bus_array {
	size_t length_at, start;
};

struct bus_array bus_begin_array(struct writer *w, bool of_structs);
void bus_end_array(struct writer *w, struct bus_array array);

MUST_USE int bus_get_u32(struct reader *r, uint32_t *ret);
MUST_USE int bus_get_string(struct reader *r, const char **ret);
