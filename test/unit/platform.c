/* The platforms, driven directly with a few bytes of machine code as the guest. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sentry/fs/store.h"
#include "sentry/host/fd.h"
#include "sentry/host/system.h"
#include "sentry/host/thread.h"
#include "sentry/platform/trap/trap.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/events.h"
#include "sentry/sync/lock.h"
#include "sentry/sync/thread.h"
#include "test/unit/harness.h"

enum {
	CODE = 0x400000,
	DATA = 0x500000,
	AREA = 0x600000,
	CALL = 400
};

#define PADDING "\x90\x90\x90\x90\x90\x90\x90\x90\x90\x90\x90\x90\x90\x90\x90\x90"

static void describe_call(unsigned nr, struct prefetch ret[PREFETCH_PER_CALL])
{
	ret[0] = (struct prefetch){ nr == CALL ? PREFETCH_STRING : PREFETCH_NONE };
	ret[1] = (struct prefetch){ PREFETCH_NONE };
}

static int open_memory(void *opener, pid_t pid, pid_t tid, enum stub_file which)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/mem", pid);
	return host_adopt(open(path, O_RDWR));
}

static void (*scenario)(void);
static _Atomic bool finished;

static void run_scenario(void *unused)
{
	scenario();
	finished = true;
}

static void *event_thread(void *unused)
{
	kernel_lock();
	ck_assert_int_eq(thread_start(run_scenario, NULL), 0);
	events_run();
}

static void with_platform(const char *name, void (*body)(void))
{
	struct platform_config config = { name, false, describe_call, open_memory };
	pthread_t thread;

	BUG_ON(host_system_init() < 0);
	ck_assert_int_eq(host_fds_init(), 0);
	clocks_start();
	ck_assert_int_eq(events_init(), 0);
	ck_assert_int_eq(platform_start(&config), 0);
	scenario = body;
	ck_assert_int_eq(pthread_create(&thread, NULL, event_thread, NULL), 0);
	while (!finished)
		usleep(1000);
}

#define PLATFORM_TEST(name)                                                                        \
	static void name##_scenario(void);                                                         \
	TEST(trap_##name)                                                                          \
	{                                                                                          \
		with_platform("trap", name##_scenario);                                            \
	}                                                                                          \
	TEST(ptrace_##name)                                                                        \
	{                                                                                          \
		with_platform("ptrace", name##_scenario);                                          \
	}                                                                                          \
	static void name##_scenario(void)

static void map(struct context *c, uint64_t start, uint64_t length, int prot)
{
	struct map_order order = { MEMORY_MAP, prot, MAP_PRIVATE, -1, start, length };

	ck_assert_int_eq(context_order(c, &order, 1, NULL), 0);
}

static struct context *load(const char *code, size_t len)
{
	struct context *c;

	ck_assert_int_eq(context_spawn(NULL, &c), 0);
	map(c, CODE, PAGE_SIZE, PROT_READ | PROT_EXEC);
	map(c, DATA, PAGE_SIZE, PROT_READ | PROT_WRITE);
	ck_assert_uint_eq(space_write_forced(context_space(c), GPTR(CODE), code, len), len);
	context_regs(c)->rip = CODE;
	return c;
}

#define LOAD(code) load(code, sizeof(code) - 1)

static struct event run_until(struct context *c, enum event_kind kind)
{
	struct event event;

	do
		context_run(c, &event);
	while (event.kind == EVENT_INTERRUPT && kind != EVENT_INTERRUPT);
	ck_assert_int_eq(event.kind, kind);
	return event;
}

/* 1: mov $CALL,%eax; syscall; mov %rax,%rsi; jmp 1b */
#define LOOP_NUMBER_BEFORE "\xb8\x90\x01\0\0\x0f\x05\x48\x89\xc6\xeb\xf4"
/* 1: mov %ebx,%eax; syscall; mov %rax,%rsi; jmp 1b */
#define LOOP_NUMBER_IN_REGISTER "\x89\xd8\x0f\x05\x48\x89\xc6\xeb\xf7"

