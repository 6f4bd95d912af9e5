/*
 * The requests that describe the namespace. We compose each netlink request ourselves, so the host
 * parses nothing that the Sentry wrote.
 */
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/mman.h>

#include "gofer/broker/broker.h"
#include "lib/fd.h"

enum {
	CHUNK_SIZE = 32768 /* the most that netlink puts in a datagram */
};

static uint8_t chunk[CHUNK_SIZE];

#define FILE_PATH(id, path) [BROKER_FILE_##id] = "/proc/" path,

void broker_open_files(struct broker *b)
{
	static const char *const paths[BROKER_FILE_COUNT] = { BROKER_FILES(FILE_PATH) };

	for (size_t i = 0; i < BROKER_FILE_COUNT; i++)
		b->files[i] = paths[i] ? open(paths[i], O_RDONLY | O_CLOEXEC) : -1;
}

struct answer {
	int fd;
	size_t len;
};

static int answer_open(struct broker_call *call, struct answer *ret)
{
	call->given = (int)TRY(errno_result(memfd_create("answer", MFD_CLOEXEC)));
	*ret = (struct answer){ call->given };
	return 0;
}

static int answer_append(void *answer, struct reader bytes)
{
	struct answer *a = answer;

	a->len += bytes.left;
	if (a->len > BROKER_MAX_ANSWER || write(a->fd, bytes.at, bytes.left) != (ssize_t)bytes.left)
		return -ENOBUFS;
	return 0;
}

int serve_read(struct broker_call *call)
{
	uint32_t file = call->request.value;
	struct answer answer;
	size_t len;

	if (file >= BROKER_FILE_COUNT || call->broker->files[file] < 0)
		return -ENOENT;
	TRY(answer_open(call, &answer));
	while ((len = TRY(errno_result(pread(call->broker->files[file], chunk, sizeof(chunk),
					     (off_t)answer.len)))))
		TRY(answer_append(&answer, reader_of(chunk, len)));
	return (int)answer.len;
}

typedef int message_fn(void *argument, struct reader message);

/* Returns 1 if more datagrams follow. */
static int take_messages(struct reader datagram, message_fn *take, void *argument)
{
	struct nlmsghdr header = { 0 };
	struct reader message;
	int error;

	for (struct reader body = datagram; READ(&body, &header) == 0; body = datagram) {
		if (header.nlmsg_type == NLMSG_DONE || header.nlmsg_type == NLMSG_ERROR)
			return READ(&body, &error) ?: MIN(error, 0);
		TRY(reader_take(&datagram, NLMSG_ALIGN(header.nlmsg_len), &message));
		TRY(take(argument, message));
	}
	return (header.nlmsg_flags & NLM_F_MULTI) != 0;
}

static int ask(const struct nlmsghdr *request, message_fn *take, void *argument)
{
	SCOPED(fd)
	int netlink =
		(int)TRY(errno_result(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE)));
	size_t len;

	TRY(errno_result(write(netlink, request, request->nlmsg_len)));
	do
		len = TRY(errno_result(read(netlink, chunk, sizeof(chunk))));
	while (TRY(take_messages(reader_of(chunk, len), take, argument)));
	return 0;
}

static int dump(uint16_t type, uint8_t family, message_fn *take, void *argument)
{
	struct {
		struct nlmsghdr header;
		struct ifinfomsg body; /* the longest of them; all start with the family */
	} request = { { sizeof(request), type, NLM_F_REQUEST | NLM_F_DUMP }, { family } };

	return ask(&request.header, take, argument);
}

int serve_dump(struct broker_call *call)
{
	int type = call->request.value, family = call->request.family;
	struct answer answer;

	if (type != RTM_GETLINK && type != RTM_GETADDR && type != RTM_GETROUTE &&
	    type != RTM_GETNEIGH && type != RTM_GETRULE)
		return -EOPNOTSUPP;
	if (family != AF_UNSPEC && family != AF_INET && family != AF_INET6)
		return -EAFNOSUPPORT;
	TRY(answer_open(call, &answer));
	TRY(dump((uint16_t)type, (uint8_t)family, answer_append, &answer));
	return (int)answer.len;
}

static int ask_route(const union broker_address *to, message_fn *take, void *argument)
{
	bool v4 = to->any.sa_family == AF_INET;
	uint8_t len = v4 ? sizeof(to->in.sin_addr) : sizeof(to->in6.sin6_addr);
	struct {
		struct nlmsghdr header;
		struct rtmsg route;
		struct rtattr attribute;
		struct in6_addr address;
	} request = {
		{ (uint32_t)(sizeof(request) - sizeof(request.address) + len), RTM_GETROUTE,
		  NLM_F_REQUEST },
		{ v4 ? AF_INET : AF_INET6, (uint8_t)(len * 8) },
		{ (uint16_t)RTA_LENGTH(len), RTA_DST },
	};

	memcpy(&request.address, v4 ? (const void *)&to->in.sin_addr : &to->in6.sin6_addr, len);
	return ask(&request.header, take, argument);
}

int serve_route(struct broker_call *call)
{
	struct answer answer;

	TRY(answer_open(call, &answer));
	TRY(ask_route(&call->request.address, answer_append, &answer));
	return (int)answer.len;
}

static int note_route(void *found, struct reader message)
{
	struct route *route = found;
	struct {
		struct nlmsghdr header;
		struct rtmsg body;
	} start;
	struct rtattr attribute;
	struct reader value;

	TRY(READ(&message, &start));
	*route = (struct route){ start.body.rtm_type, { .s6_addr = { [10] = 0xff, 0xff } } };
	while (READ(&message, &attribute) == 0) {
		TRY(reader_take(&message, RTA_ALIGN(attribute.rta_len) - sizeof(attribute),
				&value));
		if (attribute.rta_type == RTA_PREFSRC && value.left <= sizeof(route->source))
			memcpy(route->source.s6_addr + sizeof(route->source) - value.left, value.at,
			       value.left);
	}
	return 0;
}

int route_find(const struct in6_addr *to, struct route *ret)
{
	union broker_address address = { .in6 = { AF_INET6, .sin6_addr = *to } };

	if (IN6_IS_ADDR_V4MAPPED(to))
		address.in = (struct sockaddr_in){ AF_INET, 0, { to->s6_addr32[3] } };
	return ask_route(&address, note_route, ret);
}

/* A tunnel module puts an idle device of its own into every namespace. */
static int note_interface(void *found, struct reader message)
{
	struct nlmsghdr header;
	struct ifinfomsg link;

	TRY(READ(&message, &header));
	TRY(READ(&message, &link));
	if (!(link.ifi_flags & IFF_LOOPBACK) &&
	    (link.ifi_flags & (IFF_UP | IFF_NOARP)) != IFF_NOARP)
		*(bool *)found = true;
	return 0;
}

int serve_needed(struct broker_call *call)
{
	bool found = call->broker->shared;

	if (!found)
		TRY(dump(RTM_GETLINK, AF_UNSPEC, note_interface, &found));
	return found;
}
