#include "lib/passwd.h"

#include <stdlib.h>
#include <string.h>

enum {
	FIELD_NAME,
	FIELD_UID = 2,
	FIELD_HOME = 5,
	FIELD_COUNT
};

static bool is_number(const char *text, uid_t number)
{
	char *end;

	return strtoull(text, &end, 10) == number && end != text && !*end;
}

bool passwd_find(char *text, uid_t uid, struct passwd_entry *ret)
{
	for (char *line; (line = strsep(&text, "\n"));) {
		const char *fields[FIELD_COUNT];

		for (size_t i = 0; i < FIELD_COUNT; i++)
			fields[i] = strsep(&line, ":\r");
		if (fields[FIELD_HOME] && is_number(fields[FIELD_UID], uid)) {
			*ret = (struct passwd_entry){ fields[FIELD_NAME], fields[FIELD_HOME] };
			return true;
		}
	}
	return false;
}
