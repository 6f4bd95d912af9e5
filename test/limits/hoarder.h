/*
 * The guests of test/e2e/exhaustion.py. They are built like system-call tests, but run only in a
 * small sandbox: Linux would answer most of them by killing a process of its choice.
 */
#pragma once

#include "test/syscalls/harness.h"

enum {
	FIRST_USER = 1000
};

struct hoard {
	void (*prepare)(void);  /* optional */
	long (*take)(long nth); /* one more; -1 and errno if it is refused */
	int errors[3];          /* how it may be refused */
	void (*use)(void);      /* optional: what walks over the whole hoard */
	void (*tidy)(void);     /* optional: removes what outlasts the offender */
	bool no_tasks;          /* no process can start meanwhile */
};

/*
 * An offender, in namespaces of its own, takes until it is refused. The caller must then be able to
 * do ordinary work. Once the offender is killed, another must get nearly as much.
 */
void exhaust(const struct hoard *hoard);
void do_ordinary_work(const struct hoard *hoard);

/* Is followed by the body of `take`. */
#define HOARD(name, ...)                                                                           \
	static long take_##name(long nth);                                                         \
	TEST(name)                                                                                 \
	{                                                                                          \
		exhaust(&(struct hoard){ .take = take_##name, __VA_ARGS__ });                      \
	}                                                                                          \
	static long take_##name(long nth)

/* For a step of `take` that may be the one to be refused. */
#define STEP(call)                                                                                 \
	({                                                                                         \
		long step_ = (long)(call);                                                         \
		if (step_ == -1)                                                                   \
			return -1;                                                                 \
		step_;                                                                             \
	})

/* It lasts until the next call. */
const char *numbered(const char *prefix, long number);
