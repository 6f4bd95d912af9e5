/* Heapsort: no recursion, and no input that makes it quadratic. */
#include "lib/sort.h"

#include <stdint.h>
#include <string.h>

static void swap(char *a, char *b, size_t size)
{
	uint64_t word;

	for (; size >= sizeof(word); size -= sizeof(word)) {
		memcpy(&word, a + size - sizeof(word), sizeof(word));
		memcpy(a + size - sizeof(word), b + size - sizeof(word), sizeof(word));
		memcpy(b + size - sizeof(word), &word, sizeof(word));
	}
	while (size--) {
		char byte = a[size];

		a[size] = b[size];
		b[size] = byte;
	}
}

static void sift_down(char *heap, size_t at, size_t count, size_t size,
		      int (*compare)(const void *a, const void *b))
{
	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		if (child + 1 < count &&
		    compare(heap + child * size, heap + (child + 1) * size) < 0)
			child++;
		if (compare(heap + at * size, heap + child * size) >= 0)
			return;
		swap(heap + at * size, heap + child * size, size);
	}
}

void sort(void *items, size_t count, size_t size, int (*compare)(const void *a, const void *b))
{
	for (size_t at = count / 2; at--;)
		sift_down(items, at, count, size, compare);
	while (count-- > 1) {
		swap(items, (char *)items + count * size, size);
		sift_down(items, 0, count, size, compare);
	}
}
