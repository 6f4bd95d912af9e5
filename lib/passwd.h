/* The text of an /etc/passwd, which may come from a hostile image. */
#pragma once

#include "lib/base.h"

enum {
	PASSWD_SIZE_MAX = 1 << 20
};

struct passwd_entry {
	const char *name, *home;
};

/* Cuts `text` into fields, which the result points to. */
bool passwd_find(char *text, uid_t uid, struct passwd_entry *ret);
