/* Unix sockets in a snapshot, with their messages and the descriptors that those carry. */
#include "sentry/kernel/container.h"
#include "sentry/net/objects.h"
#include "sentry/net/rights.h"
#include "sentry/net/unix.h"
#include "sentry/sync/heap.h"

#define NAME_MAX_LEN (sizeof(((struct sockaddr_un *)0)->sun_path) + 1)

static void save_message(struct saver *s, const struct packet *p)
{
	packet_save(s, p);
	save_uint(s, p->consumed);
	save_uint(s, p->local.marked);
	save_socket(s, p->local.from);
	credentials_save(s, &p->local.sender);
	save_uint(s, p->rights ? p->rights->count : 0);
	for (size_t i = 0; p->rights && i < p->rights->count; i++)
		save_file(s, p->rights->files[i]);
}

static void save_links(struct saver *s, const struct unix_socket *u)
{
	const struct unix_socket *connection;
	const struct packet *p;

	save_uint(s, u->in_abstract);
	save_uint(s, u->path.dentry != NULL);
	if (u->path.dentry)
		save_path(s, &u->path);
	save_socket(s, u->peer ? &u->peer->socket : NULL);
	credentials_save(s, &u->socket.peer);
	save_uint(s, u->queue.count);
	TAILQ_FOREACH(p, &u->queue.packets, link)
		save_message(s, p);
	save_uint(s, u->connection_count);
	TAILQ_FOREACH(connection, &u->connections, in_listener) {
		save_socket(s, &connection->socket);
		save_socket(s, &connection->peer->socket);
	}
}

/* Nothing is taken from another container's but its name, and that it was our peer. */
static int unix_save(struct saver *s, void *object)
{
	const struct unix_socket *u = unix_of(object);
	bool foreign = socket_is_foreign(s, object);

	socket_save_kind(s, object);
	socket_save_common(s, object);
	save_bytes(s, u->name ? u->name->bytes : "", u->name ? u->name->len : 0);
	save_uint(s, u->backlog);
	save_uint(s, u->socket.listening && !foreign);
	save_uint(s, u->socket.closed || foreign);
	save_body(s);
	if (!u->socket.closed && !foreign)
		save_links(s, u);
	return 0;
}

static int unix_load(struct loader *l, void **ret)
{
	SCOPED(loaded_socket) struct socket *socket = NULL;
	struct socket_kind kind;

	TRY(socket_load_kind(l, &kind));
	TRY(load_require(l, kind.family == AF_UNIX, "it is of another family"));
	TRY(socket_make(&kind, false, &socket));
	TRY(socket_load_common(l, socket));
	struct unix_socket *u = unix_of(socket);
	struct reader name = load_bytes(l, NAME_MAX_LEN);

	if (name.left)
		TRY(unix_name_create((const char *)name.at, MIN(name.left, NAME_MAX_LEN - 1),
				     &u->name));
	u->backlog = load_uint(l, INT_MAX);
	socket->listening = load_bool(l);
	TRY(load_require(l, !socket->listening || (u->name && kind.type != SOCK_DGRAM),
			 "it cannot be listening"));
	if (load_bool(l))
		socket_release_loaded(socket_get(socket));
	*ret = MOVE(socket);
	return 0;
}

static int load_binding(struct loader *l, struct unix_socket *u)
{
	bool abstract = load_bool(l), has_path = load_bool(l);
	struct path path = { 0 };

	if (!abstract && !has_path)
		return load_status(l);
	if (has_path)
		TRY(load_path(l, &path));
	TRY(load_require(l,
			 u->socket.file && u->name && abstract != has_path &&
				 (abstract || S_ISSOCK(path_inode(&path)->attr.mode)),
			 "it cannot be bound"));
	return TRY_AS(unix_rebind(u, &path), "bind the Unix socket \"%s\"",
		      u->name->bytes + abstract);
}

static int set_peer(struct loader *l, struct unix_socket *u, struct socket *peer)
{
	TRY(load_require(l, peer && peer->type == u->socket.type && !u->socket.listening,
			 "it cannot have that peer"));
	unix_set_peer(u, unix_of(peer));
	if (peer->closed && peer->type != SOCK_DGRAM)
		u->socket.shutdown = SHUTDOWN_BOTH;
	return 0;
}

static int load_rights(struct loader *l, struct packet *p)
{
	size_t count = load_count(l, ABI_SCM_MAX_FD);

	if (!count)
		return load_status(l);
	TRY(rights_reserve(&p->rights, count));
	while (p->rights->count < count) {
		struct file *f = load_ref(l, &file_object);

		TRY(load_status(l));
		p->rights->files[p->rights->count++] = file_get(f);
	}
	TRY(rights_board(p->rights, loader_users(l), p->local.sender.uid));
	rights_collect_soon();
	return 0;
}

static int load_message(struct loader *l, struct unix_socket *u)
{
	SCOPED(heap) struct packet *made = NULL;
	bool is_stream = u->socket.type == SOCK_STREAM;

	TRY(packet_load(l, &made));
	made->consumed = load_uint(l, is_stream ? made->len : 0);
	made->local.marked = load_bool(l);
	struct socket *from = load_ref(l, &unix_object);

	TRY(load_require(l, !made->local.marked || (is_stream && made->len == 1),
			 "an urgent message is not one byte"));
	struct packet *p = MOVE(made);

	p->local.from = socket_get(from);
	credentials_load(l, &p->local.sender);
	unix_of(from)->sent_weight += packet_weight(p->len);
	u->unread += p->len - p->consumed;
	u->urgent = p->local.marked && !p->consumed ? p : u->urgent;
	packet_push(&u->queue, p);
	return load_rights(l, p);
}

static int load_connection(struct loader *l, struct unix_socket *listener)
{
	struct socket *connection = load_ref(l, &unix_object), *peer = load_ref(l, &unix_object);

	TRY(load_require(l,
			 connection && connection->unclaimed && listener->socket.listening &&
				 connection->type == listener->socket.type,
			 "a connection is not its listener's"));
	TRY(set_peer(l, unix_of(connection), peer));
	connection->unclaimed = false;
	TAILQ_INSERT_TAIL(&listener->connections, unix_of(connection), in_listener);
	listener->connection_count++;
	return 0;
}

static int unix_fill(struct loader *l, void *object)
{
	struct unix_socket *u = unix_of(object);

	if (u->socket.closed)
		return 0;
	TRY(load_binding(l, u));
	struct socket *peer = load_optional(l, &unix_object);

	if (peer)
		TRY(set_peer(l, u, peer));
	credentials_load(l, &u->socket.peer);
	for (size_t count = load_count(l, SIZE_MAX); count; count--)
		TRY(load_message(l, u));
	for (size_t count = load_count(l, SIZE_MAX); count; count--)
		TRY(load_connection(l, u));
	return 0;
}

/* A poll renews its wish to be woken when a full receiver gains room. */
static int unix_finish(struct loader *l, void *object)
{
	struct socket *socket = object;

	if (socket->file)
		unix_poll(socket);
	return 0;
}

OBJECT_TYPE(unix_object) = { "unix_socket", &socket_object, unix_save,
			     unix_load,     unix_fill,      unix_finish };
