/* The parsers of ELF headers and of "#!" lines. */
#include "sentry/kernel/elf.h"

#include "test/unit/harness.h"

static const Elf64_Ehdr sound_header = {
	ELFMAG, ET_DYN, EM_X86_64, .e_phoff = 64, .e_phentsize = sizeof(Elf64_Phdr), .e_phnum = 1,
};

static int parse(Elf64_Ehdr header, Elf64_Phdr segment, struct elf *ret)
{
	TRY(elf_parse_header(reader_of(&header, sizeof(header)), ret));
	return elf_parse_segments(reader_of(&segment, sizeof(segment)), ret);
}

static int parse_segment(Elf64_Phdr segment)
{
	return parse(sound_header, segment, &(struct elf){ 0 });
}

TEST(a_segment_gives_the_span_and_the_headers)
{
	Elf64_Phdr text = { PT_LOAD, PF_X, 0, 0x2000, 0, 0x100, 0x1001, MIB(2) };
	struct elf elf;

	ck_assert_int_eq(parse(sound_header, text, &elf), 0);
	ck_assert(elf.span.start == 0x2000 && elf.span.end == 0x4000 && elf.code.end == 0x2100);
	ck_assert(elf.headers_address == 0x2040 && elf.alignment == MIB(2));
}

TEST(foreign_headers_are_refused)
{
	Elf64_Ehdr headers[] = { sound_header, sound_header, sound_header, sound_header };
	struct elf elf;

	headers[0].e_machine = EM_386;
	headers[1].e_type = ET_REL;
	headers[2].e_phentsize++;
	headers[3].e_phnum = UINT16_MAX;
	for (size_t i = 0; i < ARRAY_SIZE(headers); i++)
		ck_assert_int_eq(parse(headers[i], (Elf64_Phdr){ 0 }, &elf), -ENOEXEC);
	ck_assert_int_eq(elf_parse_header(reader_of(&sound_header, 63), &elf), -ENOEXEC);
}

TEST(impossible_segments_are_refused)
{
	ck_assert_int_eq(parse_segment((Elf64_Phdr){ PT_NOTE }), -EINVAL);
	ck_assert_int_eq(parse_segment((Elf64_Phdr){ PT_INTERP, .p_filesz = GIB(1) }), -ENOEXEC);
	ck_assert_int_eq(parse_segment((Elf64_Phdr){ PT_LOAD, .p_filesz = 2, 1 }), -EINVAL);
	ck_assert_int_eq(parse_segment((Elf64_Phdr){ PT_LOAD, .p_offset = 1, .p_filesz = 1, 1 }),
			 -EINVAL);
	ck_assert_int_eq(
		parse_segment((Elf64_Phdr){ PT_LOAD, .p_vaddr = -PAGE_SIZE, .p_memsz = MIB(1) }),
		-EINVAL);
}

TEST(a_long_line_may_cut_the_argument_but_not_the_name)
{
	char line[2 * SCRIPT_LINE_MAX];
	struct script script;

	memset(line, 'x', sizeof(line));
	line[0] = '#';
	line[1] = '!';
	ck_assert_int_eq(script_parse(reader_of(line, sizeof(line)), &script), -ENOEXEC);
	line[3] = ' ';
	ck_assert_int_eq(script_parse(reader_of(line, sizeof(line)), &script), 0);
	ck_assert_str_eq(script.interpreter, "x");
	ck_assert_uint_eq(strlen(script.argument), SCRIPT_LINE_MAX - 1 - strlen("#!x "));
}
