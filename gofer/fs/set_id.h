/* Changing a pinned file's mode while others may change its owner. */
#pragma once

#include "gofer/fs/node.h"
#include "gofer/proto/proto.h"

#define SET_ID_BITS (S_ISUID | S_ISGID)

MUST_USE int set_mode(const struct node *n, mode_t mode);

/*
 * The same, but a program is set-id for `owner` alone. If the file is another's by now, the result
 * is as though its chown had come last.
 */
MUST_USE int set_mode_under(const struct node *n, mode_t mode, struct gofer_owner owner);
