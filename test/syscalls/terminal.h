/* Pseudo-terminals, for the tests. */
#pragma once

#include <termios.h>

#include "test/syscalls/descriptors.h"

struct pty {
	int master, slave;
};

static inline struct pty make_pty(void)
{
	int master = OK(open("/dev/ptmx", O_RDWR | O_NOCTTY));

	OK(unlockpt(master));
	return (struct pty){ master, OK(ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY)) };
}

static inline struct termios settings_of(int fd)
{
	struct termios settings;

	OK(tcgetattr(fd, &settings));
	return settings;
}

#define CHANGE(fd, ...)                                                                            \
	do {                                                                                       \
		struct termios t = settings_of(fd);                                                \
		__VA_ARGS__;                                                                       \
		OK(tcsetattr(fd, TCSANOW, &t));                                                    \
	} while (0)

/* Linux passes bytes on in the background, so what is expected may come in pieces. */
static inline const char *read_as_much(int fd, const char *expected)
{
	static char text[2 * PAGE];
	size_t len = 0;

	while (len < strlen(expected))
		len += OK(read(fd, text + len, sizeof(text) - 1 - len));
	text[len] = '\0';
	return text;
}

#define EXPECT(fd, text) CHECK_STR(read_as_much(fd, text), text)
