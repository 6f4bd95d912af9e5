#include "gofer/egress/opening.h"

#include <ctype.h>

#include "gofer/egress/wire.h"

enum {
	RECORD_FIRST_TYPE = 20,
	RECORD_HANDSHAKE = 22,
	RECORD_LAST_TYPE = 24,
	RECORD_MAJOR_VERSION = 3,
	SSL2_LENGTH_MARK = 0x80,
	CLIENT_HELLO = 1,
	VERSION_AND_RANDOM_SIZE = 2 + 32,
	EXTENSION_SERVER_NAME = 0,
	NAME_TYPE_HOST = 0,
};

static bool may_have(struct reader bytes, size_t offset, uint8_t value)
{
	return offset >= bytes.left || bytes.at[offset] == value;
}

bool opening_is_tls(struct reader bytes)
{
	if (bytes.at[0] & SSL2_LENGTH_MARK)
		return bytes.left > 3 && bytes.at[2] == CLIENT_HELLO &&
		       bytes.at[3] == RECORD_MAJOR_VERSION;
	return bytes.at[0] >= RECORD_FIRST_TYPE && bytes.at[0] <= RECORD_LAST_TYPE &&
	       may_have(bytes, 1, RECORD_MAJOR_VERSION);
}

static int parse_server_name(struct reader extension, char ret[EGRESS_NAME_SIZE])
{
	struct reader list, name;

	TRY(wire_field(&extension, 2, &list));
	if (extension.left || wire_number(&list, 1) != NAME_TYPE_HOST)
		return -EBADMSG;
	TRY(wire_field(&list, 2, &name));
	return list.left || egress_name_clean((const char *)name.at, name.left, ret) < 0 ? -EBADMSG
											 : 0;
}

static int parse_extensions(struct reader extensions, char name[EGRESS_NAME_SIZE])
{
	struct reader extension;

	while (extensions.left) {
		int type = TRY(wire_number(&extensions, 2));

		TRY(wire_field(&extensions, 2, &extension));
		if (type == EXTENSION_SERVER_NAME)
			TRY(*name ? -EBADMSG : parse_server_name(extension, name));
	}
	return 0;
}

static int parse_hello(struct reader hello, char ret[EGRESS_NAME_SIZE])
{
	struct reader fixed, session, ciphers, compressions, extensions = { 0 };
	char name[EGRESS_NAME_SIZE] = "";

	TRY(reader_take(&hello, VERSION_AND_RANDOM_SIZE, &fixed));
	TRY(wire_field(&hello, 1, &session));
	TRY(wire_field(&hello, 2, &ciphers));
	TRY(wire_field(&hello, 1, &compressions));
	if (hello.left)
		TRY(wire_field(&hello, 2, &extensions));
	TRY(hello.left ? -EBADMSG : parse_extensions(extensions, name));
	memcpy(ret, name, sizeof(name));
	return 0;
}

static int next_fragment(struct reader *records, struct reader *ret)
{
	static const uint8_t start[] = { RECORD_HANDSHAKE, RECORD_MAJOR_VERSION };

	if (records->left && memcmp(records->at, start, MIN(records->left, sizeof(start))) != 0)
		return -EBADMSG;
	if (wire_number(records, sizeof(start) + 1) < 0 || wire_field(records, 2, ret) < 0)
		return -EAGAIN;
	return ret->left ? 0 : -EBADMSG;
}

int hello_server_name(struct reader records, char ret[EGRESS_NAME_SIZE])
{
	static uint8_t joined[HELLO_MAX];
	struct writer w = writer_of(joined, sizeof(joined));
	struct reader fragment, message, hello;

	do {
		TRY(next_fragment(&records, &fragment));
		writer_bytes(&w, fragment.at, fragment.left);
		message = reader_of(joined, writer_length(&w));
		if (writer_overflowed(&w) || wire_number(&message, 1) != CLIENT_HELLO)
			return -EBADMSG;
	} while (wire_field(&message, 3, &hello) < 0);
	return message.left ? -EBADMSG : parse_hello(hello, ret);
}

static void feed_method(struct first_line *line, uint8_t byte)
{
	if (isgraph(byte))
		line->in_method = true;
	else if (!isspace(byte) || (line->in_method && byte == '\n'))
		line->kind = LINE_OTHER;
	else
		line->after_method = line->in_method;
}

static void feed_rest(struct first_line *line, uint8_t byte)
{
	static const char version[] = " HTTP/";

	if (byte == '\n')
		line->kind = LINE_OTHER;
	else if (isspace(byte))
		line->matched = 1;
	else if (toupper(byte) != version[line->matched])
		line->matched = 0;
	else if (!version[++line->matched])
		line->kind = LINE_HTTP;
}

enum line_kind first_line_feed(struct first_line *line, struct reader bytes)
{
	for (size_t i = 0; i < bytes.left && line->kind == LINE_UNSURE; i++)
		(line->after_method ? feed_rest : feed_method)(line, bytes.at[i]);
	return line->kind;
}

bool opening_promises_http(struct reader bytes)
{
	static const char *const methods[] = { "GET ",    "HEAD ",  "POST ",    "PUT ",
					       "DELETE ", "PATCH ", "OPTIONS ", "CONNECT " };

	for (size_t i = 0; i < ARRAY_SIZE(methods); i++) {
		if (!memcmp(bytes.at, methods[i], MIN(bytes.left, strlen(methods[i]))))
			return true;
	}
	return false;
}
