/*
 * The initial stack. From its lowest address: argc, argv, envp, the auxiliary vector, some padding,
 * the random bytes, the platform's name, the strings, the file's name and a null word.
 */
#include <cpuid.h>

#include "sentry/host/system.h"
#include "sentry/kernel/exec_private.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/cred.h"

#define PLATFORM_NAME "x86_64"

enum {
	STACK_ALIGNMENT = 16,
	RANDOM_BYTES = 16,
	SIGNAL_FRAME_REST = 944, /* what a signal frame holds beside the FPU's state */
};

/* Where the parts are. */
struct stack_plan {
	uint64_t bottom, random, platform, arguments, environment, filename, top;
};

static struct stack_plan plan_stack(const struct exec *e, uint64_t top)
{
	struct stack_plan plan = { .top = top };
	size_t words = 1 + (e->args.argv.count + 1) + (e->args.envp.count + 1) + AUXV_WORDS;

	plan.filename = top - sizeof(gptr) - (strlen(e->filename) + 1);
	plan.environment = plan.filename - e->args.envp.len;
	plan.arguments = plan.environment - e->args.argv.len;
	plan.platform = plan.arguments - sizeof(PLATFORM_NAME);
	plan.random = plan.platform - RANDOM_BYTES;
	plan.bottom = ALIGN_DOWN(plan.random - words * sizeof(gptr), STACK_ALIGNMENT);
	return plan;
}

/* Asked once: under a hypervisor, CPUID is slow. */
static uint64_t hardware_capabilities(void)
{
	static unsigned edx;
	unsigned eax, ebx, ecx;

	if (!edx)
		__cpuid(1, eax, ebx, ecx, edx);
	return edx;
}

static uint64_t entry_of(const struct binary *b)
{
	return b->elf.header.e_entry + b->bias;
}

static void fill_auxv(const struct exec *e, const struct stack_plan *plan, uint64_t *ret)
{
	const struct cred *cred = e->cred;
	const uint64_t auxv[AUXV_WORDS / 2][2] = {
		{ AT_SYSINFO_EHDR, platform_vdso().start },
		{ AT_MINSIGSTKSZ, ALIGN_UP(fpu_size() + SIGNAL_FRAME_REST, STACK_ALIGNMENT) },
		{ AT_HWCAP, hardware_capabilities() },
		{ AT_PAGESZ, PAGE_SIZE },
		{ AT_CLKTCK, CLOCK_TICKS_PER_SEC },
		{ AT_PHDR, e->program.elf.headers_address + e->program.bias },
		{ AT_PHENT, sizeof(Elf64_Phdr) },
		{ AT_PHNUM, e->program.elf.header.e_phnum },
		{ AT_BASE, e->interpreter.bias },
		{ AT_FLAGS, 0 },
		{ AT_ENTRY, entry_of(&e->program) },
		{ AT_UID, uid_to_guest(cred->user_ns, cred->uid) },
		{ AT_EUID, uid_to_guest(cred->user_ns, cred->euid) },
		{ AT_GID, gid_to_guest(cred->user_ns, cred->gid) },
		{ AT_EGID, gid_to_guest(cred->user_ns, cred->egid) },
		{ AT_SECURE, e->secure },
		{ AT_RANDOM, plan->random },
		{ AT_HWCAP2, 0 },
		{ AT_EXECFN, plan->filename },
		{ AT_PLATFORM, plan->platform },
	};

	memcpy(ret, auxv, sizeof(auxv));
}

static void write_word(struct writer *w, uint64_t word)
{
	WRITE(w, &word);
}

static void write_pointers(struct writer *w, const struct strings *s, uint64_t address)
{
	for (size_t at = 0; at < s->len; at += strlen(s->bytes + at) + 1)
		write_word(w, address + at);
	write_word(w, 0);
}

static void write_vectors(struct writer w, const struct exec *e, const struct stack_plan *plan)
{
	write_word(&w, e->args.argv.count);
	write_pointers(&w, &e->args.argv, plan->arguments);
	write_pointers(&w, &e->args.envp, plan->environment);
	WRITE(&w, &mm_program(e->mm)->auxv);
}

static void write_strings(struct writer w, const struct exec *e)
{
	uint8_t random[RANDOM_BYTES];

	host_random(random, sizeof(random));
	WRITE(&w, &random);
	WRITE(&w, &PLATFORM_NAME);
	writer_bytes(&w, e->args.argv.bytes, e->args.argv.len);
	if (e->args.envp.len)
		writer_bytes(&w, e->args.envp.bytes, e->args.envp.len);
	writer_text(&w, e->filename);
}

static int fill_stack(struct exec *e, const struct stack_plan *plan)
{
	size_t size = plan->top - plan->bottom, below = plan->random - plan->bottom;
	SCOPED(heap) uint8_t *bytes = heap_alloc(size);
	/* A tracer, or the runtime, may look at the program before it first runs. */
	bool watched = e->task->ptrace || !e->task->context;

	if (!bytes)
		return -ENOMEM;
	write_vectors(writer_of(bytes, below), e, plan);
	write_strings(writer_of(bytes + below, size - below), e);
	if ((watched ? context_write : context_write_later)(e->context, GPTR(plan->bottom), bytes,
							    size) != size)
		return -EFAULT;
	return 0;
}

int exec_build_stack(struct exec *e, struct image *image)
{
	struct stack_plan plan = plan_stack(e, image->stack_top);
	struct mm_program *program = mm_program(e->mm);

	program->stack_start = plan.bottom;
	program->arguments = (struct grange){ plan.arguments, plan.environment };
	program->environment = (struct grange){ plan.environment, plan.filename };
	fill_auxv(e, &plan, program->auxv);
	TRY(image_map_stack(image, plan.top - plan.bottom, e->program.elf.executable_stack));
	TRY(image_flush(image));
	TRY(fill_stack(e, &plan));
	*context_regs(e->context) = (struct regs){
		.rip = entry_of(e->interpreter.file ? &e->interpreter : &e->program),
		.rsp = plan.bottom,
		.orig_rax = UINT64_MAX,
		.rflags = RFLAGS_INITIAL,
		.cs = USER_CS,
		.ss = USER_SS,
	};
	return 0;
}
