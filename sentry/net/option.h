/* Socket options. Everything here may yield, to copy a value to or from the guest. */
#pragma once

#include "sentry/net/socket.h"

struct option {
	struct task *task;
	int level, name;
	gptr value;
	int len; /* not negative; getting an option sets it to what was given */
};

/* getsockopt(2) and setsockopt(2). */
MUST_USE int socket_get_option(struct socket *s, struct option *o);
MUST_USE int socket_set_option(struct socket *s, const struct option *o);

/* Their parts for SOL_SOCKET. */
MUST_USE int socket_get_common(struct socket *s, struct option *o);
MUST_USE int socket_set_common(struct socket *s, const struct option *o);

/* A value that is too short is -EINVAL. One that is too long for the guest is cut. */
MUST_USE int option_in(const struct option *o, void *value, size_t size);
MUST_USE int option_out(struct option *o, const void *value, size_t size);
MUST_USE int option_int_in(const struct option *o, int *ret);
MUST_USE int option_int_out(struct option *o, int value);

/* An option that is an int in the socket's structure. A table ends with a row of zeroes. */
struct option_row {
	uint16_t level, name, offset;
	bool flag; /* any value is taken, as 0 or 1 */
	int least, most;
	int standard; /* what -1 stands for, if that is allowed */
};

/* The row for this option, or NULL. */
const struct option_row *option_find(const struct option_row *rows, const struct option *o);

/* Both give -ENOPROTOOPT for a row of NULL. */
MUST_USE int option_row_get(const struct option_row *row, const struct socket *s, struct option *o);
MUST_USE int option_row_set(const struct option_row *row, struct socket *s, const struct option *o);
