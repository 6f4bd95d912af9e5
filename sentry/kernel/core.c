/*
 * Core dumps: an ELF file named "core" in the working directory. It has the registers of the thread
 * that took the signal, and the memory that cannot be read back from the program's files.
 */
#include <elf.h>
#include <sys/wait.h>

#include "lib/writer.h"
#include "sentry/abi/core.h"
#include "sentry/host/fd.h"
#include "sentry/kernel/copy.h"
#include "sentry/kernel/internal.h"
#include "sentry/mm/resident.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/vfs.h"

#define SIGNALS_CORE                                                                               \
	(SIGNALS_SYNCHRONOUS | SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGXCPU) |   \
	 SIGNAL_BIT(SIGXFSZ))

enum {
	NOTES_MAX = 2048,
	CHUNK_PAGES = 16
};

struct core {
	struct task *task;
	struct file *file;
	int pagemap;
	uint64_t room; /* what is left of RLIMIT_CORE; holes are free */
	Elf64_Phdr *segments;
	size_t segment_count;
	uint8_t *chunk;
	struct writer notes;
	uint8_t note_bytes[NOTES_MAX];
};

static void core_drop(struct core *c)
{
	file_drop(&c->file);
	host_fd_drop(&c->pagemap);
	heap_free(c->segments);
	heap_free(c->chunk);
}

bool signal_dumps_core(const struct task *t, int signal)
{
	return (SIGNAL_BIT(signal) & SIGNALS_CORE) && task_rlimit(t, RLIMIT_CORE) >= PAGE_SIZE &&
	       t->mm && mm_program(t->mm)->dumpable;
}

static void add_note(struct core *c, uint32_t type, const void *bytes, size_t len)
{
	static const char name[8] = "CORE";
	const Elf64_Nhdr header = { sizeof("CORE"), (uint32_t)len, type };

	WRITE(&c->notes, &header);
	WRITE(&c->notes, &name);
	writer_bytes(&c->notes, bytes, len);
}

static struct abi_core_ids ids_of(const struct task *t, const struct pid *pid)
{
	const struct process *p = t->process;

	return (struct abi_core_ids){ task_sees(t, pid),
				      p->parent ? task_sees(t, p->parent->pid) : 0,
				      task_sees(t, p->group->pid),
				      task_sees(t, p->group->session->pid) };
}

static void note_process(struct core *c)
{
	struct task *t = c->task;
	struct grange arguments = mm_program(t->mm)->arguments;
	struct abi_prpsinfo info = {
		.state_letter = 'R',
		.uid = uid_to_guest(t->cred->user_ns, t->cred->uid),
		.gid = gid_to_guest(t->cred->user_ns, t->cred->gid),
		.ids = ids_of(t, t->process->pid),
	};
	size_t len = copy_from_mm(t->mm, info.arguments, GPTR(arguments.start),
				  MIN(grange_length(arguments), sizeof(info.arguments) - 1), false);

	for (size_t i = 0; i < len; i++)
		info.arguments[i] = (char)(info.arguments[i] ?: ' ');
	memcpy(info.name, t->comm, sizeof(info.name));
	add_note(c, NT_PRPSINFO, &info, sizeof(info));
	add_note(c, NT_AUXV, mm_program(t->mm)->auxv, sizeof(mm_program(t->mm)->auxv));
}

static void note_thread(struct core *c, const struct abi_siginfo *info)
{
	struct task *t = c->task;
	struct fpu_state fpu;
	const struct abi_prstatus status = {
		.signo = info->signo,
		.signal = (int16_t)info->signo,
		.pending = t->signals.pending,
		.blocked = signal_mask(t),
		.ids = ids_of(t, t->pid),
		.regs = *context_regs(t->context),
		.has_fpu = !context_get_fpu(t->context, &fpu),
	};

	add_note(c, NT_PRSTATUS, &status, sizeof(status));
	add_note(c, NT_SIGINFO, info, sizeof(*info));
	if (status.has_fpu)
		add_note(c, NT_FPREGSET, fpu.bytes, FPU_LEGACY_SIZE);
}

/* What a loader has relocated and then protected cannot be told from constants, so both are kept.
 */
static uint64_t bytes_kept(const struct mapping *m)
{
	if (!(m->prot & PROT_READ) || (m->flags & MAPPING_DONTDUMP))
		return 0;
	if (m->file && (m->flags & MAPPING_SHARED))
		return 0;
	if (m->file && (m->prot & PROT_EXEC) && !(m->prot & PROT_WRITE))
		return m->offset ? 0 : PAGE_SIZE;
	return grange_length(m->range);
}

static Elf64_Phdr segment_of(const struct mapping *m, uint64_t offset)
{
	return (Elf64_Phdr){
		.p_type = PT_LOAD,
		.p_flags = (m->prot & PROT_READ ? PF_R : 0) | (m->prot & PROT_WRITE ? PF_W : 0) |
			   (m->prot & PROT_EXEC ? PF_X : 0),
		.p_offset = offset,
		.p_vaddr = m->range.start,
		.p_filesz = bytes_kept(m),
		.p_memsz = grange_length(m->range),
		.p_align = PAGE_SIZE,
	};
}

