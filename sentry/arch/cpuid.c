#include "sentry/arch/cpuid.h"

#include <cpuid.h>
#include <string.h>

#include "sentry/sync/clock.h"

#define EXTENDED 0x80000000u
#define TSC_SAMPLE (NS_PER_MS / 2)

enum reg {
	EAX,
	EBX,
	ECX,
	EDX
};

struct leaf {
	uint32_t reg[4];
};

/* `names` has a word for each bit from 0, or a dash for one that Linux does not print. */
struct flag_word {
	uint32_t leaf, subleaf;
	enum reg reg;
	const char *names;
};

static const struct flag_word flag_words[] = {
	{ 1, 0, EDX,
	  "fpu vme de pse tsc msr pae mce cx8 apic - sep mtrr pge mca cmov pat pse36 pn clflush - "
	  "dts acpi mmx fxsr sse sse2 ss ht tm ia64 pbe" },
	{ EXTENDED + 1, 0, EDX,
	  "- - - - - - - - - - - syscall - - - - - - - mp nx - mmxext - - fxsr_opt pdpe1gb rdtscp "
	  "- lm 3dnowext 3dnow" },
	{ 1, 0, ECX,
	  "pni pclmulqdq dtes64 monitor ds_cpl - smx est tm2 ssse3 cid sdbg fma cx16 xtpr pdcm - "
	  "pcid dca sse4_1 sse4_2 x2apic movbe popcnt tsc_deadline_timer aes xsave - avx f16c "
	  "rdrand hypervisor" },
	{ EXTENDED + 1, 0, ECX,
	  "lahf_lm cmp_legacy - extapic cr8_legacy abm sse4a misalignsse 3dnowprefetch osvw ibs "
	  "xop skinit wdt - lwp fma4 tce - nodeid_msr - tbm topoext" },
	{ 7, 0, EBX,
	  "fsgsbase tsc_adjust - bmi1 hle avx2 - smep bmi2 erms invpcid rtm cqm - mpx rdt_a "
	  "avx512f avx512dq rdseed adx smap avx512ifma - clflushopt clwb intel_pt avx512pf "
	  "avx512er avx512cd sha_ni avx512bw avx512vl" },
	{ 0xd, 1, EAX, "xsaveopt xsavec xgetbv1 xsaves" },
	{ 7, 1, EAX, "- - - - avx_vnni avx512_bf16" },
	{ 7, 0, ECX,
	  "- avx512vbmi umip - - waitpkg avx512_vbmi2 - gfni vaes vpclmulqdq avx512_vnni "
	  "avx512_bitalg - avx512_vpopcntdq - - - - - - - rdpid - - cldemote - movdiri movdir64b" },
	{ 7, 0, EDX,
	  "- - avx512_4vnniw avx512_4fmaps fsrm - - - avx512_vp2intersect - - - - - serialize - "
	  "tsxldtrk - - - - - - avx512_fp16" },
};

/* Asked once, on first use: under a hypervisor each question is an exit. */
static struct {
	bool known, flags_known;
	uint32_t basic_max, extended_max;
	char vendor[13], brand[49];
	struct leaf version, sizes;
	uint32_t flags[ARRAY_SIZE(flag_words)];
	struct cpu_cache caches[CPU_CACHES_MAX];
	unsigned cache_count, khz;
} cpu;

static struct leaf ask(uint32_t leaf, uint32_t subleaf)
{
	struct leaf l = { 0 };

	if (!(leaf & ~EXTENDED) || leaf <= (leaf & EXTENDED ? cpu.extended_max : cpu.basic_max))
		__cpuid_count(leaf, subleaf, l.reg[EAX], l.reg[EBX], l.reg[ECX], l.reg[EDX]);
	return l;
}

static unsigned field(uint32_t word, unsigned first, unsigned width)
{
	return (word >> first) & ((1u << width) - 1);
}

static void learn_flags(void)
{
	if (cpu.flags_known)
		return;
	cpu.flags_known = true;
	cpu.basic_max = ask(0, 0).reg[EAX];
	cpu.extended_max = ask(EXTENDED, 0).reg[EAX];
	for (size_t i = 0; i < ARRAY_SIZE(flag_words); i++)
		cpu.flags[i] =
			ask(flag_words[i].leaf, flag_words[i].subleaf).reg[flag_words[i].reg];
}

static void learn_names(void)
{
	struct leaf first = ask(0, 0);
	uint32_t vendor[] = { first.reg[EBX], first.reg[EDX], first.reg[ECX] };

	memcpy(cpu.vendor, vendor, sizeof(vendor));
	for (unsigned i = 0; i < 3; i++) {
		struct leaf part = ask(EXTENDED + 2 + i, 0);

		memcpy(cpu.brand + i * sizeof(part), &part, sizeof(part));
	}
}

/* Intel and AMD describe caches in one format, under different leaves. */
static void learn_caches(uint32_t leaf)
{
	while (cpu.cache_count < CPU_CACHES_MAX) {
		struct leaf l = ask(leaf, cpu.cache_count);
		struct cpu_cache c = {
			.type = field(l.reg[EAX], 0, 5),
			.level = field(l.reg[EAX], 5, 3),
			.line_size = field(l.reg[EBX], 0, 12) + 1,
			.partitions = field(l.reg[EBX], 12, 10) + 1,
			.ways = field(l.reg[EBX], 22, 10) + 1,
			.sets = l.reg[ECX] + 1,
		};

		if (c.type < CPU_CACHE_DATA || c.type > CPU_CACHE_UNIFIED)
			return;
		c.size = c.line_size * c.partitions * c.ways * c.sets;
		cpu.caches[cpu.cache_count++] = c;
	}
}