PLATFORM_TEST(reports_calls_and_returns_results)
{
	struct context *c = LOAD(LOOP_NUMBER_BEFORE);
	char text[6] = "";

	context_regs(c)->rdi = DATA;
	ck_assert_uint_eq(context_write_later(c, GPTR(DATA), "hello", 6), 6);
	ck_assert_uint_eq(run_until(c, EVENT_SYSCALL).call.nr, CALL);
	ck_assert_uint_eq(context_read(c, text, GPTR(DATA), 6), 6);
	ck_assert_str_eq(text, "hello");
	context_set_result(c, 42);
	ck_assert_uint_eq(run_until(c, EVENT_SYSCALL).call.arg[1], 42);
	ck_assert_uint_eq(context_regs(c)->rip, CODE + 7);
	context_destroy(c);
}

PLATFORM_TEST(reports_faults)
{
	struct context *c = LOAD("\x8a\x07"); /* mov (%rdi),%al */

	context_regs(c)->rdi = AREA;
	struct event event = run_until(c, EVENT_FAULT);

	ck_assert_int_eq(event.fault.signal, SIGSEGV);
	ck_assert_uint_eq(event.fault.address, AREA);
	context_destroy(c);
}

PLATFORM_TEST(a_stub_holds_none_of_our_memory)
{
	struct context *c = LOAD("\x90");
	char byte;

	ck_assert_uint_eq(space_read(context_space(c), &byte, GPTR(&scenario), 1), 0);
	ck_assert_uint_eq(space_read(context_space(c), &byte, GPTR(&byte), 1), 0);
	context_destroy(c);
}

static struct context *spinning;

static void interrupt_spinning(struct timer *unused)
{
	context_interrupt(spinning);
}

static void kill_spinning(struct timer *unused)
{
	stub_kill(context_stub(spinning));
}

PLATFORM_TEST(interrupts_and_kills_a_spinning_guest)
{
	struct timer timer = { .fire = interrupt_spinning };

	spinning = LOAD("\xeb\xfe"); /* jmp . */
	timer_arm(&timer, deadline_after(5 * NS_PER_MS));
	run_until(spinning, EVENT_INTERRUPT);
	ck_assert_uint_eq(context_regs(spinning)->rip, CODE);
	timer.fire = kill_spinning;
	timer_arm(&timer, deadline_after(5 * NS_PER_MS));
	run_until(spinning, EVENT_GONE);
	context_destroy(spinning);
}

static char byte_seen_after_clone(enum clone_kind kind)
{
	struct context *parent = LOAD(LOOP_NUMBER_BEFORE), *child;
	char byte = 0;

	run_until(parent, EVENT_SYSCALL);
	ck_assert_uint_eq(context_write(parent, GPTR(DATA), "p", 1), 1);
	ck_assert_int_eq(context_clone(parent, kind, &child), 0);
	context_set_result(child, 7);
	ck_assert_uint_eq(run_until(child, EVENT_SYSCALL).call.arg[1], 7);
	ck_assert_uint_eq(context_write(child, GPTR(DATA), "c", 1), 1);
	context_destroy(child);
	run_until(parent, EVENT_SYSCALL);
	ck_assert_uint_eq(context_read(parent, &byte, GPTR(DATA), 1), 1);
	context_destroy(parent);
	return byte;
}

PLATFORM_TEST(clones_share_memory_or_not)
{
	ck_assert_int_eq(byte_seen_after_clone(CLONE_KIND_FORK), 'p');
	ck_assert_int_eq(byte_seen_after_clone(CLONE_KIND_SHARED), 'c');
	ck_assert_int_eq(byte_seen_after_clone(CLONE_KIND_THREAD), 'c');
}

