/* Sentry threads. A few finished ones are kept, since every guest fork and thread needs one. */
#pragma once

#include "lib/base.h"

/*
 * Runs `body` on another thread, with the kernel lock held, a clear sleeper, a stack of 256 KiB and
 * the caller's heap budget. Does not yield. -EAGAIN when the host has no thread for us.
 */
MUST_USE int thread_start(void (*body)(void *argument), void *argument);
