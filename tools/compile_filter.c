/*
 * Linked with one NAME_rules.c at build time.
 *
 *   compile_filter c NAME    prints the C source of NAME_filter
 *   compile_filter rows      prints each row as: call, verdict, pinned or not, reason
 */
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/rules.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#else
#define SANITIZED false
#endif

static NORETURN void fail(const char *what, int error)
{
	fprintf(stderr, "compile_filter: %s: %s\n", what, strerror(error));
	exit(EXIT_FAILURE);
}

static unsigned condition_count(const struct host_rule *rule)
{
	unsigned count = 0;

	while (count < RULE_CONDITIONS && rule->only[count].op)
		count++;
	return count;
}

static void add_rule(scmp_filter_ctx filter, const struct host_rule *rule)
{
	const uint32_t actions[] = {
		[RULE_ALLOW] = SCMP_ACT_ALLOW,
		[RULE_GATED] = SCMP_ACT_NOTIFY,
		[RULE_SIGNAL] = SCMP_ACT_NOTIFY,
		[RULE_REFUSE] = SCMP_ACT_ERRNO(ENOSYS),
		/* A mark, which print_source() replaces. */
		[RULE_BYPASS] = SCMP_ACT_TRACE(rule->bypass - host_rules.code_base),
	};

	if (!rule->why)
		fail("a row has no reason", EINVAL);
	int result = seccomp_rule_add_exact_array(filter, actions[rule->verdict], rule->nr,
						  condition_count(rule), rule->only);
	if (result < 0)
		fail(rule->why, -result);
}

static bool has_row(int nr)
{
	for (size_t i = 0; i < host_rules.count; i++)
		if (host_rules.rows[i].nr == nr)
			return true;
	return false;
}

/* A sanitized build is for tests alone: its runtime gets what it needs to run and to report. */
static void add_sanitizer_rules(scmp_filter_ctx filter)
{
	static const int needed[] = { SYS_mmap,           SYS_munmap,
				      SYS_mprotect,       SYS_madvise,
				      SYS_futex,          SYS_gettid,
				      SYS_getpid,         SYS_sigaltstack,
				      SYS_sched_yield,    SYS_sched_getaffinity,
				      SYS_rt_sigprocmask, SYS_clock_gettime,
				      SYS_pipe,           SYS_pipe2,
				      SYS_write,          SYS_close,
				      SYS_ioctl,          SYS_gettimeofday };
	static const int optional[] = { SYS_open,       SYS_openat,    SYS_readlink, SYS_stat,
					SYS_newfstatat, SYS_getrlimit, SYS_prlimit64 };

	for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
		add_rule(filter, &(struct host_rule){ needed[i], "the sanitizers" });
	for (size_t i = 0; i < ARRAY_SIZE(optional); i++)
		if (!has_row(optional[i]))
			add_rule(filter, &(struct host_rule){ optional[i], "the sanitizers",
							      .verdict = RULE_REFUSE });
}

#define LOAD_LOW(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define LOAD_HIGH(field)                                                                           \
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field) + sizeof(uint32_t))

struct program {
	struct sock_filter at[BPF_MAXINSNS];
	size_t count;
};

static void append(struct program *p, const struct sock_filter *code, size_t count)
{
	if (count > ARRAY_SIZE(p->at) - p->count)
		fail("the program is too long", E2BIG);
	memcpy(p->at + p->count, code, count * sizeof(*code));
	p->count += count;
}

/* libseccomp cannot test the instruction pointer, so this goes in front of its program. */
static void append_code_check(struct program *p)
{
	const struct sock_filter check[] = {
		LOAD_HIGH(instruction_pointer),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(host_rules.code_base >> 32), 0, 3),
		LOAD_LOW(instruction_pointer),
		BPF_STMT(BPF_ALU | BPF_AND | BPF_K, (uint32_t) ~(host_rules.code_size - 1)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)host_rules.code_base, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
	};

	append(p, check, ARRAY_SIZE(check));
}

/* Nor can it add. Only a range that starts in the last 4 GiB can end too high, by a carry. */
static void append_bypass_check(struct program *p, uint64_t bypass)
{
	const uint32_t syscall_length = 2, last = (uint32_t)(host_rules.code_base >> 32) - 1;
	const struct sock_filter check[] = {
		LOAD_LOW(instruction_pointer),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)bypass + syscall_length, 0, 11),
		LOAD_HIGH(args[1]),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 9),
		LOAD_HIGH(args[0]),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, last, 7, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, last, 0, 5),
		LOAD_LOW(args[0]),
		BPF_STMT(BPF_MISC | BPF_TAX, 0),
		LOAD_LOW(args[1]),
		BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_X, 0, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
	};

	append(p, check, ARRAY_SIZE(check));
}

static void resolve_bypasses(struct program *p)
{
	for (size_t i = 0, end = p->count; i < end; i++) {
		uint32_t result = p->at[i].k;

		if (p->at[i].code != (BPF_RET | BPF_K) ||
		    (result & SECCOMP_RET_ACTION_FULL) != SECCOMP_RET_TRACE)
			continue;
		p->at[i] = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA,
							(uint32_t)(p->count - i - 1));
		append_bypass_check(p, host_rules.code_base + (result & SECCOMP_RET_DATA));
	}
}

static FILE *compile(void)
{
	const uint32_t api_with_notify = 5, binary_search = 2;

	seccomp_api_set(api_with_notify); /* the build machine's kernel has no say */
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
	FILE *program = tmpfile();

	if (!filter || !program)
		fail("starting", errno);
	seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
	seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, binary_search);
	for (size_t i = 0; i < host_rules.count; i++)
		add_rule(filter, &host_rules.rows[i]);
	if (SANITIZED && !host_rules.code_size)
		add_sanitizer_rules(filter);
	int result = seccomp_export_bpf(filter, fileno(program));

	if (result < 0)
		fail("exporting", -result);
	seccomp_release(filter);
	rewind(program);
	return program;
}

static void print_source(const char *name)
{
	static struct program program;
	FILE *compiled = compile();
	struct sock_filter insn;

	if (host_rules.code_size)
		append_code_check(&program);
	while (fread(&insn, sizeof(insn), 1, compiled) == 1)
		append(&program, &insn, 1);
	fclose(compiled);
	resolve_bypasses(&program);
	printf("#include <linux/filter.h>\n\nstatic const struct sock_filter program[] = {\n");
	for (const struct sock_filter *i = program.at; i < program.at + program.count; i++)
		printf("\t{ %#x, %u, %u, %#x },\n", i->code, i->jt, i->jf, i->k);
	printf("};\n\nconst struct sock_fprog %s_filter = {\n", name);
	printf("\tsizeof(program) / sizeof(*program), (struct sock_filter *)program\n};\n");
}

static void print_rows(void)
{
	static const char *const verdicts[] = { "allow", "gated", "signal", "refuse", "bypass" };

	for (size_t i = 0; i < host_rules.count; i++) {
		const struct host_rule *rule = &host_rules.rows[i];
		char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, rule->nr);

		printf("%s\t%s\t%s\t%s\n", name, verdicts[rule->verdict],
		       condition_count(rule) ? "pinned" : "any", rule->why);
		free(name);
	}
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "c"))
		print_source(argv[2]);
	else if (argc == 2 && !strcmp(argv[1], "rows"))
		print_rows();
	else
		fail("usage: compile_filter c NAME | rows", EINVAL);
	return EXIT_SUCCESS;
}
