#include "runtime/cgroup/wall.h"

#include <bpf/bpf.h>
#include <fcntl.h>

#include "lib/egress.h"
#include "lib/error.h"
#include "lib/fd.h"
#include "runtime/caller.h"

enum {
	VERDICT = BPF_REG_0,
	CONTEXT = BPF_REG_1,
	ADDRESS = BPF_REG_2, /* and the next three; IPv4 is in its mapped form */
	PORT = BPF_REG_6,
	IS_V6 = BPF_REG_7,
	SOCKET = BPF_REG_8,
	SCRATCH = BPF_REG_9,

	REGISTER_MASK = 0xf,
	WORDS = 4,
	WORD_BITS = 32,
	PORT_BITS = 16,
	UNSET = -1, /* the offset of a jump whose target is still to come */
};

enum outcome {
	DENY,
	ALLOW,
	NEXT_LAYER
};

struct program {
	struct arena *arena;
	bool v6;
	LIST_OF(struct bpf_insn) code;
};

static void emit(struct program *p, uint8_t operation, unsigned target, unsigned source,
		 ptrdiff_t offset, uint32_t value)
{
	ARENA_APPEND(p->arena, p->code,
		     (struct bpf_insn){ operation, target & REGISTER_MASK, source & REGISTER_MASK,
					(int16_t)offset, (int32_t)value });
}

static void emit_load(struct program *p, unsigned target, unsigned base, size_t offset)
{
	emit(p, BPF_LDX | BPF_MEM | BPF_W, target, base, (ptrdiff_t)offset, 0);
}

static void emit_set(struct program *p, unsigned target, uint32_t value)
{
	emit(p, BPF_ALU | BPF_MOV, target, 0, 0, value);
}

static void emit_skip_if(struct program *p, uint8_t test, unsigned target, uint32_t value)
{
	emit(p, BPF_JMP32 | test, target, 0, UNSET, value);
}

/* Points the waiting jumps of a class here: BPF_JMP32 skips a rule, and BPF_JMP ends a layer. */
static void land(struct program *p, size_t start, uint8_t class)
{
	for (size_t i = start; i < p->code.count; i++) {
		if (BPF_CLASS(p->code.at[i].code) == class && p->code.at[i].off == UNSET)
			p->code.at[i].off = (int16_t)(p->code.count - i - 1);
	}
}

