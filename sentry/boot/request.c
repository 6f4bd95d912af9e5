#include "sentry/boot/request.h"

#include <sys/socket.h>

#include "lib/log.h"
#include "sentry/host/fd.h"
#include "sentry/host/socket.h"
#include "sentry/sync/heap.h"

int request_receive(int socket, int flags, struct request **ret)
{
	SCOPED(request) struct request *r = NEW(struct request);
	size_t fd_count = CONTROL_MAX_FDS;

	if (!r)
		return -ENOMEM;
	ssize_t len = TRY(
		host_receive(socket, &r->message, sizeof(r->message), r->fds, &fd_count, flags));

	r->fd_count = fd_count;
	TRY(len ? control_message_check(&r->message, (size_t)len) : -EPIPE);
	*ret = MOVE(r);
	return 0;
}

void request_free(struct request *r)
{
	for (size_t i = 0; i < r->fd_count; i++)
		host_fd_drop(&r->fds[i]);
	heap_free(r->body);
	heap_free(r->space);
	heap_free(r);
}

static int load_body(struct request *r, struct reader *ret)
{
	struct stat st;

	TRY(r->fd_count ? host_stat(r->fds[0], &st) : -EBADMSG);
	if (st.st_size > CONTROL_MAX_BODY)
		return -E2BIG;
	r->body = heap_buffer((size_t)st.st_size);
	if (!r->body)
		return -ENOMEM;
	*ret = reader_of(r->body,
			 (size_t)TRY(host_read(r->fds[0], r->body, (size_t)st.st_size, 0, 0)));
	r->space = heap_alloc((size_t)TRY(control_decode_space(*ret)));
	return r->space ? 0 : -ENOMEM;
}

int request_boot(struct request *r, struct control_boot *ret)
{
	struct reader body;

	return TRY_AS(load_body(r, &body) ?: control_decode_boot(body, r->space, ret),
		      "read the boot message");
}

int request_process(struct request *r, struct control_process *ret)
{
	struct reader body;

	return TRY_AS(load_body(r, &body) ?: control_decode_process(body, r->space, ret),
		      "read the process");
}

int request_limits(struct request *r, struct control_limits *ret)
{
	if (r->fd_count && host_read(r->fds[0], ret, sizeof(*ret), 0, 0) == sizeof(*ret))
		return 0;
	return error_system(-EBADMSG, "read the limits");
}

bool reply_send(int socket, const struct control_message *message)
{
	ssize_t sent =
		host_send(socket, message, control_message_size(message), NULL, 0, MSG_DONTWAIT);

	/* One that has gone or does not read waits for nothing. */
	if (sent >= 0 || sent == -EAGAIN || sent == -EPIPE || sent == -ECONNRESET)
		return sent >= 0;
	log_error("the Sentry cannot answer the runtime: sendmsg: %s", strerrordesc_np((int)-sent));
	/* Or each side would wait for the other. */
	IGNORE(host_socket_shutdown(socket, SHUT_RDWR));
	return false;
}

bool reply_done(int socket, int result, enum control_blame blame)
{
	struct control_message message = control_done(result, blame);

	return reply_send(socket, &message);
}
