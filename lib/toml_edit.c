/* Setting one key of a TOML document. Every other byte stays as it was. */
#include <ctype.h>

#include "lib/error.h"
#include "lib/toml.h"
#include "lib/writer.h"

struct edit {
	struct arena *arena;
	const char *text, *newline;
	toml_entries entries;
	string_list path;
	const char *value;
};

const char *toml_quote(struct arena *a, const char *text)
{
	size_t size = strlen(text) * strlen("\\u0000") + sizeof("\"\"");
	struct writer w = writer_of(arena_array(a, size, 1), size);

	writer_text(&w, "\"");
	for (; *text; text++) {
		if (iscntrl((unsigned char)*text))
			writer_printf(&w, "\\u%04x", *text);
		else
			writer_printf(&w, "%s%c", strchr("\"\\", *text) ? "\\" : "", *text);
	}
	writer_text(&w, "\"");
	return writer_finish(&w);
}

static bool is_bare(const char *key)
{
	const char *at = key;

	while (isalnum((unsigned char)*at) || *at == '-' || *at == '_')
		at++;
	return *key && !*at;
}

static const char *dotted(const struct edit *e, size_t from, size_t to)
{
	const char *text = "";

	for (const char **key = e->path.at + from; key < e->path.at + to; key++)
		text = arena_printf(e->arena, "%s%s%s", text, *text ? "." : "",
				    is_bare(*key) ? *key : toml_quote(e->arena, *key));
	return text;
}

/* The assignment, as it is written under a header that gives `depth` keys. */
static const char *pair(const struct edit *e, size_t depth)
{
	return arena_printf(e->arena, "%s = %s", dotted(e, depth, e->path.count), e->value);
}

static const char *spliced(const struct edit *e, size_t start, size_t end, const char *middle)
{
	return arena_printf(e->arena, "%.*s%s%s", (int)start, e->text, middle, e->text + end);
}

static const char *with_line_after(const struct edit *e, const struct toml_entry *entry)
{
	const char *line = e->text + entry->start;
	size_t end = entry->end + strcspn(e->text + entry->end, "\r\n");

	while (line > e->text && line[-1] != '\n')
		line--;
	return spliced(e, end, end,
		       arena_printf(e->arena, "%s%.*s%s%s", e->newline, (int)strspn(line, " \t"),
				    line, entry->kind == TOML_TABLE ? "  " : "",
				    pair(e, entry->table_depth)));
}

static const char *with_member(const struct edit *e, const struct toml_entry *table)
{
	const char *comma = toml_find_below(&e->entries, table->path) ? "," : " ";

	return spliced(e, table->start + 1, table->start + 1,
		       arena_printf(e->arena, " %s%s", pair(e, table->path.count), comma));
}

static const char *with_new_table(const struct edit *e)
{
	size_t len = strlen(e->text), depth = e->path.count - 1;
	const char *ending = len && e->text[len - 1] != '\n' ? e->newline : "";

	if (!depth && e->entries.count) {
		size_t first = e->entries.at[0].start;

		return spliced(e, first, first,
			       arena_printf(e->arena, "%s%s", pair(e, 0), e->newline));
	}
	const char *header = depth ? arena_printf(e->arena, "%s[%s]%s  ", e->newline,
						  dotted(e, 0, depth), e->newline)
				   : "";

	return arena_printf(e->arena, "%s%s%s%s%s", e->text, ending, header, pair(e, depth),
			    e->newline);
}

/* The innermost table on the way that is written out whole, so that a new key must go inside it. */
static int find_closed_table(const struct edit *e, const struct toml_entry **ret)
{
	*ret = NULL;
	for (size_t depth = 1; depth <= e->path.count; depth++) {
		const struct toml_entry *entry =
			toml_find(&e->entries, (string_list){ e->path.at, depth });
		bool table =
			entry && (entry->kind == TOML_TABLE || entry->kind == TOML_INLINE_TABLE);

		if (entry && (entry->repeated || table != (depth < e->path.count)))
			return error_set(-EINVAL, "line %u: %s should %sbe a table", entry->line,
					 dotted(e, 0, depth), depth < e->path.count ? "" : "not ");
		if (entry && entry->kind == TOML_INLINE_TABLE)
			*ret = entry;
	}
	return 0;
}

/* The last line that belongs to the key's table, or that makes it with dotted keys. */
static const struct toml_entry *find_neighbour(const struct edit *e)
{
	const struct toml_entry *last = NULL;
	size_t depth = e->path.count - 1;

	FOR_EACH(entry, e->entries) {
		if (!entry->enclosed && entry->table_depth <= depth &&
		    toml_shared_depth(&entry->path, &e->path) >= depth)
			last = entry;
	}
	return last;
}

int toml_set(struct arena *a, const char **text, string_list path, const char *value)
{
	struct edit e = { a, *text, strstr(*text, "\r\n") ? "\r\n" : "\n", { 0 }, path, value };
	const struct toml_entry *closed, *found;

	TRY(toml_parse(a, reader_of(*text, strlen(*text)), &e.entries));
	TRY(find_closed_table(&e, &closed));
	if ((found = toml_find(&e.entries, path)))
		*text = spliced(&e, found->start, found->end, value);
	else if (closed)
		*text = with_member(&e, closed);
	else if ((found = find_neighbour(&e)))
		*text = with_line_after(&e, found);
	else
		*text = with_new_table(&e);
	return 0;
}
