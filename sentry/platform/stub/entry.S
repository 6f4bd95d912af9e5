/*
 * The ways into and out of the stub.
 *
 * Host signals are never blocked and their handler never returns through the kernel. So a signal
 * can arrive at any instruction here, and on_signal() picks the way on by the labels below.
 * While rsp points at the mailbox's registers it is outside the signal stack, and the kernel
 * starts a frame at the top of that stack, which is then unused.
 */
#include "sentry/platform/stub/layout.h"

#define EINTR 4
#define EFAULT 14
#define SYS_mmap 9
#define SYS_clone 56
#define SYS_exit 60
#define SYS_futex 202
#define FUTEX_WAIT_PRIVATE 128
#define RFLAGS_INITIAL 0x202

/* Offsets in struct sys_args and struct clone_order. */
#define ARG(n) (8 + 8 * (n))
#define ORDER_MAILBOX 56
#define ORDER_TOKEN 64
#define ORDER_MAP 80

#define LABEL(name) .globl name; .hidden name; name:

.macro pop_registers
	.irp name, r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi
	pop %\name
	.endr
.endm

.macro load_arguments call
	mov ARG(0)(\call), %rdi
	mov ARG(1)(\call), %rsi
	mov ARG(2)(\call), %rdx
	mov ARG(3)(\call), %r10
	mov ARG(4)(\call), %r8
	mov ARG(5)(\call), %r9
.endm

	.section .text.entry, "ax"

/* From a trampoline, as if by `syscall`: rcx is the return address and r11 is free. */
	.org STUB_ENTRY_CALL - STUB_CODE
	mov %rsp, %r11
	mov %gs:MAILBOX_SELF, %rsp
	lea MAILBOX_RSP + 8(%rsp), %rsp
	push %r11
	pushfq
	lea -8(%rsp), %rsp
	push %rcx
	push %rax
	jmp save_call

	.org STUB_ENTRY_SIGNAL - STUB_CODE
	push $RFLAGS_INITIAL
	popfq
	jmp on_signal

	.org STUB_ENTRY_START - STUB_CODE
	mov $SLOTS_BASE, %rdi
	lea SLOT_SIZE(%rdi), %rsp
	call on_start

	.org STUB_TRACED_TABLE - STUB_CODE
	.quad traced_end, traced_call, traced_clone, traced_park
	.quad guest_zero, guest_touch, guest_exchange, guest_copy

/* Once its first byte is STUB_BYPASS_CLOSED, the second is the length of a jump. */
.macro bypass address
	.org \address - STUB_CODE
	syscall
	ret
	.org \address - STUB_CODE + 2 + 5, 0xcc
	syscall
	ret
.endm

	bypass STUB_BYPASS_LAYOUT
	bypass STUB_BYPASS_DISCARD

	.text

LABEL(call_at)
	mov %rdi, %rcx
	mov %rsi, %r11
	load_arguments %r11
	mov (%r11), %rax
	jmp *%rcx

/* What the ptrace platform runs. None of it writes to a stack, and each ends in a breakpoint. */
traced_clone:
	syscall
	test %rax, %rax
	jz traced_park
traced_end:
	int3
traced_call:
	syscall
	int3

/* Where a thread waits while nobody traces it: on a word of our own code, which cannot change. */
traced_park:
	lea traced_park(%rip), %rdi
	and $-4, %rdi
	mov $FUTEX_WAIT_PRIVATE, %esi
	mov (%rdi), %edx
	xor %r10d, %r10d
	mov $SYS_futex, %eax
	syscall
	jmp traced_park

save_call:
	.irp name, rdi, rsi, rdx, rcx, rax, r8, r9, r10, r11, rbx, rbp, r12, r13, r14, r15
	push %\name
	.endr
	lea -MAILBOX_REGS(%rsp), %rdi
	lea SLOT_SIZE(%rdi), %rsp
	cld
	call on_call

/* All that follows reads only the mailbox, so after a signal it can start again. */
LABEL(leave_begin)
LABEL(leave_after_call)
	cmpl $0, MAILBOX_INTERRUPT(%rdi)
	jne interrupted
	lea MAILBOX_REGS(%rdi), %rsp
	pop_registers
	mov 8(%rsp), %rcx
	mov 24(%rsp), %r11
	lea 24(%rsp), %rsp
	popfq
	mov (%rsp), %rsp
	jmp *%rcx

