/*
 * A static C library brings much that the shim never runs. The kernel maps a program's pages by the
 * handful, so that code would come into memory with its neighbours if it were not set apart.
 */
SECTIONS
{
	.text.unused : {
		EXCLUDE_FILE(*:dl-tls.o *:dl-tunables.o) *libc.a:dl-*.o(.text*)
		*libc.a:gconv*.o(.text*)
		*libc.a:*locale*.o(.text*)
		*libc.a:*msgcat.o(.text*)
		*libc.a:*gettext.o(.text*)
		*libc.a:plural*.o(.text*)
		*libc.a:nss*.o(.text*)
		*libc.a:res[_o-]*.o(.text*)
		*libc.a:ifaddrs.o(.text*)
		*libc.a:*wprintf*.o(.text*)
		*libc.a:wfileops.o(.text*)
		*libc.a:wc*.o(.text*)
		*libc.a:wmem*.o(.text*)
		*libc.a:printf_fp*.o(.text*)
		*libc.a:str*case*.o(.text*)
		*libgcc_eh.a:(.text*)
	}
}
INSERT AFTER .fini;
