/* Counting denials, for a report and for the hints of `do`. */
#include <stdio.h>

#include "gofer/audit/private.h"

static void describe(const struct audit_event *e, struct audit_denial *ret)
{
	const char *subject = e->host ?: e->address ?: e->path ?: e->secret ?: "";

	ret->kind = e->kind;
	ret->port = e->port;
	(void)snprintf(ret->action, sizeof(ret->action), "%s", e->action ?: "");
	(void)snprintf(ret->subject, sizeof(ret->subject), "%s", subject);
	(void)snprintf(ret->rule, sizeof(ret->rule), "%s", e->rule);
}

/* A name is looked up once for each type of address, and that is one denial to a person. */
static bool alike(const struct audit_denial *a, const struct audit_denial *b)
{
	return a->kind == b->kind && a->port == b->port && !strcmp(a->subject, b->subject) &&
	       !strcmp(a->rule, b->rule) &&
	       (a->kind == AUDIT_LOOKUP || !strcmp(a->action, b->action));
}

void tally_add(struct audit_tally *tally, const struct audit_event *event)
{
	struct audit_denial denial = { .count = 1 };
	uint32_t count = MIN(tally->count, (uint32_t)AUDIT_TALLY_MAX);

	describe(event, &denial);
	tally->total++;
	for (uint32_t i = 0; i < count; i++) {
		if (alike(&tally->denials[i], &denial)) {
			tally->denials[i].count++;
			return;
		}
	}
	if (count == AUDIT_TALLY_MAX)
		return;
	tally->denials[count] = denial;
	__atomic_store_n(&tally->count, count + 1, __ATOMIC_RELEASE);
}
