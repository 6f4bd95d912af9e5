/* A member as the runtime sees it, and the connections to it. */
#pragma once

#include "sentry/boot/member.h"
#include "sentry/boot/request.h"
#include "sentry/boot/tether.h"
#include "sentry/sync/events.h"

struct restore_request;

struct connection {
	struct ref ref;
	struct service *service; /* a reference */
	struct host_watch watch; /* its `fd` is -1 once the runtime has hung up */
	struct process *process; /* a reference; NULL until it has started one */
	struct request *pending; /* is starting a process */
	struct tty *console;     /* a reference, until the process has exited; or NULL */
	struct tether tether;
	bool is_init, detached;
};

struct service {
	struct ref ref;
	struct member member;
	struct connection *first; /* init's: a reference, until the member has ended */
	struct host_watch listener;
	struct timer accept_again; /* armed while the host cannot give us a caller */
	bool ready, started;

	/* The rest is for a member that joined. */
	struct connection *stand_in; /* as `first` */
	struct host_watch gofer_watch;
	bool ending;
	int status; /* as a shell gives it */
	struct waitq changed;
};

/* server.c. Takes over the reference to `gofer`, even if it gives NULL. */
MUST_USE struct service *service_create(struct gofer *gofer);
struct service *service_get(struct service *s);
void service_put(struct service *s);
DEFINE_DROP(service, service_put)

/* Builds the member from the boot message, loads its init, and answers. Yields. */
MUST_USE int service_boot(struct service *s, const struct control_boot *boot);
MUST_USE int service_start(struct service *s);

/* The root is the container that the Sentry was started for. Its end is the Sentry's. */
bool service_is_root(const struct service *s);
void service_end(struct service *s, int status);

/* connection.c. Borrowed from its watch; or NULL, and `fd` is still the caller's. */
MUST_USE struct connection *connection_open(struct service *s, int fd);
struct connection *connection_get(struct connection *c);
void connection_put(struct connection *c);
void connection_send(struct connection *c, enum control_kind kind, int value);
/* Whether it could be sent. */
bool connection_answer(struct connection *c, int result, enum control_blame blame);
bool connection_stands_for_init(const struct connection *c);

/* Loads the process of `c->pending`, or a snapshot if `restore` is given. Yields. */
MUST_USE int connection_launch(struct connection *c, const struct control_process *process,
			       const struct restore_request *restore, enum control_blame *blame);

/* On success it has taken the request, and a thread of its own answers. */
MUST_USE int connection_exec(struct connection *c, struct request **request);

/* serve.c. It may take the request. */
void connection_serve(struct connection *c, struct request **request);

/* join.c. On success the connection is the new member's, whose own thread answers. */
MUST_USE int join_begin(struct connection *c, struct request *request);
MUST_USE int join_boot(struct connection *c, struct request **request);

/* Ends a member that joined. The first call decides its status. Does not yield. */
void join_end(struct service *s, int status);
