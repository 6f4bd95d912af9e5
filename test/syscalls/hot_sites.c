/* Call sites that are used often enough for the trap platform to patch them. Nothing may show. */
#include <linux/futex.h>
#include <sys/time.h>
#include <ucontext.h>

#include "test/syscalls/harness.h"

enum {
	HOT = 1000,
	CARRY_FLAG = 1,
	DIRECTION_FLAG = 0x400
};

/* The two shapes of site: the number loaded just before, and a number from elsewhere. */
__asm__(".text\n"
	".balign 64\n"
	".skip 16, 0x90\n"
	"parent_id:	mov $110, %eax\n"
	"parent_id_call: syscall\n"
	"		ret\n"
	"own_id_by_jump: mov $39, %eax\n"
	"		jmp parent_id_call\n"
	".skip 16, 0x90\n"
	"any_call:	mov %rcx, %rax\n"
	"		xor %r10d, %r10d\n"
	"		syscall\n"
	"after_any_call: mov %rax, %rdx\n"
	"		lea 1(%rdx), %rax\n"
	"		ret\n"
	"skip_the_call:	mov %rdi, %rax\n"
	"		jmp after_any_call\n");

long parent_id(void);
long own_id_by_jump(void);
long any_call(long a, long b, long c, long nr); /* the result, plus one */
long skip_the_call(long value);                 /* the value, plus one */
extern const char after_any_call[];

static void warm_up(void)
{
	for (int i = 0; i < HOT; i++) {
		CHECK_EQ(parent_id(), getppid());
		CHECK_EQ(any_call(BAD_FD, 0, 0, SYS_close), -EBADF + 1);
	}
}

TEST(jumps_into_a_site_still_work)
{
	warm_up();
	CHECK_EQ(own_id_by_jump(), getpid());
	CHECK_EQ(skip_the_call(41), 42);
}

TEST(a_fork_inherits_working_sites)
{
	warm_up();
	EXITS_WITH(0) {
		warm_up();
	}
}

TEST(registers_flags_and_the_red_zone_survive)
{
	for (int i = 0; i < HOT; i++) {
		register long r8 __asm__("r8") = 8, r10 __asm__("r10") = 10;
		long rax, rdx = 2, rbx = 3, flags, below;
		double vector = 1.5;

		__asm__ volatile(
			"sub $256, %%rsp; movq $77, -64(%%rsp); stc; std\n"
			"mov $110, %%eax; syscall\n"
			"mov -64(%%rsp), %[below]; pushfq; pop %[flags]; cld; add $256, %%rsp"
			: "=&a"(rax), "+d"(rdx), "+b"(rbx), "+r"(r8), "+r"(r10),
			  "+x"(vector), [flags] "=&S"(flags), [below] "=&D"(below)
			:
			: "rcx", "r11", "memory", "cc");
		CHECK(rdx == 2 && rbx == 3 && r8 == 8 && r10 == 10 && vector == 1.5 && below == 77);
		CHECK_EQ(flags & (CARRY_FLAG | DIRECTION_FLAG), CARRY_FLAG | DIRECTION_FLAG);
	}
}

static volatile uintptr_t interrupted_at;

static void note_address(int signal, siginfo_t *info, void *frame)
{
	interrupted_at = ((ucontext_t *)frame)->uc_mcontext.gregs[REG_RIP];
}

static void interrupt_often(int flags)
{
	struct sigaction action = { .sa_sigaction = note_address, .sa_flags = SA_SIGINFO | flags };

	OK(sigaction(SIGALRM, &action, NULL));
	OK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL));
}

TEST(a_signal_frame_shows_the_original_address)
{
	struct sigaction action = { .sa_sigaction = note_address, .sa_flags = SA_SIGINFO };

	warm_up();
	OK(sigaction(SIGUSR1, &action, NULL));
	CHECK_EQ(any_call(getpid(), SIGUSR1, 0, SYS_kill), 1);
	CHECK_EQ(interrupted_at, after_any_call);
}

TEST(a_private_futex_wait_is_interrupted)
{
	int word = 0;

	warm_up();
	interrupt_often(0);
	for (int i = 0; i < 100; i++)
		CHECK_EQ(any_call((long)&word, FUTEX_WAIT_PRIVATE, 0, SYS_futex), -EINTR + 1);
}

TEST(signals_at_any_instruction_leave_results_right)
{
	extern const char __executable_start[], etext[];
	long self = getpid();

	interrupt_often(SA_RESTART);
	for (int seen = 0; seen < 500;) {
		CHECK_EQ(any_call(0, 0, 0, SYS_getpid), self + 1);
		CHECK_EQ(any_call(BAD_FD, 0, 0, SYS_close), -EBADF + 1);
		uintptr_t address = __atomic_exchange_n(&interrupted_at, 0, __ATOMIC_SEQ_CST);

		seen += address != 0;
		CHECK(!address ||
		      (address >= (uintptr_t)__executable_start && address < (uintptr_t)etext));
	}
}

static void *warm_up_thread(void *unused)
{
	warm_up();
	return NULL;
}

TEST(threads_run_a_site_while_it_changes)
{
	pthread_t threads[4];

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		threads[i] = start_thread(warm_up_thread, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		join_thread(threads[i]);
}

TEST(generated_code_can_be_read_and_rewritten)
{
	uint8_t code[] = { 0xb8, SYS_getppid, 0, 0, 0, 0x0f, 0x05, 0xc3 }, *page = map_pages(1);
	long (*call)(void) = (long (*)(void))(page + 64);

	memcpy(page + 64, code, sizeof(code));
	OK(mprotect(page, PAGE, PROT_READ | PROT_EXEC));
	for (int i = 0; i < HOT; i++)
		CHECK_EQ(call(), getppid());
	OK(mprotect(page, PAGE, PROT_READ | PROT_WRITE));
	CHECK_MEM(page + 64, code, sizeof(code));
	page[64 + 1] = SYS_getpid;
	OK(mprotect(page, PAGE, PROT_READ | PROT_EXEC));
	CHECK_EQ(call(), getpid());
}
