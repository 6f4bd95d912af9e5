/* One read-only, executable segment, so that the file is its own image in memory. */
PHDRS
{
	text PT_LOAD FLAGS(5) FILEHDR PHDRS;
	dynamic PT_DYNAMIC FLAGS(4);
	unwind PT_GNU_EH_FRAME;
}

SECTIONS
{
	. = SIZEOF_HEADERS;
	.hash : { *(.hash) } :text
	.gnu.hash : { *(.gnu.hash) }
	.dynsym : { *(.dynsym) }
	.dynstr : { *(.dynstr) }
	.gnu.version : { *(.gnu.version) }
	.gnu.version_d : { *(.gnu.version_d) }
	.dynamic : { *(.dynamic) } :text :dynamic
	.eh_frame_hdr : { *(.eh_frame_hdr) } :text :unwind
	.eh_frame : { KEEP(*(.eh_frame)) } :text
	/* The programs in a snapshot have looked these up, so they never move. */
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
