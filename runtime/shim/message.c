#include "runtime/shim/message.h"

#include <string.h>
#include <time.h>

void *message_new(struct arena *a, const ProtobufCMessageDescriptor *type)
{
	void *message = arena_array(a, 1, type->sizeof_message);

	protobuf_c_message_init(type, message);
	return message;
}

static void *take(void *arena, size_t size)
{
	return arena_array(arena, size ?: 1, 1);
}

static void leave(void *arena, void *block)
{
}

void *message_unpack(struct arena *a, const ProtobufCMessageDescriptor *type, byte_string bytes)
{
	ProtobufCAllocator allocator = { take, leave, a };

	return protobuf_c_message_unpack(type, &allocator, bytes.len, bytes.data);
}

byte_string message_pack(struct arena *a, const void *message)
{
	uint8_t *bytes = take(a, protobuf_c_message_get_packed_size(message));

	return (byte_string){ protobuf_c_message_pack(message, bytes), bytes };
}

void *message_field(void *message, const char *name, ProtobufCType type)
{
	const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field_by_name(
		((ProtobufCMessage *)message)->descriptor, name);

	if (!field || field->type != type || field->label == PROTOBUF_C_LABEL_REPEATED)
		return NULL;
	return (char *)message + field->offset;
}

Any *any_of(struct arena *a, const char *type_name, const void *message)
{
	Any *any = MESSAGE_NEW(a, any);

	any->type_url = TEXT(type_name);
	any->value = message_pack(a, message);
	return any;
}

bool any_is(const Any *any, const char *type_name)
{
	const char *slash = strrchr(any->type_url, '/');

	return !strcmp(slash ? slash + 1 : any->type_url, type_name);
}

Timestamp timestamp_now(void)
{
	Timestamp stamp = TIMESTAMP__INIT;
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	stamp.seconds = now.tv_sec;
	stamp.nanos = (int32_t)now.tv_nsec;
	return stamp;
}
