#include <sys/socket.h>

#include "lib/fd.h"
#include "lib/log.h"
#include "lib/quote.h"
#include "runtime/container/channel.h"
#include "runtime/container/pausing.h"
#include "runtime/transfer/transfer.h"

enum {
	LONGEST_ESCAPE = 4
};

int link_open(struct arena *a, const char *root, const char *id,
	      const struct transfer_record *request, struct transfer_link **ret)
{
	SCOPED(found) struct found found = { 0 };
	int ends[2];

	if (request->text && strlen(request->text) >= PATH_MAX)
		return error_system(-ENAMETOOLONG, "the path in the container");
	TRY(record_find(a, root, id, &found));
	SCOPED(fd) int control = TRY(record_connect(&found.dir));

	TRY(channel_pair(ends));
	SCOPED(fd) int theirs = ends[1];

	*ret = arena_array(a, 1, sizeof(**ret));
	(*ret)->socket = ends[0];
	TRY(channel_hand_over(control, CONTROL_TRANSFER, ends[0], theirs));
	TRY(pausable_await_sentry(&(struct pausable){ &found.dir, &found.record }, control));
	return link_send(*ret, request);
}

static int failure(int error)
{
	if (error == EAGAIN)
		return error_set(-ETIMEDOUT, "the sandbox does not answer");
	if (error == EPIPE)
		return error_set(-EPIPE, "container not running");
	return error_system(-error, "talk to the sandbox");
}

int link_send(struct transfer_link *link, const struct transfer_record *record)
{
	struct writer w = writer_of(link->bytes, sizeof(link->bytes));

	transfer_encode(&w, record);
	if (TEMP_FAILURE_RETRY(send(link->socket, w.bytes, writer_length(&w), MSG_NOSIGNAL)) >= 0)
		return 0;
	if (errno != EPIPE && errno != ECONNRESET)
		return failure(errno);
	return link_await_end(link) ?: failure(EPIPE);
}

int link_receive(struct transfer_link *link, struct transfer_record *ret)
{
	ssize_t len;

	/* A reset comes ahead of the Sentry's last words. */
	do
		len = read(link->socket, link->bytes, sizeof(link->bytes));
	while (len < 0 && (errno == EINTR || errno == ECONNRESET));
	if (len <= 0)
		return failure(len ? errno : EPIPE);
	TRY_AS(transfer_decode(reader_of(link->bytes, len), ret), "read the sandbox's reply");
	if (ret->head.kind == TRANSFER_END && ret->head.number)
		return error_set((int)ret->head.number, "%s", ret->text);
	return 0;
}

int link_await_end(struct transfer_link *link)
{
	struct transfer_record end;

	TRY(link_receive(link, &end));
	return end.head.kind == TRANSFER_END ? 0 : failure(EBADMSG);
}

const char *name_shown(struct arena *a, const char *name)
{
	size_t room = strlen(name) * LONGEST_ESCAPE + 1;
	struct writer w = writer_of(arena_array(a, room, 1), room);

	for (size_t len; *name; name += len ?: 1) {
		len = quote_plain_length(name);
		if (len > 1)
			writer_bytes(&w, name, len);
		else
			writer_escaped(&w, name, 1);
	}
	return writer_finish(&w);
}

int skip_special(const char *name, size_t depth)
{
	if (!depth)
		return error_set(-EINVAL, "only stored files, directories and links can be copied");
	log_warning("%s is left out: it is no stored file, directory or link", name);
	return 0;
}
