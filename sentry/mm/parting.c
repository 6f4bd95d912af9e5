/*
 * Most calls that change the layout need one order and nothing after it. That order goes out with
 * the call's answer, which saves a crossing, and the list runs ahead of the stub meanwhile. If the
 * host refuses, the stub comes back before it runs guest code, and the list is put back.
 */
#include "sentry/mm/list.h"

static bool may_part(const struct mm_caller *caller, struct grange range)
{
	return caller->ends_call && context_takes_parting_orders(caller->context) &&
	       !restored_touches(&caller->mm->restored, range);
}

/* False if the range is neither free nor within one mapping. */
static bool note_layout(struct mm *mm, struct grange range)
{
	const struct vma *v = list_next(mm, range.start, range.end);

	if (v && (v->is.range.start > range.start || v->is.range.end < range.end))
		return false;
	mm->undo = (struct undo){ .range = range, .brk = mm->program.brk };
	if (v) {
		mm->undo.replaced = mapping_from(&v->is, range.start);
		mm->undo.replaced.range.end = range.end;
	}
	return true;
}

/* Another thread would act on the list while the host's mappings were still the old ones. */
int order_change(const struct mm_caller *caller, const struct map_order *orders, size_t count)
{
	struct grange range = { orders->start, orders->start + orders->length };

	TRY(reckon(caller, &orders[count - 1]));
	if (may_part(caller, range) && !mm_is_shared(caller->mm) && note_layout(caller->mm, range))
		return context_order_on_parting(caller->context, orders, count);
	return context_order(caller->context, orders, count, NULL);
}

int order_advice(const struct mm_caller *caller, struct map_order order)
{
	if (!may_part(caller, (struct grange){ order.start, order.start + order.length }))
		return order_one(caller, order);
	caller->mm->undo = (struct undo){ 0 };
	return context_order_on_parting(caller->context, &order, 1);
}

/* A file that the call took out of the list may be gone, unless a neighbour still maps it. */
static bool can_return(const struct mm *mm, const struct mapping *m)
{
	FOR_EACH_VMA(v, mm, ((struct grange){ m->range.start - 1, m->range.end + 1 }))
		if (v->is.file == m->file)
			return true;
	return !m->file;
}

static int restore_layout(struct mm *mm, const struct undo *undo)
{
	SCOPED(vma) struct vma *v = NULL;

	HOLD(&mm->layout);
	if (undo->replaced.range.end && can_return(mm, &undo->replaced))
		TRY(vma_create(&undo->replaced, &v));
	TRY(list_split(mm, undo->range));
	list_remove(mm, undo->range);
	if (v)
		list_insert(mm, MOVE(v));
	return 0;
}

long mm_take_back(struct mm *mm, int error)
{
	struct undo undo = mm->undo;

	if (!undo.range.end)
		return error;
	mm->undo = (struct undo){ 0 };
	mm->last_mapped.file = NULL;
	IGNORE(restore_layout(mm, &undo));
	if (mm->program.brk == undo.brk)
		return error;
	mm->program.brk = undo.brk;
	return (long)undo.brk;
}