static void emit_outcome(struct program *p, enum outcome outcome)
{
	if (outcome == NEXT_LAYER) {
		emit(p, BPF_JMP | BPF_JA, 0, 0, UNSET, 0);
		return;
	}
	emit_set(p, VERDICT, outcome);
	emit(p, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

static void emit_start(struct program *p)
{
	const uint32_t mapped[] = { 0, 0, htonl(0xffff) };

	for (unsigned i = 0; i < WORDS; i++) {
		if (p->v6)
			emit_load(p, ADDRESS + i, CONTEXT,
				  offsetof(struct bpf_sock_addr, user_ip6[i]));
		else if (i < ARRAY_SIZE(mapped))
			emit_set(p, ADDRESS + i, mapped[i]);
		else
			emit_load(p, ADDRESS + i, CONTEXT,
				  offsetof(struct bpf_sock_addr, user_ip4));
	}
	emit_load(p, PORT, CONTEXT, offsetof(struct bpf_sock_addr, user_port));
	emit(p, BPF_ALU | BPF_END | BPF_TO_BE, PORT, 0, 0, PORT_BITS);
	emit_set(p, IS_V6, true);
	for (unsigned i = 0; i < ARRAY_SIZE(mapped); i++)
		emit_skip_if(p, BPF_JNE, ADDRESS + i, mapped[i]);
	emit_set(p, IS_V6, false);
	land(p, 0, BPF_JMP32);
}

static void emit_range(struct program *p, const struct egress_rule *rule)
{
	emit_skip_if(p, BPF_JNE, IS_V6, !IN6_IS_ADDR_V4MAPPED(&rule->address));
	for (unsigned i = 0; i * WORD_BITS < rule->prefix; i++) {
		unsigned bits = MIN(rule->prefix - i * WORD_BITS, (unsigned)WORD_BITS);

		emit_set(p, SCRATCH, htonl(UINT32_MAX << (WORD_BITS - bits)));
		emit(p, BPF_ALU | BPF_AND | BPF_X, SCRATCH, ADDRESS + i, 0, 0);
		emit_skip_if(p, BPF_JNE, SCRATCH, rule->address.s6_addr32[i]);
	}
}

static void emit_rule(struct program *p, const struct egress_rule *rule, enum outcome outcome)
{
	size_t start = p->code.count;

	if (rule->has_range)
		emit_range(p, rule);
	emit_skip_if(p, BPF_JLT, PORT, rule->first_port);
	emit_skip_if(p, BPF_JGT, PORT, rule->last_port);
	emit_outcome(p, outcome);
	land(p, start, BPF_JMP32);
}

static int emit_text(struct program *p, const char *text, enum outcome outcome)
{
	struct egress_rule rule;

	TRY(egress_rule_parse(text, &rule));
	emit_rule(p, &rule, outcome);
	return 0;
}

/* A container's addresses come and go. The broker connects to one from a socket bound to it. */
static void emit_own_address(struct program *p)
{
	size_t start = p->code.count;

	emit(p, BPF_LDX | BPF_MEM | BPF_DW, SOCKET, CONTEXT, offsetof(struct bpf_sock_addr, sk), 0);
	for (unsigned i = p->v6 ? 0 : WORDS - 1; i < WORDS; i++) {
		emit_load(p, SCRATCH, SOCKET,
			  p->v6 ? offsetof(struct bpf_sock, src_ip6[i])
				: offsetof(struct bpf_sock, src_ip4));
		emit(p, BPF_JMP32 | BPF_JNE | BPF_X, SCRATCH, ADDRESS + i, UNSET, 0);
	}
	emit_outcome(p, ALLOW);
	land(p, start, BPF_JMP32);
}

static int emit_layer(struct program *p, const struct egress_layer *layer)
{
	static const char *const never_by_name[] = { "127.0.0.0/8", "169.254.0.0/16", "::1",
						     "fe80::/10",   "224.0.0.0/4",    "ff00::/8" };
	size_t start = p->code.count;

	FOR_EACH(rule, layer->deny) {
		if (rule->has_range)
			emit_rule(p, rule, DENY);
	}
	FOR_EACH(rule, layer->allow) {
		if (rule->has_range)
			emit_rule(p, rule, NEXT_LAYER);
	}
	for (size_t i = 0; i < ARRAY_SIZE(never_by_name); i++)
		TRY(emit_text(p, never_by_name[i], DENY));
	FOR_EACH(rule, layer->allow) {
		if (!rule->has_range)
			emit_rule(p, rule, NEXT_LAYER);
	}
	/* The verifier wants a way to what follows, even where a layer allows nothing. */
	emit_rule(p, &(struct egress_rule){ .last_port = UINT16_MAX }, DENY);
	land(p, start, BPF_JMP);
	return 0;
}

static int compile(struct program *p, const struct broker_config *config)
{
	struct egress_rules rules;

	TRY(egress_compile(p->arena, &config->policies, &rules));
	emit_start(p);
	FOR_EACH(resolver, config->resolvers)
		TRY(emit_text(p, arena_printf(p->arena, "[%s]:53", *resolver), ALLOW));
	if (!config->host_network) {
		TRY(emit_text(p, "127.0.0.0/8", ALLOW));
		TRY(emit_text(p, "::1", ALLOW));
		emit_own_address(p);
	}
	FOR_EACH(layer, rules.layers)
		TRY(emit_layer(p, layer));
	emit_outcome(p, ALLOW);
	return p->code.count > INT16_MAX ? error_set(-E2BIG, "the rules are too many") : 0;
}

static int attach(struct arena *a, int cgroup, const struct broker_config *config,
		  enum bpf_attach_type hook)
{
	struct program p = { a,
			     hook == BPF_CGROUP_INET6_CONNECT || hook == BPF_CGROUP_UDP6_SENDMSG };
	struct bpf_prog_load_opts options = { sizeof(options), .expected_attach_type = hook };

	TRY(compile(&p, config));
	SCOPED(fd)
	int program = TRY_AS(bpf_prog_load(BPF_PROG_TYPE_CGROUP_SOCK_ADDR, "redoubt_egress", "",
					   p.code.at, p.code.count, &options),
			     "load a BPF program");

	return TRY_AS(bpf_prog_attach(program, cgroup, hook, BPF_F_ALLOW_MULTI),
		      "attach a BPF program");
}

int wall_attach(struct arena *a, const char *dir, const struct broker_config *config)
{
	SCOPED(fd) int cgroup = TRY_LIBC(open(dir, O_DIRECTORY | O_CLOEXEC), "open %s", dir);

	TRY(attach(a, cgroup, config, BPF_CGROUP_INET4_CONNECT));
	TRY(attach(a, cgroup, config, BPF_CGROUP_INET6_CONNECT));
	/* A container's UDP server answers whoever has called, which only the broker knows. */
	if (!config->apart)
		return 0;
	TRY(attach(a, cgroup, config, BPF_CGROUP_UDP4_SENDMSG));
	return attach(a, cgroup, config, BPF_CGROUP_UDP6_SENDMSG);
}

bool wall_is_possible(struct arena *a)
{
	return caller_is_host_root(a) && (access("/sys/fs/cgroup/cgroup.procs", W_OK) == 0 ||
					  access("/sys/fs/cgroup/unified/cgroup.procs", W_OK) == 0);
}
