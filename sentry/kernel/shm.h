/*
 * System V shared memory. A segment gets its host file when it is first attached. Each attachment
 * is a mappable of its own, so that shmdt() can tell what is left of it from its neighbours.
 */
#pragma once

#include "sentry/abi/address.h"
#include "sentry/abi/shm.h"
#include "sentry/kernel/ipc/ipc.h"

enum {
	SHM_MAX_SEGMENTS = 4096
};

#define SHM_MAX_SIZE (UINT64_MAX - BIT(24))

extern const struct ipc_kind shm_kind;

/* Both yield. The first returns the address. */
MUST_USE long shm_attach(struct task *t, int id, uint64_t address, int flags);
MUST_USE int shm_detach(struct task *t, uint64_t address);

/* IPC_RMID: at once, or when the last attachment goes. The caller has made the check. */
void shm_remove(struct ipc_object *o);

/* SHM_LOCK and SHM_UNLOCK. */
MUST_USE int shm_set_locked(struct task *t, struct ipc_object *o, bool locked);

/* A stub that has kept a detached segment counts as one more attachment. `asked` is when the call
 * began. Yields. */
struct abi_shmid_ds shm_describe(struct task *t, struct ipc_object *o, int64_t asked);
struct abi_shm_usage shm_usage(struct task *t);

/* /proc/sysvipc/shm, as `t` sees it. Yields. */
void shm_show(struct task *t, struct writer *out);
