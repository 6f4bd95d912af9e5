#include "runtime/pool/server.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/fd.h"
#include "lib/log.h"
#include "runtime/container/detached.h"
#include "runtime/container/ending.h"
#include "runtime/files.h"
#include "runtime/pool/spare.h"

enum {
	CLIENTS_MAX = 256, /* Others wait in the listener's queue. */
	STARTS_MAX = 4,    /* at a time */
	LULL_MS = 2,
	FIRST_PAUSE_MS = 50,
	LONGEST_PAUSE_MS = 30000,
	EXIT_TIMEOUT_MS = 30000,
};

enum {
	SOURCE_SIGNALS,
	SOURCE_PAUSE,
	SOURCE_LISTENER,
	SOURCE_OTHERS /* the clients, and then the spares */
};

struct client {
	int socket;
	bool waits; /* for a sandbox; until then, we wait for its request */
	uint64_t ttl_ms;
};

struct server {
	const struct pool_terms *terms;
	const char *root;
	int listener, signals, pause;
	struct rlimit files;    /* as the sandboxes are to have it */
	uint64_t pause_ms;      /* the last one, since a take has succeeded */
	bool paused;            /* after a failure, a sandbox is started only on demand */
	bool proven, announced; /* a sandbox has been ready; all have */
	/* Both have the oldest first. */
	LIST_OF(struct client) clients;
	LIST_OF(struct spare) spares;
	struct pollfd *sources;
};

#define TAKE_OUT(list, item)                                                                       \
	memmove(item, (item) + 1, (size_t)((list).at + --(list).count - (item)) * sizeof(*(item)))

static void drop_client(struct server *s, struct client *c)
{
	close(c->socket);
	TAKE_OUT(s->clients, c);
}

static void drop_spare(struct server *s, struct spare *spare)
{
	spare_close(spare);
	TAKE_OUT(s->spares, spare);
}

static void refuse(struct server *s, struct client *c)
{
	IGNORE(pool_reply_send(c->socket, (struct pool_reply){ .error = error_message() }));
	drop_client(s, c);
}

static struct client *first_waiting(const struct server *s)
{
	FOR_EACH(c, s->clients) {
		if (c->waits)
			return c;
	}
	return NULL;
}

static struct spare *first_ready(const struct server *s)
{
	FOR_EACH(spare, s->spares) {
		if (spare->ready)
			return spare;
	}
	return NULL;
}

static size_t count_ready(const struct server *s)
{
	size_t count = 0;

	FOR_EACH(spare, s->spares)
		count += spare->ready;
	return count;
}

/* A client that waits is told, or it would wait for as long as the failure lasts. */
static int note_failure(struct server *s, int error)
{
	struct client *waiting = first_ready(s) ? NULL : first_waiting(s);

	if (!s->proven)
		return error;
	log_warning("pool %s: %s", s->terms->name, error_message());
	if (waiting)
		refuse(s, waiting);
	if (s->paused)
		return 0;
	s->paused = true;
	s->pause_ms = MIN(2 * s->pause_ms ?: FIRST_PAUSE_MS, (uint64_t)LONGEST_PAUSE_MS);
	return deadline_set(s->pause, s->pause_ms);
}

static void hand_out(struct server *s)
{
	struct client *c;
	struct spare *spare;

	while ((c = first_waiting(s)) && (spare = first_ready(s))) {
		uint64_t ttl = detached_ttl_within(c->ttl_ms ?: s->terms->ttl_ms,
						   &s->terms->request->policies);

		if (spare_take(spare, ttl) == 0) {
			/* If the client has gone, nobody knows of the sandbox. */
			if (pool_reply_send(c->socket, (struct pool_reply){ .id = spare->id }) < 0)
				IGNORE(deadline_set(spare->timer, 1));
			drop_client(s, c);
			s->pause_ms = 0;
		}
		drop_spare(s, spare);
	}
}

