/*
 * Long copies by the stub; window.c says why. They pass through a space's shuttle: a file that the
 * stub and we both map, from the first such copy on. The guest can reach it, so it holds nothing
 * between copies, and a fork loses its parent's before it runs.
 */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "sentry/host/fd.h"
#include "sentry/host/system.h"
#include "sentry/platform/ptrace/tracee.h"
#include "sentry/sync/lock.h"

#define SHUTTLE_ADDRESS SLOTS_BASE
#define SHUTTLE_SIZE KIB(256)

static int create_shuttle(struct context *c)
{
	struct traced_space *s = traced_space_of(c);
	SCOPED(host_fd) int fd = TRY(host_memfd("shuttle", SHUTTLE_SIZE));
	const struct sys_args map = { SYS_mmap,
				      { SHUTTLE_ADDRESS, SHUTTLE_SIZE, PROT_READ | PROT_WRITE,
					MAP_SHARED | MAP_FIXED, (uint64_t)fd } };
	void *ours;

	s->has_shuttle = true;
	TRY(tracee_run_routine(tracee_of(c), traced_table()->call, &map));
	TRY(host_map(fd, 0, SHUTTLE_SIZE, true, &ours));
	s->shuttle = ours;
	return 0;
}

static bool shuttle_piece(struct context *c, uint8_t *ours, uint64_t guests, size_t len,
			  bool to_guest)
{
	uint8_t *shuttle = traced_space_of(c)->shuttle;
	const struct sys_args copy = { .arg = { to_guest ? guests : SHUTTLE_ADDRESS,
						to_guest ? SHUTTLE_ADDRESS : guests, len } };

	if (to_guest)
		UNLOCKED(memcpy(shuttle, ours, len));
	if (tracee_run_routine(tracee_of(c), traced_table()->copy, &copy) < 0)
		return false;
	if (!to_guest)
		UNLOCKED(memcpy(ours, shuttle, len));
	return true;
}

/* A thread that finds it in use leaves its copy to the caller, who needs no shuttle. */
size_t tracee_shuttle(struct context *c, void *ours, gptr guests, size_t len, bool to_guest)
{
	struct traced_space *s = traced_space_of(c);
	size_t done = 0;

	if (s->shuttle_is_busy || tracee_drop_parents_shuttle(tracee_of(c)) < 0)
		return 0;
	s->shuttle_is_busy = true;
	if (s->shuttle || create_shuttle(c) == 0) {
		while (done < len && shuttle_piece(c, (uint8_t *)ours + done, guests.addr + done,
						   MIN(len - done, SHUTTLE_SIZE), to_guest))
			done += MIN(len - done, SHUTTLE_SIZE);
		UNLOCKED(memset(s->shuttle, 0, MIN(len, SHUTTLE_SIZE)));
	}
	s->shuttle_is_busy = false;
	return done;
}

int tracee_drop_parents_shuttle(struct tracee *t)
{
	const struct sys_args unmap = { SYS_munmap, { SHUTTLE_ADDRESS, SHUTTLE_SIZE } };
	struct traced_space *s = traced_space_of(&t->context);

	if (s->has_parents_shuttle)
		TRY(tracee_run_routine(t, traced_table()->call, &unmap));
	s->has_parents_shuttle = false;
	return 0;
}

void shuttle_destroy(struct traced_space *s)
{
	if (s->shuttle)
		host_unmap(s->shuttle, SHUTTLE_SIZE);
}
