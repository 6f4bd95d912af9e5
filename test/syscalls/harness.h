/*
 * The system-call tests. Each file here is one static program that runs both on Linux and in the
 * sandbox, as root with Docker's default capabilities, so Linux is the oracle for every value.
 *
 * A test has a process, a process group and an empty working directory (mode 0777) of its own,
 * umask 022, only descriptors 0 to 2, and a time limit. It need release nothing. A failed check
 * ends its process and fails the test, also when it is made in a child or a thread.
 */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "lib/base.h"

enum {
	PAGE = 4096,
	NOBODY = 65534,
	BAD_FD = 999,
};

/* An address at which nothing is ever mapped. */
#define BAD_POINTER ((void *)16)

/* Runs on tmpfs. */
#define TEST(name) DEFINE_ENTRY(name, ENTRY_TEST)
/* Runs on tmpfs, on a host mount and on the throwaway layer. */
#define FS_TEST(name) DEFINE_ENTRY(name, ENTRY_FS_TEST)
/* A program for exec_helper(). Its arguments are in `helper_args`; returning is exit status 0. */
#define HELPER(name) DEFINE_ENTRY(name, ENTRY_HELPER)

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define SKIP(reason) test_skip(reason)

#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_EQ(a, b) COMPARE(a, ==, b, #a " == " #b)
#define CHECK_NE(a, b) COMPARE(a, !=, b, #a " != " #b)
#define CHECK_LT(a, b) COMPARE(a, <, b, #a " < " #b)
#define CHECK_LE(a, b) COMPARE(a, <=, b, #a " <= " #b)
#define CHECK_GT(a, b) COMPARE(a, >, b, #a " > " #b)
#define CHECK_GE(a, b) COMPARE(a, >=, b, #a " >= " #b)
#define CHECK_STR(actual, expected) check_string(HERE(#actual), actual, expected)
#define CHECK_CONTAINS(text, part) check_contains(HERE(#text), text, part)
#define CHECK_MEM(actual, expected, size) check_memory(HERE(#actual), actual, expected, size)

/* Yields the result of a call that must not give -1 (or MAP_FAILED). */
#define OK(call) OK_(call, #call, UNIQUE(result_))
/* The call must give -1 (or MAP_FAILED) with this errno. */
#define FAILS(call, error) check_fails(HERE(#call), (long)(call), error)

/* Reaps a child, which must have ended in this way. */
#define WAIT_EXIT(pid, status) check_wait(HERE(#pid), pid, W_EXITCODE(status, 0))
#define WAIT_SIGNAL(pid, signal) check_wait(HERE(#pid), pid, W_EXITCODE(0, signal))

/* Each is followed by a block that a forked child runs; leaving the block is exit status 0. */
#define SPAWN(pid) for ((pid) = OK(fork()); (pid) == 0; _exit(0))
/* These two wait for the child. */
#define EXITS_WITH(status) IN_CHILD(W_EXITCODE(status, 0))
#define DIES_OF(signal) IN_CHILD(W_EXITCODE(0, signal))

/* Creates or empties a file of mode 0644 and writes the text. */
void write_file(const char *path, const char *text);
/* The same, and returns a descriptor for reading and writing, at offset 0. */
int create_file(const char *path, const char *text);
/* A whole file, or what one read() gives, as a string. */
char *read_file(const char *path);
char *read_text(int fd);
void write_text(int fd, const char *text);
PRINTF(1, 2) char *format(const char *pattern, ...);

/* Private, writable pages, with an inaccessible page after them. */
void *map_pages(size_t count);
/* Zeroed memory that forked children share. */
void *map_shared(size_t size);

/* Takes this user and group id, and so loses every capability. */
void become_user(uid_t id);
void set_handler(int signal, void (*handler)(int), int flags);
/* Installs a handler that adds one to signal_counts[signal]. */
void count_signal(int signal, int flags);
extern volatile sig_atomic_t signal_counts[NSIG];
void block_signal(int signal);
pthread_t start_thread(void *(*run)(void *), void *argument);
void *join_thread(pthread_t thread);

void sleep_ms(long ms);
int64_t now_ns(clockid_t clock);
/* Returns once /proc shows a process or thread in this state, such as 'S', 'T' or 'Z'. */
void wait_for_state(pid_t tid, char state);

/* This program. It is a HELPER when argv[1] is "--helper" and argv[2] is the helper's name. */
extern const char *test_program;
/* The arguments end with NULL. */
NORETURN void exec_helper(const char *name, ...);
extern char **helper_args;

/* What the macros above are made of. */

enum entry_kind {
	ENTRY_TEST,
	ENTRY_FS_TEST,
	ENTRY_HELPER,
};

struct test_entry {
	const char *name;
	void (*run)(void);
	enum entry_kind kind;
	struct test_entry *next;
};

#define DEFINE_ENTRY(name, kind)                                                                   \
	static void test_##name(void);                                                             \
	__attribute__((constructor)) static void register_##name(void)                             \
	{                                                                                          \
		static struct test_entry entry = { #name, test_##name, kind, NULL };               \
		test_register(&entry);                                                             \
	}                                                                                          \
	static void test_##name(void)

struct check_site {
	const char *file;
	int line;
	const char *text;
};

#define HERE(text) ((struct check_site){ __FILE__, __LINE__, text })

#define OK_(call, text, result)                                                                    \
	({                                                                                         \
		__auto_type result = (call);                                                       \
		check_ok(HERE(text), (long)result);                                                \
		result;                                                                            \
	})

#define IN_CHILD(status) IN_CHILD_(status, UNIQUE(child_))
#define IN_CHILD_(status, child)                                                                   \
	for (bool child = fork_expecting(HERE("the child"), status); child; _exit(0))

#define COMPARE(a, op, b, text) COMPARE_(a, op, b, text, UNIQUE(left_), UNIQUE(right_))
#define COMPARE_(a, op, b, text, left, right)                                                      \
	({                                                                                         \
		long left = (long)(a), right = (long)(b);                                          \
		if (!(left op right))                                                              \
			fail_comparison(HERE(text), left, right);                                  \
	})

void test_register(struct test_entry *entry);
NORETURN PRINTF(3, 4) void test_fail(const char *file, int line, const char *pattern, ...);
NORETURN void test_skip(const char *reason);
NORETURN void fail_comparison(struct check_site site, long left, long right);
void check_ok(struct check_site site, long result);
void check_fails(struct check_site site, long result, int error);
void check_string(struct check_site site, const char *actual, const char *expected);
void check_contains(struct check_site site, const char *text, const char *part);
void check_memory(struct check_site site, const void *actual, const void *expected, size_t size);
void check_wait(struct check_site site, pid_t pid, int expected);
bool fork_expecting(struct check_site site, int expected);
