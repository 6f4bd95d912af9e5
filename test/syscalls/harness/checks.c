#include "test/syscalls/harness.h"

#define FAIL_AT(site, pattern, ...)                                                                \
	test_fail((site).file, (site).line, "%s" pattern, (site).text, __VA_ARGS__)

static const char *error_name(int error)
{
	return strerrorname_np(error) ?: "an unknown errno";
}

void fail_comparison(struct check_site site, long left, long right)
{
	if (left == -1)
		FAIL_AT(site, ": got -1 (%s) and %ld", error_name(errno), right);
	FAIL_AT(site, ": got %ld (%#lx) and %ld (%#lx)", left, left, right, right);
}

void check_ok(struct check_site site, long result)
{
	if (result == -1)
		FAIL_AT(site, " failed with %s", error_name(errno));
}

void check_fails(struct check_site site, long result, int error)
{
	if (result != -1)
		FAIL_AT(site, " gave %ld, not %s", result, error_name(error));
	if (errno != error)
		FAIL_AT(site, " failed with %s, not %s", error_name(errno), error_name(error));
}

void check_string(struct check_site site, const char *actual, const char *expected)
{
	if (!actual || strcmp(actual, expected) != 0)
		FAIL_AT(site, " is \"%s\", not \"%s\"", actual ?: "(null)", expected);
}

void check_contains(struct check_site site, const char *text, const char *part)
{
	if (!text || !strstr(text, part))
		FAIL_AT(site, " lacks \"%s\": \"%s\"", part, text ?: "(null)");
}

void check_memory(struct check_site site, const void *actual, const void *expected, size_t size)
{
	const uint8_t *got = actual, *wanted = expected;

	for (size_t i = 0; i < size; i++)
		if (got[i] != wanted[i])
			FAIL_AT(site, " has %#x at byte %zu, not %#x", got[i], i, wanted[i]);
}

static const char *describe_end(int status)
{
	if (WIFEXITED(status))
		return format("status %d", WEXITSTATUS(status));
	return format("signal %d", WTERMSIG(status));
}

void check_wait(struct check_site site, pid_t pid, int expected)
{
	int status;

	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, __WALL)) < 0)
		FAIL_AT(site, " cannot be waited for: %s", error_name(errno));
	if ((status & ~WCOREFLAG) != expected)
		FAIL_AT(site, " ended with %s, not %s", describe_end(status),
			describe_end(expected));
}

bool fork_expecting(struct check_site site, int expected)
{
	pid_t child = fork();

	check_ok(site, child);
	if (child)
		check_wait(site, child, expected);
	return !child;
}
