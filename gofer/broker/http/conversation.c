#include "gofer/broker/http/conversation.h"

#include "gofer/broker/http/rewrite.h"
#include "lib/error.h"
#include "lib/writer.h"

enum {
	STATUS_SWITCHING = 101,
	STATUS_OK = 200,
	STATUS_NO_CONTENT = 204,
	STATUS_PARTIAL = 206,
	STATUS_REDIRECTION = 300,
	STATUS_NOT_MODIFIED = 304,
};

/* Each step takes something off `in` and returns 0, or returns -EAGAIN, or fails. */
typedef int flow_step(struct conversation *c, struct flow *f, struct reader *in);

static void prepare_refusal(struct conversation *c, const char *status)
{
	char text[ERROR_MESSAGE_MAX + 256];
	struct writer w = writer_of(text, sizeof(text));

	writer_printf(&w,
		      "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
		      "Connection: close\r\n\r\nredoubt: %s\n",
		      status, strlen("redoubt: \n") + strlen(error_message()), error_message());
	buffer_drop(&c->refusal);
	buffer_add_text(&c->refusal, writer_finish(&w));
}

static int pass_opaque(struct flow *f, struct reader *in)
{
	if (!in->left)
		return -EAGAIN;
	buffer_add(&f->out, text_take(in, in->left));
	return 0;
}

static void release_data(struct flow *f, size_t len)
{
	http_body_open_data(&f->body, len, &f->out);
	mask_release(&f->mask, len, &f->out);
	http_body_close_data(&f->body, len, &f->out);
}

static int pass_body(struct flow *f, struct reader *in)
{
	struct reader piece;

	if (TRY(http_body_next(&f->body, in, &piece)) == HTTP_DATA) {
		buffer_add(&f->mask.held, piece);
		release_data(f, mask_ready(&f->mask));
		return 0;
	}
	release_data(f, buffer_length(&f->mask.held));
	http_body_end(&f->body, &f->out);
	mask_whole(f->mask.patterns, piece, &f->out);
	f->place = FLOW_AT_HEAD;
	return 0;
}

static int read_request(struct flow *f, struct reader *in, struct http_request *ret)
{
	struct reader lines;

	do
		TRY(http_take_lines(in, &f->scanned, &lines));
	while (text_is(lines, "\r\n"));
	TRY(http_parse_request(lines, &ret->head));
	f->body = (struct http_body){ 0 };
	TRY(http_framing_of(&ret->head, &f->body.framing));
	return http_authority_of(&ret->head, &ret->authority, &ret->proxied);
}

static enum exchange exchange_of(const struct http_head *head)
{
	if (text_like(head->method, "CONNECT"))
		return EXCHANGE_CONNECT;
	if (http_asks_for_websocket(head))
		return EXCHANGE_WEBSOCKET;
	return text_is(head->method, "HEAD") ? EXCHANGE_HEAD : EXCHANGE_ORDINARY;
}

static bool may_switch(enum exchange e)
{
	return e == EXCHANGE_WEBSOCKET || e == EXCHANGE_CONNECT;
}

static int start_request(struct conversation *c, struct flow *f, struct reader *in)
{
	SCOPED(buffer) struct buffer head = { 0 };
	struct http_request request;

	TRY(read_request(f, in, &request));
	enum exchange e = exchange_of(&request.head);

	if (may_switch(e) && (f->body.framing.kind != HTTP_BY_LENGTH || f->body.framing.length))
		return error_set(-EBADMSG, "it has a body and asks to switch protocols");
	TRY(c->ops->review(c, &request, &head, &c->from[SIDE_SERVER].mask.patterns));
	buffer_add(&f->out, buffer_view(&head));
	c->queue[c->queued++] = e;
	f->place = may_switch(e) ? FLOW_AWAITS_SWITCH : FLOW_IN_BODY;
	return 0;
}

static bool requests_wait(const struct conversation *c)
{
	const struct flow *f = &c->from[SIDE_GUEST];

	return f->place == FLOW_AWAITS_SWITCH ||
	       (f->place == FLOW_AT_HEAD && c->queued == ARRAY_SIZE(c->queue));
}

static int step_request(struct conversation *c, struct flow *f, struct reader *in)
{
	if (requests_wait(c))
		return -EAGAIN;
	if (f->place == FLOW_AT_HEAD)
		return start_request(c, f, in);
	return f->place == FLOW_IN_BODY ? pass_body(f, in) : pass_opaque(f, in);
}

static int check_maskable(const struct http_head *head)
{
	struct reader coding = text_of("identity");

	if (http_find(head, "content-encoding", &coding) > 1 ||
	    (coding.left && !text_like(coding, "identity")))
		return error_set(-EBADMSG, "it is compressed, so no secret could be masked in it");
	if (head->status == STATUS_PARTIAL)
		return error_set(-EBADMSG, "it is a range, so no secret could be masked in it");
	return 0;
}

static int expect_body(struct flow *f, const struct http_head *head, enum exchange e)
{
	f->body = (struct http_body){ 0 };
	TRY(http_framing_of(head, &f->body.framing));
	if (e == EXCHANGE_HEAD || head->status == STATUS_NO_CONTENT ||
	    head->status == STATUS_NOT_MODIFIED)
		f->body.framing = (struct http_framing){ HTTP_BY_LENGTH, 0 };
	else if (f->mask.patterns)
		TRY(check_maskable(head));
	f->place = FLOW_IN_BODY;
	return 0;
}

