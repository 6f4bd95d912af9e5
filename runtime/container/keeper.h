/*
 * The keeper of a detached sandbox: the host process that started it, and so takes it along when it
 * dies. It ends the sandbox when its time is up, whatever the Sentry does, and records the status.
 *
 * It also holds the far ends of the main process's streams, and lends them to one `attach` at a
 * time. In between it moves the output to a backlog in the state directory, of which only the end
 * is kept, so that the guest is never held up.
 */
#pragma once

#include "runtime/container/sandbox.h"

enum {
	KEEPER_STREAMS = 3, /* numbered as the standard ones are */
};

/* The far ends do not block. Under a terminal, those of input and output are its master. */
struct keeper_streams {
	int fds[KEEPER_STREAMS];
};

struct keeper {
	struct keeper_streams streams;
	int backlogs[KEEPER_STREAMS]; /* input has none */
	int listener, timer, ending, freezer;
	int taker;    /* a connection, until the sandbox is taken; or -1 */
	int borrower; /* the connection of the `attach` that has the streams, or -1 */
};

/* Makes a pipe for each stream. */
MUST_USE int keeper_pipes(struct keeper *k, struct guest_fds *guest);

/* After that: puts a terminal in their place. The pipe of standard error stays, for the log. */
MUST_USE int keeper_terminal(struct keeper *k, struct guest_fds *guest);

/* Once the sandbox is created. Its time runs from now. */
MUST_USE int keeper_prepare(struct keeper *k, const struct sandbox *s, uint64_t ttl_ms);

/*
 * For a sandbox that waits for its user: `timer` is another's to set, and the sandbox ends if the
 * far end of `taker` closes before keeper_take() is called on that.
 */
void keeper_await_taker(struct keeper *k, int taker, int timer);
MUST_USE int keeper_take(int taker);

/* Gives up all else, says DONE on `ready`, and keeps the sandbox. Returns only if it cannot. */
MUST_USE int keeper_run(struct keeper *k, const struct sandbox *s, int ready);

/*
 * Borrows the streams until the connection that it returns is closed. That reads as ended once the
 * sandbox has gone. -EPIPE if it has gone already.
 */
MUST_USE int keeper_borrow(const struct record_dir *dir, struct keeper_streams *ret);

/* Moves the backlog of an output to our own stream of that number. Borrow the streams first. */
MUST_USE int keeper_take_backlog(const struct record_dir *dir, int stream);
