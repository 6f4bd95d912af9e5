/* The text of rules, names and addresses. */
#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "lib/egress.h"
#include "lib/error.h"

enum {
	LABEL_MAX = 63,
	RULE_SIZE = EGRESS_NAME_SIZE + 32,
	ADDRESS_BITS = 128,
	V4_BITS = 32,
};

#define DIGITS "0123456789"

static bool is_label_byte(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '_';
}

/* Resolvers read such a name as an address, as they do 127.1 and 0x7f000001. */
static bool is_number(const char *label)
{
	if (!strncmp(label, "0x", 2))
		return !label[2 + strspn(label + 2, DIGITS "abcdef")];
	return !label[strspn(label, DIGITS)];
}

int egress_name_clean(const char *text, size_t len, char ret[EGRESS_NAME_SIZE])
{
	char name[EGRESS_NAME_SIZE] = "";
	size_t label = 0;

	if (len && text[len - 1] == '.')
		len--;
	if (len >= sizeof(name))
		return -EINVAL;
	for (size_t i = 0; i < len; i++) {
		name[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
		if (name[i] == '.' ? !label : !is_label_byte(name[i]) || label == LABEL_MAX)
			return -EINVAL;
		label = name[i] == '.' ? 0 : label + 1;
	}
	if (is_number(name + len - label))
		return -EINVAL;
	memcpy(ret, name, len + 1);
	return 0;
}

int egress_address_parse(const char *text, struct in6_addr *ret)
{
	struct in6_addr address = { .s6_addr32[2] = htonl(0xffff) };

	if (inet_pton(AF_INET, text, &address.s6_addr32[3]) != 1 &&
	    inet_pton(AF_INET6, text, &address) != 1)
		return -EINVAL;
	*ret = address;
	return 0;
}

const char *egress_address_text(const struct in6_addr *address, char ret[INET6_ADDRSTRLEN])
{
	if (IN6_IS_ADDR_V4MAPPED(address))
		return inet_ntop(AF_INET, &address->s6_addr32[3], ret, INET6_ADDRSTRLEN);
	return inet_ntop(AF_INET6, address, ret, INET6_ADDRSTRLEN);
}

static int parse_number(const char *text, unsigned long least, unsigned long most)
{
	unsigned long value = strtoul(text, NULL, 10);

	if (!*text || text[strspn(text, DIGITS)] || value < least || value > most)
		return -EINVAL;
	return (int)value;
}

static int parse_ports(char *text, struct egress_rule *rule)
{
	const char *first_text = strsep(&text, "-");
	int first = parse_number(first_text, 1, UINT16_MAX);
	int last = text ? parse_number(text, 1, UINT16_MAX) : first;

	if (first < 0 || last < first)
		return error_set(-EINVAL, "a port is a number from 1 to 65535, or a range of them");
	rule->first_port = (uint16_t)first;
	rule->last_port = (uint16_t)last;
	return 0;
}

/* Cuts the ports off, and takes the brackets away. A bare IPv6 address ends with no port. */
static char *split_ports(char *text)
{
	char *bracket = *text == '[' ? strchr(text, ']') : NULL;
	char *colon = strrchr(text, ':'), *slash = strchr(text, '/');
	bool has_port = colon && (bracket ? colon > bracket
				  : slash ? colon > slash
					  : colon == strchr(text, ':'));

	if (has_port)
		*colon = '\0';
	if (bracket && (!bracket[1] || bracket[1] == '/')) {
		memmove(bracket, bracket + 1, strlen(bracket));
		memmove(text, text + 1, strlen(text));
	}
	return has_port ? colon + 1 : NULL;
}

static int parse_range(char *text, struct egress_rule *rule)
{
	const char *address = strsep(&text, "/");
	int width = strchr(address, ':') ? ADDRESS_BITS : V4_BITS;
	int prefix = text ? parse_number(text, 0, (unsigned long)width) : width;

	if (egress_address_parse(address, &rule->address) < 0)
		return error_set(-EINVAL, "it is not HOST[:PORT], such as api.example.com:443, "
					  "*.example.org, 192.0.2.0/24:5432 or [2001:db8::1]:22");
	if (prefix < 0)
		return error_set(-EINVAL, "the length of its prefix is not from 0 to %d", width);
	rule->has_range = true;
	rule->prefix = (uint8_t)(ADDRESS_BITS - width + prefix);
	for (int bit = rule->prefix; bit < ADDRESS_BITS; bit++)
		rule->address.s6_addr[bit / 8] &= (uint8_t) ~(0x80 >> bit % 8);
	return 0;
}

static int parse_host(char *text, struct egress_rule *rule)
{
	char loopback[] = "127.0.0.1";

	rule->wildcard = !strcmp(text, "*") || !strncmp(text, "*.", 2);
	if (!strcmp(text, "*"))
		return 0;

	const char *name = rule->wildcard ? text + 2 : text;

	if (strchr(name, '*'))
		return error_set(-EINVAL, "a wildcard is a whole first label, as in *.example.org");
	if (egress_name_clean(name, strlen(name), rule->name) < 0)
		return parse_range(text, rule);
	return rule->wildcard || strcmp(rule->name, "localhost") ? 0 : parse_range(loopback, rule);
}

static int parse(const char *text, struct egress_rule *rule)
{
	char copy[RULE_SIZE];

	if (strlen(text) >= sizeof(copy))
		return error_set(-EINVAL, "it is longer than a host name can be");
	if (strstr(text, "://"))
		return error_set(-EINVAL, "it is a URL; give the host alone, or HOST:PORT");
	for (const char *c = text; *c; c++) {
		if (!isascii(*c))
			return error_set(-EINVAL, "give an international name in its xn-- form");
	}
	memcpy(copy, text, strlen(text) + 1);

	char *ports = split_ports(copy);

	TRY(*text == '[' ? parse_range(copy, rule) : parse_host(copy, rule));
	return ports ? parse_ports(ports, rule) : 0;
}

int egress_rule_parse(const char *text, struct egress_rule *ret)
{
	struct egress_rule rule = { .last_port = UINT16_MAX };

	TRY_IN(parse(text, &rule), "\"%s\"", text);
	*ret = rule;
	return 0;
}
