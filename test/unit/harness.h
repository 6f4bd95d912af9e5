/*
 * The unit tests. Each file here is one program, linked with the product's archive. A test runs in
 * a process of its own and uses check's ck_assert family.
 */
#pragma once

#include <check.h>

#include "lib/base.h"

#define TEST(name)                                                                                 \
	static void test_##name(int iteration);                                                    \
	__attribute__((constructor)) static void register_##name(void)                             \
	{                                                                                          \
		static const TTest test = { #name, test_##name, __FILE__, __LINE__ };              \
		test_register(&test);                                                              \
	}                                                                                          \
	static void test_##name(int iteration)

void test_register(const TTest *test);
