/* Reaching a space's memory from outside it. */
#include "sentry/host/fd.h"
#include "sentry/host/process.h"
#include "sentry/platform/internal.h"
#include "sentry/platform/stub/layout.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/lock.h"

void space_init(struct space *s)
{
	ref_init(&s->ref);
	s->memory_fd = -1;
	s->bypasses = platform->can_disobey ? BYPASSES_ALL : 0;
	s->clock_origin = clock_origin();
}

struct space *space_get(struct space *s)
{
	ref_get(&s->ref);
	return s;
}

void space_put(struct space *s)
{
	if (!ref_put(&s->ref))
		return;
	host_fd_drop(&s->memory_fd);
	platform->destroy_space(s);
}

static void pinned_drop(struct stub **s)
{
	if (*s)
		stub_unpin(*s);
}

struct stub *space_living_stub(struct space *s)
{
	struct stub *stub, *oldest = NULL;

	LIST_FOREACH(stub, &s->stubs, in_space)
		if (stub->pid && !stub->killed && !stub->dead)
			oldest = stub;
	return oldest;
}

static struct stub *pin_living_stub(struct space *s)
{
	struct stub *stub = space_living_stub(s);

	if (stub)
		stub_pin(stub);
	return stub;
}

size_t space_read(struct space *s, void *dst, gptr src, size_t len)
{
	SCOPED(pinned) struct stub *stub = pin_living_stub(s);

	return stub && len ? UNLOCKED(host_memory_read(stub->pid, dst, src.addr, len)) : 0;
}

size_t space_write(struct space *s, gptr dst, const void *src, size_t len)
{
	SCOPED(pinned) struct stub *stub = pin_living_stub(s);

	return stub && len ? UNLOCKED(host_memory_write(stub->pid, dst.addr, src, len)) : 0;
}

bool space_is_gone(struct space *s)
{
	return !space_read(s, &(char){ 0 }, (gptr){ STUB_CODE }, 1);
}

void space_set_title(struct space *s, const char *strings, size_t len)
{
	char title[STUB_TITLE_SIZE - 1];

	/* It is never empty, as that of a spare stub is. */
	len = MIN(MAX(len, sizeof(" ")), sizeof(title));
	for (size_t i = 0; i < len - 1; i++)
		title[i] = (char)(strings[i] ?: ' ');
	title[len - 1] = '\0';
	space_write(s, (gptr){ STUB_TITLE }, title, len);
}

static int memory_file(struct space *s)
{
	if (s->memory_fd >= 0)
		return s->memory_fd;
	SCOPED(pinned) struct stub *stub = pin_living_stub(s);
	int fd = stub ? TRY(stub_open(stub, STUB_FILE_MEM)) : -ESRCH;

	if (s->memory_fd >= 0)
		host_fd_drop(&fd);
	else if (fd >= 0)
		s->memory_fd = fd;
	return s->memory_fd;
}

size_t space_peek(struct space *s, void *dst, uint64_t src, size_t len)
{
	int fd = memory_file(s);

	return fd < 0 ? 0 : (size_t)MAX(UNLOCKED(host_read(fd, dst, len, (off_t)src, 0)), 0);
}

size_t space_poke(struct space *s, uint64_t dst, const void *src, size_t len)
{
	int fd = memory_file(s);

	return fd < 0 ? 0 : (size_t)MAX(UNLOCKED(host_write(fd, src, len, (off_t)dst, 0)), 0);
}

size_t space_read_forced(struct space *s, void *dst, gptr src, size_t len)
{
	size_t done = space_peek(s, dst, src.addr, len);

	if (platform->show_original)
		platform->show_original(s, src.addr, dst, done);
	return done;
}

size_t space_write_forced(struct space *s, gptr dst, const void *src, size_t len)
{
	space_unpatch(s, (struct grange){ dst.addr, dst.addr + len });
	return space_poke(s, dst.addr, src, len);
}

void space_unpatch(struct space *s, struct grange range)
{
	if (platform->unpatch)
		platform->unpatch(s, range);
}