PLATFORM_TEST(maps_files)
{
	struct context *c = LOAD("\x90");
	int fd = host_memfd("file", PAGE_SIZE);
	struct map_order order = { MEMORY_MAP, PROT_READ, MAP_SHARED, fd, AREA, PAGE_SIZE };
	char byte = 0;

	ck_assert_int_eq(host_write(fd, "f", 1, 0, 0), 1);
	ck_assert_int_eq(context_order(c, &order, 1, NULL), 0);
	ck_assert_uint_eq(context_read(c, &byte, GPTR(AREA), 1), 1);
	ck_assert_int_eq(byte, 'f');
	context_destroy(c);
}

static void check_loop(struct context *c, uint64_t after_call)
{
	for (uint64_t i = 0; i < 100; i++) {
		context_set_result(c, (int64_t)i);
		struct event event = run_until(c, EVENT_SYSCALL);

		ck_assert_uint_eq(event.call.nr, CALL);
		ck_assert_uint_eq(event.call.arg[1], i);
		if (i % 2)
			ck_assert_uint_eq(context_regs(c)->rip, after_call);
	}
}

static void check_patching(const char *code, size_t len, uint64_t call)
{
	struct context *c = load(code, len);
	struct space *space = context_space(c);
	char seen[64];
	uint64_t site = 0;

	context_regs(c)->rbx = CALL;
	while (!site) {
		run_until(c, EVENT_SYSCALL);
		site = context_hot_site(c);
	}
	ck_assert_uint_eq(site, call);
	ck_assert_int_eq(context_patch(c, site, 0), -ENOSPC);
	map(c, AREA, PATCH_AREA_SIZE, PROT_READ | PROT_EXEC);
	ck_assert_int_eq(context_patch(c, site, AREA), 0);
	ck_assert_uint_eq(space_read(space, seen, GPTR(CODE), len), len);
	ck_assert_mem_ne(seen, code, len);
	ck_assert_uint_eq(space_read_forced(space, seen, GPTR(CODE), len), len);
	ck_assert_mem_eq(seen, code, len);
	check_loop(c, call + 2);

	space_unpatch(space, (struct grange){ AREA, AREA + 1 });
	map(c, AREA, PATCH_AREA_SIZE, PROT_NONE);
	ck_assert_uint_eq(space_read(space, seen, GPTR(CODE), len), len);
	ck_assert_mem_eq(seen, code, len);
	check_loop(c, call + 2);
	context_destroy(c);
}

static void patch_both_ways(void)
{
	static const char before[] = PADDING LOOP_NUMBER_BEFORE,
			  after[] = PADDING LOOP_NUMBER_IN_REGISTER;

	check_patching(before, sizeof(before), CODE + 16 + 5);
	check_patching(after, sizeof(after), CODE + 16 + 2);
}

TEST(trap_patches_and_restores_sites)
{
	with_platform("trap", patch_both_ways);
}

static unsigned mailbox_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512];
	unsigned count = 0;

	while (fgets(line, sizeof(line), maps))
		count += strstr(line, "memfd:mailbox") != NULL;
	fclose(maps);
	return count;
}

static void retire_many_threads(void)
{
	struct context *parent = LOAD(LOOP_NUMBER_BEFORE), *threads[320];

	run_until(parent, EVENT_SYSCALL);
	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
			ck_assert_int_eq(context_clone(parent, CLONE_KIND_THREAD, &threads[i]), 0);
		run_until(threads[ARRAY_SIZE(threads) - 1], EVENT_SYSCALL);
		for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
			context_destroy(threads[i]);
		ck_assert_uint_lt(mailbox_mappings(), 300);
	}
	context_destroy(parent);
}

TEST(trap_keeps_few_mailboxes_of_ended_threads_mapped)
{
	with_platform("trap", retire_many_threads);
}

static int64_t give_up_at;

static unsigned processors_of(const struct context *c)
{
	cpu_set_t set;

	ck_assert_int_eq(sched_getaffinity(c->tid, sizeof(set), &set), 0);
	return (unsigned)CPU_COUNT(&set);
}

