#include <stdlib.h>

#include "gofer/egress/passage.h"

int backlog_add(struct backlog *b, struct reader bytes)
{
	size_t held = b->end - b->start;

	if (!bytes.left)
		return 0;
	if (b->start)
		memmove(b->bytes, b->bytes + b->start, held);
	*b = (struct backlog){ b->bytes, 0, held };

	uint8_t *grown = realloc(b->bytes, held + bytes.left);

	if (!grown)
		return -ENOMEM;
	memcpy(grown + held, bytes.at, bytes.left);
	*b = (struct backlog){ grown, 0, held + bytes.left };
	return 0;
}

void backlog_clear(struct backlog *b)
{
	free(b->bytes);
	*b = (struct backlog){ 0 };
}

void backlog_remove(struct backlog *b, size_t len)
{
	b->start += len;
	if (b->start == b->end)
		backlog_clear(b);
}
