/*
 * epoll. Each watched file puts itself on a ready list when its queue is woken, so waiting costs
 * nothing for idle ones. A watch holds no reference to its file, and goes when the file does.
 *
 * Instances may watch one another, without loops and in chains of at most five, which bounds the
 * recursion of polling and waking. Nothing here yields.
 */
#pragma once

#include <sys/epoll.h>

#include "sentry/abi/poll.h"
#include "sentry/vfs/file.h"

/* Among the bits that a `poll` op is asked for: the guest is not told, so use up no event. */
#define POLL_PEEK (UINT32_C(1) << 27)

struct epoll;

MUST_USE int epoll_open(struct file **ret);

/* Borrowed from the file; NULL if it is of another kind. */
struct epoll *epoll_of(const struct file *f);

/* epoll_ctl(2), from its check that `f` can be polled on. */
MUST_USE int epoll_control(struct file *instance, int operation, struct file *f, int fd,
			   struct abi_epoll_event event);

/* Takes in the host's events. No fewer than epoll_collect() would find; 0 only if it would find
 * none. */
size_t epoll_refresh(struct epoll *ep);

/* Takes up to `room` events, and returns how many. */
size_t epoll_collect(struct epoll *ep, struct abi_epoll_event *events, size_t room);

/* For kcmp(2): the file, borrowed, of the `nth` watch that was added as `fd`; or NULL. */
struct file *epoll_watched_file(struct epoll *ep, int fd, uint32_t nth);
