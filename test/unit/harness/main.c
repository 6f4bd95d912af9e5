/* PROGRAM [PATTERN] runs the tests whose names match, or all, and prints one line for each. */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "test/unit/harness.h"

enum {
	TESTS_MAX = 512,
	TIME_LIMIT_SECONDS = 100,
};

static const TTest *tests[TESTS_MAX];
static size_t test_count;

void test_register(const TTest *test)
{
	if (test_count == TESTS_MAX)
		abort();
	tests[test_count++] = test;
}

static SRunner *runner_for(const TTest *test)
{
	Suite *suite = suite_create(test->file);
	TCase *only = tcase_create(test->name);

	tcase_set_timeout(only, TIME_LIMIT_SECONDS);
	tcase_add_test(only, test);
	suite_add_tcase(suite, only);
	return srunner_create(suite);
}

static bool run_test(const TTest *test)
{
	SRunner *runner = runner_for(test);

	srunner_run_all(runner, CK_SILENT);
	TestResult **results = srunner_results(runner);
	TestResult *result = results[0];
	bool passed = tr_rtype(result) == CK_PASS;

	if (passed)
		printf("PASS %s\n", test->name);
	else
		printf("FAIL %s %s:%d: %s\n", test->name, tr_lfile(result), tr_lno(result),
		       tr_msg(result));
	fflush(stdout);
	free(results);
	srunner_free(runner);
	return passed;
}

int main(int argc, char **argv)
{
	bool passed = true;

	for (size_t i = 0; i < test_count; i++)
		if (argc < 2 || !fnmatch(argv[1], tests[i]->name, 0))
			passed &= run_test(tests[i]);
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