/* Whether this reply ends HTTP on the connection. */
static int switches(const struct http_head *head, enum exchange e)
{
	if (head->status != STATUS_SWITCHING)
		return e == EXCHANGE_CONNECT && head->status < STATUS_REDIRECTION;
	if (e != EXCHANGE_WEBSOCKET || !http_lists(head, "upgrade", "websocket"))
		return error_set(-EBADMSG, "it switches to a protocol that was not asked for");
	return true;
}

static int answer_oldest(struct conversation *c, struct flow *f, const struct http_head *head)
{
	const enum exchange e = c->queue[0];
	bool switched = TRY(switches(head, e));

	if (switched)
		f->place = f->mask.patterns ? FLOW_FRAMES : FLOW_OPAQUE;
	else
		TRY(expect_body(f, head, e));
	if (may_switch(e))
		c->from[SIDE_GUEST].place = switched ? FLOW_OPAQUE : FLOW_AT_HEAD;
	memmove(c->queue, c->queue + 1, --c->queued * sizeof(e));
	return 0;
}

static int start_reply(struct conversation *c, struct flow *f, struct reader *in)
{
	struct http_head head;
	struct reader lines;

	/* Some servers announce that an idle connection has timed out. */
	if (!c->queued)
		return in->left ? -ECONNRESET : -EAGAIN;
	TRY(http_take_lines(in, &f->scanned, &lines));
	TRY(http_parse_reply(lines, &head));
	if (head.status >= STATUS_OK || head.status == STATUS_SWITCHING)
		TRY(answer_oldest(c, f, &head));
	buffer_add(&f->out, text_take(&lines, strlen("HTTP/1.1 200")));
	mask_whole(f->mask.patterns, lines, &f->out);
	return 0;
}

static int step_reply(struct conversation *c, struct flow *f, struct reader *in)
{
	if (f->place == FLOW_AT_HEAD)
		return start_reply(c, f, in);
	if (f->place == FLOW_FRAMES)
		return websocket_step(&c->websocket, in, &f->mask, &f->out);
	return f->place == FLOW_IN_BODY ? pass_body(f, in) : pass_opaque(f, in);
}

/* Returns -EAGAIN, or why the flow cannot go on. */
static int run_flow(struct conversation *c, struct flow *f, flow_step *step)
{
	struct reader in = buffer_view(&f->in);
	int result;

	do
		result = step(c, f, &in);
	while (result == 0);
	buffer_consume(&f->in, buffer_length(&f->in) - in.left);
	return result;
}

static void advance_requests(struct conversation *c)
{
	struct flow *f = &c->from[SIDE_GUEST];
	int result = run_flow(c, f, step_request);

	if (result == -EAGAIN) {
		f->out_ended = f->in_ended && !(requests_wait(c) && buffer_length(&f->in));
		f->cut = f->out_ended && f->place == FLOW_IN_BODY;
		return;
	}
	if (result == -EBADMSG)
		c->ops->malformed(c, SIDE_GUEST);
	f->out_ended = f->cut = f->place == FLOW_IN_BODY;
	/* The server has this request's head. If it has begun to answer, that is the answer. */
	if (f->cut && !c->queued)
		return;
	c->queued -= f->cut;
	prepare_refusal(c, result == -EBADMSG  ? "400 Bad Request"
			   : result == -EACCES ? "403 Forbidden"
					       : "502 Bad Gateway");
}

static void end_replies(struct flow *f)
{
	bool whole = f->place == FLOW_IN_BODY && f->body.framing.kind == HTTP_UNTIL_CLOSE;

	if (whole)
		release_data(f, buffer_length(&f->mask.held));
	f->cut = f->place == FLOW_IN_BODY && !whole;
	f->out_ended = true;
}

static void advance_replies(struct conversation *c)
{
	struct flow *f = &c->from[SIDE_SERVER];
	int result = run_flow(c, f, step_reply);
	bool between = f->place == FLOW_AT_HEAD;

	if (result == -EBADMSG) {
		c->ops->malformed(c, SIDE_SERVER);
		prepare_refusal(c, "502 Bad Gateway");
		c->queued = 0;
	}
	bool refuses = between && !c->queued && buffer_length(&c->refusal);

	if (refuses)
		buffer_add(&f->out, buffer_view(&c->refusal));
	if (refuses || result != -EAGAIN || f->in_ended)
		end_replies(f);
}

static void advance_open_flows(struct conversation *c)
{
	if (!c->from[SIDE_GUEST].out_ended && !buffer_length(&c->refusal))
		advance_requests(c);
	if (!c->from[SIDE_SERVER].out_ended)
		advance_replies(c);
}

static bool lacks_memory(const struct flow *f)
{
	return f->in.failed || f->out.failed;
}

void conversation_advance(struct conversation *c)
{
	struct flow *requests = &c->from[SIDE_GUEST], *replies = &c->from[SIDE_SERVER];

	/* A reply may let requests go on that were waiting for it. */
	advance_open_flows(c);
	advance_open_flows(c);
	if (lacks_memory(requests) || lacks_memory(replies) || c->refusal.failed) {
		buffer_drop(&replies->out);
		replies->out_ended = replies->cut = true;
	}
	requests->out_ended |= replies->out_ended;
}

void conversation_drop(struct conversation *c)
{
	for (struct flow *f = c->from; f < c->from + SIDE_COUNT; f++) {
		buffer_drop(&f->in);
		buffer_drop(&f->out);
		buffer_drop(&f->mask.held);
	}
	buffer_drop(&c->refusal);
}
