/* The stub is code and constants only, at the address that layout.h calls STUB_CODE. */
SECTIONS
{
	. = 0x7ffb00020000;
	.text : { KEEP(*(.text.entry)) *(.text*) *(.rodata*) }
	.data : { *(.data*) *(.bss*) *(.got*) }
	/DISCARD/ : { *(.comment) *(.note*) *(.eh_frame*) }
	ASSERT(SIZEOF(.text) <= 0x4000, "the stub has outgrown STUB_TEXT_SIZE")
	ASSERT(SIZEOF(.data) == 0, "the stub keeps its state in the mailbox")
}