static unsigned measure_khz(void)
{
	int64_t start = clock_monotonic();
	uint64_t first = __builtin_ia32_rdtsc();
	int64_t elapsed;

	do
		elapsed = clock_monotonic() - start;
	while (elapsed < TSC_SAMPLE);
	return (unsigned)((__builtin_ia32_rdtsc() - first) * NS_PER_MS / elapsed);
}

static void learn(void)
{
	if (cpu.known)
		return;
	cpu.known = true;
	learn_flags();
	learn_names();
	cpu.version = ask(1, 0);
	cpu.sizes = ask(EXTENDED + 8, 0);
	learn_caches(4);
	if (!cpu.cache_count)
		learn_caches(EXTENDED + 0x1d);
	cpu.khz = measure_khz();
}

unsigned cpu_caches(const struct cpu_cache **ret)
{
	learn();
	*ret = cpu.caches;
	return cpu.cache_count;
}

static void describe_flags(struct writer *w, const char *names, uint32_t bits)
{
	for (; *names; bits >>= 1) {
		int len = (int)strcspn(names, " ");

		if ((bits & 1) && *names != '-')
			writer_printf(w, " %.*s", len, names);
		names += len + (names[len] == ' ');
	}
}

bool cpu_has_flag(const char *name, size_t len)
{
	learn_flags();
	for (size_t i = 0; i < ARRAY_SIZE(flag_words); i++) {
		uint32_t bits = cpu.flags[i];

		for (const char *names = flag_words[i].names; *names; bits >>= 1) {
			size_t own = strcspn(names, " ");

			if (own == len && !memcmp(names, name, len))
				return bits & 1;
			names += own + (names[own] == ' ');
		}
	}
	return false;
}

void cpu_list_instructions(struct writer *w)
{
	static const char optional[] =
		"rdtscp pni pclmulqdq ssse3 fma cx16 sse4_1 sse4_2 movbe popcnt aes xsave avx f16c "
		"rdrand lahf_lm abm sse4a xop fma4 tbm bmi1 avx2 bmi2 rtm avx512f avx512dq rdseed "
		"adx "
		"avx512ifma clflushopt clwb avx512pf avx512er avx512cd sha_ni avx512bw avx512vl "
		"xsaveopt xsavec xgetbv1 avx_vnni avx512_bf16 avx512vbmi waitpkg avx512_vbmi2 gfni "
		"vaes vpclmulqdq avx512_vnni avx512_bitalg avx512_vpopcntdq rdpid movdiri "
		"movdir64b "
		"avx512_vp2intersect serialize avx512_fp16 ";

	for (const char *name = optional, *end; (end = strchr(name, ' ')); name = end + 1)
		if (cpu_has_flag(name, (size_t)(end - name)))
			writer_printf(w, "%s%.*s", w->wanted ? " " : "", (int)(end - name), name);
}

static void describe_model(struct writer *w)
{
	uint32_t signature = cpu.version.reg[EAX];
	unsigned family = field(signature, 8, 4);
	unsigned model = field(signature, 4, 4);

	if (family == 0xf)
		family += field(signature, 20, 8);
	if (family >= 6)
		model += field(signature, 16, 4) << 4;
	writer_printf(w, "vendor_id\t: %s\ncpu family\t: %u\nmodel\t\t: %u\n", cpu.vendor, family,
		      model);
	writer_printf(w, "model name\t: %s\nstepping\t: %u\n", cpu.brand + strspn(cpu.brand, " "),
		      field(signature, 0, 4));
	writer_printf(w, "cpu MHz\t\t: %u.%03u\n", cpu.khz / 1000, cpu.khz % 1000);
	if (cpu.cache_count)
		writer_printf(w, "cache size\t: %u KB\n",
			      cpu.caches[cpu.cache_count - 1].size >> 10);
}

void cpu_describe(struct writer *w, unsigned index, unsigned count)
{
	learn();

	unsigned line = field(cpu.version.reg[EBX], 8, 8) * 8;

	writer_printf(w, "processor\t: %u\n", index);
	describe_model(w);
	writer_printf(w, "physical id\t: 0\nsiblings\t: %u\ncore id\t\t: %u\ncpu cores\t: %u\n",
		      count, index, count);
	writer_printf(w, "apicid\t\t: %u\ninitial apicid\t: %u\n", index, index);
	writer_printf(w, "fpu\t\t: yes\nfpu_exception\t: yes\ncpuid level\t: %u\n", cpu.basic_max);
	writer_text(w, "wp\t\t: yes\nflags\t\t:");
	for (size_t i = 0; i < ARRAY_SIZE(flag_words); i++)
		describe_flags(w, flag_words[i].names, cpu.flags[i]);
	writer_printf(w, "\nbugs\t\t:\nbogomips\t: %u.%02u\n", cpu.khz / 500, cpu.khz / 5 % 100);
	writer_printf(w, "clflush size\t: %u\ncache_alignment\t: %u\n", line, line);
	writer_printf(w, "address sizes\t: %u bits physical, %u bits virtual\n",
		      field(cpu.sizes.reg[EAX], 0, 8), field(cpu.sizes.reg[EAX], 8, 8));
	writer_text(w, "power management:\n\n");
}
