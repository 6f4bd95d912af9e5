#include "runtime/cgroup/devices.h"

#include <bpf/bpf.h>
#include <string.h>

#include "lib/error.h"
#include "lib/fd.h"
#include "runtime/files.h"

enum {
	ANY = -1,
	ACCESS_SHIFT = 16, /* in bpf_cgroup_dev_ctx.access_type, above the type */
	REGISTER_MASK = 0xf,
	ALL_ACCESS = BPF_DEVCG_ACC_READ | BPF_DEVCG_ACC_WRITE | BPF_DEVCG_ACC_MKNOD,
};

struct rule {
	bool allow;
	char type; /* a, b or c */
	int32_t major, minor;
	const char *access;
};

typedef LIST_OF(struct rule) rule_list;

static const struct rule harmless[] = {
	{ true, 'c', ANY, ANY, "m" },   { true, 'b', ANY, ANY, "m" },
	{ true, 'c', 1, 3, "rwm" },     /* null */
	{ true, 'c', 1, 5, "rwm" },     /* zero */
	{ true, 'c', 1, 7, "rwm" },     /* full */
	{ true, 'c', 1, 8, "rwm" },     /* random */
	{ true, 'c', 1, 9, "rwm" },     /* urandom */
	{ true, 'c', 5, 0, "rwm" },     /* tty */
	{ true, 'c', 5, 2, "rwm" },     /* ptmx */
	{ true, 'c', 136, ANY, "rwm" }, /* pts */
};

static int read_number(struct json_optional given, int32_t *ret)
{
	if (given.value < ANY || given.value > INT32_MAX)
		return error_set(-EINVAL, "%ld is not a device's number", given.value);
	*ret = given.set ? (int32_t)given.value : ANY;
	return 0;
}

static int read_rule(const struct oci_device_rule *given, struct rule *ret)
{
	const char *type = given->type && *given->type ? given->type : "a";
	const char *access = given->access && *given->access ? given->access : "rwm";

	if (type[1] || !strchr("abc", *type))
		return error_set(-EINVAL, "the type is \"%s\", not a, b or c", type);
	if (strlen(access) > strlen("rwm") || access[strspn(access, "rwm")])
		return error_set(-EINVAL, "the access is \"%s\", not made of r, w and m", access);
	*ret = (struct rule){ given->allow, *type, .access = access };
	TRY(read_number(given->major, &ret->major));
	return read_number(given->minor, &ret->minor);
}

static int32_t access_bits(const char *access)
{
	return (strchr(access, 'r') ? BPF_DEVCG_ACC_READ : 0) |
	       (strchr(access, 'w') ? BPF_DEVCG_ACC_WRITE : 0) |
	       (strchr(access, 'm') ? BPF_DEVCG_ACC_MKNOD : 0);
}

/* The result begins with its only rule of type a, which covers everything. */
static void add_rule(struct arena *a, rule_list *rules, struct rule rule)
{
	bool total =
		rule.major == ANY && rule.minor == ANY && access_bits(rule.access) == ALL_ACCESS;

	if (rule.type == 'a' && total) {
		*rules = (rule_list){ 0 };
	} else if (rule.type == 'a') {
		rule.type = 'b';
		ARENA_APPEND(a, *rules, rule);
		rule.type = 'c';
	}
	ARENA_APPEND(a, *rules, rule);
}

static int read_rules(struct arena *a, const struct oci_resources *resources, rule_list *rules)
{
	add_rule(a, rules, (struct rule){ false, 'a', ANY, ANY, "rwm" });
	FOR_EACH(given, resources->devices) {
		struct rule rule;

		TRY_IN(read_rule(given, &rule), "linux.resources.devices[%td]",
		       given - resources->devices.at);
		add_rule(a, rules, rule);
	}
	for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
		add_rule(a, rules, harmless[i]);
	return 0;
}

static const char *number_text(struct arena *a, int32_t number)
{
	return number == ANY ? "*" : arena_printf(a, "%d", number);
}

static int write_list(struct arena *a, const char *dir, const rule_list *rules)
{
	FOR_EACH(rule, *rules) {
		const char *path =
			arena_printf(a, "%s/devices.%s", dir, rule->allow ? "allow" : "deny");
		const char *line =
			arena_printf(a, "%c %s:%s %s", rule->type, number_text(a, rule->major),
				     number_text(a, rule->minor), rule->access);

		TRY_AS(write_setting(AT_FDCWD, path, line), "write \"%s\" to %s", line, path);
	}
	return 0;
}