/* A keeper that held a tether or the listener would keep them from closing with the server. */
static void close_all(const struct server *s)
{
	FOR_EACH(c, s->clients)
		close(c->socket);
	FOR_EACH(spare, s->spares)
		spare_close(spare);
	fd_drop(&s->listener);
	fd_drop(&s->signals);
	fd_drop(&s->pause);
}

static int start_spare(struct server *s)
{
	struct spare spare;

	if (TRY(spare_fork(s->terms->name, &spare))) {
		s->spares.at[s->spares.count++] = spare;
		return 0;
	}
	close_all(s);
	setrlimit(RLIMIT_NOFILE, &s->files);
	spare_become(&spare, s->terms->request);
}

static bool wants_another(const struct server *s)
{
	size_t wanted = s->paused ? 0 : s->proven ? s->terms->size : 1;

	FOR_EACH(c, s->clients)
		wanted += c->waits;
	return s->spares.count < wanted &&
	       s->spares.count - count_ready(s) < (s->proven ? STARTS_MAX : 1);
}

static void announce(struct server *s)
{
	if (s->announced || !s->proven || count_ready(s) < s->terms->size)
		return;
	s->announced = true;
	dprintf(STDOUT_FILENO, "pool %s is ready\n", s->terms->name);
}

static void read_request(struct server *s, struct client *c)
{
	SCOPED(arena) struct arena scratch = { 0 };
	char *packet = arena_array(&scratch, POOL_PACKET_MAX, 1);
	ssize_t len = errno_result(read(c->socket, packet, POOL_PACKET_MAX));
	struct pool_request request;

	if (len == -EAGAIN)
		return;
	if (len <= 0 || c->waits) {
		drop_client(s, c);
	} else if (pool_request_parse(&scratch, packet, (size_t)len, &request) < 0) {
		refuse(s, c);
	} else if (request.op == POOL_TAKE) {
		*c = (struct client){ c->socket, true, request.ttl_ms };
	} else {
		IGNORE(pool_reply_send(
			c->socket,
			(struct pool_reply){ .ready = { true, (int64_t)count_ready(s) },
					     .size = { true, (int64_t)s->terms->size } }));
		drop_client(s, c);
	}
}

static bool is_owner(int socket)
{
	struct ucred peer;

	return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) ==
		       0 &&
	       peer.uid == geteuid();
}

