/* The connection to a gofer: its control socket, and the channels that come over that. */
#include <sys/socket.h>

#include "lib/list.h"
#include "lib/log.h"
#include "sentry/fs/gofer/channel.h"
#include "sentry/host/socket.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"
#include "sentry/sync/wait.h"

int gofer_connect(int socket, struct gofer **ret)
{
	struct gofer *g = NEW(struct gofer);

	if (!g)
		return -ENOMEM;
	ref_init(&g->ref);
	g->control = socket;
	outbox_init(&g->outbox, socket);
	g->debt = GOFER_OWES_CHANNEL;
	g->channel_limit = GOFER_MAX_CHANNELS;
	*ret = g;
	return 0;
}

struct gofer *gofer_get(struct gofer *g)
{
	ref_get(&g->ref);
	return g;
}

static void close_channels(struct channel *first)
{
	for (struct channel *channel; (channel = first); heap_free(channel)) {
		first = SLIST_NEXT(channel, link);
		line_close(&channel->line);
	}
}

void gofer_put(struct gofer *g)
{
	if (!ref_put(&g->ref))
		return;
	relay_destroy(g->relay);
	quiet_destroy(g->quiet);
	close_channels(SLIST_FIRST(&g->idle));
	close_channels(SLIST_FIRST(&g->late));
	outbox_clear(&g->outbox);
	host_close(g->control);
	heap_free(g);
}

void gofer_share_volumes(struct gofer *g)
{
	g->shares_volumes = true;
}

void gofer_dismiss(struct gofer *g)
{
	g->broken = true;
	waitq_wake(&g->freed, ALL_EVENTS);
	IGNORE(host_socket_shutdown(g->control, SHUT_RDWR));
}

int gofer_give_up(struct gofer *g, const char *why)
{
	if (!g->broken)
		log_error("the gofer %s", why);
	g->broken = true;
	waitq_wake(&g->freed, ALL_EVENTS);
	return -EIO;
}

char *gofer_put_header(struct gofer *g, struct gofer_request header, char *end)
{
	size_t size = g->release_count * sizeof(*g->released);
	char *start = end - size - sizeof(header);

	header.release_count = g->release_count;
	memcpy(start, &header, sizeof(header));
	memcpy(start + sizeof(header), g->released, size);
	g->release_count = 0;
	return start;
}

static int send_control(struct gofer *g, enum gofer_op op, uint32_t subject)
{
	uint16_t releases = g->release_count;
	char bytes[ARGS_OFFSET], *end = bytes + sizeof(bytes);
	char *start =
		gofer_put_header(g, (struct gofer_request){ .op = op, .subject = subject }, end);

	int result = outbox_send(&g->outbox, start, end - start);

	if (result != -ENOMEM)
		return result < 0 ? gofer_give_up(g, "is gone") : 0;
	/* They go with a later message. If there is no room, the gofer keeps them until it exits.
	 */
	g->release_count = releases < GOFER_MAX_RELEASES ? releases : 0;
	return -EAGAIN;
}

static struct named *find_in_late_request(struct gofer *g, uint32_t handle)
{
	struct channel *channel;

	SLIST_FOREACH(channel, &g->late, link) {
		if (channel->subject.handle == handle)
			return &channel->subject;
		if (channel->other.handle == handle)
			return &channel->other;
	}
	return NULL;
}

/* A release that overtook a request would end the gofer, or turn the request on another file. */
void gofer_release(struct gofer *g, uint32_t handle, bool now)
{
	struct named *named = find_in_late_request(g, handle);

	if (named) {
		named->released = true;
		return;
	}
	g->released[g->release_count++] = handle;
	if (now || g->release_count == GOFER_MAX_RELEASES)
		IGNORE(send_control(g, GOFER_RELEASE, 0));
}

void gofer_unwatch(struct gofer *g, enum gofer_queue queue, int number)
{
	IGNORE(send_control(
		g, queue == GOFER_QUEUE_NAMES ? GOFER_UNWATCH_NAMES : GOFER_UNWATCH_CHANGES,
		number));
}

static int receive_channel(struct gofer *g)
{
	int32_t status = 0;
	int socket;
	size_t count = 1;
	ssize_t len =
		host_receive(g->control, &status, sizeof(status), &socket, &count, MSG_DONTWAIT);

	g->debt = GOFER_OWES_NOTHING;
	if (len <= 0 || count != 1)
		return -EIO;
	g->op_count = status;
	return socket;
}

static int accept_channel(struct gofer *g)
{
	SCOPED(heap) struct channel *channel = heap_buffer(sizeof(*channel));

	if (!channel)
		return -ENOMEM;
	channel->cpu = UINT32_MAX;
	channel->lost = false;
	channel->requests = 0;
	channel->line = (struct line){ .socket = receive_channel(g) };
	if (channel->line.socket < 0) {
		g->channel_limit = g->channel_count;
		return g->channel_count ? 0 : gofer_give_up(g, "did not start");
	}
	g->channel_count++;
	struct channel *opened = MOVE(channel);

	SLIST_INSERT_HEAD(&g->idle, opened, link);
	return 0;
}

