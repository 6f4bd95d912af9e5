/* One read-only, executable segment, so that the file is its own image in memory. */
PHDRS
{
	text PT_LOAD FLAGS(5) FILEHDR PHDRS;
	dynamic PT_DYNAMIC FLAGS(4);
	unwind PT_GNU_EH_FRAME;
}

SECTIONS
{
	/* The programs in a snapshot hold these addresses, so each has room to grow in place. */
	.hash 0x100 : { *(.hash) } :text
	.gnu.hash 0x160 : { *(.gnu.hash) }
	.dynsym 0x1e0 : { *(.dynsym) }
	.dynstr 0x300 : { *(.dynstr) }
	.gnu.version 0x3e0 : { *(.gnu.version) }
	.gnu.version_d 0x400 : { *(.gnu.version_d) }
	.dynamic 0x440 : { *(.dynamic) } :text :dynamic
	.eh_frame_hdr 0x580 : { *(.eh_frame_hdr) } :text :unwind
	.eh_frame : { KEEP(*(.eh_frame)) } :text
	.text 0x800 : {
		*(.entry.clock)
		. = 0x200;
		*(.entry.day)
		. = 0x400;
		*(.entry.time)
		*(.text*) *(.rodata*)
	}
	/DISCARD/ : { *(.comment) *(.note*) *(.data*) *(.bss*) *(.got*) }
}

VERSION
{
	LINUX_2.6 {
	global:
		__vdso_*;
	local:
		*;
	};
}
