/*
 * Classic BPF, as far as seccomp allows it: loads from a struct seccomp_data, arithmetic, sixteen
 * words of scratch memory, and forward jumps. A program that passes the check ends within its
 * length.
 */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "lib/base.h"

/* 0 or -EINVAL. `count` is from 1 to BPF_MAXINSNS. */
MUST_USE int bpf_check(const struct sock_filter *program, size_t count);

/* Sets `*varies` if the result may depend on more than the call's number and architecture. */
uint32_t bpf_run(const struct sock_filter *program, const struct seccomp_data *data, bool *varies);
