/* Reads a program's headers, and maps its segments. */
#include "sentry/kernel/exec_private.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/file.h"

int binary_open(struct binary *b, struct file *file)
{
	binary_drop(b);
	b->file = file;
	b->head_len = (size_t)TRY(file_pread(file, b->head, sizeof(b->head), 0));
	return 0;
}

void binary_drop(struct binary *b)
{
	if (b->file)
		file_put(MOVE(b->file));
	heap_free(MOVE(b->headers));
}

static int read_block(const struct binary *b, uint64_t offset, size_t len, void **ret)
{
	SCOPED(heap) void *block = heap_buffer(len);

	if (!block)
		return -ENOMEM;
	if (offset <= b->head_len && len <= b->head_len - offset)
		memcpy(block, b->head + offset, len);
	else if (offset > INT64_MAX ||
		 file_pread(b->file, block, len, (int64_t)offset) != (ssize_t)len)
		return -EIO;
	*ret = MOVE(block);
	return 0;
}

static struct reader headers_of(const struct binary *b)
{
	return reader_of(b->headers, elf_headers_size(&b->elf));
}

int binary_parse(struct binary *b)
{
	TRY(elf_parse_header(reader_of(b->head, b->head_len), &b->elf));

	int error = read_block(b, b->elf.header.e_phoff, elf_headers_size(&b->elf), &b->headers);

	if (error)
		return error == -EIO ? -ENOEXEC : error;
	return elf_parse_segments(headers_of(b), &b->elf);
}

int binary_interpreter(const struct binary *b, char **ret)
{
	SCOPED(heap) void *name = NULL;

	TRY(read_block(b, b->elf.interpreter_offset, b->elf.interpreter_size, &name));
	if (((char *)name)[b->elf.interpreter_size - 1])
		return -ENOEXEC;
	*ret = MOVE(name);
	return 0;
}

static int segment_prot(const Elf64_Phdr *p)
{
	return (p->p_flags & PF_R ? PROT_READ : 0) | (p->p_flags & PF_W ? PROT_WRITE : 0) |
	       (p->p_flags & PF_X ? PROT_EXEC : 0);
}

static int map_segment(struct image *image, const struct binary *b, const Elf64_Phdr *p)
{
	uint64_t start = b->bias + p->p_vaddr, file_end = start + p->p_filesz;
	struct grange pages = { ALIGN_DOWN(start, PAGE_SIZE), ALIGN_UP(file_end, PAGE_SIZE) };
	struct grange zeroes = { p->p_filesz ? pages.end : pages.start,
				 ALIGN_UP(start + p->p_memsz, PAGE_SIZE) };
	int prot = segment_prot(p);

	if (p->p_filesz)
		TRY(image_map(image, pages, prot, &b->file->mappable,
			      ALIGN_DOWN(p->p_offset, PAGE_SIZE)));
	if (p->p_memsz == p->p_filesz)
		return 0;
	if (p->p_filesz && file_end < pages.end && (prot & PROT_WRITE))
		TRY(image_zero(image, (struct grange){ file_end, pages.end }));
	if (zeroes.start == zeroes.end)
		return 0;
	return image_map(image, zeroes, prot | PROT_READ | PROT_WRITE, NULL, 0);
}

static int choose_bias(const struct image *image, struct binary *b)
{
	const struct elf *elf = &b->elf;
	uint64_t first = ALIGN_DOWN(elf->span.start, elf->alignment), len = elf->span.end - first;
	uint64_t base = ALIGN_DOWN(image->pie_base, elf->alignment);

	if (elf->header.e_type == ET_EXEC)
		return 0;
	if (!elf->interpreter_size)
		TRY(image_find_room(image, len, elf->alignment, &base));
	if (len > GUEST_TOP - base)
		return -ENOMEM;
	b->bias = base - first;
	return 0;
}

static int map_binary(struct image *image, struct binary *b)
{
	struct reader headers = headers_of(b);
	Elf64_Phdr p;

	TRY(choose_bias(image, b));
	while (READ(&headers, &p) == 0)
		if (p.p_type == PT_LOAD)
			TRY(map_segment(image, b, &p));
	return 0;
}

static struct grange biased(const struct binary *b, struct grange range)
{
	return (struct grange){ range.start + b->bias, range.end + b->bias };
}

int exec_load(struct exec *e, struct image *image)
{
	struct binary *b = &e->program;
	/* Such a program goes among the libraries, where a heap would have no room. */
	bool static_pie = b->elf.header.e_type == ET_DYN && !e->interpreter.file;

	TRY(map_binary(image, b));
	if (e->interpreter.file)
		TRY(map_binary(image, &e->interpreter));
	mm_program(e->mm)->code = biased(b, b->elf.code);
	mm_program(e->mm)->data = biased(b, b->elf.data);
	image_set_break(image, static_pie ? image->pie_base : biased(b, b->elf.span).end);
	return 0;
}
