/* Copies what a call reads into the data window, which spares the Sentry a host call for it. */
#include "sentry/platform/stub/stub.h"

static size_t prefetch_one(const struct mailbox *box, uint8_t *dst, size_t room,
			   struct prefetch what, const struct sys_args *call)
{
	const void *src = (const void *)prefetch_address(what, call, box);
	size_t len = what.size;

	/* The null pointer is common, and a fault is dear. */
	if (what.kind == PREFETCH_NONE || (uint64_t)src - GUEST_BOTTOM >= GUEST_TOP - GUEST_BOTTOM)
		return 0;
	if (what.kind == PREFETCH_STRING)
		return (size_t)MAX(guest_copy_string(dst, src, STRING_PREFETCH_MAX), 0);
	if (what.kind == PREFETCH_COUNTED)
		len *= (uint32_t)call->arg[what.arg + 1];
	if (what.kind == PREFETCH_VECTOR)
		len = prefetched_vector(what, call, box)->len;
	len = MIN(len, room);
	return guest_copy(dst, src, len) == 0 ? len : 0;
}

void prefetch_arguments(struct mailbox *box, const struct sys_args *call, struct report *report)
{
	if (call->nr >= ARRAY_SIZE(STUB_CONFIG_PAGE->prefetch))
		return;
	const struct prefetch *what = STUB_CONFIG_PAGE->prefetch[call->nr];
	size_t first = prefetch_one(box, box->window, PREFETCH_MAX, what[0], call);

	report->first_prefetched = (uint32_t)first;
	if (what[1].kind == PREFETCH_VECTOR && !first)
		return;
	report->second_prefetched = (uint16_t)prefetch_one(box, box->window + window_after(first),
							   STRING_PREFETCH_MAX, what[1], call);
}
