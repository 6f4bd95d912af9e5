#include "sentry/kernel/bpf.h"

enum {
	WORD_BITS = 32,
	ALL_WORDS = (1 << BPF_MEMWORDS) - 1,
};

struct machine {
	uint32_t a, x;
	uint32_t memory[BPF_MEMWORDS];
};

static bool is_valid_arithmetic(struct sock_filter insn)
{
	bool constant = BPF_SRC(insn.code) == BPF_K;

	switch (BPF_OP(insn.code)) {
	case BPF_DIV:
		return !constant || insn.k != 0;
	case BPF_LSH:
	case BPF_RSH:
		return !constant || insn.k < WORD_BITS;
	case BPF_NEG:
		return constant;
	case BPF_MOD:
		return false;
	default:
		return BPF_OP(insn.code) <= BPF_XOR;
	}
}

/* `following` instructions come after this one. */
static bool is_valid(struct sock_filter insn, size_t following)
{
	switch (insn.code) {
	case BPF_LD | BPF_W | BPF_ABS:
		return insn.k < sizeof(struct seccomp_data) && insn.k % sizeof(uint32_t) == 0;
	case BPF_LD | BPF_MEM:
	case BPF_LDX | BPF_MEM:
	case BPF_ST:
	case BPF_STX:
		return insn.k < BPF_MEMWORDS;
	case BPF_JMP | BPF_JA:
		return insn.k < following;
	case BPF_LD | BPF_IMM:
	case BPF_LDX | BPF_IMM:
	case BPF_LD | BPF_LEN:
	case BPF_LDX | BPF_LEN:
	case BPF_MISC | BPF_TAX:
	case BPF_MISC | BPF_TXA:
	case BPF_RET | BPF_K:
	case BPF_RET | BPF_A:
		return true;
	default:
		break;
	}
	if (insn.code > UINT8_MAX)
		return false;
	if (BPF_CLASS(insn.code) == BPF_ALU)
		return is_valid_arithmetic(insn);
	return BPF_CLASS(insn.code) == BPF_JMP && BPF_OP(insn.code) >= BPF_JEQ &&
	       BPF_OP(insn.code) <= BPF_JSET && insn.jt < following && insn.jf < following;
}

/* No word of memory may be read that some way to the read has not written. */
static int check_memory(const struct sock_filter *program, size_t count)
{
	uint16_t unwritten_at[BPF_MAXINSNS] = { ALL_WORDS };
	uint16_t unwritten = 0;

	for (size_t pc = 0; pc < count; pc++) {
		struct sock_filter insn = program[pc];
		bool reads = insn.code == (BPF_LD | BPF_MEM) || insn.code == (BPF_LDX | BPF_MEM);
		bool always = insn.code == (BPF_JMP | BPF_JA);

		unwritten |= unwritten_at[pc];
		if (reads && (unwritten & BIT(insn.k)))
			return -EINVAL;
		if (insn.code == BPF_ST || insn.code == BPF_STX)
			unwritten &= (uint16_t)~BIT(insn.k);
		if (BPF_CLASS(insn.code) != BPF_JMP)
			continue;
		unwritten_at[pc + 1 + (always ? insn.k : insn.jt)] |= unwritten;
		unwritten_at[pc + 1 + (always ? insn.k : insn.jf)] |= unwritten;
		unwritten = 0;
	}
	return 0;
}

int bpf_check(const struct sock_filter *program, size_t count)
{
	for (size_t pc = 0; pc < count; pc++) {
		if (!is_valid(program[pc], count - pc - 1))
			return -EINVAL;
	}
	return BPF_CLASS(program[count - 1].code) == BPF_RET ? check_memory(program, count)
							     : -EINVAL;
}

static uint32_t load(const struct machine *m, struct sock_filter insn,
		     const struct seccomp_data *data, bool *varies)
{
	switch (BPF_MODE(insn.code)) {
	case BPF_ABS:
		*varies |= insn.k >= offsetof(struct seccomp_data, instruction_pointer);
		return ((const uint32_t *)data)[insn.k % sizeof(*data) / sizeof(uint32_t)];
	case BPF_MEM:
		return m->memory[insn.k % BPF_MEMWORDS];
	case BPF_LEN:
		return sizeof(*data);
	default:
		return insn.k;
	}
}

static uint32_t calculate(unsigned op, uint32_t a, uint32_t operand)
{
	switch (op) {
	case BPF_ADD:
		return a + operand;
	case BPF_SUB:
		return a - operand;
	case BPF_MUL:
		return a * operand;
	case BPF_DIV:
		return a / operand;
	case BPF_OR:
		return a | operand;
	case BPF_AND:
		return a & operand;
	case BPF_LSH:
		return a << operand % WORD_BITS;
	case BPF_RSH:
		return a >> operand % WORD_BITS;
	case BPF_XOR:
		return a ^ operand;
	default:
		return -a;
	}
}

static uint32_t jump_length(struct sock_filter insn, uint32_t a, uint32_t operand)
{
	switch (BPF_OP(insn.code)) {
	case BPF_JEQ:
		return a == operand ? insn.jt : insn.jf;
	case BPF_JGT:
		return a > operand ? insn.jt : insn.jf;
	case BPF_JGE:
		return a >= operand ? insn.jt : insn.jf;
	case BPF_JSET:
		return a & operand ? insn.jt : insn.jf;
	default:
		return insn.k;
	}
}

uint32_t bpf_run(const struct sock_filter *program, const struct seccomp_data *data, bool *varies)
{
	struct machine m = { 0 };

	for (const struct sock_filter *insn = program;; insn++) {
		uint32_t operand = BPF_SRC(insn->code) == BPF_X ? m.x : insn->k;

		switch (BPF_CLASS(insn->code)) {
		case BPF_LD:
			m.a = load(&m, *insn, data, varies);
			break;
		case BPF_LDX:
			m.x = load(&m, *insn, data, varies);
			break;
		case BPF_ST:
		case BPF_STX:
			m.memory[insn->k % BPF_MEMWORDS] = insn->code == BPF_ST ? m.a : m.x;
			break;
		case BPF_ALU:
			if (BPF_OP(insn->code) == BPF_DIV && !operand)
				return 0;
			m.a = calculate(BPF_OP(insn->code), m.a, operand);
			break;
		case BPF_JMP:
			insn += jump_length(*insn, m.a, operand);
			break;
		case BPF_MISC:
			m.a = m.x = BPF_MISCOP(insn->code) == BPF_TAX ? m.a : m.x;
			break;
		default:
			return BPF_RVAL(insn->code) == BPF_A ? m.a : insn->k;
		}
	}
}
