#include "lib/json.h"

#include <string.h>

#include "lib/error.h"
#include "test/unit/harness.h"

struct inner {
	const char *name;
	uint32_t colour;
};

struct sample {
	const char *text;
	bool flag;
	uint32_t small;
	uint64_t large;
	int64_t negative;
	struct json_optional optional;
	string_list words;
	json_map map;
	struct inner *boxed;
	LIST_OF(struct inner) items;
};

static const struct json_name colours[] = { { "red", 1 }, { "green", 2 }, { 0 } };

static const struct json_field inner_fields[] = {
	JSON_FIELD("name", struct inner, name, JSON_STRING, .required = true),
	JSON_FIELD("colour", struct inner, colour, JSON_NAME, .names = colours),
	{ 0 },
};

static const struct json_field fields[] = {
	JSON_FIELD("text", struct sample, text, JSON_STRING),
	JSON_FIELD("flag", struct sample, flag, JSON_BOOL),
	JSON_FIELD("small", struct sample, small, JSON_U32),
	JSON_FIELD("large", struct sample, large, JSON_U64),
	JSON_FIELD("negative", struct sample, negative, JSON_I64),
	JSON_FIELD("optional", struct sample, optional, JSON_OPTIONAL),
	JSON_LIST("words", struct sample, words, JSON_STRING),
	JSON_FIELD("map", struct sample, map, JSON_MAP),
	JSON_BOXED("boxed", struct sample, boxed, .fields = inner_fields),
	JSON_LIST("items", struct sample, items, JSON_OBJECT, .fields = inner_fields),
	{ 0 },
};

static struct arena arena;

static struct sample decode(const char *text)
{
	struct sample sample = { 0 };

	ck_assert_msg(json_decode(&arena, text, strlen(text), fields, &sample) == 0, "%s",
		      error_message());
	return sample;
}

static const char *rejection(const char *text)
{
	struct sample sample = { 0 };

	ck_assert_int_eq(json_decode(&arena, text, strlen(text), fields, &sample), -EINVAL);
	return error_message();
}

TEST(every_kind_survives_a_round_trip)
{
	const char *text =
		"{\"text\":\"a\\n\\\"b\",\"flag\":true,\"small\":4294967295,"
		"\"large\":18446744073709551615,\"negative\":-9223372036854775808,"
		"\"optional\":0,\"words\":[\"x\",\"\"],\"map\":{\"k\":\"v\"},"
		"\"boxed\":{\"name\":\"n\"},\"items\":[{\"name\":\"m\",\"colour\":\"green\"}]}";
	struct sample sample = decode(text);

	ck_assert_uint_eq(sample.large, UINT64_MAX);
	ck_assert_int_eq(sample.negative, INT64_MIN);
	ck_assert(sample.optional.set);
	ck_assert_uint_eq(sample.items.at[0].colour, 2);
	ck_assert_str_eq(json_encode(&arena, fields, &sample, false), text);
}

TEST(lists_end_with_null_at_every_length)
{
	const char *words = "\"w\"";

	for (size_t count = 1; count < 70; count++) {
		struct sample sample =
			decode(arena_printf(&arena, "{\"words\":[%s],\"text\":\"t\"}", words));

		ck_assert_uint_eq(sample.words.count, count);
		ck_assert_ptr_null(sample.words.at[count]);
		words = arena_printf(&arena, "%s,\"w\"", words);
	}
}

TEST(marks_line_ends_nulls_and_unknown_keys_are_read_past)
{
	struct sample sample =
		decode("\xef\xbb\xbf{\r\n\"words\": null,\r\n\"boxed\": null,\r\n"
		       "\"new\": {\"text\": [1e99, {\"small\": null}]},\r\n\"small\": 7}\r\n");

	ck_assert_uint_eq(sample.small, 7);
	ck_assert_uint_eq(sample.words.count, 0);
	ck_assert_ptr_null(sample.boxed);
	ck_assert_ptr_null(sample.text);
}

TEST(the_last_of_two_keys_counts)
{
	struct sample sample =
		decode("{\"words\":[\"a\",\"b\"],\"small\":1,\"words\":[\"c\"],\"small\":2}");

	ck_assert_uint_eq(sample.small, 2);
	ck_assert_uint_eq(sample.words.count, 1);
	ck_assert_str_eq(sample.words.at[0], "c");
}

TEST(errors_name_the_field)
{
	static const char *const cases[][2] = {
		{ "[]", "top level: expected an object, found an array" },
		{ "null", "top level: expected an object, found null" },
		{ "{\"text\":1}", "text: expected a string, found a number" },
		{ "{\"words\":\"x\"}", "words: expected an array, found a string" },
		{ "{\"words\":[\"x\",null]}", "words[1]: must not be null" },
		{ "{\"map\":{\"k\":true}}", "map.k: expected a string, found true or false" },
		{ "{\"items\":[{\"name\":\"a\"},{}]}", "items[1].name: is required" },
		{ "{\"boxed\":{\"colour\":\"blue\"}}", "boxed.colour: unknown value \"blue\"" },
		{ "{\"text\":\"a\\u0000b\"}", "text: contains a NUL character" },
		{ "{\"text\\u0000x\":\"a\"}", "text: the key contains a NUL character" },
		{ "{\"small\":4294967296}", "small: 4294967296 is not an integer in range" },
		{ "{\"large\":-1}", "large: -1 is not an integer in range" },
		{ "{\"large\":1.5}", "large: 1.5 is not an integer in range" },
		{ "{\"large\":18446744073709551616}",
		  "large: 18446744073709551616 is not an integer in range" },
		{ "{\n\"words\":[\"x\",", "words[0]: line 2: parse error: premature EOF" },
		{ "{} {}", "top level: line 1: parse error: trailing garbage" },
		{ "{\"map\":{\"a\\nb\":1}}", "map.a?b: expected a string, found a number" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_str_eq(rejection(cases[i][0]), cases[i][1]);
}

TEST(deep_nesting_is_refused)
{
	const size_t depth = 400000;
	char *brackets = memset(arena_array(&arena, depth + 1, 1), '[', depth);

	ck_assert_str_eq(rejection(arena_printf(&arena, "{\"new\":%s", brackets)),
			 "new: nested more than 64 deep");
}
