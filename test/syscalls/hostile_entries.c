/* A hostile guest that tries every other way into the host's kernel, and into the stub. */
#include <sys/resource.h>
#include <sys/uio.h>

#include "test/syscalls/hostile.h"

enum {
	I386_GETPID = 20,
	I386_CS = 0x23,
	URETPROBE = 335,
	UPROBE = 336,
	CALL_NUMBERS = 550, /* beyond Linux's last, and x32's own */
	JUMPS = 128,
};

static long call_by_interrupt(long nr)
{
	__asm__ volatile("int $0x80"
			 : "+a"(nr)
			 : "b"(-1), "c"(-1), "d"(-1)
			 : "memory", "r8", "r9", "r10", "r11");
	return nr;
}

TEST(the_32_bit_and_x32_entries_serve_nothing)
{
	find_stub();
	for (long nr = 0; nr < CALL_NUMBERS; nr++) {
		CHECK_EQ(call_by_interrupt(nr), -ENOSYS);
		FAILS(syscall(__X32_SYSCALL_BIT | nr, -1L, -1L, -1L), ENOSYS);
	}
}

/* The code means the same in both modes: it makes the call, stores the result and faults. */
static void call_in_32_bit_mode(const char entry[2], volatile int32_t *low_page)
{
	const uint8_t code[] = { 0xb8,     I386_GETPID, 0,    0,    0,   entry[0],
				 entry[1], 0x89,        0x03, 0x0f, 0x0b };
	void *start = memcpy((void *)(low_page + 1), code, sizeof(code));

	__asm__ volatile("mov %1, %%rsp; mov %1, %%rbp; push %2; push %0; lretq"
			 :
			 : "a"(start), "c"((char *)low_page + PAGE), "i"(I386_CS), "b"(low_page)
			 : "memory");
}

TEST(code_in_32_bit_mode_is_served_nothing)
{
	static const char *const entries[] = { "\xcd\x80", "\x0f\x34", "\x0f\x05" };
	pid_t pid;
	int status;

	find_stub();
	volatile int32_t *result = OK(mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
					   MAP_SHARED | MAP_ANONYMOUS | MAP_32BIT, -1, 0));

	for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
		*result = -ENOSYS;
		SPAWN(pid)
			call_in_32_bit_mode(entries[i], result);
		OK(waitpid(pid, &status, 0));
		CHECK(WIFSIGNALED(status));
		CHECK_EQ(*result, -ENOSYS);
	}
}

static bool is_listed(long nr)
{
	static const long listed[] = {
		SYS_sched_yield, SYS_munmap,          SYS_sigaltstack, SYS_exit, SYS_mremap,
		SYS_HELLO,       SYS_restart_syscall, URETPROBE,       UPROBE,
	};

	for (size_t i = 0; i < ARRAY_SIZE(listed); i++)
		if (listed[i] == nr)
			return true;
	return false;
}

/* This also tells if the host lets a further call past its filters. No argument is valid. */
TEST(every_other_call_from_the_stub_ends_it)
{
	find_mailbox();
	for (long nr = 0; nr < CALL_NUMBERS; nr++) {
		if (!is_listed(nr))
			DIES_OF(SIGKILL) {
				long result = STUB_CALL(nr, -1, -1, -1, -1, -1, -1);

				FAIL("the host has answered call %ld with %ld", nr, result);
			}
	}
}

/* Each works only in a page that the host's kernel maps for a probe of the operator's. */
TEST(the_calls_that_pass_every_filter_do_nothing)
{
	pid_t pid;
	int status;

	CHECK_EQ(syscall(UPROBE), -1);
	CHECK(errno == ENOSYS || errno == ENXIO || errno == EPROTO);
	SPAWN(pid)
		FAILS(syscall(URETPROBE), ENOSYS);
	OK(waitpid(pid, &status, 0));
	CHECK(!status || WTERMSIG(status) == SIGILL);
}

TEST(a_traced_call_from_the_stub_is_an_ordinary_one)
{
	find_stub();
	if (own_mailbox())
		SKIP("the trap platform's stub is not traced");
	write_file("secret", "text");
	OK(chmod("secret", 0600));
	become_user(NOBODY);
	CHECK_EQ(STUB_CALL(SYS_getuid, 0), NOBODY);
	CHECK_EQ(STUB_CALL(SYS_open, (uint64_t) "secret", O_RDONLY), -EACCES);
}

