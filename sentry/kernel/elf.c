#include "sentry/kernel/elf.h"

#include <linux/limits.h>

#define HEADERS_MAX KIB(64)
#define BLANKS " \t"

int elf_parse_header(struct reader bytes, struct elf *ret)
{
	struct elf elf = { .span = { UINT64_MAX, 0 },
			   .code = { UINT64_MAX, 0 },
			   .alignment = PAGE_SIZE };
	const Elf64_Ehdr *h = &elf.header;

	if (READ(&bytes, &elf.header) < 0 || memcmp(h->e_ident, ELFMAG, SELFMAG) != 0)
		return -ENOEXEC;
	if ((h->e_type != ET_EXEC && h->e_type != ET_DYN) || h->e_machine != EM_X86_64)
		return -ENOEXEC;
	if (h->e_phentsize != sizeof(Elf64_Phdr) || !h->e_phnum ||
	    elf_headers_size(&elf) > HEADERS_MAX)
		return -ENOEXEC;
	*ret = elf;
	return 0;
}

static void widen(struct grange *range, uint64_t start, uint64_t end)
{
	*range = (struct grange){ MIN(range->start, start), MAX(range->end, end) };
}

static int note_load(struct elf *elf, const Elf64_Phdr *p)
{
	struct grange memory;
	uint64_t file_end = p->p_vaddr + p->p_filesz;

	if (grange_of(GPTR(p->p_vaddr), p->p_memsz, 1, &memory) < 0 || p->p_filesz > p->p_memsz ||
	    (p->p_filesz && (p->p_vaddr - p->p_offset) % PAGE_SIZE))
		return -EINVAL;
	widen(&elf->span, ALIGN_DOWN(memory.start, PAGE_SIZE), ALIGN_UP(memory.end, PAGE_SIZE));
	if (p->p_flags & PF_X)
		widen(&elf->code, p->p_vaddr, file_end);
	elf->data =
		(struct grange){ MAX(elf->data.start, p->p_vaddr), MAX(elf->data.end, file_end) };
	if (__builtin_popcountll(p->p_align) == 1)
		elf->alignment = MAX(elf->alignment, p->p_align);
	if (elf->header.e_phoff >= p->p_offset && elf->header.e_phoff - p->p_offset < p->p_filesz)
		elf->headers_address = elf->header.e_phoff - p->p_offset + p->p_vaddr;
	return 0;
}

static int note_interpreter(struct elf *elf, const Elf64_Phdr *p)
{
	if (elf->interpreter_size)
		return 0;
	if (p->p_filesz < 2 || p->p_filesz > PATH_MAX)
		return -ENOEXEC;
	elf->interpreter_offset = p->p_offset;
	elf->interpreter_size = p->p_filesz;
	return 0;
}

int elf_parse_segments(struct reader headers, struct elf *elf)
{
	Elf64_Phdr p;

	while (READ(&headers, &p) == 0) {
		if (p.p_type == PT_LOAD)
			TRY(note_load(elf, &p));
		else if (p.p_type == PT_INTERP)
			TRY(note_interpreter(elf, &p));
		else if (p.p_type == PT_GNU_STACK)
			elf->executable_stack = p.p_flags & PF_X;
	}
	elf->code.start = MIN(elf->code.start, elf->code.end);
	return elf->span.start < elf->span.end ? 0 : -EINVAL;
}

bool script_recognised(struct reader bytes)
{
	char magic[2];

	return READ(&bytes, &magic) == 0 && magic[0] == '#' && magic[1] == '!';
}

static void trim_blanks(char *text)
{
	size_t len = strlen(text);

	while (len && strchr(BLANKS, text[len - 1]))
		text[--len] = 0;
}

int script_parse(struct reader bytes, struct script *ret)
{
	*ret = (struct script){ 0 };
	TRY(reader_copy(&bytes, ret->line, MIN(bytes.left, (size_t)SCRIPT_LINE_MAX)));

	char *name = ret->line + strlen("#!");

	name[strcspn(name, "\n")] = 0;
	name += strspn(name, BLANKS);

	char *rest = name + strcspn(name, BLANKS);

	/* An argument may be cut short by the limit on the line, but not the name. */
	if (rest == name || rest == ret->line + SCRIPT_LINE_MAX)
		return -ENOEXEC;
	ret->line[SCRIPT_LINE_MAX - 1] = 0;
	trim_blanks(rest);
	ret->interpreter = name;
	ret->argument = *rest ? rest + strspn(rest, BLANKS) : NULL;
	*rest = 0;
	return 0;
}
