/* TCP's options. Nothing is lost or delayed here, so those that deal with that are only kept. */
#include <limits.h>

#include "sentry/net/objects.h"
#include "sentry/net/option.h"
#include "sentry/net/tcp.h"

#define CONGESTION_CONTROL "reno"

enum {
	CONGESTION_NAME_SIZE = 16,
	UNCONNECTED_SEGMENT = 536,
	KEEP_SECONDS_MAX = 32767,
	PROBES_MAX = 127,
	FIRST_WINDOW = 10,
};

const struct tcp_options tcp_default_options = {
	.quick_ack = 1,
	.keep_idle = 7200,
	.keep_interval = 75,
	.keep_count = 9,
	.syn_count = 6,
	.linger = 60,
};

#define ROW(name, field, ...)                                                                      \
	{                                                                                          \
		SOL_TCP, name, offsetof(struct tcp_socket, options.field), __VA_ARGS__             \
	}

const struct option_row tcp_option_rows[] = {
	ROW(TCP_NODELAY, no_delay, true),
	ROW(TCP_CORK, cork, true),
	ROW(TCP_QUICKACK, quick_ack, true),
	ROW(TCP_MAXSEG, max_segment, false, 0, INT16_MAX),
	ROW(TCP_KEEPIDLE, keep_idle, false, 1, KEEP_SECONDS_MAX),
	ROW(TCP_KEEPINTVL, keep_interval, false, 1, KEEP_SECONDS_MAX),
	ROW(TCP_KEEPCNT, keep_count, false, 1, PROBES_MAX),
	ROW(TCP_SYNCNT, syn_count, false, 1, PROBES_MAX),
	ROW(TCP_LINGER2, linger, false, INT_MIN, INT_MAX),
	ROW(TCP_DEFER_ACCEPT, defer_accept, false, INT_MIN, INT_MAX),
	ROW(TCP_WINDOW_CLAMP, window_clamp, false, 0, INT_MAX),
	ROW(TCP_USER_TIMEOUT, user_timeout, false, 0, INT_MAX),
	ROW(TCP_NOTSENT_LOWAT, unsent_low_water, false, INT_MIN, INT_MAX),
	ROW(TCP_FASTOPEN, fast_open, false, 0, INT_MAX),
	{ 0 },
};

static int segment_size(const struct tcp_socket *s)
{
	return s->options.max_segment
		       ?: s->inet.connected ? TCP_LOOPBACK_SEGMENT
					    : UNCONNECTED_SEGMENT;
}

/* For a listener, Linux puts the length and the bound of its queue in two idle fields. */
static int get_info(const struct tcp_socket *s, struct option *o)
{
	struct tcp_info info = {
		.tcpi_state = (uint8_t)s->state,
		.tcpi_snd_mss = segment_size(s),
		.tcpi_rcv_mss = segment_size(s),
		.tcpi_advmss = segment_size(s),
		.tcpi_unacked = (uint32_t)s->connection_count,
		.tcpi_sacked = (uint32_t)s->backlog,
		.tcpi_pmtu = UINT16_MAX,
		.tcpi_snd_ssthresh = INT_MAX,
		.tcpi_snd_cwnd = FIRST_WINDOW,
		.tcpi_rcv_space = s->inet.socket.options.receive_buffer,
	};

	return option_out(o, &info, sizeof(info));
}

int tcp_get_option(struct socket *s, struct option *o)
{
	static const char congestion[CONGESTION_NAME_SIZE] = CONGESTION_CONTROL;

	if (o->level != SOL_TCP)
		return inet_get_option(s, o);
	switch (o->name) {
	case TCP_INFO:
		return get_info(tcp_of(s), o);
	case TCP_MAXSEG:
		return option_int_out(o, segment_size(tcp_of(s)));
	case TCP_CONGESTION:
		return option_out(o, congestion, sizeof(congestion));
	default:
		return option_row_get(option_find(tcp_option_rows, o), s, o);
	}
}

static int set_congestion(const struct option *o)
{
	char name[CONGESTION_NAME_SIZE] = "";

	if (!o->len)
		return -EINVAL;
	TRY(option_in(o, name, MIN((size_t)o->len, sizeof(name) - 1)));
	return strcmp(name, CONGESTION_CONTROL) ? -ENOENT : 0;
}

int tcp_set_option(struct socket *socket, const struct option *o)
{
	struct tcp_socket *s = tcp_of(socket);

	if (o->level != SOL_TCP)
		return inet_set_option(socket, o);
	if (o->name == TCP_CONGESTION)
		return set_congestion(o);
	TRY(option_row_set(option_find(tcp_option_rows, o), socket, o));
	if ((o->name == TCP_CORK && !s->options.cork) ||
	    (o->name == TCP_NODELAY && s->options.no_delay))
		tcp_uncork(s->peer);
	return 0;
}
