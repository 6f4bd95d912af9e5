#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/cmd/cli.h"

struct parser {
	struct arena *arena;
	const struct flag *flags;
	string_list words;
	size_t next;
};

static const struct flag *find_flag(const struct flag *flags, const char *name)
{
	for (const struct flag *flag = flags; flag && flag->name; flag++) {
		if (!strcmp(flag->name, name) || (*name && *name == flag->letter && !name[1]))
			return flag;
	}
	return NULL;
}

static int set_switch(const struct flag *flag, const char *value)
{
	if (value && strcmp(value, "true") != 0 && strcmp(value, "false") != 0)
		return error_set(-EINVAL, "--%s: expected true or false, found \"%s\"", flag->name,
				 value);
	if (flag->value)
		*(bool *)flag->value = !value || !strcmp(value, "true");
	return 0;
}

static int set_flag(struct parser *p, const struct flag *flag, const char *value)
{
	if (flag->kind == FLAG_SWITCH)
		return set_switch(flag, value);
	if (!value && p->next == p->words.count)
		return error_set(-EINVAL, "flag needs an argument: --%s", flag->name);
	value = value ?: p->words.at[p->next++];
	if (flag->value && flag->kind == FLAG_LIST)
		ARENA_APPEND(p->arena, *(string_list *)flag->value, value);
	else if (flag->value)
		*(const char **)flag->value = value;
	return 0;
}

static int take_flag(struct parser *p, const char *word)
{
	char *value = arena_printf(p->arena, "%s", word + (word[1] == '-' ? 2 : 1));
	const char *name = strsep(&value, "=");
	const struct flag *flag = find_flag(p->flags, name);

	if (flag)
		return set_flag(p, flag, value);
	if (!strcmp(name, "help") || !strcmp(name, "h"))
		return 1;
	return error_set(-EINVAL, "flag provided but not defined: %s", word);
}

int flags_parse(struct arena *a, const struct flag *flags, bool flags_first, string_list words,
		string_list *args)
{
	struct parser p = { a, flags, words };
	bool ended = false;

	while (p.next < words.count) {
		const char *word = words.at[p.next++];

		if (ended || word[0] != '-' || !word[1]) {
			ARENA_APPEND(a, *args, word);
			ended = ended || flags_first;
		} else if (!strcmp(word, "--")) {
			ended = true;
		} else if (TRY(take_flag(&p, word))) {
			return 1;
		}
	}
	return 0;
}

void flags_print(const struct flag *flags)
{
	const int help_column = 30;

	for (const struct flag *flag = flags; flag && flag->name; flag++) {
		int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");

		width += printf("--%s %s", flag->name, flag->placeholder ?: "");
		printf("%*s%s\n", MAX(help_column - width, 1), "", flag->help);
	}
}

int flag_number(const char *text, uint64_t max, uint64_t *ret)
{
	char *end;

	errno = 0;
	uint64_t value = strtoull(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end || errno || value > max)
		return error_set(-EINVAL, "\"%s\" is not a number from 0 to %lu", text, max);
	*ret = value;
	return 0;
}

int flag_user(const char *text, struct oci_user *user)
{
	SCOPED(arena) struct arena scratch = { 0 };
	char *group = arena_printf(&scratch, "%s", text);
	uint64_t uid, gid = user->gid;

	TRY_IN(flag_number(strsep(&group, ":"), UINT32_MAX - 1, &uid), "--user");
	if (group)
		TRY_IN(flag_number(group, UINT32_MAX - 1, &gid), "--user");
	user->uid = (uint32_t)uid;
	user->gid = (uint32_t)gid;
	return 0;
}

void env_set(struct arena *a, string_list *env, const char *entry)
{
	FOR_EACH(old, *env) {
		if (!strncmp(*old, entry, strcspn(entry, "=") + 1)) {
			*old = entry;
			return;
		}
	}
	ARENA_APPEND(a, *env, entry);
}
