/* Linux's layouts for terminals. They are the kernel's, which differ from the C library's. */
#pragma once

#include <asm/ioctls.h>
#include <asm/termbits.h>

#include "lib/base.h"

enum {
	ABI_NCC = 8,
	ABI_NCCS = 19
};

/* struct termios2. The older struct termios is the same, up to the speeds. */
struct abi_termios {
	uint32_t iflag, oflag, cflag, lflag;
	uint8_t line;
	uint8_t cc[ABI_NCCS];
	uint32_t ispeed, ospeed;
};

#define ABI_TERMIOS1_SIZE offsetof(struct abi_termios, ispeed)

struct abi_termio {
	uint16_t iflag, oflag, cflag, lflag;
	uint8_t line;
	uint8_t cc[ABI_NCC];
	uint8_t padding;
};

struct abi_winsize {
	uint16_t rows, columns, x_pixels, y_pixels;
};
