/* The stub and the vDSO, as bytes for the template to copy. */
	.section .rodata
	.globl stub_image, stub_image_end, vdso_image, vdso_image_end
	.balign 8
stub_image:
	.incbin "stub.bin"
stub_image_end:
vdso_image:
	.incbin "vdso.so"
vdso_image_end:

	.section .note.GNU-stack, "", @progbits