enum {
	VERDICT = BPF_REG_0,
	CONTEXT = BPF_REG_1,
	TYPE = BPF_REG_2,
	UNDECIDED = BPF_REG_3, /* the kinds of access that no later rule has allowed */
	MAJOR = BPF_REG_4,
	MINOR = BPF_REG_5,
};

struct program {
	struct arena *arena;
	LIST_OF(struct bpf_insn) code;
};

static void emit(struct program *p, uint8_t operation, unsigned target, int32_t value)
{
	ARENA_APPEND(
		p->arena, p->code,
		(struct bpf_insn){ operation, .dst_reg = target & REGISTER_MASK, .imm = value });
}

static void emit_load(struct program *p, unsigned target, int16_t offset)
{
	ARENA_APPEND(p->arena, p->code,
		     (struct bpf_insn){ BPF_LDX | BPF_MEM | BPF_W, target & REGISTER_MASK, CONTEXT,
					offset });
}

static void emit_return(struct program *p, bool allow)
{
	emit(p, BPF_ALU | BPF_MOV, VERDICT, allow);
	emit(p, BPF_JMP | BPF_EXIT, 0, 0);
}

/* Each conditional jump leads to the next rule. */
static void emit_rule(struct program *p, const struct rule *rule)
{
	size_t start = p->code.count;

	emit(p, BPF_JMP32 | BPF_JNE, TYPE,
	     rule->type == 'b' ? BPF_DEVCG_DEV_BLOCK : BPF_DEVCG_DEV_CHAR);
	if (rule->major != ANY)
		emit(p, BPF_JMP32 | BPF_JNE, MAJOR, rule->major);
	if (rule->minor != ANY)
		emit(p, BPF_JMP32 | BPF_JNE, MINOR, rule->minor);
	if (rule->allow) {
		emit(p, BPF_ALU | BPF_AND, UNDECIDED, ~access_bits(rule->access));
		emit(p, BPF_JMP32 | BPF_JNE, UNDECIDED, 0);
	} else {
		emit(p, BPF_ALU | BPF_MOV, VERDICT, access_bits(rule->access));
		emit(p, BPF_ALU | BPF_AND | BPF_X, VERDICT, 0);
		p->code.at[p->code.count - 1].src_reg = UNDECIDED;
		emit(p, BPF_JMP32 | BPF_JEQ, VERDICT, 0);
	}
	emit_return(p, rule->allow);
	for (size_t i = start; i < p->code.count; i++) {
		if (BPF_CLASS(p->code.at[i].code) == BPF_JMP32)
			p->code.at[i].off = (int16_t)(p->code.count - i - 1);
	}
}

static void compile(struct program *p, const rule_list *rules)
{
	emit_load(p, TYPE, offsetof(struct bpf_cgroup_dev_ctx, access_type));
	emit(p, BPF_ALU | BPF_AND, TYPE, (1 << ACCESS_SHIFT) - 1);
	emit_load(p, UNDECIDED, offsetof(struct bpf_cgroup_dev_ctx, access_type));
	emit(p, BPF_ALU | BPF_RSH, UNDECIDED, ACCESS_SHIFT);
	emit_load(p, MAJOR, offsetof(struct bpf_cgroup_dev_ctx, major));
	emit_load(p, MINOR, offsetof(struct bpf_cgroup_dev_ctx, minor));
	for (size_t i = rules->count - 1; i > 0; i--)
		emit_rule(p, &rules->at[i]);
	emit_return(p, rules->at[0].allow);
}

/* The cgroup keeps the program, beside any that systemd attaches. */
static int attach_program(struct arena *a, const char *dir, const rule_list *rules)
{
	struct program p = { a };

	compile(&p, rules);
	SCOPED(fd) int cgroup = TRY_LIBC(open(dir, O_DIRECTORY | O_CLOEXEC), "open %s", dir);
	SCOPED(fd)
	int program = TRY_AS(
		bpf_prog_load(BPF_PROG_TYPE_CGROUP_DEVICE, NULL, "", p.code.at, p.code.count, NULL),
		"load a BPF program");

	return TRY_AS(bpf_prog_attach(program, cgroup, BPF_CGROUP_DEVICE, BPF_F_ALLOW_MULTI),
		      "attach a BPF program to %s", dir);
}

int cgroup_restrict_devices(struct arena *a, const struct cgroup *cg,
			    const struct oci_resources *resources)
{
	const char *dir = cg->dirs[cg->v2 ? CGROUP_UNIFIED : CGROUP_DEVICES];
	rule_list rules = { 0 };

	if (!dir || !resources->devices.count)
		return 0;
	TRY(read_rules(a, resources, &rules));
	return TRY_IN((cg->v2 ? attach_program : write_list)(a, dir, &rules),
		      "linux.resources.devices");
}
