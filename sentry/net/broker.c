#include "sentry/net/broker.h"

#include <stdlib.h>

#include "sentry/host/fd.h"
#include "sentry/kernel/task.h"
#include "sentry/net/published.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"
#include "sentry/sync/mutex.h"

struct broker_channel {
	int fd;
	struct mutex busy;
};

static int open_channel(int fd, struct broker_channel **ret)
{
	SCOPED(heap) struct broker_channel *channel = NEW(struct broker_channel);

	if (!channel)
		return -ENOMEM;
	channel->fd = TRY(host_adopt(fd));
	*ret = MOVE(channel);
	return 0;
}

int network_connect(struct network *net, enum control_network kind, int fd)
{
	if (kind == CONTROL_NETWORK_BROKER)
		return open_channel(fd, &net->broker);
	if (kind == CONTROL_NETWORK_PUBLISHED) {
		SCOPED(host_fd) int channel = TRY(host_adopt(fd));

		return published_receive(net, channel);
	}
	TRY(open_channel(fd, &net->governor));
	if (kind == CONTROL_NETWORK_GOVERNED)
		net->broker = net->governor;
	return published_receive(net, fd);
}

static bool brings_descriptor(const struct broker_request *request, int result)
{
	return request->op == BROKER_CONNECT ? result == BROKER_DIALLED : result >= 0;
}

static int exchange(int channel, const struct broker_request *request, size_t len, int socket,
		    int *given, union broker_address *answer)
{
	struct broker_reply reply;
	size_t count = given != NULL;

	if (host_send(channel, request, len, &socket, socket >= 0, 0) < 0)
		return -ENETDOWN;

	ssize_t received = host_receive(channel, &reply, sizeof(reply), given, &count, 0);

	if (received != sizeof(reply))
		return received == -ENFILE ? -ENFILE : -ENETDOWN;
	*answer = reply.address;
	return given && !count && brings_descriptor(request, reply.result) ? -ENETDOWN
									   : reply.result;
}

/* For the audit log. */
static void name_caller(struct broker_request *request)
{
	const struct task *t = task_current();

	if (t)
		memcpy(request->container, t->container->id,
		       strnlen(t->container->id, sizeof(request->container)));
}

int broker_call(struct network *net, const struct broker_request *request, size_t len, int socket,
		int *given)
{
	struct broker_channel *channel = net->broker ?: net->governor;
	struct broker_request named = *request;
	union broker_address unused;

	if (!channel)
		return -ENETUNREACH;
	if (request->op == BROKER_CONNECT) {
		name_caller(&named);
		request = &named;
	}
	HOLD(&channel->busy);
	return UNLOCKED(exchange(channel->fd, request, len, socket, given, &unused));
}

struct broker_request broker_request_to(enum broker_op op, const struct endpoint *to, int family)
{
	struct broker_request request = { op };
	struct address address;

	name_caller(&request);
	endpoint_show(to, family, &address);
	request.address_len = address.len;
	memcpy(&request.address, &address.storage, address.len);
	return request;
}

struct endpoint broker_endpoint(const union broker_address *address)
{
	return (struct endpoint){ address->any.sa_family == AF_INET6
					  ? address->in6.sin6_addr
					  : address_from_v4(address->in.sin_addr.s_addr),
				  ntohs(address->in.sin_port) };
}

int broker_ask_address(struct network *net, const struct broker_request *request,
		       union broker_address *ret)
{
	HOLD(&net->governor->busy);
	return UNLOCKED(exchange(net->governor->fd, request, sizeof(*request), -1, NULL, ret));
}

ssize_t broker_fetch(struct network *net, const struct broker_request *request, char **ret)
{
	SCOPED(host_fd) int answer = -1;
	ssize_t len = TRY(broker_call(net, request, sizeof(*request), -1, &answer));
	SCOPED(heap) char *bytes = heap_alloc(len + 1);

	if (!bytes)
		return -ENOMEM;
	if (UNLOCKED(host_read(answer, bytes, len, 0, 0)) != len)
		return -EIO;
	*ret = MOVE(bytes);
	return len;
}

ssize_t broker_read(struct network *net, enum broker_file file, char **ret)
{
	return broker_fetch(net, &(struct broker_request){ BROKER_READ, .value = file }, ret);
}

/* A setting that the host lacks keeps its default. */
static void read_setting(struct network *net, enum broker_file file, int *numbers, size_t count)
{
	SCOPED(heap) char *text = NULL;

	if (broker_read(net, file, &text) < 0)
		return;

	char *at = text;

	for (size_t i = 0; i < count; i++)
		numbers[i] = (int)strtol(at, &at, 10);
}

static void read_settings(struct network *net)
{
	struct network_settings *s = &net->settings;

	read_setting(net, BROKER_FILE_SOMAXCONN, &s->somaxconn, 1);
	read_setting(net, BROKER_FILE_FORWARD, &s->forward, 1);
	read_setting(net, BROKER_FILE_V6_ONLY, &s->bindv6only, 1);
	read_setting(net, BROKER_FILE_PORT_START, &s->unprivileged_port_start, 1);
	read_setting(net, BROKER_FILE_PORT_RANGE, s->port_range, ARRAY_SIZE(s->port_range));
	read_setting(net, BROKER_FILE_PING_RANGE, s->ping_group_range,
		     ARRAY_SIZE(s->ping_group_range));
}

/* A process that was started ahead of init may be using the broker, which then stays. */
static bool in_use(const struct broker_channel *channel)
{
	return channel->busy.held || !TAILQ_EMPTY(&channel->busy.waiters);
}

int broker_settle(struct network *net)
{
	const struct broker_request question = { BROKER_NEEDED };

	if (!net->broker || in_use(net->broker))
		return 0;
	if (TRY(broker_call(net, &question, sizeof(question), -1, NULL)) || in_use(net->broker)) {
		read_settings(net);
		return 0;
	}

	struct broker_channel *channel = MOVE(net->broker);

	if (channel != net->governor) {
		host_close(channel->fd);
		heap_free(channel);
	}
	return 0;
}
