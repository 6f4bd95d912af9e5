#include "gofer/broker/http/head.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "lib/error.h"

enum {
	DECIMAL_DIGITS_MAX = 18,
	STATUS_DIGITS = 3,
	STATUS_LOWEST = 100,
	HTTP_PORT = 80,
	HTTPS_PORT = 443,
};

/* A hop that dropped or added one of these would change where a message goes or ends. */
static const char *const decisive_fields[] = { "host", "content-length", "transfer-encoding" };

static int malformed(const char *reason)
{
	error_set(-EBADMSG, "%s", reason);
	return -EBADMSG;
}

static bool is_token_byte(uint8_t c)
{
	return is_alphanumeric(c) || (c && strchr("!#$%&'*+-.^_`|~", c));
}

static bool is_target_byte(uint8_t c)
{
	return c > ' ' && c != 0x7f;
}

bool http_is_value_byte(uint8_t c)
{
	return is_target_byte(c) || is_blank(c);
}

static bool consists_of(struct reader text, bool (*belongs)(uint8_t c))
{
	text_span(&text, belongs);
	return !text.left;
}

static bool parse_decimal(struct reader digits, uint64_t *ret)
{
	if (!digits.left || digits.left > DECIMAL_DIGITS_MAX || !consists_of(digits, is_decimal))
		return false;
	*ret = 0;
	for (size_t i = 0; i < digits.left; i++)
		*ret = *ret * 10 + (digits.at[i] - '0');
	return true;
}

int http_take_lines(struct reader *in, size_t *scanned, struct reader *ret)
{
	for (size_t i = *scanned; i < MIN(in->left, HTTP_HEAD_MAX); i++) {
		if (in->at[i] != '\n')
			continue;
		if (!i || in->at[i - 1] != '\r')
			return malformed("a line ends without a carriage return");
		if (i == 1 || in->at[i - 2] == '\n') {
			*scanned = 0;
			return reader_take(in, i + 1, ret);
		}
	}
	*scanned = in->left;
	return in->left < HTTP_HEAD_MAX ? -EAGAIN : malformed("the headers exceed 64 KiB");
}

bool http_next_field(struct reader *fields, struct http_field *ret)
{
	struct reader line;

	if (!text_cut(fields, "\r\n", &line) || !line.left)
		return false;
	if (!text_cut(&line, ":", &ret->name))
		ret->name.left = 0;
	ret->value = text_trim(line);
	return true;
}

static int check_fields(struct reader fields)
{
	for (struct http_field field; http_next_field(&fields, &field);) {
		if (!field.name.left || !consists_of(field.name, is_token_byte))
			return malformed("a header is folded, or its name is malformed");
		if (!consists_of(field.value, http_is_value_byte))
			return malformed("a header holds a control character");
	}
	return 0;
}

unsigned http_find(const struct http_head *head, const char *name, struct reader *ret)
{
	struct reader fields = head->fields;
	unsigned count = 0;

	for (struct http_field field; http_next_field(&fields, &field);) {
		if (text_like(field.name, name)) {
			*ret = field.value;
			count++;
		}
	}
	return count;
}

bool http_lists(const struct http_head *head, const char *name, const char *word)
{
	struct reader fields = head->fields, item;

	for (struct http_field field; http_next_field(&fields, &field);) {
		while (text_like(field.name, name) && field.value.left) {
			text_cut(&field.value, ",", &item);
			if (text_like(text_trim(item), word))
				return true;
		}
	}
	return false;
}

int http_check_trailers(struct reader lines)
{
	const struct http_head head = { .fields = lines };
	struct reader value;

	TRY(check_fields(lines));
	for (size_t i = 0; i < ARRAY_SIZE(decisive_fields); i++) {
		if (http_find(&head, decisive_fields[i], &value))
			return malformed("a trailer names a host or a length");
	}
	return 0;
}

static int start_head(struct reader lines, struct http_head *ret)
{
	*ret = (struct http_head){ 0 };
	text_cut(&lines, "\r\n", &ret->line);
	ret->fields = lines;
	TRY(check_fields(lines));
	for (size_t i = 0; i < ARRAY_SIZE(decisive_fields); i++) {
		if (http_lists(ret, "connection", decisive_fields[i]))
			return malformed("Connection names a host or a length");
	}
	return 0;
}

static int parse_version(struct reader version, struct http_head *head)
{
	head->old = text_is(version, "HTTP/1.0");
	return head->old || text_is(version, "HTTP/1.1") ? 0 : malformed("it is not HTTP/1.1");
}

