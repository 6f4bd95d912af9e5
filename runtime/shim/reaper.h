/*
 * The shim's children: the programs that it runs, and the processes that the runtime orphans for
 * it. One thread reaps them all, under the lock, so the pid of a child that has not `exited` is
 * safe to signal. All of these need the lock.
 */
#pragma once

#include "lib/list.h"
#include "runtime/shim/message.h"

/* All zeroes is none. It must stay in place until it has exited or is forgotten. */
struct offspring {
	LIST_ENTRY(offspring) link;
	pid_t pid;
	bool exited;
	uint32_t status; /* 128 + N for a signal */
	Timestamp exited_at;
};

struct program {
	const char *const *argv, *const *env; /* no `env`: our own */
	const char *cwd;                      /* may be NULL */
	const int *fds;                       /* its descriptors, from 0 on; -1 for /dev/null */
	size_t fd_count;
};

/* Before any other thread starts. `after_exits` is called under the lock. */
MUST_USE int reaper_start(void (*after_exits)(void));

MUST_USE int offspring_spawn(struct offspring *child, const struct program *program);
void offspring_signal(const struct offspring *child, int number);
void offspring_forget(struct offspring *child);

/* An orphan can exit before we have read its pid, so exits are remembered while one is expected. */
struct expectation {
	uint64_t since;
};

struct expectation expectation_begin(void);
void expectation_drop(struct expectation *expectation);
void offspring_adopt(struct offspring *child, pid_t pid, const struct expectation *expectation);
