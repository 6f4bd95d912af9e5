#include "gofer/egress/governor.h"

#include "gofer/egress/loop.h"
#include "lib/error.h"

extern const struct sock_fprog governor_filter;

static const struct broker_op_row ops[BROKER_OPS] = {
	[BROKER_NEEDED] = { serve_needed },
	[BROKER_READ] = { serve_read },
	[BROKER_DUMP] = { serve_dump },
	[BROKER_ROUTE] = { serve_route },
};

static struct broker broker;
static struct watch channel;

static void on_request(struct watch *w, uint32_t events)
{
	int result = broker_serve_one(&broker, ops, w->fd);

	if (result < 0)
		loop_stop(result == -EPIPE || result == -ECONNRESET ? 0 : result);
}

int governor_open(struct arena *a, const struct broker_config *config)
{
	broker = (struct broker){ { config->allow_metadata }, config->shared, config->low_ports };
	broker_open_files(&broker);
	channel = (struct watch){ (int)config->channel, on_request };
	return TRY_AS(watch_set(&channel, EPOLLIN), "wait for the Sentry");
}

int governor_confine(void)
{
	return broker_confine(&broker, &governor_filter);
}
