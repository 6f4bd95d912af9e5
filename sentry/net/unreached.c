#include "sentry/net/unreached.h"

#include <arpa/nameser.h>

#include "lib/egress.h"
#include "sentry/kernel/container.h"
#include "sentry/net/inet.h"
#include "sentry/sync/heap.h"

static void remember(struct network *net, uint16_t port, const char *host)
{
	heap_free(net->unreached);
	net->unreached = heap_string(host);
	net->unreached_port = port;
}

void unreached_connection(struct network *net, const struct endpoint *to)
{
	char text[INET6_ADDRSTRLEN];

	if (!net->governor && !address_is_loopback(&to->address))
		remember(net, to->port, egress_address_text(&to->address, text));
}

static int read_question(struct reader query, struct writer *name)
{
	struct reader part;
	uint8_t len;

	TRY(reader_take(&query, NS_HFIXEDSZ, &part));
	for (;;) {
		TRY(READ(&query, &len));
		if (!len)
			return name->wanted && !writer_overflowed(name) ? 0 : -EBADMSG;
		TRY(reader_take(&query, len, &part));
		writer_text(name, name->wanted ? "." : "");
		writer_bytes(name, part.at, part.left);
	}
}

void unreached_datagram(struct network *net, const struct packet *p)
{
	char name[NS_MAXCDNAME + 1];
	struct writer w = writer_of(name, sizeof(name));

	if (!net->governor && p->ip.to.port == NS_DEFAULTPORT &&
	    read_question(reader_of(p->bytes, p->len), &w) == 0)
		remember(net, 0, writer_finish(&w));
}

void unreached_write(struct writer *w, const struct container *c)
{
	struct ns_part *part = c->ns ? c->ns->net->parts[NS_PART_NET] : NULL;
	const struct network *net = part ? CONTAINER_OF(part, struct network, part) : NULL;

	if (net && net->unreached)
		writer_printf(w, "\n%u %s", net->unreached_port, net->unreached);
}
