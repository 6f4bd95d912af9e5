#include "lib/sort.h"

#include <stdlib.h>
#include <string.h>

#include "test/unit/harness.h"

/* A size that is no multiple of a word. */
struct item {
	unsigned char bytes[11];
};

static int compare_items(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct item));
}

TEST(the_order_is_that_of_the_c_library)
{
	struct item ours[100], theirs[ARRAY_SIZE(ours)];

	for (size_t count = 0; count <= ARRAY_SIZE(ours); count++) {
		for (size_t i = 0; i < sizeof(ours); i++)
			((unsigned char *)ours)[i] = (unsigned char)(random() % 3);
		memcpy(theirs, ours, sizeof(ours));
		sort(ours, count, sizeof(*ours), compare_items);
		qsort(theirs, count, sizeof(*theirs), compare_items);
		ck_assert_mem_eq(ours, theirs, sizeof(ours));
	}
}
