/*
 * What lies above GUEST_TOP in every space. The addresses are fixed so that the stub's filter can
 * be compiled at build time; nothing depends on the guest not knowing them. Also read by the
 * assembler and the linker.
 */
#pragma once

#define STUB_BASE 0x7ffb00000000
#define STUB_END (STUB_BASE + 0x100000000)
#define USER_SPACE_END 0x7ffffffff000

/* What the host shows as the stub's command line. */
#define STUB_TITLE (STUB_BASE + 0x8000)
#define STUB_TITLE_SIZE 0x400

/* Our vDSO. It counts as guest code: a system call from here traps. */
#define VDSO_BASE (STUB_BASE + 0x10000)

/* Only calls made from this block are judged by the stub's rules. */
#define STUB_CODE (STUB_BASE + 0x20000)
#define STUB_CODE_SIZE 0x20000
#define STUB_TEXT_SIZE 0x4000
#define STUB_CONFIG (STUB_CODE + STUB_TEXT_SIZE) /* a read-only page: struct stub_config */
#define HOST_VDSO_BASE (STUB_CODE + 0x8000)
#define HOST_VDSO_ROOM (STUB_CODE_SIZE - 0x8000)

/* The space's mailbox file, one slot for each thread. */
#define SLOT_SIZE 0x40000
#define SLOTS_BASE (STUB_BASE + SLOT_SIZE)
#define SLOT_COUNT ((STUB_END - SLOTS_BASE) / SLOT_SIZE)

/* A slot is a struct mailbox, and at its end the thread's stack for stub code and host signals. */
#define SLOT_STACK_SIZE 0x8000

/* Offsets in struct mailbox. */
#define MAILBOX_INTERRUPT 0x40
#define MAILBOX_REGS 0x80
#define MAILBOX_RSP (MAILBOX_REGS + 19 * 8)
#define MAILBOX_SELF 0x158

/* The text starts with jumps to its entry points, at these offsets. */
#define STUB_ENTRY_CALL (STUB_CODE + 0x00)   /* from a trampoline; rcx is where to return */
#define STUB_ENTRY_SIGNAL (STUB_CODE + 0x40) /* the handler of every host signal */
#define STUB_ENTRY_START (STUB_CODE + 0x60)  /* the template's first instruction */
#define STUB_TRACED_TABLE (STUB_CODE + 0x80) /* struct traced_table, for the ptrace platform */

/*
 * Each of these is a function that makes a call about memory, and that the filter does not hold at
 * the gate. One byte closes it: it turns `syscall` into a jump to another such instruction.
 */
#define STUB_BYPASS_LAYOUT (STUB_CODE + 0xc0)
#define STUB_BYPASS_DISCARD (STUB_CODE + 0xd0)
#define STUB_BYPASS_CLOSED 0xeb

/* Linux never gave this number a meaning. By it a new process shows the gate its token. */
#define SYS_HELLO 184