static void interrupt_once_free(struct timer *timer)
{
	if (processors_of(spinning) == host_cpu_count() || clock_monotonic() > give_up_at)
		context_interrupt(spinning);
	else
		timer_arm(timer, deadline_after(NS_PER_MS));
}

static void check_computes_freely(struct context *c, uint64_t loop)
{
	struct timer timer = { .fire = interrupt_once_free };

	spinning = c;
	context_regs(c)->rip = loop;
	give_up_at = deadline_after(10 * NS_PER_SEC);
	timer_arm(&timer, deadline_after(NS_PER_MS));
	run_until(c, EVENT_INTERRUPT);
	ck_assert_msg(clock_monotonic() <= give_up_at, "it stayed pinned");
}

/* A stub that sleeps is pinned to be woken, for the order to clone too. */
static void clone_sleeping_parents(void)
{
	const uint64_t loop = CODE + sizeof(LOOP_NUMBER_BEFORE) - 1;

	for (enum clone_kind kind = CLONE_KIND_THREAD; kind <= CLONE_KIND_FORK; kind++) {
		struct context *parent = LOAD(LOOP_NUMBER_BEFORE "\xeb\xfe"), *child;

		run_until(parent, EVENT_SYSCALL);
		while (!(trap_context(parent)->box->turn & TURN_ASLEEP))
			usleep(100);
		ck_assert_int_eq(context_clone(parent, kind, &child), 0);
		check_computes_freely(child, loop);
		check_computes_freely(parent, loop);
		context_destroy(child);
		context_destroy(parent);
	}
}

TEST(trap_leaves_no_computing_thread_pinned)
{
	with_platform("trap", clone_sleeping_parents);
}

TEST(a_probe_always_learns_a_pid)
{
	for (int i = 0; i < 500; i++)
		ck_assert_int_gt(host_thread_probe(), 0);
}

static void *writable_page;

static void unmap_page(struct timer *unused)
{
	munmap(writable_page, PAGE_SIZE);
}

PLATFORM_TEST(a_seal_waits_for_no_killed_stub_that_stays)
{
	struct timer timer = { .fire = unmap_page };
	struct stub *frozen = context_stub(LOAD("\xeb\xfe"));
	struct store_file *f;

	ck_assert_int_eq(store_file_create(store_default(), PAGE_SIZE, &f), 0);
	writable_page = mmap(NULL, PAGE_SIZE, PROT_WRITE, MAP_SHARED, f->fd, 0);
	ck_assert_int_eq(store_file_seal(f), -EBUSY);
	frozen->killed = true; /* to no effect, as under the freezer of cgroup v1 */
	sleeper_current()->killed = true;
	ck_assert_int_eq(store_file_seal(f), -EINTR);
	sleeper_current()->killed = false;
	timer_arm(&timer, deadline_after(5 * NS_PER_MS));
	ck_assert_int_eq(store_file_seal(f), 0);
	frozen->killed = false;
	store_file_destroy(f);
}

/* Of a thread that is stopped at a call, with a result waiting in its window. */
static struct context *caller_with_area(size_t size)
{
	const struct map_order small_pages = { MEMORY_ADVISE, .flags = MADV_NOHUGEPAGE,
					       .start = AREA, .length = size };
	struct context *c = LOAD(LOOP_NUMBER_BEFORE);

	map(c, AREA, size, PROT_READ | PROT_WRITE);
	IGNORE(context_order(c, &small_pages, 1, NULL)); /* a host may have no others */
	context_regs(c)->rdi = DATA;
	run_until(c, EVENT_SYSCALL);
	ck_assert_uint_eq(context_write_later(c, GPTR(DATA), "waits", 6), 6);
	return c;
}

static uint8_t written[MIB(1)], read_back[MIB(1)];

