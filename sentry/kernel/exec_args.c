/* The arguments and the environment, on their way from the old program to the new. */
#include "sentry/kernel/copy.h"
#include "sentry/kernel/exec_private.h"
#include "sentry/sync/heap.h"

#define STRING_MAX KIB(128)
#define ROOM_MIN KIB(128)
#define ROOM_MAX MIB(6)

/* Strings and their pointers lie close together, so a few reads of some pages find them all. */
struct page_cache {
	struct task *task;
	size_t filled;
	struct grange held[8];
	char bytes[8][2 * PAGE_SIZE];
};

void exec_args_init(struct exec_args *args, uint64_t stack_limit)
{
	*args = (struct exec_args){ .room = MAX(MIN(stack_limit / 4, ROOM_MAX), ROOM_MIN) };
}

void exec_args_drop(struct exec_args *args)
{
	heap_free(args->argv.bytes);
	heap_free(args->envp.bytes);
}

static int take_room(struct exec_args *args, size_t len)
{
	if (len > args->room)
		return -E2BIG;
	args->room -= len;
	return 0;
}

static int insert(struct exec_args *args, struct strings *s, size_t at, const void *text,
		  size_t len)
{
	TRY(take_room(args, len));
	if (s->len + len > s->capacity) {
		size_t capacity = MAX(2 * (s->len + len), KIB(2));
		char *bytes = s->bytes ? heap_resize(s->bytes, capacity) : heap_buffer(capacity);

		if (!bytes)
			return -ENOMEM;
		s->bytes = bytes;
		s->capacity = capacity;
	}
	memmove(s->bytes + at + len, s->bytes + at, s->len - at);
	memcpy(s->bytes + at, text, len);
	s->len += len;
	return 0;
}

static int count_string(struct exec_args *args, struct strings *s)
{
	s->count++;
	return take_room(args, sizeof(gptr));
}

/* The guest's bytes from `address` on; at least one. */
static int cached_bytes(struct page_cache *cache, uint64_t address, struct reader *ret)
{
	size_t line = 0, lines = ARRAY_SIZE(cache->held);
	const struct grange *held = cache->held;

	while (line < lines && (address < held[line].start || address >= held[line].end))
		line++;
	if (line == lines) {
		gptr start = GPTR(ALIGN_DOWN(address, PAGE_SIZE));
		size_t len =
			mm_accessible(cache->task->mm, start, sizeof(*cache->bytes), PROT_READ);

		line = cache->filled++ % lines;
		len = len ? context_read(cache->task->context, cache->bytes[line], start, len) : 0;
		cache->held[line] = (struct grange){ start.addr, start.addr + len };
	}
	if (address >= held[line].end)
		return -EFAULT;
	*ret = reader_of(cache->bytes[line] + (address - held[line].start),
			 held[line].end - address);
	return 0;
}

static int cached_pointer(struct page_cache *cache, gptr at, gptr *ret)
{
	struct reader bytes;

	TRY(cached_bytes(cache, at.addr, &bytes));
	return READ(&bytes, ret) == 0 ? 0 : COPY_IN(cache->task, ret, at);
}

static int append_guest_string(struct exec_args *args, struct strings *s, struct page_cache *cache,
			       gptr text)
{
	for (size_t done = 0; done < STRING_MAX;) {
		struct reader bytes;

		TRY(cached_bytes(cache, text.addr + done, &bytes));

		size_t limit = MIN(bytes.left, STRING_MAX - done);
		size_t len = strnlen((const char *)bytes.at, limit);

		TRY(insert(args, s, s->len, bytes.at, MIN(len + 1, limit)));
		if (len < limit)
			return count_string(args, s);
		done += len;
	}
	return -E2BIG;
}

static int append_guest_list(struct exec_args *args, struct strings *s, struct page_cache *cache,
			     gptr list)
{
	for (gptr text; list.addr; list = gptr_add(list, sizeof(text))) {
		TRY(cached_pointer(cache, list, &text));
		if (!text.addr)
			break;
		TRY(append_guest_string(args, s, cache, text));
	}
	return 0;
}

int exec_args_from_guest(struct exec_args *args, struct task *t, gptr argv, gptr envp)
{
	SCOPED(heap) struct page_cache *cache = heap_buffer(sizeof(*cache));

	if (!cache)
		return -ENOMEM;
	memset(cache, 0, offsetof(struct page_cache, bytes));
	cache->task = t;
	TRY(append_guest_list(args, &args->argv, cache, argv));
	return append_guest_list(args, &args->envp, cache, envp);
}

static int insert_string(struct exec_args *args, struct strings *s, size_t at, const char *text)
{
	size_t len = strlen(text) + 1;

	if (len > STRING_MAX)
		return -E2BIG;
	TRY(insert(args, s, at, text, len));
	return count_string(args, s);
}

int exec_args_from_kernel(struct exec_args *args, char *const *argv, char *const *envp)
{
	for (; argv && *argv; argv++)
		TRY(insert_string(args, &args->argv, args->argv.len, *argv));
	for (; envp && *envp; envp++)
		TRY(insert_string(args, &args->envp, args->envp.len, *envp));
	return 0;
}

int exec_args_prepend(struct exec_args *args, const char *text)
{
	return insert_string(args, &args->argv, 0, text);
}

void exec_args_shift(struct exec_args *args)
{
	struct strings *s = &args->argv;
	size_t len = strlen(s->bytes) + 1;

	s->len -= len;
	s->count--;
	memmove(s->bytes, s->bytes + len, s->len);
	args->room += len + sizeof(gptr);
}
