/* The tree of mappings, against an array of pages. */
#include <stdlib.h>

#include "sentry/mm/tree.h"
#include "test/unit/harness.h"

enum {
	PAGES = 600,
	ROUNDS = 20000
};

static struct vma nodes[PAGES], *owners[PAGES], *root;

static uint64_t below(uint64_t limit)
{
	static unsigned seed;

	return (uint64_t)rand_r(&seed) % limit;
}

static uint64_t highest_room(uint64_t first, uint64_t end, uint64_t count)
{
	for (uint64_t page = end, free = 0; page-- > first;) {
		free = owners[page] ? 0 : free + 1;
		if (free == count)
			return page;
	}
	return 0;
}

static void set_owner(const struct vma *v, struct vma *owner)
{
	for (uint64_t at = v->is.range.start; at < v->is.range.end; at += PAGE_SIZE)
		owners[at / PAGE_SIZE] = owner;
}

static void map_somewhere(void)
{
	uint64_t first = 1 + below(PAGES - 1), end = first + below(PAGES - first),
		 count = 1 + below(6);
	uint64_t page = highest_room(first, end, count);
	struct grange within = { first * PAGE_SIZE, end * PAGE_SIZE };

	ck_assert_uint_eq(tree_find_room(root, within, count * PAGE_SIZE), page * PAGE_SIZE);
	if (!page)
		return;
	nodes[page].is.range = (struct grange){ page * PAGE_SIZE, (page + count) * PAGE_SIZE };
	root = tree_insert(root, &nodes[page]);
	set_owner(&nodes[page], &nodes[page]);
}

static void unmap_somewhere(void)
{
	uint64_t page = below(PAGES);
	struct vma *v = owners[page];

	if (!v)
		return;
	ck_assert_ptr_eq(tree_next(root, page * PAGE_SIZE), v);
	ck_assert_ptr_eq(tree_previous(root, v->is.range.end), v);
	root = tree_remove(root, v);
	set_owner(v, NULL);
}

TEST(room_is_found_where_a_scan_finds_it)
{
	for (int round = 0; round < ROUNDS; round++) {
		map_somewhere();
		unmap_somewhere();
	}
}

TEST(mapping_in_order_keeps_it_shallow)
{
	for (uint64_t page = 0; page < PAGES; page++) {
		nodes[page].is.range = (struct grange){ page * PAGE_SIZE, (page + 1) * PAGE_SIZE };
		root = tree_insert(root, &nodes[page]);
	}
	ck_assert_int_eq(root->height, 10);
}

TEST(room_is_left_below_a_stack)
{
	nodes[0].is = (struct mapping){ { GIB(1), GIB(2) }, .flags = MAPPING_GROWSDOWN };
	root = tree_insert(root, &nodes[0]);
	ck_assert_uint_eq(tree_find_room(root, (struct grange){ PAGE_SIZE, GIB(2) }, PAGE_SIZE),
			  GIB(1) - STACK_GUARD_GAP - PAGE_SIZE);
}
