/*
 * Records are written in the order in which their objects are met, and a record's place is its
 * number. Behind them goes an order of creation, in which each follows those that its head names.
 */
#include "lib/list.h"
#include "lib/writer.h"
#include "sentry/host/fd.h"
#include "sentry/snapshot/graph.h"
#include "sentry/snapshot/notes.h"
#include "sentry/snapshot/wire.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"

#define FLUSH_SIZE KIB(256)
#define NO_BODY SIZE_MAX

struct buffer {
	uint8_t *bytes;
	size_t len, capacity;
};

enum progress {
	UNORDERED,
	ORDERING,
	ORDERED
};

struct need {
	struct need *next;
	struct node *node;
};

struct node {
	RB_ENTRY(node) by_object;
	STAILQ_ENTRY(node) in_order;
	const struct object_type *type;
	void *object;
	size_t number;
	struct need *needs; /* what its head refers to */
	enum progress progress;
	struct node *needed_by; /* while it is being ordered */
};

struct saver {
	struct container *container;
	struct file_source source;
	int state;
	size_t file_count;
	uint64_t written;
	struct buffer out, record;
	size_t head_len;
	struct node *current;
	RB_HEAD(node_tree, node) by_object;
	STAILQ_HEAD(, node) nodes;
	size_t node_count;
	const struct object_type *types[TYPES_MAX];
	size_t type_count;
	struct note *notes;
	int error;
};

static int compare_nodes(const struct node *a, const struct node *b)
{
	return COMPARE((uintptr_t)a->object, (uintptr_t)b->object)
		       ?: COMPARE((uintptr_t)a->type, (uintptr_t)b->type);
}

RB_DEFINE(node_tree, node, by_object, compare_nodes)

static void append(struct saver *s, struct buffer *b, const void *bytes, size_t len)
{
	if (s->error || !len)
		return;
	if (len > b->capacity - b->len) {
		size_t capacity = MAX(b->len + len, 2 * b->capacity + KIB(1));
		uint8_t *grown = b->bytes ? heap_resize(b->bytes, capacity) : heap_buffer(capacity);

		s->error = grown ? 0 : -ENOMEM;
		if (!grown)
			return;
		*b = (struct buffer){ grown, b->len, capacity };
	}
	memcpy(b->bytes + b->len, bytes, len);
	b->len += len;
}

static void append_number(struct saver *s, struct buffer *b, uint64_t value)
{
	uint8_t bytes[VARINT_MAX];
	size_t len = 0;

	for (; value >= VARINT_MORE; value >>= VARINT_BITS)
		bytes[len++] = (uint8_t)(value | VARINT_MORE);
	bytes[len++] = (uint8_t)value;
	append(s, b, bytes, len);
}

static void append_bytes(struct saver *s, struct buffer *b, const void *bytes, size_t len)
{
	append_number(s, b, len);
	append(s, b, bytes, len);
}

void save_uint(struct saver *s, uint64_t value)
{
	append_number(s, &s->record, value);
}

void save_int(struct saver *s, int64_t value)
{
	save_uint(s, zigzag(value));
}

void save_bytes(struct saver *s, const void *bytes, size_t len)
{
	append_bytes(s, &s->record, bytes, len);
}

void save_string(struct saver *s, const char *text)
{
	save_bytes(s, text, strlen(text) + 1);
}

void save_fields(struct saver *s, const void *object, const struct field *fields)
{
	for (const struct field *f = fields; f->size; f++) {
		unsigned spare = 64 - 8 * f->size;
		uint64_t value = 0;

		memcpy(&value, (const char *)object + f->offset, f->size);
		save_uint(s, f->is_signed ? zigzag((int64_t)(value << spare) >> spare) : value);
	}
}

static struct node *node_of(struct saver *s, const struct object_type *type, const void *object)
{
	struct node key = { .type = type, .object = (void *)object, .number = s->node_count };
	struct node *node = RB_FIND(node_tree, &s->by_object, &key);
	void (*get)(void *) = type->get ?: type->base ? type->base->get : NULL;

	if (node || !(node = heap_copy(&key, sizeof(key))))
		return node;
	if (get)
		get(node->object);
	RB_INSERT(node_tree, &s->by_object, node);
	STAILQ_INSERT_TAIL(&s->nodes, node, in_order);
	s->node_count++;
	return node;
}

void save_also(struct saver *s, const struct object_type *type, const void *object)
{
	if (object && !node_of(s, type, object))
		s->error = -ENOMEM;
}

static int note_need(struct node *node, struct node *needed)
{
	struct need *need = heap_copy(&(struct need){ node->needs, needed }, sizeof(*need));

	node->needs = need ?: node->needs;
	return need ? 0 : -ENOMEM;
}

void save_ref(struct saver *s, const struct object_type *type, const void *object)
{
	struct node *node = object ? node_of(s, type, object) : NULL;

	if (object && (!node || (s->head_len == NO_BODY && note_need(s->current, node) < 0)))
		s->error = -ENOMEM;
	save_uint(s, node ? node->number + 1 : 0);
}

