/* What the processor says of itself. The guest can ask it too, so none of this is a secret. */
#pragma once

#include "lib/writer.h"

enum {
	CPU_CACHES_MAX = 4
};

enum cpu_cache_type {
	CPU_CACHE_DATA = 1,
	CPU_CACHE_INSTRUCTION,
	CPU_CACHE_UNIFIED
};

struct cpu_cache {
	enum cpu_cache_type type;
	unsigned level, ways, sets, line_size, partitions, size;
};

/* Gives how many caches `*ret` points to. */
unsigned cpu_caches(const struct cpu_cache **ret);

/* One paragraph of /proc/cpuinfo. */
void cpu_describe(struct writer *w, unsigned index, unsigned count);

/* By the names of /proc/cpuinfo. The list has those that a program may have chosen its code by. */
bool cpu_has_flag(const char *name, size_t len);
void cpu_list_instructions(struct writer *w);
