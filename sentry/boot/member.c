#include "sentry/boot/member.h"

#include "sentry/boot/profile.h"
#include "sentry/boot/rootfs.h"
#include "sentry/kernel/hold.h"
#include "sentry/kernel/seccomp.h"
#include "sentry/net/broker.h"
#include "sentry/net/rights.h"
#include "sentry/sync/heap.h"
#include "syscalls/denied.h"
#include "syscalls/dispatch.h"

static LIST_HEAD(, member) members; /* the newest first */

void member_init(struct member *m, struct gofer *gofer)
{
	*m = (struct member){ .gofer = gofer };
	LIST_INSERT_HEAD(&members, m, link);
}

void member_drop(struct member *m)
{
	LIST_REMOVE(m, link);
	seccomp_put(m->profile);
	if (m->container)
		container_put(m->container);
	if (m->stock)
		stock_put(m->stock);
	gofer_put(m->gofer);
}

static bool member_is_first(const struct member *m)
{
	return !LIST_NEXT(m, link);
}

/* Borrowed; NULL unless it is built and has not ended. The empty id is the first member's. */
static struct container *find_running(const char *id)
{
	const struct member *m;

	LIST_FOREACH(m, &members, link) {
		struct container *c = m->container;

		if (c && c->ns && !c->closed && (*id ? !strcmp(c->id, id) : member_is_first(m)))
			return c;
	}
	return NULL;
}

static struct container_limits limits_from(const struct control_limits *given)
{
	return (struct container_limits){ given->pids, given->memory, given->swap, given->cpu_quota,
					  given->cpu_period };
}

/* All stubs wait for the Sentry in the same way, so the smallest quota decides how. */
static void apply_cpu_quotas(void)
{
	struct container_limits least = { 0 };
	const struct member *m;

	LIST_FOREACH(m, &members, link) {
		if (!m->container || m->container->closed)
			continue;
		const struct container_limits *own = &m->container->limits;

		if (own->cpu_quota &&
		    (!least.cpu_quota ||
		     own->cpu_quota / own->cpu_period < least.cpu_quota / least.cpu_period))
			least = *own;
	}
	platform_set_cpu_quota(least.cpu_quota, least.cpu_period);
}

void member_set_limits(struct member *m, const struct control_limits *given)
{
	struct container_limits limits = limits_from(given);

	container_set_limits(m->container, &limits);
	apply_cpu_quotas();
}

static int choose_shared(const struct control_boot *boot, struct namespace *ret[NS_KINDS])
{
	const struct control_sharing *sharing = &boot->settings.sharing;
	const struct container *first = find_running(""), *peer = find_running(boot->pid_peer);

	if (!first || !peer)
		return error_set(-ESRCH, "linux.namespaces: the container to join is not running");
	ret[NS_NET] = first->ns->net;
	ret[NS_IPC] = sharing->ipc ? first->ns->ipc : NULL;
	ret[NS_UTS] = sharing->uts ? &first->ns->uts->ns : NULL;
	ret[NS_PID] = sharing->pid ? &peer->pid_ns->ns : NULL;
	return 0;
}

static int make_container(struct member *m, const struct control_boot *boot)
{
	const struct control_settings *settings = &boot->settings;
	struct container_config config = {
		.id = boot->id,
		.limits = limits_from(&settings->limits),
		.dispatch = settings->strace ? syscall_dispatch_traced : syscall_dispatch,
		.shortcuts_denied = settings->strace ? SHORTCUTS_ALL : 0,
		.init_unprotected = settings->plain_init,
		.stock = m->stock,
	};

	TRY(member_is_first(m) ? 0 : choose_shared(boot, config.shared));
	TRY_AS(container_create(&config, &m->container), "make the container");
	m->container->payer = member_is_first(m) ? NULL : m->gofer;
	apply_cpu_quotas();
	return 0;
}

static int make_profile(struct member *m, const struct control_boot *boot)
{
	SCOPED(heap) struct sock_filter *program = heap_buffer(BPF_MAXINSNS * sizeof(*program));
	int count = TRY(program ? profile_compile(boot, program) : -ENOMEM);

	return seccomp_create(program, (size_t)count, &m->profile);
}

static int connect_network(struct member *m, enum control_network kind)
{
	if (kind == CONTROL_NETWORK_NONE || !member_is_first(m))
		return 0;
	TRY(network_of(m->container, m->container->ns->net, &m->network));
	return network_connect(m->network, kind, SENTRY_FD_NETWORK);
}

int member_build(struct member *m, const struct control_boot *boot)
{
	TRY(make_container(m, boot));
	heap_charge_to(&m->container->heap);
	TRY_AS(denied_calls_install(m->container, boot), "take over the denied calls");
	container_hold_after(m->container, boot->settings.hold_after);
	if (boot->settings.seccomp)
		TRY_AS(make_profile(m, boot), "linux.seccomp: compile it");
	m->is_pod = boot->settings.in_pod && member_is_first(m);
	if (boot->settings.in_pod)
		gofer_share_volumes(m->gofer);
	TRY(rootfs_build(m->container, m->gofer, boot));
	return TRY_AS(connect_network(m, boot->settings.network), "connect the network");
}

void member_end(struct member *m)
{
	if (m->container)
		container_close(m->container);
	/* Sockets that it left in each other's queues would wait for another member to close one.
	 */
	rights_collect();
	if (m->stock)
		stock_close(m->stock);
	apply_cpu_quotas();
}
