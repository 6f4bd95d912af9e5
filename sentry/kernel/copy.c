#include "sentry/kernel/copy.h"

#include "sentry/kernel/task.h"
#include "sentry/mm/mm.h"
#include "sentry/sync/heap.h"

/* Most strings are short, and the rest of their page is not worth fetching. */
#define STRING_FIRST_PIECE 256

static bool is_mapped(struct task *t, gptr start, size_t len, int prot)
{
	return mm_accessible(t->mm, start, len, prot) == len;
}

int copy_in(struct task *t, void *dst, gptr src, size_t len)
{
	if (!len)
		return 0;
	if (!is_mapped(t, src, len, PROT_READ))
		return -EFAULT;
	return context_read(t->context, dst, src, len) == len ? 0 : -EFAULT;
}

int copy_in_now(struct task *t, void *dst, gptr src, size_t len)
{
	return copy_from_mm(t->mm, dst, src, len, false) == len ? 0 : -EFAULT;
}

int copy_out(struct task *t, gptr dst, const void *src, size_t len)
{
	if (!len)
		return 0;
	if (!is_mapped(t, dst, len, PROT_WRITE))
		return -EFAULT;
	return context_write_later(t->context, dst, src, len) == len ? 0 : -EFAULT;
}

int copy_out_now(struct task *t, gptr dst, const void *src, size_t len)
{
	if (!len)
		return 0;
	if (!is_mapped(t, dst, len, PROT_WRITE))
		return -EFAULT;
	return context_write(t->context, dst, src, len) == len ? 0 : -EFAULT;
}

int copy_zeroes_out(struct task *t, gptr dst, size_t len)
{
	static const uint8_t zeroes[PAGE_SIZE];

	for (size_t done = 0; done < len; done += sizeof(zeroes))
		TRY(copy_out(t, gptr_add(dst, done), zeroes, MIN(len - done, sizeof(zeroes))));
	return 0;
}

int copy_block_in(struct task *t, gptr src, size_t len, void **ret)
{
	SCOPED(heap) void *block = heap_buffer(len);

	if (!block)
		return -ENOMEM;
	TRY(copy_in(t, block, src, len));
	*ret = MOVE(block);
	return 0;
}

static int expect_zeroes(struct task *t, gptr src, size_t len)
{
	static const uint8_t zeroes[512];
	uint8_t bytes[sizeof(zeroes)];

	for (size_t done = 0; done < len; done += sizeof(bytes)) {
		size_t piece = MIN(len - done, sizeof(bytes));

		TRY(copy_in(t, bytes, gptr_add(src, done), piece));
		if (memcmp(bytes, zeroes, piece) != 0)
			return -E2BIG;
	}
	return 0;
}

int copy_struct_in(struct task *t, void *dst, size_t size, gptr src, size_t guest_size)
{
	if (guest_size > size)
		TRY(expect_zeroes(t, gptr_add(src, size), guest_size - size));
	memset(dst, 0, size);
	return copy_in(t, dst, src, MIN(size, guest_size));
}

/* Copies some of the next `room` bytes of a string, and returns how many; 0 at a fault. */
static size_t fetch_piece(struct task *t, char *dst, size_t room, gptr src, size_t wanted)
{
	size_t len = mm_accessible(t->mm, src, room, PROT_READ);
	const char *prefetched = len ? context_peek(t->context, src, &len) : NULL;

	if (prefetched && len) {
		len = MIN(len, strnlen(prefetched, len) + 1);
		memcpy(dst, prefetched, len);
		return len;
	}
	len = mm_accessible(t->mm, src, MIN(room, wanted), PROT_READ);
	len = MIN(len, PAGE_SIZE - src.addr % PAGE_SIZE);
	return len ? context_read(t->context, dst, src, len) : 0;
}

ssize_t copy_string_in(struct task *t, char *dst, size_t capacity, gptr src)
{
	for (size_t done = 0; done < capacity;) {
		size_t len = fetch_piece(t, dst + done, capacity - done, gptr_add(src, done),
					 done ? PAGE_SIZE : STRING_FIRST_PIECE);
		const char *end = memchr(dst + done, 0, len);

		if (end)
			return end - dst;
		if (!len)
			return -EFAULT;
		done += len;
	}
	return -ENAMETOOLONG;
}

int timespec_in(struct task *t, gptr src, int64_t *ret)
{
	struct abi_timespec ts;

	TRY(COPY_IN(t, &ts, src));
	if (!timespec_valid(ts))
		return -EINVAL;
	*ret = timespec_to_ns(ts);
	return 0;
}

int timespec_out(struct task *t, gptr dst, int64_t ns)
{
	struct abi_timespec ts = timespec_from_ns(ns);

	return COPY_OUT(t, dst, &ts);
}

int timeval_in(struct task *t, gptr src, int64_t *ret)
{
	struct abi_timeval tv;

	TRY(COPY_IN(t, &tv, src));
	if (tv.sec < 0 || tv.usec < 0 || tv.usec >= NS_PER_SEC / NS_PER_US)
		return -EINVAL;
	*ret = timespec_to_ns((struct abi_timespec){ tv.sec, tv.usec * NS_PER_US });
	return 0;
}

int timeval_out(struct task *t, gptr dst, int64_t ns)
{
	struct abi_timeval tv = timeval_from_ns(ns);

	return COPY_OUT(t, dst, &tv);
}

size_t copy_from_mm(struct mm *mm, void *dst, gptr src, size_t len, bool forced)
{
	len = mm_accessible(mm, src, len, forced ? PROT_NONE : PROT_READ);
	return len ? (forced ? space_read_forced : space_read)(mm_space(mm), dst, src, len) : 0;
}

size_t copy_to_mm(struct mm *mm, gptr dst, const void *src, size_t len, bool forced)
{
	if (dst.addr >= GUEST_TOP)
		return 0;
	len = mm_accessible(mm, dst, len, forced ? PROT_NONE : PROT_WRITE);
	return len ? (forced ? space_write_forced : space_write)(mm_space(mm), dst, src, len) : 0;
}
