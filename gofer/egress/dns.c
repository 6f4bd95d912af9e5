#include "gofer/egress/dns.h"

#include "gofer/egress/wire.h"

enum {
	HEADER_SIZE = 12,
	RECORD_HEAD_SIZE = 12,
	LABEL_MAX = 63,
	CLASS_INTERNET = 1,
	NAME_OF_QUESTION = 0xc000 | HEADER_SIZE,

	FLAG_RESPONSE = 0x8000,
	FLAG_OPCODE = 0x7800,
	FLAG_RECURSE = 0x0100,
	FLAG_CAN_RECURSE = 0x0080,
};

/* A label may hold any byte. A dot or a NUL in one must not pass for the end of it. */
static void write_label(struct writer *w, struct reader label)
{
	if (w->wanted)
		writer_text(w, ".");
	for (size_t i = 0; i < label.left; i++)
		writer_bytes(w, label.at[i] && label.at[i] != '.' ? &label.at[i] : (void *)"?", 1);
}

static int parse_name(struct reader *r, struct dns_query *query)
{
	struct writer w = writer_of(query->name, sizeof(query->name) - 1);
	struct reader label;

	for (TRY(wire_field(r, 1, &label)); label.left; TRY(wire_field(r, 1, &label))) {
		write_label(&w, label);
		if (label.left > LABEL_MAX || writer_overflowed(&w))
			return -EBADMSG;
	}
	query->is_host = egress_name_clean(query->name, w.wanted, query->name) == 0;
	return 0;
}

int dns_parse_query(struct reader message, struct dns_query *ret)
{
	struct dns_query query = { 0 };
	struct reader header;

	TRY(reader_take(&message, HEADER_SIZE, &header));
	query.id = (uint16_t)TRY(wire_number(&header, 2));

	int flags = TRY(wire_number(&header, 2));
	struct reader question = message;

	if ((flags & (FLAG_RESPONSE | FLAG_OPCODE)) || wire_number(&header, 2) != 1)
		return -EBADMSG;
	query.recursive = flags & FLAG_RECURSE;
	TRY(parse_name(&message, &query));
	query.type = (uint16_t)TRY(wire_number(&message, 2));
	query.is_host &= TRY(wire_number(&message, 2)) == CLASS_INTERNET;
	query.question_len = question.left - message.left;
	TRY(reader_copy(&question, query.question, query.question_len));
	*ret = query;
	return 0;
}

static void write_numbers(struct writer *w, const size_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		WRITE(w, &(uint16_t){ htons((uint16_t)numbers[i]) });
}

size_t dns_write_answer(const struct dns_query *query, const struct dns_answer *answer,
			uint8_t ret[DNS_ANSWER_MAX])
{
	struct writer w = writer_of(ret, DNS_ANSWER_MAX);
	size_t size = query->type == DNS_A ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	size_t room = DNS_ANSWER_MAX - HEADER_SIZE - query->question_len;
	size_t count = MIN(answer->count, room / (RECORD_HEAD_SIZE + size));
	size_t flags = FLAG_RESPONSE | FLAG_CAN_RECURSE | (query->recursive ? FLAG_RECURSE : 0);
	const size_t header[] = { query->id, flags | answer->code, 1, count, 0, 0 };
	const size_t record[] = { NAME_OF_QUESTION,  query->type, CLASS_INTERNET,
				  answer->ttl >> 16, answer->ttl, size };

	write_numbers(&w, header, ARRAY_SIZE(header));
	writer_bytes(&w, query->question, query->question_len);
	for (size_t i = 0; i < count; i++) {
		write_numbers(&w, record, ARRAY_SIZE(record));
		writer_bytes(&w, answer->addresses[i].s6_addr + sizeof(struct in6_addr) - size,
			     size);
	}
	return writer_length(&w);
}
