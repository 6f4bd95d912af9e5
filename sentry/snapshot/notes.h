/* The notes of a saver or a loader (object.h). */
#pragma once

#include "lib/base.h"

struct note;

void *notes_find(const struct note *notes, const void *key);
MUST_USE int notes_add(struct note **notes, const void *key, void *value, void (*release)(void *));
void notes_release(struct note *notes);
