#include "lib/suggest.h"

#include <ctype.h>
#include <string.h>

enum {
	WORD_MAX = 40,
	LETTERS_PER_SLIP = 3,
};

static bool same(char one, char other)
{
	return tolower((unsigned char)one) == tolower((unsigned char)other);
}

static size_t distance_between(const char *a, size_t a_len, const char *b, size_t b_len)
{
	uint8_t cost[WORD_MAX + 1][WORD_MAX + 1];

	for (size_t i = 0; i <= a_len; i++) {
		for (size_t j = 0; j <= b_len; j++) {
			size_t least = i + j;

			if (i && j) {
				least = MIN(cost[i - 1][j], cost[i][j - 1]) + 1u;
				least = MIN(least,
					    cost[i - 1][j - 1] + (size_t)!same(a[i - 1], b[j - 1]));
			}
			if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
				least = MIN(least, cost[i - 2][j - 2] + 1u);
			cost[i][j] = (uint8_t)least;
		}
	}
	return cost[a_len][b_len];
}

static bool is_part(const char *part, const char *whole)
{
	return strlen(part) > LETTERS_PER_SLIP && strcasestr(whole, part);
}

void suggestion_consider(struct suggestion *s, const char *known)
{
	size_t typed_len = strnlen(s->typed, WORD_MAX), known_len = strnlen(known, WORD_MAX);
	size_t distance = distance_between(s->typed, typed_len, known, known_len);
	bool close = distance * LETTERS_PER_SLIP <= MAX(typed_len, known_len) ||
		     is_part(s->typed, known) || is_part(known, s->typed);

	if (close && (!s->best || distance < s->distance))
		*s = (struct suggestion){ s->typed, known, distance };
}
