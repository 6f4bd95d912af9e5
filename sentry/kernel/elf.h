/*
 * The two kinds of program: ELF, and scripts that begin with "#!". The parsers are pure functions
 * of bytes, and refuse with -ENOEXEC unless they say otherwise.
 */
#pragma once

#include <elf.h>

#include "lib/reader.h"
#include "sentry/abi/address.h"

enum {
	SCRIPT_LINE_MAX = 256
};

struct elf {
	Elf64_Ehdr header;
	/* The rest comes from the program headers. Addresses are the file's own. */
	struct grange span; /* the pages of all the loadable segments */
	struct grange code, data;
	uint64_t alignment;
	uint64_t headers_address;
	uint64_t interpreter_offset, interpreter_size; /* the size is 0 if there is none */
	bool executable_stack;
};

MUST_USE int elf_parse_header(struct reader bytes, struct elf *ret);

/* Where the program headers are. Their size is at most 64 KiB. */
static inline size_t elf_headers_size(const struct elf *elf)
{
	return elf->header.e_phnum * sizeof(Elf64_Phdr);
}

/* Every loadable segment then lies within `span`; one that cannot be loaded is -EINVAL. */
MUST_USE int elf_parse_segments(struct reader headers, struct elf *elf);

struct script {
	char line[SCRIPT_LINE_MAX + 1];
	const char *interpreter, *argument; /* into `line`; the second may be NULL */
};

bool script_recognised(struct reader bytes);
MUST_USE int script_parse(struct reader bytes, struct script *ret);
