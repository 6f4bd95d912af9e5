#include "sentry/host/fd.h"
#include "sentry/snapshot/graph.h"
#include "sentry/snapshot/notes.h"
#include "sentry/snapshot/wire.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"

/* The linker's names for the ends of what OBJECT_TYPE has gathered. */
extern const struct object_type *const known_types[] __asm__("__start_object_types");
extern const struct object_type *const known_types_end[] __asm__("__stop_object_types");

struct record {
	const struct object_type *type;
	struct reader head, body;
	void *object;
	bool created, owned;
};

struct loader {
	struct container *container;
	const int *files;
	size_t file_count;
	void *state;
	struct record *records, **order;
	size_t count, created;
	struct note *notes;

	const char *subject; /* what is being read, for errors */
	struct reader in;
	int error;
};

static int corrupt(struct loader *l, const char *what)
{
	if (!l->error)
		l->error = error_set(-EBADMSG, "the snapshot is corrupt: %s: %s", l->subject, what);
	return l->error;
}

int load_status(const struct loader *l)
{
	return l->error;
}

int load_require(struct loader *l, bool holds, const char *what)
{
	return holds ? l->error : corrupt(l, what);
}

static uint64_t read_number(struct loader *l)
{
	uint64_t value = 0;
	uint8_t byte;

	for (unsigned shift = 0; shift < 64 && READ(&l->in, &byte) == 0; shift += VARINT_BITS) {
		value |= (uint64_t)(byte % VARINT_MORE) << shift;
		if (byte < VARINT_MORE)
			return value;
	}
	corrupt(l, "it ends too soon");
	return 0;
}

uint64_t load_uint(struct loader *l, uint64_t most)
{
	uint64_t value = read_number(l);

	return load_require(l, value <= most, "a number is out of range") ? 0 : value;
}

int64_t load_int(struct loader *l, int64_t least, int64_t most)
{
	int64_t value = unzigzag(read_number(l));

	return load_require(l, value >= least && value <= most, "a number is out of range") ? 0
											    : value;
}

bool load_bool(struct loader *l)
{
	return load_uint(l, true);
}

size_t load_count(struct loader *l, size_t most)
{
	size_t count = load_uint(l, most);

	return load_require(l, count <= l->in.left, "it ends too soon") ? 0 : count;
}

struct reader load_bytes(struct loader *l, size_t most)
{
	struct reader bytes = reader_of("", 0);
	size_t len = load_count(l, most);

	if (len)
		BUG_ON(reader_take(&l->in, len, &bytes) < 0);
	return bytes;
}

void load_exactly(struct loader *l, void *dst, size_t len)
{
	struct reader bytes = load_bytes(l, len);

	if (load_require(l, reader_copy(&bytes, dst, len) == 0, "a field is too short") < 0)
		memset(dst, 0, len);
}

const char *load_string(struct loader *l, size_t longest)
{
	struct reader text = load_bytes(l, MIN(longest, SIZE_MAX - 1) + 1);
	bool whole = text.left && memchr(text.at, 0, text.left) == text.at + text.left - 1;

	return load_require(l, whole, "a string is malformed") ? "" : (const char *)text.at;
}

static uint64_t load_field(struct loader *l, const struct field *f)
{
	uint64_t most = UINT64_MAX >> (64 - 8 * f->size + f->is_signed);
	uint64_t value = f->is_signed ? (uint64_t)load_int(l, -(int64_t)most - 1, (int64_t)most)
				      : load_uint(l, most);
	bool within = !f->bounded || ((int64_t)value >= f->least && (int64_t)value <= f->most);

	if (!l->error && (!within || (value & f->forbidden)))
		l->error = error_set(-EBADMSG, "the snapshot is corrupt: %s: %s is out of range",
				     l->subject, f->name);
	return value;
}

void load_fields(struct loader *l, void *object, const struct field *fields)
{
	for (const struct field *f = fields; f->size; f++) {
		uint64_t value = load_field(l, f);

		if (!l->error)
			memcpy((char *)object + f->offset, &value, f->size);
	}
}

static bool is_a(const struct record *r, const struct object_type *type)
{
	for (const struct object_type *own = r->type; own; own = own->base)
		if (own == type)
			return true;
	return false;
}

static struct record *load_record(struct loader *l, const struct object_type *type)
{
	uint64_t number = load_uint(l, l->count);
	struct record *r = number ? &l->records[number - 1] : NULL;

	return r && load_require(l, r->created && is_a(r, type), "a reference is wrong") ? NULL : r;
}

void *load_optional(struct loader *l, const struct object_type *type)
{
	const struct record *r = load_record(l, type);

	return r ? r->object : NULL;
}

void *load_ref(struct loader *l, const struct object_type *type)
{
	void *object = load_optional(l, type);

	return load_require(l, object, "a reference is missing") ? NULL : object;
}

void *load_owned(struct loader *l, const struct object_type *type)
{
	struct record *r = load_record(l, type);

	if (!r || load_require(l, !r->owned, "an object has two owners") < 0)
		return NULL;
	r->owned = true;
	return r->object;
}