LABEL(leave_exactly)
	cmpl $0, MAILBOX_INTERRUPT(%rdi)
	jne interrupted
	push $RFLAGS_INITIAL /* with the guest's nested-task flag, iretq would fault */
	popfq
	lea MAILBOX_REGS(%rdi), %rsp
	pop_registers
	lea 8(%rsp), %rsp
	iretq
LABEL(leave_end)

interrupted:
	lea SLOT_SIZE(%rdi), %rsp
	call on_interrupt

LABEL(resume_frame)
	mov %rdi, %rsp
	pop_registers
	lea 8(%rsp), %rsp
	iretq

LABEL(guest_access_begin)
LABEL(guest_copy)
	mov %rdx, %rcx
	rep movsb
	xor %eax, %eax
	ret

LABEL(guest_copy_string)
	xor %eax, %eax
1:	movzbl (%rsi, %rax), %ecx
	mov %cl, (%rdi, %rax)
	inc %rax
	test %ecx, %ecx
	jz 2f
	cmp %rdx, %rax
	jb 1b
2:	ret

LABEL(guest_zero)
	mov %rsi, %rcx
	xor %eax, %eax
	rep stosb
	ret

LABEL(guest_touch)
	xor %eax, %eax
	add %rdi, %rsi
	jmp 3f
1:	cmpb $0, (%rdi)
	test %dl, %dl
	jz 2f
	lock orb $0, (%rdi)
2:	add $4096, %rdi
3:	cmp %rsi, %rdi
	jb 1b
	ret

LABEL(guest_exchange)
	mov %esi, %eax
	lock cmpxchg %edx, (%rdi)
	ret
LABEL(guest_access_end)

LABEL(guest_access_failed)
	mov $-EFAULT, %rax
	ret

LABEL(futex_unless_interrupted)
	mov %rdi, %rcx
	mov %rsi, %r11
	load_arguments %r11
	mov $SYS_futex, %eax
LABEL(futex_begin)
	cmpl $0, MAILBOX_INTERRUPT(%rcx)
	jne futex_interrupted
	syscall
LABEL(futex_end)
	ret
LABEL(futex_interrupted)
	mov $-EINTR, %rax
	ret

/* A forked child has no mailbox and so no stack at first: all that it needs is in registers. */
LABEL(clone_as_ordered)
	.irp name, rbx, rbp, r12, r13, r14, r15
	push %\name
	.endr
	mov ORDER_MAILBOX(%rdi), %rbx
	mov ORDER_TOKEN(%rdi), %r12
	mov ORDER_TOKEN + 8(%rdi), %r13
	mov ORDER_MAP(%rdi), %rbp
	mov ORDER_MAP + ARG(3)(%rdi), %r14
	mov ORDER_MAP + ARG(4)(%rdi), %r15
	mov %rdi, %r11
	load_arguments %r11
	mov $SYS_clone, %eax
	syscall
	test %rax, %rax
	jz child
	.irp name, r15, r14, r13, r12, rbp, rbx
	pop %\name
	.endr
	ret

child:
	test %r12, %r12
	jz born
	mov %r12, %rdi
	mov %r13, %rsi
	/*
	 * The answer means nothing: a freeze can repeat the call after the birth is over. A child
	 * that the Sentry has given up gets no mailbox or no command, and is killed as a stray.
	 */
	mov $SYS_HELLO, %eax
	syscall
	test %rbp, %rbp
	jz born
	mov $SLOTS_BASE, %rdi
	mov $STUB_END - SLOTS_BASE, %rsi
	mov $3, %edx /* PROT_READ | PROT_WRITE */
	mov %r14, %r10
	mov %r15, %r8
	xor %r9d, %r9d
	mov $SYS_mmap, %eax
	syscall
	cmp %rax, %rdi
	jne stillborn
born:
	xor %r12d, %r12d
	xor %r13d, %r13d
	mov %rbx, %rdi
	xor %esi, %esi
	test %rbp, %rbp
	setnz %sil
	lea SLOT_SIZE(%rdi), %rsp
	call on_birth

stillborn:
	xor %edi, %edi
	mov $SYS_exit, %eax
	syscall

	.section .note.GNU-stack, "", @progbits