static int accept_release(struct gofer *g)
{
	int32_t status;
	ssize_t len = host_receive(g->control, &status, sizeof(status), NULL, NULL, MSG_DONTWAIT);

	g->debt = GOFER_OWES_NOTHING;
	return len > 0 ? 0 : gofer_give_up(g, "is gone");
}

static int ask(struct gofer *g, enum gofer_debt debt)
{
	TRY(debt == GOFER_OWES_CHANNEL ? send_control(g, GOFER_NEW_CHANNEL, 0)
				       : send_control(g, GOFER_RELEASE, true));
	g->debt = debt;
	return 0;
}

/* Waits a while for what the gofer owes, which may be owed still. */
static int listen_for_answer(struct gofer *g)
{
	g->listening = true;
	bool answered = UNLOCKED(host_poll_input(g->control, GOFER_PATIENCE_MS));

	g->listening = false;
	waitq_wake(&g->freed, ALL_EVENTS);
	if (!answered)
		return sleeper_current()->killed ? -EINTR : 0;
	return g->debt == GOFER_OWES_CHANNEL ? accept_channel(g) : accept_release(g);
}

static int open_channel(struct gofer *g)
{
	TRY(g->debt ? 0 : ask(g, GOFER_OWES_CHANNEL));
	return listen_for_answer(g);
}

int gofer_await_channel(struct gofer *g)
{
	SCOPED(waiter) struct waiter w = { 0 };

	if (!g->listening && g->channel_count < g->channel_limit) {
		int result = open_channel(g);

		if (result == 0 || g->broken || !g->channel_count)
			return result;
	}
	waiter_subscribe(&w, &g->freed, ALL_EVENTS);
	if (!SLIST_EMPTY(&g->idle))
		return 0;
	int result = sleep_killable(
		SLIST_EMPTY(&g->late) ? FOREVER : deadline_after(GOFER_PATIENCE_MS * NS_PER_MS));

	return result == -ETIMEDOUT ? 0 : result;
}

static int wait_for_listener(struct gofer *g)
{
	SCOPED(waiter) struct waiter w = { 0 };

	waiter_subscribe(&w, &g->freed, ALL_EVENTS);
	return sleep_killable(FOREVER);
}

static int collect_debt(struct gofer *g)
{
	while (g->debt && !g->broken)
		TRY(g->listening ? wait_for_listener(g) : listen_for_answer(g));
	return g->broken ? -EIO : 0;
}

static int release_and_wait(struct gofer *g)
{
	TRY(collect_debt(g));
	if (!g->freeing)
		return 0;
	TRY(ask(g, GOFER_OWES_RELEASE));
	g->freeing = false;
	return collect_debt(g);
}

bool gofer_await_space(struct gofer *g)
{
	return (g->freeing || g->debt == GOFER_OWES_RELEASE) &&
	       gofer_knows(g, GOFER_ANSWERED_RELEASE) && release_and_wait(g) == 0;
}

struct channel *gofer_take_channel(struct gofer *g, uint32_t cpu)
{
	struct channel *channel;

	SLIST_FOREACH(channel, &g->idle, link) {
		if (channel->cpu == cpu)
			break;
	}
	channel = channel ?: SLIST_FIRST(&g->idle);
	SLIST_REMOVE(&g->idle, channel, channel, link);
	channel->cpu = cpu;
	return channel;
}

int gofer_open_stub_file(void *opener, pid_t pid, pid_t tid, enum stub_file which)
{
	static const uint32_t kinds[] = {
		[STUB_FILE_MEM] = GOFER_STUB_MEM,
		[STUB_FILE_STATM] = GOFER_STUB_STATM,
		[STUB_FILE_PAGEMAP] = GOFER_STUB_PAGEMAP,
		[STUB_FILE_SCHEDSTAT] = GOFER_STUB_SCHEDSTAT,
		[STUB_FILE_STAT] = GOFER_STUB_STAT,
		[STUB_FILE_SMAPS] = GOFER_STUB_SMAPS,
		[STUB_FILE_MAPS] = GOFER_STUB_MAPS,
	};
	const struct gofer_stub_file file = { pid, tid ?: pid, kinds[which] };
	SCOPED(call) struct call c = { 0 };

	if (file.pid <= 0 || file.tid <= 0)
		return -ESRCH;
	TRY(call_begin(&c, opener, GOFER_STUB_FILE, 0));
	WRITE(&c.args, &file);
	return call_run_for_fd(&c);
}

static struct gofer *first_gofer;

void gofer_set_first(struct gofer *g)
{
	first_gofer = g;
}

int gofer_reset_on_close(int socket, bool resets)
{
	SCOPED(call) struct call c = { 0 };

	TRY(call_begin(&c, first_gofer, GOFER_RESET_ON_CLOSE, resets));
	c.sent_fd = socket;
	return call_run(&c);
}