/* The notes come first, straight after the table. */
static int plan_segments(struct core *c)
{
	const struct mm *mm = c->task->mm;
	size_t count = 1;
	uint64_t offset;

	for (const struct mapping *m = mm_next(mm, 0); m; m = mm_next(mm, m->range.end))
		count++;
	c->segments = heap_array(count, sizeof(*c->segments));
	if (!c->segments || count >= PN_XNUM)
		return -ENOMEM;
	offset = sizeof(Elf64_Ehdr) + count * sizeof(*c->segments);
	c->segments[c->segment_count++] =
		(Elf64_Phdr){ PT_NOTE, .p_offset = offset, .p_filesz = writer_length(&c->notes) };
	offset = ALIGN_UP(offset + writer_length(&c->notes), PAGE_SIZE);
	for (const struct mapping *m = mm_next(mm, 0); m; m = mm_next(mm, m->range.end)) {
		c->segments[c->segment_count++] = segment_of(m, offset);
		offset += bytes_kept(m);
	}
	return 0;
}

static int emit(struct core *c, const void *bytes, size_t len, uint64_t offset)
{
	struct io io = io_over(bytes, len, (int64_t)offset);

	if (len > c->room)
		return -EFBIG;
	c->room -= len;
	return TRY(file_write_wait(c->file, &io)) == (ssize_t)len ? 0 : -EIO;
}

static int emit_headers(struct core *c)
{
	const Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_CORE,
		.e_machine = EM_X86_64,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(header),
		.e_ehsize = sizeof(header),
		.e_phentsize = sizeof(*c->segments),
		.e_phnum = (uint16_t)c->segment_count,
	};

	TRY(emit(c, &header, sizeof(header), 0));
	TRY(emit(c, c->segments, c->segment_count * sizeof(*c->segments), sizeof(header)));
	return emit(c, c->note_bytes, c->segments->p_filesz, c->segments->p_offset);
}

/* Anonymous pages that were never touched stay holes. */
static int emit_batch(struct core *c, uint64_t address, size_t pages, uint64_t offset)
{
	const struct mapping *m = mm_find(c->task->mm, address);
	uint8_t wanted[RESIDENCY_BATCH];

	if (!m || m->file || pages_resident(c->pagemap, address, pages, wanted) < 0)
		memset(wanted, 1, pages);
	for (size_t i = 0; i < pages; i++)
		wanted[i] |= mm_is_restored(c->task->mm, address + i * PAGE_SIZE);
	for (size_t first = 0, run; first < pages; first += run ?: 1) {
		size_t len;

		run = strnlen((char *)wanted + first, MIN(pages - first, (size_t)CHUNK_PAGES));
		len = run ? copy_from_mm(c->task->mm, c->chunk, GPTR(address + first * PAGE_SIZE),
					 run * PAGE_SIZE, false)
			  : 0;
		if (len)
			TRY(emit(c, c->chunk, len, offset + first * PAGE_SIZE));
	}
	return c->task->killed ? -EINTR : 0;
}

static int emit_memory(struct core *c)
{
	const Elf64_Phdr *last = c->segments + c->segment_count - 1;

	for (const Elf64_Phdr *s = c->segments + 1; s <= last; s++)
		for (uint64_t done = 0; done < s->p_filesz; done += RESIDENCY_BATCH * PAGE_SIZE)
			TRY(emit_batch(
				c, s->p_vaddr + done,
				MIN((s->p_filesz - done) / PAGE_SIZE, (uint64_t)RESIDENCY_BATCH),
				s->p_offset + done));
	return file_truncate(c->file, (int64_t)(last->p_offset + last->p_filesz), c->task->cred);
}

static int create_file(struct core *c)
{
	const struct pathname *name = PATHNAME(c->task->cred, c->task->fs, "core");

	IGNORE(vfs_unlink(name));
	return vfs_open(name, O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW | ABI_O_LARGEFILE,
			S_IRUSR | S_IWUSR, &c->file);
}

static int write_core(struct core *c)
{
	note_process(c);
	TRY(plan_segments(c));
	c->chunk = heap_buffer(CHUNK_PAGES * PAGE_SIZE);
	if (!c->chunk)
		return -ENOMEM;
	TRY(create_file(c));
	c->pagemap = stub_open(c->task->process->stub, STUB_FILE_PAGEMAP);
	return emit_headers(c) ?: emit_memory(c);
}

void process_dump_core(struct task *t, const struct abi_siginfo *info)
{
	SCOPED(core) struct core c = { t, .pagemap = -1, .room = task_rlimit(t, RLIMIT_CORE) };
	struct process *p = t->process;

	c.notes = writer_of(c.note_bytes, sizeof(c.note_bytes));
	note_thread(&c, info);
	if (t->killed)
		return;
	process_mark_exiting(p, info->signo);
	stub_halt(p->stub);
	process_kill_tasks(p, t);
	t->sleeper->interrupted = false;
	/* As in Linux, a dump that was cut short still counts. */
	if ((!write_core(&c) || c.file) && !t->killed)
		p->exit_status |= WCOREFLAG;
	process_exit(p, info->signo);
}