void save_body(struct saver *s)
{
	s->head_len = MIN(s->head_len, s->record.len);
}

int save_refuse(struct saver *s, const char *format, ...)
{
	char text[ERROR_MESSAGE_MAX / 2];
	struct writer w = writer_of(text, sizeof(text));
	va_list args;

	va_start(args, format);
	writer_vprintf(&w, format, args);
	va_end(args);
	return error_set(-EOPNOTSUPP, "cannot save %s", writer_finish(&w));
}

int saver_new_file(struct saver *s, int *fd)
{
	*fd = TRY(s->source.create(s->source.argument));
	return (int)s->file_count++;
}

static ssize_t write_fully(int fd, const char *bytes, size_t len, uint64_t offset)
{
	for (size_t done = 0; done < len;)
		done += (size_t)TRY(
			host_write(fd, bytes + done, len - done, (off_t)(offset + done), 0)
				?: -EIO);
	return 0;
}

int saver_write(int fd, const void *bytes, size_t len, uint64_t offset)
{
	return (int)TRY_AS(UNLOCKED(write_fully(fd, bytes, len, offset)), "write the snapshot");
}

/* It does not yield, so that records which do not yield either are of one moment. */
static int flush(struct saver *s)
{
	TRY_AS(s->error ?: write_fully(s->state, (char *)s->out.bytes, s->out.len, s->written),
	       "write the snapshot");
	s->written += s->out.len;
	s->out.len = 0;
	return 0;
}

/* The first record of a type gives its name. */
static void append_type(struct saver *s, const struct object_type *type)
{
	size_t index = 0;

	while (index < s->type_count && s->types[index] != type)
		index++;
	append_number(s, &s->out, index + 1);
	if (index < s->type_count)
		return;
	BUG_ON(index == TYPES_MAX);
	s->types[s->type_count++] = type;
	append_bytes(s, &s->out, type->name, strlen(type->name) + 1);
}

static int save_record(struct saver *s, struct node *node)
{
	s->current = node;
	s->record.len = 0;
	s->head_len = NO_BODY;
	error_set(0, "%s", "");
	int error = node->type->save(s, node->object) ?: s->error;

	if (error < 0)
		return *error_message() ? error
					: error_system(error, "save a %s", node->type->name);
	save_body(s);
	append_type(s, node->type);
	append_bytes(s, &s->out, s->record.bytes, s->head_len);
	append_bytes(s, &s->out, s->record.bytes + s->head_len, s->record.len - s->head_len);
	return s->out.len < FLUSH_SIZE ? 0 : flush(s);
}

/* Depth first, with the way back kept in the nodes. */
static int append_order_from(struct saver *s, struct node *node)
{
	while (node && node->progress != ORDERED) {
		SCOPED(heap) struct need *need = node->needs;

		node->progress = need ? ORDERING : ORDERED;
		if (!need) {
			append_number(s, &s->out, node->number);
			node = node->needed_by;
			continue;
		}
		node->needs = need->next;
		if (need->node->progress == ORDERING)
			return save_refuse(s, "a %s that is made of itself", node->type->name);
		if (need->node->progress == UNORDERED) {
			need->node->needed_by = node;
			node = need->node;
		}
	}
	return 0;
}

int saver_run(struct saver *s)
{
	struct node *node;

	STAILQ_FOREACH(node, &s->nodes, in_order)
		TRY(save_record(s, node));
	append_number(s, &s->out, END_OF_RECORDS);
	STAILQ_FOREACH(node, &s->nodes, in_order)
		TRY(append_order_from(s, node));
	return flush(s);
}

int saver_create(struct container *c, struct file_source files, struct saver **ret)
{
	SCOPED(saver) struct saver *s = NEW(struct saver);

	TRY_AS(s ? 0 : -ENOMEM, "begin the snapshot");
	s->container = c;
	s->source = files;
	s->state = -1;
	STAILQ_INIT(&s->nodes);
	TRY(saver_new_file(s, &s->state));
	*ret = MOVE(s);
	return 0;
}

static void node_destroy(struct node *node)
{
	const struct object_type *type = node->type;
	const struct object_type *counted = type->get || !type->base ? type : type->base;

	while (node->needs) {
		SCOPED(heap) struct need *need = node->needs;

		node->needs = need->next;
	}
	if (counted->get)
		counted->put(node->object);
	heap_free(node);
}

void saver_destroy(struct saver *s)
{
	struct node *node, *next;

	STAILQ_FOREACH_SAFE(node, &s->nodes, in_order, next)
	node_destroy(node);
	notes_release(s->notes);
	host_fd_drop(&s->state);
	heap_free(s->out.bytes);
	heap_free(s->record.bytes);
	heap_free(s);
}

struct container *saver_container(const struct saver *s)
{
	return s->container;
}

void *saver_note(const struct saver *s, const void *key)
{
	return notes_find(s->notes, key);
}

int saver_set_note(struct saver *s, const void *key, void *note, void (*release)(void *))
{
	return notes_add(&s->notes, key, note, release);
}
