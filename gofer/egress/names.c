#include "gofer/egress/names.h"

#include <stdlib.h>

enum {
	ANSWERS_MAX = 16384
};

/* A group address, which no name opens. */
static const struct in6_addr nowhere = { .s6_addr32 = { ~0U, ~0U, ~0U, ~0U } };

static RB_HEAD(name_tree, name_entry) tree;
static TAILQ_HEAD(, name_entry) answers = TAILQ_HEAD_INITIALIZER(answers),
				hosts = TAILQ_HEAD_INITIALIZER(hosts);
static size_t answer_count;

static int compare_entries(const struct name_entry *a, const struct name_entry *b)
{
	return memcmp(&a->address, &b->address, sizeof(a->address)) ?: strcmp(a->name, b->name);
}

RB_DEFINE(name_tree, name_entry, by_address, compare_entries)

static struct name_entry *find(const char *name, const struct in6_addr *address)
{
	return RB_FIND(name_tree, &tree,
		       (&(struct name_entry){ address ? *address : nowhere, name }));
}

static struct name_entry *insert(const char *name, const struct in6_addr *address)
{
	size_t size = strlen(name) + 1;
	struct name_entry *entry = calloc(1, sizeof(*entry) + size);

	if (!entry)
		return NULL;
	entry->address = address ? *address : nowhere;
	entry->name = memcpy(entry + 1, name, size);
	RB_INSERT(name_tree, &tree, entry);
	return entry;
}

static void forget_oldest(void)
{
	struct name_entry *oldest = TAILQ_FIRST(&answers);

	TAILQ_REMOVE(&answers, oldest, by_age);
	RB_REMOVE(name_tree, &tree, oldest);
	free(oldest);
	answer_count--;
}

int names_remember(const char *name, const struct in6_addr *address)
{
	if (answer_count == ANSWERS_MAX)
		forget_oldest();

	struct name_entry *entry = find(name, address) ?: insert(name, address);

	if (!entry)
		return -ENOMEM;
	if (!entry->in_hosts) {
		if (entry->looked_up)
			TAILQ_REMOVE(&answers, entry, by_age);
		else
			answer_count++;
		TAILQ_INSERT_TAIL(&answers, entry, by_age);
	}
	entry->looked_up = true;
	return 0;
}

bool names_has(const char *name, const struct in6_addr *address)
{
	return find(name, address);
}

const struct name_entry *names_next(const struct in6_addr *address, const struct name_entry *after)
{
	const struct name_entry *next =
		after ? RB_NEXT(name_tree, &tree, (struct name_entry *)after)
		      : RB_NFIND(name_tree, &tree, (&(struct name_entry){ *address, "" }));

	return next && IN6_ARE_ADDR_EQUAL(&next->address, address) ? next : NULL;
}

static int add_host(const char *text, const struct in6_addr *address)
{
	char name[EGRESS_NAME_SIZE];

	if (egress_name_clean(text, strlen(text), name) < 0 || find(name, address))
		return 0;

	struct name_entry *entry = insert(name, address);

	if (!entry)
		return -ENOMEM;
	entry->in_hosts = true;
	TAILQ_INSERT_TAIL(&hosts, entry, by_age);
	return 0;
}

int names_read_hosts(struct arena *a, const char *text)
{
	string_list lines = arena_split(a, text, '\n');
	struct in6_addr address;

	FOR_EACH(line, lines) {
		string_list words = arena_split(a, arena_text(a, *line, strcspn(*line, "#")), ' ');

		if (!words.count || egress_address_parse(words.at[0], &address) < 0)
			continue;
		for (size_t i = 1; i < words.count; i++)
			TRY(add_host(words.at[i], &address));
	}
	return 0;
}

bool names_answer_from_hosts(const struct dns_query *query, struct dns_answer *answer)
{
	const struct name_entry *entry;
	bool known = false;

	TAILQ_FOREACH(entry, &hosts, by_age) {
		if (strcmp(entry->name, query->name) != 0)
			continue;
		known = true;
		if ((query->type == DNS_A) == IN6_IS_ADDR_V4MAPPED(&entry->address) &&
		    answer->count < DNS_ADDRESSES_MAX)
			answer->addresses[answer->count++] = entry->address;
	}
	return known;
}
