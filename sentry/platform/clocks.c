/* Each space has a copy of the clocks' origin, for its vDSO. */
#include "sentry/platform/internal.h"
#include "sentry/platform/stub/mailbox.h"
#include "sentry/sync/clock.h"

int stub_tell_origin(struct stub *stub)
{
	const uint64_t place = STUB_CONFIG + offsetof(struct stub_config, clock_origin);
	int64_t origin = clock_origin();

	if (stub->killed || stub->dead || stub->space->clock_origin == origin)
		return 0;
	SCOPED(stub) struct stub *held = stub_get(stub);
	SCOPED(space) struct space *space = space_get(stub->space);

	if (space_poke(space, place, &origin, sizeof(origin)) != sizeof(origin))
		return stub->killed || stub->dead ? 0 : -EPERM;
	space->clock_origin = origin;
	return 0;
}

/* A fork of the template, or one that is under way, is told by context_clone(). */
int platform_advance_clocks(int64_t duration)
{
	pid_t pid = 0;

	clocks_advance(duration);
	for (struct stub *s; (s = stub_after(pid));) {
		pid = s->pid;
		TRY(s->is_first_template ? 0 : stub_tell_origin(s));
	}
	return 0;
}
