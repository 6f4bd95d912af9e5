#include "sentry/net/rights.h"

#include "sentry/kernel/task.h"
#include "sentry/net/unix.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/events.h"
#include "sentry/sync/heap.h"

/* A collection visits every socket in flight, so a burst of closes shares one. */
#define COLLECTION_DELAY (10 * NS_PER_MS)

LIST_HEAD(flight, unix_socket);
SLIST_HEAD(rights_list, rights);

static struct flight sockets_in_flight;

/* Rights to free. One loop at a time works through them, in place of recursion. */
static struct rights_list doomed;
static bool freeing;

static struct unix_socket *unix_of_file(const struct file *f)
{
	struct socket *s = socket_of(f);

	return s && s->family == AF_UNIX ? unix_of(s) : NULL;
}

int rights_reserve(struct rights **r, size_t more)
{
	size_t count = (*r ? (*r)->count : 0) + more;
	size_t size = sizeof(**r) + count * sizeof(struct file *);

	if (count > ABI_SCM_MAX_FD)
		return -EINVAL;
	if (!more)
		return 0;

	struct rights *grown = *r ? heap_resize(*r, size) : heap_alloc(size);

	if (!grown)
		return -ENOMEM;
	*r = grown;
	return 0;
}

struct rights *rights_copy(const struct rights *r)
{
	struct rights *copy = NULL;

	if (rights_reserve(&copy, r->count) < 0 || !copy)
		return NULL;
	for (; copy->count < r->count; copy->count++)
		copy->files[copy->count] = file_get(r->files[copy->count]);
	return copy;
}

int rights_board(struct rights *r, struct users *users, uid_t sender)
{
	TRY(user_charge(users, sender, HOLDING_FILES_IN_FLIGHT, r->count, &r->in_flight));
	for (size_t i = 0; i < r->count; i++) {
		struct unix_socket *u = unix_of_file(r->files[i]);

		if (u && !u->flights++)
			LIST_INSERT_HEAD(&sockets_in_flight, u, in_flight);
	}
	return 0;
}

int rights_take_off(struct rights *r, struct task *sender)
{
	struct users *users = &sender->container->users;
	uid_t uid = sender->cred->uid;

	if (user_holds(users, uid, HOLDING_FILES_IN_FLIGHT) > task_rlimit(sender, RLIMIT_NOFILE) &&
	    !cred_capable(sender->cred, CAP_SYS_RESOURCE) &&
	    !cred_capable(sender->cred, CAP_SYS_ADMIN)) {
		rights_collect_soon();
		return -ETOOMANYREFS;
	}
	return rights_board(r, users, uid);
}

void rights_land(struct rights *r)
{
	if (!r->in_flight.user)
		return;
	charge_drop(&r->in_flight);
	for (size_t i = 0; i < r->count; i++) {
		struct unix_socket *u = unix_of_file(r->files[i]);

		if (u && !--u->flights)
			LIST_REMOVE(u, in_flight);
	}
}

static void free_doomed(void)
{
	if (freeing)
		return;
	freeing = true;
	for (struct rights *r; (r = SLIST_FIRST(&doomed));) {
		SLIST_REMOVE_HEAD(&doomed, link);
		rights_land(r);
		for (size_t i = 0; i < r->count; i++)
			file_put(r->files[i]);
		heap_free(r);
	}
	freeing = false;
}

void rights_free(struct rights *r)
{
	if (!r)
		return;
	SLIST_INSERT_HEAD(&doomed, r, link);
	free_doomed();
}

typedef void visitor(struct packet *p, struct flight *reached);

static void visit_queue(struct unix_socket *u, visitor *visit, struct flight *reached)
{
	struct packet *p;

	TAILQ_FOREACH(p, &u->queue.packets, link)
		if (p->rights)
			visit(p, reached);
}

/* What waits in a connection that is not accepted yet is held by the listener. */
static void visit_held(struct unix_socket *u, visitor *visit, struct flight *reached)
{
	struct unix_socket *connection;

	visit_queue(u, visit, reached);
	TAILQ_FOREACH(connection, &u->connections, in_listener)
		visit_queue(connection, visit, reached);
}

static void discount(struct packet *p, struct flight *reached)
{
	for (size_t i = 0; i < p->rights->count; i++) {
		struct unix_socket *u = unix_of_file(p->rights->files[i]);

		if (u)
			u->outside_refs--;
	}
}

static void move_to(struct flight *list, struct unix_socket *u)
{
	LIST_REMOVE(u, in_flight);
	LIST_INSERT_HEAD(list, u, in_flight);
}

static void reach(struct packet *p, struct flight *reached)
{
	for (size_t i = 0; i < p->rights->count; i++) {
		struct unix_socket *u = unix_of_file(p->rights->files[i]);

		if (u && !u->outside_refs) {
			u->outside_refs = 1;
			move_to(reached, u);
		}
	}
}

static void condemn(struct packet *p, struct flight *reached)
{
	struct rights *r = MOVE(p->rights);

	SLIST_INSERT_HEAD(&doomed, r, link);
}

/*
 * A socket is alive if something holds it other than the queues of sockets in flight, or if it is
 * in the queue of one that is alive. Emptying the queues of the rest closes them.
 */
void rights_collect(void)
{
	struct flight reached = { 0 }, alive = { 0 };
	struct unix_socket *u, *next;

	LIST_FOREACH(u, &sockets_in_flight, in_flight)
		u->outside_refs = ref_count(&u->socket.file->ref);
	LIST_FOREACH(u, &sockets_in_flight, in_flight)
		visit_held(u, discount, NULL);
	LIST_FOREACH_SAFE(u, &sockets_in_flight, in_flight, next)
		if (u->outside_refs)
			move_to(&reached, u);
	while ((u = LIST_FIRST(&reached))) {
		move_to(&alive, u);
		visit_held(u, reach, &reached);
	}
	LIST_FOREACH(u, &sockets_in_flight, in_flight)
		visit_held(u, condemn, NULL);
	while ((u = LIST_FIRST(&alive)))
		move_to(&sockets_in_flight, u);
	free_doomed();
}

static void collect(struct timer *timer)
{
	rights_collect();
}

void rights_collect_soon(void)
{
	static struct timer collection = { .fire = collect };

	if (!LIST_EMPTY(&sockets_in_flight) && !collection.armed)
		timer_arm(&collection, deadline_after(COLLECTION_DELAY));
}
