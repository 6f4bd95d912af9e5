/*
 * Closing a stub's bypasses. A byte of its code is changed, which only a gated call could make
 * writable. A thread that runs there meanwhile sees the old instruction or the new one.
 */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "sentry/host/fd.h"
#include "sentry/host/process.h"
#include "sentry/platform/internal.h"
#include "sentry/platform/stub/layout.h"
#include "sentry/sync/lock.h"

static const uint8_t closed = STUB_BYPASS_CLOSED;

static const struct {
	enum bypass bit;
	uint64_t address;
} bypasses[] = { { BYPASS_LAYOUT, STUB_BYPASS_LAYOUT }, { BYPASS_DISCARD, STUB_BYPASS_DISCARD } };

unsigned space_bypasses(const struct space *s)
{
	return s->bypasses;
}

static int close_through(int memory_fd, struct space *s, unsigned which)
{
	for (size_t i = 0; i < ARRAY_SIZE(bypasses); i++) {
		if ((which & bypasses[i].bit) &&
		    UNLOCKED(host_write(memory_fd, &closed, 1, (off_t)bypasses[i].address, 0)) != 1)
			return -EPERM;
	}
	s->bypasses &= ~which;
	return 0;
}

static bool is_within_reach(struct stub *stub)
{
	if (stub->killed || stub->dead)
		return false;
	stub_pin(stub);
	bool reached = UNLOCKED(host_memory_read(stub->pid, &(char){ 0 }, STUB_CODE, 1));

	stub_unpin(stub);
	return reached;
}

/*
 * The host also refuses us a stub that is dying, or a hostile one that has ended its first thread.
 * That one is ended, as if by the host, and any that shares its space is tried next.
 */
static int try_to_close(struct stub *living, struct space *s, unsigned which)
{
	SCOPED(stub) struct stub *stub = stub_get(living);
	SCOPED(host_fd) int fd = stub_open_briefly(stub, STUB_FILE_MEM);

	if (fd >= 0 && close_through(fd, s, which) == 0)
		return 0;
	if (is_within_reach(stub))
		return fd >= 0 || is_hosts_refusal(fd) ? -EPERM : -ENOMEM;
	if (!stub->killed && !stub->dead) {
		stub_kill(stub);
		waitq_wake(&stub->casualty, ALL_EVENTS);
	}
	return 0;
}

int space_close_bypasses(struct space *s, unsigned which)
{
	while (s->bypasses & which) {
		struct stub *stub = space_living_stub(s);

		if (stub)
			TRY(try_to_close(stub, s, which));
		else
			s->bypasses = 0;
	}
	return 0;
}

/* A hostile parent can give a fork's token to a child that it made while they were open. */
int space_inherit_bypasses(struct space *child, unsigned open)
{
	for (size_t i = 0; i < ARRAY_SIZE(bypasses); i++) {
		uint8_t byte = 0;

		if (!(child->bypasses & ~open & bypasses[i].bit))
			continue;
		if (!space_read(child, &byte, GPTR(bypasses[i].address), 1) || byte != closed)
			return -EAGAIN;
		child->bypasses &= ~bypasses[i].bit;
	}
	return 0;
}

static int protect_code(struct context *c, int prot)
{
	const struct sys_args call = { SYS_mprotect, { STUB_CODE, PAGE_SIZE, (uint64_t)prot } };
	size_t done;

	window_forget(&c->window);
	return (int)MIN(platform->call(c, &call, 1, &done), 0);
}

static int close_with_help(struct context *c)
{
	struct space *s = c->stub->space;

	TRY(protect_code(c, PROT_READ | PROT_WRITE | PROT_EXEC));
	for (size_t i = 0; i < ARRAY_SIZE(bypasses); i++)
		if (!space_write(s, GPTR(bypasses[i].address), &closed, 1))
			return -ENOMEM;
	TRY(protect_code(c, PROT_READ | PROT_EXEC));
	s->bypasses = 0;
	return 0;
}

/*
 * A hostile stub that helps can keep its code writable. So none that has run is asked for a reason
 * that it can bring about, such as a lack of descriptors, or while it has a bypass to open again.
 */
int context_close_bypasses(struct context *c, unsigned which)
{
	struct space *s = c->stub->space;
	int error = space_close_bypasses(s, which);

	if (error && (!s->has_run || (error == -EPERM && s->bypasses == BYPASSES_ALL)))
		return close_with_help(c);
	return error;
}