static void accept_client(struct server *s)
{
	int socket = accept4(s->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (socket < 0)
		return;
	struct client *c = &s->clients.at[s->clients.count++];

	*c = (struct client){ socket };
	if (is_owner(socket)) {
		read_request(s, c);
		return;
	}
	error_set(-EPERM, "it is another user's");
	refuse(s, c);
}

/* Returns whether we are to stop. The keepers are our children, taken or not. */
static bool read_signal(const struct server *s)
{
	struct signalfd_siginfo info;

	if (read(s->signals, &info, sizeof(info)) > 0 && info.ssi_signo != SIGCHLD)
		return true;
	while (waitpid(-1, NULL, WNOHANG) > 0)
		continue;
	return false;
}

static int wait_for_news(const struct server *s, int milliseconds)
{
	struct pollfd *next = s->sources + SOURCE_OTHERS;

	s->sources[SOURCE_SIGNALS] = (struct pollfd){ s->signals, POLLIN };
	s->sources[SOURCE_PAUSE] = (struct pollfd){ s->paused ? s->pause : -1, POLLIN };
	s->sources[SOURCE_LISTENER] =
		(struct pollfd){ s->clients.count < CLIENTS_MAX ? s->listener : -1, POLLIN };
	FOR_EACH(c, s->clients)
		*next++ = (struct pollfd){ c->socket, POLLIN };
	FOR_EACH(spare, s->spares)
		*next++ = (struct pollfd){ spare->tether, POLLIN };
	return TRY_LIBC(
		TEMP_FAILURE_RETRY(poll(s->sources, (nfds_t)(next - s->sources), milliseconds)),
		"poll");
}

static int hear_spare(struct server *s, struct spare *spare)
{
	bool started = spare->ready;
	int result = spare_hear(spare, s->root);

	s->proven |= result == 0;
	if (result == 0)
		return 0;
	drop_spare(s, spare);
	if (!started)
		return note_failure(s, result);
	return first_waiting(s) ? 0 : note_failure(s, result);
}

/* From the back, since each may leave its list. */
static int handle_news(struct server *s)
{
	const struct pollfd *clients = s->sources + SOURCE_OTHERS;
	const struct pollfd *spares = clients + s->clients.count;

	s->paused &= !s->sources[SOURCE_PAUSE].revents;
	for (size_t i = s->clients.count; i--;) {
		if (clients[i].revents)
			read_request(s, &s->clients.at[i]);
	}
	if (s->sources[SOURCE_LISTENER].revents)
		accept_client(s);
	for (size_t i = s->spares.count; i--;)
		TRY(spares[i].revents ? hear_spare(s, &s->spares.at[i]) : 0);
	hand_out(s);
	announce(s);
	return 0;
}

/* A fork takes longer than a take, and would hold up even the last taker, so it waits for a lull.
 */
static int serve(struct server *s)
{
	for (;;) {
		bool refills = wants_another(s);

		if (TRY(wait_for_news(s, !refills ? -1 : first_waiting(s) ? 0 : LULL_MS))) {
			if (s->sources[SOURCE_SIGNALS].revents && read_signal(s))
				return 0;
			TRY(handle_news(s));
			refills = first_waiting(s) && wants_another(s);
		}
		int result = refills ? start_spare(s) : 0;

		TRY(result < 0 ? note_failure(s, result) : 0);
	}
}

/* A tether hangs up when its keeper exits. */
static void dismiss_spares(struct arena *a, const struct server *s)
{
	FOR_EACH(spare, s->spares)
		shutdown(spare->tether, SHUT_WR);
	FOR_EACH(spare, s->spares) {
		IGNORE(poll(&(struct pollfd){ spare->tether, POLLRDHUP }, 1, EXIT_TIMEOUT_MS));
		SCOPED(found) struct found found = { 0 };

		if (record_find(a, s->root, spare->id, &found) == 0)
			IGNORE(ending_await(&found.dir));
	}
	ending_sweep(a, s->root, "");
}

static int catch_signals(void)
{
	const int numbers[] = { SIGTERM, SIGINT, SIGHUP, SIGCHLD };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		struct sigaction old;

		if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
			sigaddset(&set, numbers[i]);
	}
	sigprocmask(SIG_BLOCK, &set, NULL);
	(void)signal(SIGPIPE, SIG_IGN);
	return TRY_LIBC(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd");
}

static int set_up(struct arena *a, struct server *s)
{
	size_t most_spares = s->terms->size + CLIENTS_MAX + 1;

	s->clients.at = arena_array(a, CLIENTS_MAX, sizeof(*s->clients.at));
	s->spares.at = arena_array(a, most_spares, sizeof(*s->spares.at));
	s->sources = arena_array(a, SOURCE_OTHERS + CLIENTS_MAX + most_spares, sizeof(*s->sources));
	prctl(PR_SET_NAME, "redoubt-pool");
	TRY_LIBC(getrlimit(RLIMIT_NOFILE, &s->files), "getrlimit");
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ s->files.rlim_max, s->files.rlim_max });
	s->signals = TRY(catch_signals());
	s->pause = TRY(deadline_open(0));
	s->listener = TRY(pool_listen(a, s->root, s->terms->name));
	return 0;
}

int pool_serve(struct arena *a, const struct pool_terms *terms)
{
	struct server s = { terms, terms->request->options->root, -1, -1, -1 };

	TRY(set_up(a, &s));
	int result = serve(&s);
	const char *message = arena_printf(a, "%s", error_message());

	pool_unlisten(a, s.root, terms->name);
	dismiss_spares(a, &s);
	close_all(&s);
	return error_set(result, "%s", message);
}