/* Both ways, of which `reach` bytes must arrive. */
static void check_long_copy(struct context *c, uint64_t address, size_t reach)
{
	for (size_t i = 0; i < sizeof(written); i++)
		written[i] = (uint8_t)(i % 251);
	ck_assert_uint_eq(context_write_later(c, GPTR(address), written, sizeof(written)), reach);
	ck_assert_uint_eq(context_read(c, read_back, GPTR(address), sizeof(read_back)), reach);
	ck_assert_int_eq(memcmp(written, read_back, reach), 0);
}

PLATFORM_TEST(long_copies_end_exactly_at_a_fault)
{
	struct context *c = caller_with_area(KIB(600));
	char text[6] = "";

	check_long_copy(c, AREA + 3, KIB(600) - 3);
	memset(read_back, 0, sizeof(read_back));
	space_read(context_space(c), read_back, GPTR(AREA + 3), KIB(600) - 3);
	ck_assert_int_eq(memcmp(written, read_back, KIB(600) - 3), 0);
	ck_assert_uint_eq(context_read(c, text, GPTR(DATA), 6), 6);
	ck_assert_str_eq(text, "waits");
	context_destroy(c);
}

/* Those calls would keep the memory of a stub that the host kills for it. */
PLATFORM_TEST(long_copies_do_not_hold_the_stubs_memory)
{
	struct context *c = caller_with_area(MIB(2));
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(process_vm_readv), 0);
	seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(process_vm_writev), 0);
	ck_assert_int_eq(seccomp_load(filter), 0);
	seccomp_release(filter);
	ck_assert_uint_eq(space_read(context_space(c), read_back, GPTR(AREA), 1), 0);
	check_long_copy(c, AREA + 3, MIB(1));
	for (size_t i = 0; c->window.bytes && i < 1000; i++) /* far more than a window takes */
		ck_assert_uint_eq(context_write_later(c, GPTR(AREA + i), "r", 1), 1);
	context_destroy(c);
}

static unsigned long faults_of(struct context *c)
{
	char path[64], text[512] = "";
	const int fields_before_minor_faults = 7;

	context_settle(c);
	snprintf(path, sizeof(path), "/proc/%d/stat", c->stub->pid);
	int fd = open(path, O_RDONLY);

	ck_assert_int_gt(read(fd, text, sizeof(text) - 1), 0);
	close(fd);
	const char *field = strrchr(text, ')') + 1;

	for (int i = 0; i < fields_before_minor_faults; i++)
		field = strchr(field + 1, ' ');
	return strtoul(field, NULL, 10);
}

enum {
	COPIED_PAGES = 128,
	COPIED = COPIED_PAGES * PAGE_SIZE
};

/* A copy of `len` bytes starts on each page that the last one did not reach. */
static void check_stub_takes_faults(struct context *c, size_t len, bool writes)
{
	unsigned long before = faults_of(c);

	for (uint64_t at = AREA; at < AREA + COPIED; at += ALIGN_UP(len, PAGE_SIZE))
		ck_assert_uint_eq(writes ? context_write_later(c, GPTR(at), written, len)
					 : context_read(c, read_back, GPTR(at), len),
				  len);
	ck_assert_uint_ge(faults_of(c) - before, COPIED_PAGES);
}

/* If ours met the memory limit, the host would kill one process after another. */
PLATFORM_TEST(the_stub_takes_the_faults_of_a_copy)
{
	const struct map_order discard = { MEMORY_ADVISE, .flags = MADV_DONTNEED, .start = AREA,
					   .length = COPIED };
	struct context *c = caller_with_area(COPIED), *child;

	check_stub_takes_faults(c, COPIED, false);
	check_stub_takes_faults(c, COPIED, true);
	ck_assert_int_eq(context_order(c, &discard, 1, NULL), 0);
	check_stub_takes_faults(c, COPIED, true);
	ck_assert_int_eq(context_clone(c, CLONE_KIND_FORK, &child), 0);
	check_stub_takes_faults(c, COPIED, true);
	ck_assert_int_eq(context_order(c, &discard, 1, NULL), 0);
	check_stub_takes_faults(c, 1, true);
	context_destroy(child);
	context_destroy(c);
}
