#include "sentry/boot/transfer.h"

#include "sentry/fs/overlay/overlay.h"
#include "sentry/host/fd.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"
#include "sentry/sync/thread.h"

int transfer_send(struct transfer *t, const struct transfer_record *record)
{
	struct writer w = writer_of(t->sent, sizeof(t->sent));

	transfer_encode(&w, record);
	TRY(UNLOCKED(host_send(t->socket, t->sent, writer_length(&w), NULL, 0, 0)));
	return 0;
}

int transfer_receive(struct transfer *t, struct transfer_record *ret)
{
	size_t len = TRY(
		UNLOCKED(host_receive(t->socket, t->received, sizeof(t->received), NULL, NULL, 0)));

	return transfer_decode(reader_of(t->received, len), ret);
}

static int send_change(void *transfer, char kind, const char *path)
{
	const char letter[] = { kind, '\0' };

	return transfer_send(transfer,
			     &(struct transfer_record){ { TRANSFER_CHANGE }, letter, path });
}

/* A layer that is bound elsewhere too is listed where it was mounted first. */
static bool is_first_of_layer(struct mount_ns *ns, const struct mount *m)
{
	const struct mount *first;

	if (!mount_is_overlay(m))
		return false;
	TAILQ_FOREACH(first, &ns->mounts, in_ns) {
		if (first->sb == m->sb)
			break;
	}
	return first == m;
}

/* A reference, or NULL. Mounts may come and go between two calls. */
static struct mount *next_layer(struct mount_ns *ns, uint64_t after)
{
	struct mount *m;

	TAILQ_FOREACH(m, &ns->mounts, in_ns) {
		if (m->id > after && is_first_of_layer(ns, m))
			return mount_get(m);
	}
	return NULL;
}

static int send_diff(struct transfer *t)
{
	const struct overlay_report report = { send_change, t };
	SCOPED(path) struct path root = { 0 };
	char at[PATH_MAX];

	/* The lookups below count as part of this walk, and so see what the host did before it. */
	TRY_AS(vfs_lookup(AS_ROOT(t->fs, "/"), 0, &root), "enter the root");
	for (uint64_t last = 0;;) {
		SCOPED(mount) struct mount *m = next_layer(t->container->ns->mount, last);

		if (!m)
			return last ? 0
				    : error_set(
					      -EOPNOTSUPP,
					      "it has no private layer: its writes reach the host");
		last = m->id;
		TRY_AS(path_to_string(&(struct path){ m, m->root }, &root, at, sizeof(at)),
		       "name a layer");
		TRY_AS(overlay_diff(m, at, &report), "compare %s", at);
	}
}

static int serve(struct transfer *t)
{
	struct transfer_record request;

	TRY_AS(transfer_receive(t, &request), "read the request");
	TRY_AS(boot_fs_context(t->container, 0, &t->fs), "enter the root");
	SCOPED(heap) char *path = heap_string(request.text);
	SCOPED(heap) char *name = heap_string(request.name);

	if (!path || !name)
		return error_system(-ENOMEM, "read the request");
	switch (request.head.kind) {
	case TRANSFER_OUT:
		return transfer_out(t, path);
	case TRANSFER_IN:
		return transfer_in(t, path, name);
	case TRANSFER_DIFF:
		return send_diff(t);
	default:
		return error_system(-EBADMSG, "read the request");
	}
}

static void transfer_main(void *transfer)
{
	SCOPED(heap) struct transfer *t = transfer;

	heap_charge_to(&t->container->heap);
	int result = serve(t);
	const struct transfer_record end = { { TRANSFER_END, .number = result },
					     .text = result < 0 ? error_message() : "" };

	IGNORE(transfer_send(t, &end));
	fs_context_drop(&t->fs);
	host_close(t->socket);
	container_put(t->container);
}

int transfer_start(struct container *c, struct request *request)
{
	if (request->fd_count != 1)
		return error_system(-EBADMSG, "read the request");
	struct transfer *t = NEW(struct transfer);

	if (!t)
		return error_system(-ENOMEM, "start the transfer");
	t->container = container_get(c);
	t->socket = request->fds[0];
	int result = thread_start(transfer_main, t);

	if (result < 0) {
		container_put(c);
		heap_free(t);
		return error_system(result, "start a thread");
	}
	request->fds[0] = -1;
	return 0;
}
