/* The values that a policy's file is read as, and their way through the container's record. */
#include <string.h>

#include "lib/error.h"
#include "runtime/policy/parse.h"
#include "test/unit/harness.h"

static struct arena arena;

static struct policy parsed(const char *members)
{
	const char *text = arena_printf(&arena, "{\"version\": 1,\n%s}", members);
	struct policy policy;

	ck_assert_msg(policy_parse(&arena, text, strlen(text), "p.json", &policy) == 0, "%s",
		      error_message());
	return policy;
}

TEST(a_size_is_read_however_it_is_spelled)
{
	static const char *const sizes[] = { "\"256m\"",    "\"256M\"",  "\"256MB\"", "\"256MiB\"",
					     "\"256 MiB\"", "\"256Mi\"", "\"0.25G\"", "268435456" };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		ck_assert_uint_eq(
			parsed(arena_printf(&arena, "\"egress\": {\"bytes_per_second\": %s}",
					    sizes[i]))
				.egress.bytes_per_second,
			MIB(256));
}

TEST(the_lower_limit_of_a_stack_counts)
{
	struct policy both[] = { parsed("\"limits\": {\"ttl\": \"20M\", \"exec_timeout\": 30}"),
				 parsed("\"limits\": {\"ttl\": \"1m\"}") };
	struct policy_limits limits = policy_limits_of(&(policy_stack){ both, 2 });

	ck_assert_uint_eq(limits.ttl_ms, 60000);
	ck_assert_uint_eq(limits.exec_timeout_ms, 30000);
}

TEST(an_empty_list_stays_apart_from_an_absent_one_in_the_record)
{
	struct policy before = parsed("\"files\": {\"exec\": [], \"deny\": [\n\"/a/./b/\"]}"),
		      after = { 0 };
	const char *text = json_encode(&arena, policy_fields, &before, false);

	ck_assert_int_eq(json_decode(&arena, text, strlen(text), policy_fields, &after), 0);
	ck_assert(after.files[POLICY_EXEC].present && !after.files[POLICY_READ].present);
	ck_assert(after.egress.allow.present && !after.egress.allow.rules.count);
	ck_assert_str_eq(after.files[POLICY_DENY].rules.at[0].text, "/a/b");
	ck_assert_uint_eq(after.files[POLICY_DENY].rules.at[0].line, 3);
}

TEST(no_part_of_a_file_passes_for_the_whole)
{
	static const char text[] = "{\"version\": 1, \"files\": {\"deny\": [\"/a\", \"/b\"]}}";
	struct policy policy;

	for (size_t len = 0; len < strlen(text); len++)
		ck_assert_int_eq(policy_parse(&arena, text, len, "p.json", &policy), -EINVAL);
}
