#include "sentry/platform/trap/sites.h"

#include "lib/writer.h"
#include "sentry/arch/regs.h"
#include "sentry/platform/stub/layout.h"

enum {
	LEA_LENGTH = 7,
	ENTER_LENGTH = LEA_LENGTH + 14,
	REX_B = 0x01,
	REX = 0x40
};

/*
 * Code cannot be decoded backwards, so only what leaves no doubt counts: the call's own number
 * being loaded, or the end of a wrapper that we know.
 */
static uint8_t neighbour_before(const uint8_t *call, uint32_t nr)
{
	/* mov 16(%rsp),%r9; mov %r11,8(%rsp), in musl's cancellable calls */
	static const uint8_t musl[] = {
		0x4c, 0x8b, 0x4c, 0x24, 0x10, 0x4c, 0x89, 0x5c, 0x24, 0x08
	};
	bool loads_number = !memcmp(call - sizeof(nr), &nr, sizeof(nr));

	if (loads_number && call[-5] == 0xb8 && (call[-6] & (0xf0 | REX_B)) != (REX | REX_B))
		return 5; /* mov $nr,%eax */
	if (loads_number && !memcmp(call - 7, "\x48\xc7\xc0", 3))
		return 7; /* mov $nr,%rax */
	return memcmp(call - sizeof(musl), musl, sizeof(musl)) ? 0 : 5;
}

/* Instructions of three to six bytes that mean the same at any address, and cannot fault. */
static uint8_t neighbour_after(const uint8_t *next)
{
	bool has_rex = (next[0] & 0xf0) == REX;
	const uint8_t *op = next + has_rex;
	bool on_registers = op[1] >= 0xc0;

	if (op[0] == 0x3d || (op[0] >= 0xb8 && op[0] <= 0xbf && !has_rex))
		return 5 + has_rex; /* cmp $imm32,%eax; mov $imm32,%reg */
	if (op[0] == 0x83 && on_registers)
		return 3 + has_rex; /* cmp, add and the like, with $imm8 */
	if (has_rex && on_registers && memchr("\x89\x8b\x85\x63\x31\x39", op[0], 6))
		return 3; /* mov, test, movslq, xor, cmp */
	return 0;
}

bool site_recognise(struct site *site, const uint8_t *code, uint32_t nr)
{
	const uint8_t *call = code + SITE_LOOK_BEHIND;

	if (call[0] != 0x0f || call[1] != 0x05)
		return false;
	site->before = neighbour_before(call, nr);
	site->after = site->before ? 0 : neighbour_after(call + SYSCALL_LENGTH);
	memcpy(site->original, call - site->before, JUMP_LENGTH);
	return site->before || site->after;
}

/* Opcodes that are invalid in 64-bit mode, or privileged. */
static bool always_faults(uint8_t opcode)
{
	static const uint8_t opcodes[] = { 0x06, 0x07, 0x0e, 0x16, 0x17, 0x1e, 0x1f, 0x27, 0x2f,
					   0x37, 0x3f, 0x60, 0x61, 0x6c, 0x6d, 0x6e, 0x6f, 0x82,
					   0x9a, 0xce, 0xd4, 0xe4, 0xe5, 0xe6, 0xe7, 0xea, 0xec,
					   0xed, 0xee, 0xef, 0xf4, 0xfa, 0xfb };

	return memchr(opcodes, opcode, sizeof(opcodes)) != NULL;
}

bool site_can_use(const struct site *site, uint64_t trampoline)
{
	const int64_t reach = INT32_MAX - 2 * TRAMPOLINE_SIZE;
	int64_t distance = (int64_t)(trampoline - (site_start(site) + JUMP_LENGTH));

	return distance > -reach && distance < reach &&
	       (site->before || always_faults((uint8_t)(distance >> 8)));
}

static void write_relative(struct writer *w, const char *opcode, uint64_t here, uint64_t target)
{
	int32_t distance =
		(int32_t)(target - (here + w->wanted + strlen(opcode) + sizeof(distance)));

	writer_text(w, opcode);
	WRITE(w, &distance);
}

void site_write_jump(const struct site *site, uint8_t jump[JUMP_LENGTH])
{
	struct writer w = writer_of(jump, JUMP_LENGTH);

	write_relative(&w, "\xe9", site_start(site), site->trampoline);
}

uint64_t site_continuation(const struct site *site)
{
	return site->after ? site->trampoline + ENTER_LENGTH : site->call + SYSCALL_LENGTH;
}

void site_write_trampoline(const struct site *site, const uint8_t *code,
			   uint8_t trampoline[TRAMPOLINE_SIZE])
{
	const uint8_t *call = code + SITE_LOOK_BEHIND;
	const uint64_t entry = STUB_ENTRY_CALL;
	struct writer w = writer_of(trampoline, TRAMPOLINE_SIZE);

	memset(trampoline, FAULTING_OPCODE, TRAMPOLINE_SIZE);
	writer_bytes(&w, call - site->before, site->before);
	write_relative(&w, "\x48\x8d\x0d", site->trampoline,
		       site_continuation(site)); /* lea,%rcx */
	writer_bytes(&w, "\xff\x25\0\0\0\0", 6); /* jmp *0(%rip) */
	WRITE(&w, &entry);
	if (site->after) {
		writer_bytes(&w, call + SYSCALL_LENGTH, site->after);
		write_relative(&w, "\xe9", site->trampoline,
			       site->call + SYSCALL_LENGTH + site->after);
	}
	BUG_ON(writer_overflowed(&w));
}

uint64_t site_original_address(const struct site *site, uint64_t address)
{
	uint64_t offset = address - site->trampoline;

	if (offset == 0)
		return site_start(site);
	if (!site->after || offset < ENTER_LENGTH)
		return site->call;
	return site->call + SYSCALL_LENGTH + (offset - ENTER_LENGTH);
}
