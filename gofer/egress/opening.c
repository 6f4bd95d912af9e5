#include "gofer/egress/opening.h"

#include <ctype.h>

#include "gofer/egress/wire.h"

enum {
	RECORD_FIRST_TYPE = 20,
	RECORD_ALERT = 21,
	RECORD_HANDSHAKE = 22,
	RECORD_LAST_TYPE = 24,
	RECORD_MAJOR_VERSION = 3,
	RECORD_HEAD_SIZE = 5,
	ALERT_SIZE = 2,
	ALERT_WARNING = 1,
	SSL2_LENGTH_MASK = 0xc0,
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

/* Some servers take any version in a first record, and overlook warnings before the hello. */
static bool is_loose_record(struct reader bytes)
{
	if (bytes.at[0] == RECORD_ALERT)
		return may_have(bytes, 3, 0) && may_have(bytes, 4, ALERT_SIZE) &&
		       may_have(bytes, RECORD_HEAD_SIZE, ALERT_WARNING);
	return bytes.at[0] == RECORD_HANDSHAKE && may_have(bytes, RECORD_HEAD_SIZE, CLIENT_HELLO);
}

bool opening_is_tls(struct reader bytes)
{
	if ((bytes.at[0] & SSL2_LENGTH_MASK) == SSL2_LENGTH_MARK)
		return may_have(bytes, 2, CLIENT_HELLO) && may_have(bytes, 3, RECORD_MAJOR_VERSION);
	return is_loose_record(bytes) ||
	       (bytes.at[0] >= RECORD_FIRST_TYPE && bytes.at[0] <= RECORD_LAST_TYPE &&
		may_have(bytes, 1, RECORD_MAJOR_VERSION));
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
	size_t total = records.left;

	if (total <= RECORD_HEAD_SIZE)
		return -EAGAIN;
	do {
		TRY(next_fragment(&records, &fragment));
		writer_bytes(&w, fragment.at, fragment.left);
		message = reader_of(joined, writer_length(&w));
		if (writer_overflowed(&w) || wire_number(&message, 1) != CLIENT_HELLO)
			return -EBADMSG;
	} while (wire_field(&message, 3, &hello) < 0);
	TRY(message.left ? -EBADMSG : parse_hello(hello, ret));
	return (int)(total - records.left);
}

int hello_is_asked_again(struct reader answer)
{
	/* In place of a ServerHello's random bytes (RFC 8446, 4.1.3). */
	static const uint8_t mark[] = { 0xcf, 0x21, 0xad, 0x74, 0xe5, 0x9a, 0x61, 0x11,
					0xbe, 0x1d, 0x8c, 0x02, 0x1e, 0x65, 0xb8, 0x91,
					0xc2, 0xa2, 0x11, 0x16, 0x7a, 0xbb, 0x8c, 0x5e,
					0x07, 0x9e, 0x09, 0xe2, 0xc8, 0xa8, 0x33, 0x9c };

	if (!may_have(answer, 0, RECORD_HANDSHAKE))
		return false;
	if (answer.left < ANSWER_START_SIZE)
		return -EAGAIN;
	/* In a record too short to hold the mark, it may be there in pieces. */
	return (!answer.at[3] && answer.at[4] < ANSWER_START_SIZE - RECORD_HEAD_SIZE) ||
	       !memcmp(answer.at + ANSWER_START_SIZE - sizeof(mark), mark, sizeof(mark));
}

size_t hello_prelude(struct reader records)
{
	struct reader rest = records, head, body;
	size_t len = 0;

	while (reader_take(&rest, RECORD_HEAD_SIZE - 2, &head) == 0 &&
	       head.at[0] != RECORD_HANDSHAKE && wire_field(&rest, 2, &body) == 0)
		len = records.left - rest.left;
	return len;
}

bool hello_comes_next(struct reader records)
{
	return records.left && records.at[0] == RECORD_HANDSHAKE;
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
