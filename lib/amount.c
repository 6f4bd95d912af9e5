#include "lib/amount.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/error.h"

/* Sums and doubles of an amount still fit a signed 64-bit number. */
#define AMOUNT_MAX 0x1p60

enum {
	SECOND = 1000,
	MINUTE = 60 * SECOND,
	HOUR = 60 * MINUTE,
	DAY = 24 * HOUR,
};

/* A table of them ends with a row of zeroes. */
struct unit {
	const char *suffix;
	uint64_t scale;
};

static int parse(const char *text, const struct unit *unit, const char *example, uint64_t *ret)
{
	const char *suffix = text + strspn(text, "0123456789.");
	char *end;
	double number = strtod(text, &end);

	while (unit->suffix && strcasecmp(unit->suffix, suffix + (*suffix == ' ')) != 0)
		unit++;
	if (end == text || end != suffix || !unit->suffix)
		return error_set(-EINVAL, "expected %s, found \"%s\"", example, text);
	number = number * (double)unit->scale + 0.5;
	if (number < 1 || number > AMOUNT_MAX)
		return error_set(-ERANGE, "%s is too %s", text, number < 1 ? "small" : "large");
	*ret = (uint64_t)number;
	return 0;
}

int flag_size(const char *text, uint64_t *ret)
{
	static const struct unit units[] = {
		{ "", 1 },
		{ "b", 1 },
		{ "k", KIB(1) },
		{ "kb", KIB(1) },
		{ "m", MIB(1) },
		{ "mb", MIB(1) },
		{ "g", GIB(1) },
		{ "gb", GIB(1) },
		{ "t", GIB(1024) },
		{ "tb", GIB(1024) },
		{ "ki", KIB(1) },
		{ "kib", KIB(1) },
		{ "mi", MIB(1) },
		{ "mib", MIB(1) },
		{ "gi", GIB(1) },
		{ "gib", GIB(1) },
		{ "ti", GIB(1024) },
		{ "tib", GIB(1024) },
		{ 0 },
	};

	return parse(text, units, "a size such as 256m", ret);
}

int flag_duration(const char *text, uint64_t *ret)
{
	static const struct unit units[] = {
		{ "ms", 1 },   { "", SECOND }, { "s", SECOND }, { "m", MINUTE },
		{ "h", HOUR }, { "d", DAY },   { 0 },
	};

	return parse(text, units, "a time such as 30s or 20m", ret);
}

int flag_fraction(const char *text, uint64_t scale, uint64_t *ret)
{
	return parse(text, (const struct unit[]){ { "", scale }, { 0 } }, "a number such as 0.5",
		     ret);
}
