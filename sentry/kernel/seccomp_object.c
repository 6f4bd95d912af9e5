/* The guest's own filters, in a snapshot. They come back on top of the restorer's profile. */
#include "sentry/kernel/objects_private.h"
#include "sentry/kernel/seccomp_listener.h"
#include "sentry/kernel/seccomp_private.h"
#include "sentry/sync/heap.h"

static const struct field instruction_fields[] = {
	FIELD(struct sock_filter, code),
	FIELD(struct sock_filter, jt),
	FIELD(struct sock_filter, jf),
	FIELD(struct sock_filter, k),
	{ 0 },
};

void save_filters(struct saver *s, const struct seccomp *chain)
{
	save_ref(s, &seccomp_object, chain == saver_note(s, &seccomp_object) ? NULL : chain);
}

struct seccomp *load_filters(struct loader *l)
{
	return load_optional(l, &seccomp_object) ?: loader_terms(l)->profile;
}

/* Without its listener a filter gives ENOSYS, as it does once that is closed. */
static int save_filter(struct saver *s, void *object)
{
	const struct seccomp *filter = object;

	if (filter->listener && listener_is_open(filter->listener))
		return save_refuse(s, "a seccomp filter with a listener");
	save_filters(s, filter->older);
	save_uint(s, filter->count);
	for (size_t i = 0; i < filter->count; i++)
		save_fields(s, &filter->program[i], instruction_fields);
	save_uint(s, filter->strict);
	save_uint(s, filter->logs);
	return 0;
}

static int create_filter(struct loader *l, void **ret)
{
	struct seccomp *older = load_filters(l);
	size_t count = load_count(l, BPF_MAXINSNS);
	SCOPED(heap) struct sock_filter *program = heap_array(count, sizeof(*program));
	SCOPED(seccomp) struct seccomp *filter = NULL;

	if (!program)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		load_fields(l, &program[i], instruction_fields);
	TRY(load_status(l) ?: seccomp_create(program, count, &filter));
	filter->strict = load_bool(l);
	filter->logs = load_bool(l);
	TRY(seccomp_extend(filter, older));
	*ret = MOVE(filter);
	return 0;
}

OBJECT_REFERENCES(seccomp)
OBJECT_TYPE(seccomp_object) = {
	"seccomp",           .save = save_filter,    .create = create_filter,
	.get = seccomp_hold, .put = seccomp_release,
};
