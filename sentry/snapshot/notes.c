#include "sentry/snapshot/notes.h"

#include "sentry/sync/heap.h"

struct note {
	struct note *older;
	const void *key;
	void *value;
	void (*release)(void *value);
};

void *notes_find(const struct note *notes, const void *key)
{
	while (notes && notes->key != key)
		notes = notes->older;
	return notes ? notes->value : NULL;
}

int notes_add(struct note **notes, const void *key, void *value, void (*release)(void *))
{
	struct note *note = NEW(struct note);

	if (!note && release)
		release(value);
	if (!note)
		return -ENOMEM;
	*note = (struct note){ *notes, key, value, release };
	*notes = note;
	return 0;
}

void notes_release(struct note *notes)
{
	while (notes) {
		SCOPED(heap) struct note *note = notes;

		notes = note->older;
		if (note->release)
			note->release(note->value);
	}
}
