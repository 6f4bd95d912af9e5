/* Protocol buffers in arenas. A message that we build only borrows its text and its parts. */
#pragma once

#include "lib/arena.h"
#include "runtime/shim/task.pb-c.h"

typedef ProtobufCBinaryData byte_string;

/* protobuf-c has no constant text, though packing changes none. */
#define TEXT(text) ((char *)(text))

/* An empty message, by its name in lower case: MESSAGE_NEW(a, pid_reply). */
#define MESSAGE_NEW(a, name) message_new(a, &name##__descriptor)
void *message_new(struct arena *a, const ProtobufCMessageDescriptor *type);

/* NULL if the bytes are malformed. */
void *message_unpack(struct arena *a, const ProtobufCMessageDescriptor *type, byte_string bytes);
byte_string message_pack(struct arena *a, const void *message);

/* Where the field of this name is kept; NULL if there is none of this type. */
void *message_field(void *message, const char *name, ProtobufCType type);

Any *any_of(struct arena *a, const char *type_name, const void *message);
bool any_is(const Any *any, const char *type_name);

Timestamp timestamp_now(void);