int load_file(struct loader *l, uint64_t *size)
{
	size_t number = load_uint(l, l->file_count - 1);
	struct stat st;

	*size = 0;
	if (load_require(l, number && host_stat(l->files[number], &st) == 0, "a file is missing"))
		return -1;
	*size = (uint64_t)st.st_size;
	return l->files[number];
}

static const struct object_type *load_type_name(struct loader *l)
{
	const char *name = load_string(l, TYPE_NAME_MAX);

	for (const struct object_type *const *type = known_types; type != known_types_end; type++)
		if ((*type)->create && !strcmp((*type)->name, name))
			return *type;
	corrupt(l, "a type is unknown");
	return NULL;
}

/* Counts the records, and describes them too if there is room. */
static int scan_records(struct loader *l, struct reader state)
{
	const struct object_type *types[TYPES_MAX];
	size_t type_count = 0, count = 0;

	l->in = state;
	for (size_t number; (number = load_uint(l, MIN(type_count + 1, (size_t)TYPES_MAX)));) {
		if (number > type_count)
			types[type_count++] = load_type_name(l);
		struct record r = { types[number - 1] };

		r.head = load_bytes(l, SIZE_MAX);
		r.body = load_bytes(l, SIZE_MAX);
		if (l->records)
			l->records[count] = r;
		count++;
	}
	l->count = count;
	return l->error;
}

static int read_order(struct loader *l)
{
	for (size_t i = 0; i < l->count; i++)
		l->order[i] = &l->records[load_uint(l, l->count - 1)];
	return load_require(l, !l->in.left, "it has bytes to spare");
}

static int read_state(struct loader *l, struct reader *ret)
{
	struct stat st;
	size_t done = 0;

	TRY(host_stat(l->files[0], &st));
	l->state = heap_buffer((size_t)st.st_size);
	if (!l->state)
		return -ENOMEM;
	while (done < (size_t)st.st_size)
		done += (size_t)TRY(UNLOCKED(host_read(l->files[0], (char *)l->state + done,
						       (size_t)st.st_size - done, (off_t)done, 0))
					    ?: -EIO);
	*ret = reader_of(l->state, done);
	return 0;
}

int loader_create(struct container *c, const int *files, size_t count, struct loader **ret)
{
	SCOPED(loader) struct loader *l = NEW(struct loader);
	struct reader state;

	TRY_AS(!l ? -ENOMEM : count ? 0 : -ENOENT, "read the snapshot");
	*l = (struct loader){ c, files, count, .subject = "the list of objects" };
	TRY_AS(read_state(l, &state), "read the snapshot");
	TRY(scan_records(l, state));
	l->records = heap_array(l->count, sizeof(*l->records));
	l->order = heap_array(l->count, sizeof(struct record *));
	TRY_AS(l->records && l->order ? 0 : -ENOMEM, "read the snapshot");
	TRY(scan_records(l, state));
	TRY(read_order(l));
	*ret = MOVE(l);
	return 0;
}

static void begin_op(struct loader *l, const struct record *r, struct reader bytes)
{
	l->subject = r->type->name;
	l->in = bytes;
	error_set(0, "%s", "");
}

static int end_op(struct loader *l, int result)
{
	TRY(l->error);
	if (result < 0)
		return *error_message() ? result : error_system(result, "restore a %s", l->subject);
	return load_require(l, !l->in.left, "it has bytes to spare");
}

static int create(struct loader *l, struct record *r)
{
	begin_op(l, r, r->head);
	TRY(load_require(l, !r->created, "it is listed twice"));
	int result = r->type->create(l, &r->object);

	r->created = result >= 0;
	l->created += r->created;
	return end_op(l, result);
}

static int run_op(struct loader *l, const struct record *r, struct reader bytes,
		  int (*op)(struct loader *l, void *object))
{
	begin_op(l, r, bytes);
	return end_op(l, op ? op(l, r->object) : 0);
}

int loader_run(struct loader *l)
{
	for (size_t i = 0; i < l->count; i++)
		TRY(create(l, l->order[i]));
	for (size_t i = 0; i < l->count; i++)
		TRY(run_op(l, l->order[i], l->order[i]->body, l->order[i]->type->fill));
	for (size_t i = 0; i < l->count; i++)
		TRY(run_op(l, l->order[i], reader_of("", 0), l->order[i]->type->finish));
	return 0;
}

void *loader_next(const struct loader *l, const struct object_type *type, size_t *cursor)
{
	while (*cursor < l->created) {
		const struct record *r = l->order[(*cursor)++];

		if (is_a(r, type))
			return r->object;
	}
	return NULL;
}

void loader_destroy(struct loader *l)
{
	while (l->created) {
		const struct record *r = l->order[--l->created];
		void (*put)(void *) = r->type->put ?: r->type->base ? r->type->base->put : NULL;

		if (put && r->object)
			put(r->object);
	}
	notes_release(l->notes);
	heap_free(l->order);
	heap_free(l->records);
	heap_free(l->state);
	heap_free(l);
}

struct container *loader_container(const struct loader *l)
{
	return l->container;
}

void *loader_note(const struct loader *l, const void *key)
{
	return notes_find(l->notes, key);
}

int loader_set_note(struct loader *l, const void *key, void *note, void (*release)(void *))
{
	return notes_add(&l->notes, key, note, release);
}
