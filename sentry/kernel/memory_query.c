/* Which pages are resident, and copies between two address spaces. */
#include "sentry/host/fd.h"
#include "sentry/kernel/copy.h"
#include "sentry/kernel/memory.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/resident.h"
#include "sentry/vfs/file.h"

/*
 * Returns how many pages from `address` on it reported. Pages of files always count as resident, as
 * on Linux for files that the caller cannot write: the page cache is shared with other sandboxes.
 */
static ssize_t report_some(struct task *t, int pagemap, struct grange rest, gptr dst)
{
	const struct mapping *m = mm_find(t->mm, rest.start);
	uint8_t resident[RESIDENCY_BATCH];

	if (!m)
		return -ENOMEM;

	size_t count =
		MIN((MIN(m->range.end, rest.end) - rest.start) / PAGE_SIZE, sizeof(resident));

	if (m->file && file_of_mappable(m->file))
		memset(resident, 1, count);
	else
		TRY(pages_resident(pagemap, rest.start, count, resident));
	TRY(copy_out(t, dst, resident, count));
	return (ssize_t)count;
}

int memory_report_residency(struct task *t, struct grange range, gptr vector)
{
	SCOPED(host_fd) int pagemap = stub_open(t->process->stub, STUB_FILE_PAGEMAP);

	if (pagemap < 0)
		return -EAGAIN;
	while (range.start < range.end) {
		size_t count = (size_t)TRY(report_some(t, pagemap, range, vector));

		range.start += count * PAGE_SIZE;
		vector = gptr_add(vector, count);
	}
	return 0;
}

int memory_page_is_resident(struct process *p, uint64_t address)
{
	SCOPED(host_fd) int pagemap = p->stub ? stub_open(p->stub, STUB_FILE_PAGEMAP) : -ESRCH;
	uint8_t resident[RESIDENCY_BATCH];

	TRY(pages_resident(TRY(pagemap), address, 1, resident));
	return resident[0];
}

/* Each moves what it can of one piece, and returns how much. */
static ssize_t pull(struct stage *s, struct guest_io *local, struct mm *mm, struct abi_iovec piece)
{
	TRY(stage_out(s, local, piece.len));
	return stage_commit(s, local, copy_from_mm(mm, s->bytes, piece.base, s->len, false));
}

static ssize_t push(struct stage *s, struct guest_io *local, struct mm *mm, struct abi_iovec piece)
{
	TRY(stage_in(s, local, piece.len));

	size_t moved = copy_to_mm(mm, piece.base, s->bytes, s->len, false);

	guest_io_advance(local, moved);
	return (ssize_t)moved;
}

ssize_t memory_transfer(struct guest_io *local, struct mm *mm, struct guest_io *remote, bool write)
{
	SCOPED(stage) struct stage s = { 0 };

	while (local->left && remote->left && !local->task->killed) {
		ssize_t moved = (write ? push : pull)(&s, local, mm, guest_io_piece(remote));

		if (moved <= 0)
			return local->done ? (ssize_t)local->done : moved ?: -EFAULT;
		guest_io_advance(remote, (size_t)moved);
	}
	return (ssize_t)local->done;
}
