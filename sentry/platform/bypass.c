/*
 * Closing a stub's bypasses. A byte of its code is changed, which only a gated call could make
 * writable. A thread that runs there meanwhile sees the old instruction or the new one.
 */
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "sentry/host/process.h"
#include "sentry/platform/internal.h"
#include "sentry/platform/stub/layout.h"

static const uint8_t closed = STUB_BYPASS_CLOSED;

static const struct {
	enum bypass bit;
	uint64_t address;
} bypasses[] = { { BYPASS_LAYOUT, STUB_BYPASS_LAYOUT }, { BYPASS_DISCARD, STUB_BYPASS_DISCARD } };

unsigned space_bypasses(const struct space *s)
{
	return s->bypasses;
}

/* The host also refuses us a stub that is dying, and a hostile one that has ended its first thread.
 */
static int explain_refusal(struct space *s)
{
	struct stub *stub;

	if (!space_is_gone(s))
		return -EPERM;
	LIST_FOREACH(stub, &s->stubs, in_space)
		if (stub->pid && !stub->killed && !stub->dead)
			host_kill(stub->pid, SIGKILL);
	s->bypasses = 0;
	return 0;
}

int space_close_bypasses(struct space *s, unsigned which)
{
	for (size_t i = 0; i < ARRAY_SIZE(bypasses); i++) {
		if (!(which & s->bypasses & bypasses[i].bit))
			continue;
		int fd = space_memory_file(s);

		if (fd < 0 && fd != -ESRCH && !is_hosts_refusal(fd))
			return -ENOMEM;
		if (fd < 0 || !space_poke(s, bypasses[i].address, &closed, 1))
			return explain_refusal(s);
		s->bypasses &= ~bypasses[i].bit;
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
