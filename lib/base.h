/*
 * What every file needs: the error convention, scoped release and a few macros.
 *
 * A function that can fail returns a negative errno and writes its outputs only on success.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define MUST_USE __attribute__((warn_unused_result))
#define NORETURN __attribute__((noreturn))
#define PRINTF(string, first) __attribute__((format(printf, string, first)))

/* Calls type_drop() on the variable when it leaves scope. Initialise it at the declaration. */
#define SCOPED(type) __attribute__((cleanup(type##_drop)))

/* Defines type_drop() for a pointer that `release` gives up. */
#define DEFINE_DROP(type, release)                                                                 \
	static inline void type##_drop(struct type **pointer)                                      \
	{                                                                                          \
		if (*pointer)                                                                      \
			release(*pointer);                                                         \
	}

#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)
#define UNIQUE(name) PASTE(name, __COUNTER__)

/* Yields the value of a call, or returns its negative errno to our caller. */
#define TRY(call) TRY_(call, UNIQUE(try_))
#define TRY_(call, result)                                                                         \
	({                                                                                         \
		__auto_type result = (call);                                                       \
		if (result < 0)                                                                    \
			return (int)result;                                                        \
		result;                                                                            \
	})

/* Drops a result on purpose, where the caller could do nothing about a failure. */
#define IGNORE(call) ((void)!(call))

/* Takes a pointer out of a SCOPED variable. */
#define MOVE(pointer) MOVE_(pointer, UNIQUE(moved_))
#define MOVE_(pointer, moved)                                                                      \
	({                                                                                         \
		__auto_type moved = (pointer);                                                     \
		(pointer) = NULL;                                                                  \
		moved;                                                                             \
	})

#define PICK_(a, b, op, x, y)                                                                      \
	({                                                                                         \
		__typeof__((a) + (b)) x = (a), y = (b);                                            \
		x op y ? x : y;                                                                    \
	})
#undef MIN
#undef MAX
#define MIN(a, b) PICK_(a, b, <, UNIQUE(a_), UNIQUE(b_))
#define MAX(a, b) PICK_(a, b, >, UNIQUE(a_), UNIQUE(b_))

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define BIT(n) (UINT64_C(1) << (n))

/* `unit` is a power of two. ALIGN_UP wraps: bound a guest's value first. */
#define ALIGN_DOWN(value, unit) ((value) & ~((__typeof__(value))(unit)-1))
#define ALIGN_UP(value, unit) ALIGN_DOWN((value) + ((unit)-1), unit)

#define KIB(n) ((uint64_t)(n) << 10)
#define MIB(n) ((uint64_t)(n) << 20)
#define GIB(n) ((uint64_t)(n) << 30)

/* For a broken invariant of ours, in release builds too. Outside input never reaches it. */
#define BUG_ON(condition)                                                                          \
	(__builtin_expect(!!(condition), 0) ? bug(__FILE__, __LINE__, #condition) : (void)0)

NORETURN void bug(const char *file, int line, const char *condition);

/* Turns the -1 and errno of a C library call into our convention. */
static inline long errno_result(long result)
{
	return result < 0 ? -errno : result;
}
