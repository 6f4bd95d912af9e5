#include "sentry/fs/byteq.h"

#include "sentry/sync/heap.h"
#include "test/unit/harness.h"

static uint8_t pattern[5 * BYTEQ_CHUNK], got[sizeof(pattern)];
static struct budget budget;

static void set_up(size_t limit)
{
	budget.limit = limit;
	heap_charge_to(&budget);
	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = (uint8_t)(i % 251);
}

TEST(keeps_order_across_chunks)
{
	struct byteq q = { 0 };

	set_up(MIB(1));
	ck_assert_int_eq(byteq_append(&q, pattern, 100), 0);
	ck_assert_int_eq(byteq_append(&q, pattern + 100, sizeof(pattern) - 100), 0);
	ck_assert_uint_eq(q.chunks, 5);
	ck_assert_uint_eq(byteq_peek(&q, BYTEQ_CHUNK + 7, got, BYTEQ_CHUNK), BYTEQ_CHUNK);
	ck_assert_mem_eq(got, pattern + BYTEQ_CHUNK + 7, BYTEQ_CHUNK);
	ck_assert_uint_eq(byteq_discard(&q, BYTEQ_CHUNK + 1), BYTEQ_CHUNK + 1);
	ck_assert_uint_eq(byteq_take(&q, got, sizeof(got)), 4 * BYTEQ_CHUNK - 1);
	ck_assert_mem_eq(got, pattern + BYTEQ_CHUNK + 1, 4 * BYTEQ_CHUNK - 1);
	ck_assert_uint_eq(budget.used, 0);
}

TEST(append_is_all_or_nothing)
{
	struct byteq q = { 0 };

	set_up(3 * BYTEQ_CHUNK);
	ck_assert_int_eq(byteq_append(&q, pattern, 1), 0);
	ck_assert_int_eq(byteq_append(&q, pattern, sizeof(pattern)), -ENOMEM);
	ck_assert_uint_eq(q.length, 1);
	byteq_clear(&q);
	ck_assert_uint_eq(budget.used, 0);
}

TEST(packet_takes_no_more_bytes)
{
	struct byteq q = { 0 };

	set_up(MIB(1));
	ck_assert_int_eq(byteq_push(&q, "ab", 2, BYTEQ_PACKET), 0);
	ck_assert_int_eq(byteq_append(&q, "c", 1), 0);
	ck_assert_uint_eq(byteq_chunk_bytes(q.first).left, 2);
	ck_assert_int_eq(byteq_chunk_kind(byteq_chunk_next(q.first)), BYTEQ_OPEN);
	ck_assert_uint_eq(byteq_slack(&q), BYTEQ_CHUNK - 1);
	byteq_clear(&q);
}