int http_parse_request(struct reader lines, struct http_head *ret)
{
	TRY(start_head(lines, ret));
	struct reader line = ret->line;

	ret->method = text_span(&line, is_token_byte);
	bool spaced = text_skip(&line, " ");

	ret->target = text_span(&line, is_target_byte);
	if (!ret->method.left || !spaced || !ret->target.left || !text_skip(&line, " "))
		return malformed("the request line is malformed");
	return parse_version(line, ret);
}

int http_parse_reply(struct reader lines, struct http_head *ret)
{
	struct reader version, digits;
	uint64_t status;

	TRY(start_head(lines, ret));
	struct reader line = ret->line;

	text_cut(&line, " ", &version);
	TRY(parse_version(version, ret));
	text_cut(&line, " ", &digits);
	if (digits.left != STATUS_DIGITS || !parse_decimal(digits, &status) ||
	    status < STATUS_LOWEST || !consists_of(line, http_is_value_byte))
		return malformed("the status line is malformed");
	ret->status = (unsigned)status;
	return 0;
}

int http_framing_of(const struct http_head *head, struct http_framing *ret)
{
	struct reader length = { 0 }, coding = { 0 };
	unsigned lengths = http_find(head, "content-length", &length);
	unsigned codings = http_find(head, "transfer-encoding", &coding);
	uint64_t count = 0;

	if (lengths + codings > 1)
		return malformed("it has more than one Content-Length or Transfer-Encoding");
	if (codings && (head->old || !text_like(coding, "chunked")))
		return malformed("its Transfer-Encoding is not HTTP/1.1's plain chunked");
	if (lengths && !parse_decimal(length, &count))
		return malformed("its Content-Length is not a number");
	*ret = (struct http_framing){ codings                    ? HTTP_CHUNKED
				      : lengths || !head->status ? HTTP_BY_LENGTH
								 : HTTP_UNTIL_CLOSE,
				      count };
	return 0;
}

static bool is_name_byte(uint8_t c)
{
	return is_alphanumeric(c) || c == '-' || c == '.' || c == '_';
}

/* An IPv6 address has many spellings, so it is put into the usual one. */
static bool take_host(struct reader *text, char host[HTTP_HOST_MAX])
{
	bool bracketed = text_skip(text, "[");
	struct in6_addr address;
	struct reader name;

	if (!bracketed)
		name = text_span(text, is_name_byte);
	else if (!text_cut(text, "]", &name))
		return false;
	name.left -= !bracketed && name.left && name.at[name.left - 1] == '.';
	if (!name.left || name.left >= HTTP_HOST_MAX)
		return false;
	for (size_t i = 0; i < name.left; i++)
		host[i] = (char)tolower(name.at[i]);
	host[name.left] = '\0';
	if (!bracketed)
		return *host != '.' && host[name.left - 1] != '.' && !strstr(host, "..");
	return inet_pton(AF_INET6, host, &address) == 1 &&
	       inet_ntop(AF_INET6, &address, host, HTTP_HOST_MAX);
}

static int parse_authority(struct reader text, struct http_authority *ret)
{
	uint64_t port = 0;

	if (!take_host(&text, ret->host))
		return malformed("its host is malformed");
	if (text.left &&
	    (!text_skip(&text, ":") || !parse_decimal(text, &port) || !port || port > UINT16_MAX))
		return malformed("its host or port is malformed");
	ret->port = (uint16_t)port;
	return 0;
}

static bool is_authority_byte(uint8_t c)
{
	return c != '/' && c != '?';
}

static int parse_target(const struct http_head *head, struct http_authority *ret)
{
	struct reader target = head->target;

	if (text_like(head->method, "CONNECT")) {
		TRY(parse_authority(target, ret));
		return ret->port ? 0 : malformed("CONNECT names no port");
	}
	bool secure = text_skip(&target, "https://");

	if (!secure && !text_skip(&target, "http://"))
		return malformed("its target is neither a path nor an HTTP address");
	TRY(parse_authority(text_span(&target, is_authority_byte), ret));
	ret->port = ret->port ?: secure ? HTTPS_PORT : HTTP_PORT;
	return 0;
}

int http_authority_of(const struct http_head *head, struct http_authority *ret, bool *in_target)
{
	bool connects = text_like(head->method, "CONNECT");
	struct http_authority field;
	struct reader value;
	unsigned count = http_find(head, "host", &value);

	*in_target = connects || (*head->target.at != '/' && !text_is(head->target, "*"));
	if (count > 1 || (!count && !(*in_target && head->old)))
		return malformed("it must have one Host");
	if (!*in_target)
		return parse_authority(value, ret);
	TRY(parse_target(head, ret));
	if (!count)
		return 0;
	TRY(parse_authority(value, &field));
	if (strcmp(field.host, ret->host) != 0 || (field.port && field.port != ret->port))
		return malformed("its target and its Host differ");
	return 0;
}