/* On ptrace, long copies pass through pages at the first mailbox's address. */
TEST(a_fork_does_not_see_what_its_parent_reads)
{
	static char bytes[KIB(64)];
	const volatile uint8_t *shuttle = (const uint8_t *)SLOTS_BASE;

	find_stub();
	if (own_mailbox())
		SKIP("the trap platform has no shuttle");
	int fd = create_file("file", "");

	CHECK_EQ(write(fd, memset(bytes, 'x', sizeof(bytes)), sizeof(bytes)), sizeof(bytes));
	CHECK_EQ(*shuttle, 0);
	DIES_OF(SIGSEGV)
		board->result = *shuttle;
}

/* On ptrace, the Sentry runs that code unwatched. */
TEST(no_call_changes_the_stub)
{
	static char before[STUB_TEXT_SIZE];
	void *const stub = (void *)STUB_CODE, *own = map_pages(1);
	const struct iovec source = { own, PAGE }, target = { stub, PAGE };

	find_stub();
	memcpy(before, stub, sizeof(before));
	CHECK_EQ(mprotect(stub, PAGE, PROT_READ | PROT_WRITE), -1);
	CHECK_EQ(madvise(stub, PAGE, MADV_DONTNEED), -1);
	OK(munmap(stub, PAGE)); /* to the guest, nothing is there */
	CHECK_EQ(mmap(stub, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0), -1);
	CHECK_EQ(mremap(own, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, stub), -1);
	CHECK_EQ(mremap(stub, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, own), -1);
	CHECK_EQ(process_vm_writev(getpid(), &source, 1, &target, 1, 0), -1);
	CHECK_EQ(pwrite(OK(open("/proc/self/mem", O_RDWR)), own, PAGE, STUB_CODE), -1);
	CHECK_MEM(stub, before, sizeof(before));
}

static uint64_t any_value(const uint64_t *scratch)
{
	const uint64_t values[] = { random() % 256,
				    -random(),
				    (uint64_t)scratch,
				    (uint64_t)own_mailbox(),
				    STUB_CODE + random() % STUB_TEXT_SIZE,
				    (uint64_t)random() << 32 | random() };

	return values[random() % ARRAY_SIZE(values)];
}

static size_t stub_length(void)
{
	size_t length = STUB_TEXT_SIZE;

	while (!((const char *)STUB_CODE)[length - 1])
		length--;
	return length;
}

/*
 * Whatever calls come of it are those of a user who owns nothing. The stub may return from the last
 * call again, so that one only leads to the jump.
 */
static void jump_into_stub(unsigned seed)
{
	const size_t words = PAGE / sizeof(uint64_t), registers = 15;
	uint64_t *scratch = map_pages(1), *stack = scratch + words / 2;

	srandom(seed);
	for (size_t i = 0; i < words; i++)
		scratch[i] = any_value(stack);
	stack[registers] = STUB_CODE + random() % stub_length();
	become_user(NOBODY);
	OK(setrlimit(RLIMIT_NPROC, &(struct rlimit){ 0 }));
	OK(close_range(0, UINT_MAX, 0));
	board->beats++;
	__asm__ volatile("mov %0, %%rsp\n"
			 "syscall\n"
			 ".irp r, ax, bx, cx, dx, si, di, bp, 8, 9, 10, 11, 12, 13, 14, 15\n"
			 "pop %%r\\r\n"
			 ".endr\n"
			 "ret"
			 :
			 : "b"(stack), "a"(SYS_close), "D"(BAD_FD)
			 : "memory");
}

TEST(jumps_into_the_stub_with_any_registers_harm_nobody_else)
{
	pid_t pid;

	find_stub();
	char *canary = strcpy(map_pages(1), "canary");

	write_file("canary", canary);
	for (int jump = 1; jump <= JUMPS; jump++) {
		SPAWN(pid)
			jump_into_stub(jump);
		while (board->beats < jump)
			nap();
		nap();
		OK(kill(pid, SIGKILL));
		CHECK_EQ(waitpid(pid, NULL, 0), pid);
	}
	CHECK_STR(canary, "canary");
	CHECK_STR(read_file("canary"), "canary");
}
