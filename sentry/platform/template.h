/*
 * The template: a fork of the Sentry that turns itself into an empty stub. Every program starts in
 * a fork of it, so that no stub holds any of the Sentry's memory. It shares the Sentry's
 * descriptor table, as they do.
 */
#pragma once

#include "lib/base.h"

/*
 * Returns the template's pid. In it, the images are mapped and the host's vDSO is moved, and then
 * `finish` is called, which must not return or use the vDSO. It is told of an earlier failure.
 */
MUST_USE pid_t template_start(void (*finish)(void *argument, int error), void *argument);
