#include "sentry/fs/gofer/call.h"

#include <sys/socket.h>

#include "sentry/arch/cpu.h"
#include "sentry/fs/gofer/channel.h"
#include "sentry/sync/lock.h"

enum {
	REQUESTS_FOR_BOX = 64, /* which costs as much as a dozen */
	UNSENT = -ENOBUFS,     /* which no receive gives */
};

int call_reject(struct call *c)
{
	return gofer_give_up(c->gofer, "sent a malformed reply");
}

static ssize_t receive_reply(struct call *c, int flags)
{
	struct channel *channel = c->channel;
	size_t fd_count = ARRAY_SIZE(c->fds);
	size_t len = TRY(line_receive(&channel->line, channel->reply, sizeof(channel->reply),
				      c->fds, &fd_count, flags));

	c->fd_count = fd_count;
	return len ? (ssize_t)len : -EPIPE;
}

static void end_lateness(struct gofer *g, struct channel *channel)
{
	SLIST_REMOVE(&g->late, channel, channel, link);
	if (channel->subject.released)
		gofer_release(g, channel->subject.handle, true);
	if (channel->other.released)
		gofer_release(g, channel->other.handle, true);
}

/* A channel whose caller was killed serves again once its reply has come and been thrown away. */
static void recover_channels(struct gofer *g)
{
	struct channel *channel, *next;

	SLIST_FOREACH_SAFE(channel, &g->late, link, next)
	{
		SCOPED(call) struct call c = { g, channel };

		if (receive_reply(&c, MSG_DONTWAIT) == -EAGAIN)
			c.channel = NULL;
		else
			end_lateness(g, channel);
	}
}

static void prepare(struct call *c, enum gofer_op op, uint32_t subject)
{
	c->header = (struct gofer_request){ op, 0, subject, c->channel->cpu, c->channel->lost };
	c->args = writer_of(c->channel->request + ARGS_OFFSET, GOFER_MAX_MESSAGE - ARGS_OFFSET);
	c->sent_fd = -1;
	c->channel->subject = c->channel->other = (struct named){ subject };
}

uint32_t call_name_other(struct call *c, uint32_t handle)
{
	return c->channel->other.handle = handle;
}

/* The channel serves without one too, so the only error is that the caller was killed. */
static int offer_box(struct call *c)
{
	SCOPED(host_fd) int fd = line_make_box(&c->channel->line);

	if (fd < 0)
		return 0;
	prepare(c, GOFER_USE_BOX, 0);
	c->sent_fd = fd;
	int result = call_run(c);

	return c->channel ? 0 : result;
}

/* No handle or watch is asked for while those that we gave back pile up, which bounds the pile. */
int call_begin(struct call *c, struct gofer *g, enum gofer_op op, uint32_t subject)
{
	TRY(outbox_drain(&g->outbox));
	for (recover_channels(g); !g->broken && SLIST_EMPTY(&g->idle); recover_channels(g))
		TRY(gofer_await_channel(g));
	if (g->broken)
		return -EIO;
	c->gofer = g;
	c->channel = gofer_take_channel(g, cpu_number());
	if (++c->channel->requests == REQUESTS_FOR_BOX && gofer_knows(g, GOFER_USE_BOX))
		TRY(offer_box(c));
	prepare(c, op, subject);
	return 0;
}

void call_again(struct call *c)
{
	prepare(c, c->header.op, c->header.subject);
}

/* Runs without the kernel lock. */
static ssize_t exchange(struct call *c, const char *start)
{
	size_t len = c->args.bytes + c->args.wanted - start;
	int sent = line_send(&c->channel->line, start, len, c->sent_fd);

	if (sent < 0)
		return send_may_work_later(sent) ? UNSENT : sent;
	c->channel->lost = false;
	return receive_reply(c, 0);
}

/* The gofer goes on with the request, and to the cache its effect is then a change on the host. */
static int abandon(struct call *c)
{
	struct channel *channel = MOVE(c->channel);

	channel->lost = true;
	SLIST_INSERT_HEAD(&c->gofer->late, channel, link);
	waitq_wake(&c->gofer->freed, ALL_EVENTS);
	return -EINTR;
}

static int keep_releases(struct call *c, const char *start)
{
	struct reader unsent = reader_of(start, c->args.bytes - start);
	struct gofer_request header;

	TRY(READ(&unsent, &header));
	for (uint32_t handle; READ(&unsent, &handle) == 0;)
		gofer_release(c->gofer, handle, false);
	return -ENOMEM;
}

static int run_once(struct call *c)
{
	int32_t status;

	if (writer_overflowed(&c->args))
		return -E2BIG;
	const char *start = gofer_put_header(c->gofer, c->header, c->args.bytes);
	ssize_t len = UNLOCKED(exchange(c, start));

	/* A receive times out now and then, and the freezer interrupts it. */
	while (len == -EAGAIN || len == -EINTR) {
		if (sleeper_current()->killed)
			return abandon(c);
		len = UNLOCKED(receive_reply(c, 0));
	}
	c->channel->lost |= len == -ENFILE;
	if (len == UNSENT)
		return keep_releases(c, start);
	if (len == -ENFILE || len == -ENOMEM)
		return (int)len;
	if (len < 0)
		return gofer_give_up(c->gofer, "is gone");
	c->results = reader_of(c->channel->reply, len);
	if (READ(&c->results, &status) < 0 || status > 0 || status < -GOFER_MAX_ERRNO)
		return call_reject(c);
	return status;
}

int call_run(struct call *c)
{
	int status = run_once(c);

	return status == -ENOSPC && !c->fd_count && gofer_await_space(c->gofer) ? run_once(c)
										: status;
}

int call_take_fd(struct call *c)
{
	return c->fds_taken < c->fd_count ? c->fds[c->fds_taken++] : call_reject(c);
}

int call_run_for_fd(struct call *c)
{
	TRY(call_run(c));
	return call_take_fd(c);
}

void call_drop(struct call *c)
{
	if (!c->channel)
		return;
	while (c->fds_taken < c->fd_count)
		host_close(c->fds[c->fds_taken++]);
	SLIST_INSERT_HEAD(&c->gofer->idle, c->channel, link);
	c->channel = NULL;
	waitq_wake_one(&c->gofer->freed);
}
