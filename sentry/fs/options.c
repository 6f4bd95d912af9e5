#include "sentry/fs/options.h"

#include <sys/stat.h>

enum {
	ANY_BASE = 0,
	OCTAL = 8,
	BITS_PER_UNIT = 10,
	PERCENT = 100,
};

int option_next(const char **text, struct mount_option *ret)
{
	const char *start = *text + strspn(*text, ",");
	size_t len = strcspn(start, ",");

	if (len >= sizeof(ret->name))
		return -EINVAL;
	memcpy(ret->name, start, len);
	ret->name[len] = '\0';
	char *equals = strchr(ret->name, '=');

	if (equals)
		*equals = '\0';
	ret->value = equals ? equals + 1 : NULL;
	*text = start + len;
	return len != 0;
}

bool option_is(const struct mount_option *option, const char *name)
{
	return !strcmp(option->name, name);
}

static int leading_number(const char *text, int base, uint64_t *ret, char **rest)
{
	if (!text || *text < '0' || *text > '9')
		return -EINVAL;
	errno = 0;
	*ret = strtoull(text, rest, base);
	return errno ? -EINVAL : 0;
}

static int small_number(const char *text, int base, uint32_t *ret)
{
	uint64_t value;
	char *rest;

	TRY(leading_number(text, base, &value, &rest));
	if (*rest || value > UINT32_MAX)
		return -EINVAL;
	*ret = (uint32_t)value;
	return 0;
}

static uint64_t unit_of(char suffix)
{
	static const char units[] = "kKmMgGtTpPeE";
	const char *found = strchr(units, suffix);

	return found ? BIT(((found - units) / 2 + 1) * BITS_PER_UNIT) : 0;
}

int option_size(const struct mount_option *option, uint64_t whole, uint64_t *ret)
{
	uint64_t value, unit = 1;
	char *rest;

	TRY(leading_number(option->value, ANY_BASE, &value, &rest));
	if (*rest)
		unit = *rest == '%' ? whole : unit_of(*rest);
	if (!unit || (*rest && rest[1]) || __builtin_mul_overflow(value, unit, &value))
		return -EINVAL;
	*ret = *rest == '%' ? value / PERCENT : value;
	return 0;
}

int option_number(const struct mount_option *option, uint32_t *ret)
{
	return small_number(option->value, ANY_BASE, ret);
}

int option_mode(const struct mount_option *option, mode_t *ret)
{
	TRY(small_number(option->value, OCTAL, ret));
	*ret &= ALLPERMS;
	return 0;
}

static int option_id(const struct mount_option *option, const struct user_ns *ns,
		     uint32_t (*from_guest)(const struct user_ns *ns, uint32_t id), uint32_t *ret)
{
	uint32_t id;

	TRY(option_number(option, &id));
	if (from_guest(ns, id) == ID_INVALID)
		return -EINVAL;
	*ret = from_guest(ns, id);
	return 0;
}

int option_uid(const struct mount_option *option, const struct cred *cred, uid_t *ret)
{
	return option_id(option, cred->user_ns, uid_from_guest, ret);
}

int option_gid(const struct mount_option *option, const struct cred *cred, gid_t *ret)
{
	return option_id(option, cred->user_ns, gid_from_guest, ret);
}
