/*
 * The object graph of a snapshot. Each kind of object has a `struct object_type` beside its code,
 * and each object is one record: a sequence of numbers, byte strings and references, and never a
 * struct's bytes. docs/snapshot-format.md lists them; changing one takes a new version.
 *
 * A record has a *head* and a *body*. The head is what it takes to construct the object, so it may
 * refer only to objects that can be constructed first. The body may refer to anything: a cycle
 * goes there. Loading runs every `create` (heads, those referred to first), then every `fill`
 * (bodies, in the same order), then every `finish`, then every `put`. Nothing recurses.
 *
 * A snapshot is untrusted. Build an object through the constructors and checks that a guest's call
 * goes through, derive counts and back links instead of storing them, and refuse whatever would
 * break an invariant. A record may be referred to by nobody, or by several that each expect to own
 * it (load_owned() sees to that). Loading may stop anywhere, so `put` must cope with an object
 * that was only created, or half filled.
 *
 * Every op may yield. The container's tasks are at rest meanwhile, though timers may fire.
 * An op that fails may leave a message with error_set(); otherwise the type is named for it.
 */
#pragma once

#include "lib/error.h"
#include "lib/reader.h"

struct container;
struct loader;
struct saver;

struct object_type {
	const char *name; /* as stored: never changed */
	/* If not NULL, what it may stand in for. A base needs only a name, `get` and `put`. */
	const struct object_type *base;

	int (*save)(struct saver *s, void *object);
	/* Yields a reference, which may be to something that the restorer's config has made. */
	int (*create)(struct loader *l, void **ret);
	int (*fill)(struct loader *l, void *object);   /* optional */
	int (*finish)(struct loader *l, void *object); /* optional; has nothing left to read */

	/* Optional, and by default the base's. Saver and loader each hold a reference to the end.
	 */
	void (*get)(void *object);
	void (*put)(void *object);
};

/* Defines a type and makes it known to the loader: OBJECT_TYPE(pipe_object) = { "pipe", ... }; */
#define OBJECT_TYPE(variable)                                                                      \
	extern const struct object_type variable;                                                  \
	static const struct object_type *const PASTE(variable, _entry)                             \
		__attribute__((used, section("object_types"))) = &(variable);                      \
	const struct object_type variable

/* Defines type_hold() and type_release(), for `get` and `put`, from type_get() and type_put(). */
#define OBJECT_REFERENCES(type)                                                                    \
	static void type##_hold(void *object)                                                      \
	{                                                                                          \
		IGNORE(type##_get(object));                                                        \
	}                                                                                          \
	static void type##_release(void *object)                                                   \
	{                                                                                          \
		type##_put(object);                                                                \
	}

/*
 * Integer members, listed once for both directions; a list ends with { 0 }. Loading refuses a value
 * that the member's type cannot hold, or that is outside the given bounds or mask. A list is named
 * `..._fields`, and docs/snapshot-format.md has its members and their signs, which a test compares.
 */
struct field {
	uint16_t offset;
	uint8_t size;
	bool is_signed, bounded;
	int64_t least, most;
	uint64_t forbidden;
	char name[40];
};

#define FIELD_(type, member, ...)                                                                  \
	{                                                                                          \
		offsetof(type, member), sizeof(((type *)0)->member),                               \
			_Generic(((type *)0)->member + 0, int                                      \
				 : (__typeof__(((type *)0)->member))-1 < 1, long                   \
				 : true, long long                                                 \
				 : true, default                                                   \
				 : false),                                                         \
			__VA_ARGS__, .name = #member                                               \
	}
#define FIELD(type, member)                                                                        \
	FIELD_(type, member,                                                                       \
	       .forbidden = _Generic(((type *)0)->member, bool                                     \
				     : ~BIT(0), default : 0))
#define FIELD_IN(type, member, from, to) FIELD_(type, member, true, from, to)
#define FIELD_BITS(type, member, mask) FIELD_(type, member, .forbidden = ~(uint64_t)(mask))

/* Saving. A failure to write is remembered, and reported when the op has returned. */
void save_uint(struct saver *s, uint64_t value);
void save_int(struct saver *s, int64_t value);
void save_bytes(struct saver *s, const void *bytes, size_t len);
void save_string(struct saver *s, const char *text);
void save_fields(struct saver *s, const void *object, const struct field *fields);

/* The object, which may be NULL, is saved once, later. It is known by its address and its type. */
void save_ref(struct saver *s, const struct object_type *type, const void *object);

/* Has an object saved that no record refers to. */
void save_also(struct saver *s, const struct object_type *type, const void *object);

/* Ends the head. A record that never calls it has no body. */
void save_body(struct saver *s);

/* Returns the error for something that cannot be saved: save_refuse(s, "an io_uring"). */
PRINTF(2, 3) int save_refuse(struct saver *s, const char *format, ...);

/*
 * A new, empty file of the snapshot, for bulk data; holes in it cost nothing. Returns its number,
 * to be stored; `*fd` is for host_close(). A guest that maps a file can read all of it. Yields.
 */
MUST_USE int saver_new_file(struct saver *s, int *fd);

/* Writes all of it. A full disk is worded for the user. Yields. */
MUST_USE int saver_write(int fd, const void *bytes, size_t len, uint64_t offset);

/*
 * Loading. After a record has run out or a value was refused, each gives 0, "" or NULL, and the op
 * fails whatever it returns: so read several, then TRY(load_status(l)) before using any of them.
 */
uint64_t load_uint(struct loader *l, uint64_t most);
int64_t load_int(struct loader *l, int64_t least, int64_t most);
bool load_bool(struct loader *l);
size_t load_count(struct loader *l, size_t most); /* of items that follow, each a byte or more */
struct reader load_bytes(struct loader *l, size_t most); /* valid until loading ends */
void load_exactly(struct loader *l, void *dst, size_t len);
const char *load_string(struct loader *l, size_t longest); /* valid until loading ends */
void load_fields(struct loader *l, void *object, const struct field *fields);

/*
 * Each is borrowed from the loader, and of that type or of one based on it. Only load_optional()
 * accepts a NULL. load_owned() is load_optional(), but refuses one that it has given out before.
 */
void *load_ref(struct loader *l, const struct object_type *type);
void *load_optional(struct loader *l, const struct object_type *type);
void *load_owned(struct loader *l, const struct object_type *type);

MUST_USE int load_status(const struct loader *l);

/* load_status(), or else "the snapshot is corrupt: TYPE: WHAT" unless `holds`. */
MUST_USE int load_require(struct loader *l, bool holds, const char *what);

/* Reads a file's number. Gives a read-only descriptor that is open until loading ends, or -1. */
int load_file(struct loader *l, uint64_t *size);

/* The container that is being saved, or that the restorer's config has made. */
struct container *saver_container(const struct saver *s);
struct container *loader_container(const struct loader *l);

/*
 * What a module keeps for the length of one save or load, under the address of something of its
 * own: NULL until it is set. `release`, if not NULL, is called last of all.
 */
void *saver_note(const struct saver *s, const void *key);
void *loader_note(const struct loader *l, const void *key);
MUST_USE int saver_set_note(struct saver *s, const void *key, void *note, void (*release)(void *));
MUST_USE int loader_set_note(struct loader *l, const void *key, void *note,
			     void (*release)(void *));
