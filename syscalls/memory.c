#include "sentry/kernel/memory.h"

#include "sentry/mm/resident.h"
#include "syscalls/path.h"

SYSCALL(mmap)
{
	SCOPED(file) struct file *file = NULL;
	struct mmap_call call = {
		.address = ARG_ULONG(0),
		.length = ARG_ULONG(1),
		.prot = ARG_INT(2),
		.flags = ARG_INT(3),
		.offset = ARG_ULONG(5),
		.create_shared = shared_memory_create,
	};

	if (call.offset % PAGE_SIZE)
		return -EINVAL;
	if (!(call.flags & MAP_ANONYMOUS)) {
		TRY(file_in(t, ARG_INT(4), &file));
		call.file = &file->mappable;
	}
	memory_cushion_mapping(t, &call);
	return mm_map(MM_LAST_CALLER(t), &call);
}

SYSCALL(munmap)
{
	return mm_unmap(MM_LAST_CALLER(t), ARG_ULONG(0), ARG_ULONG(1));
}

SYSCALL(mprotect)
{
	return mm_protect(MM_LAST_CALLER(t), ARG_ULONG(0), ARG_ULONG(1), ARG_ULONG(2));
}

SYSCALL(mremap)
{
	return mm_remap(MM_CALLER(t), ARG_ULONG(0), ARG_ULONG(1), ARG_ULONG(2), ARG_ULONG(3),
			ARG_ULONG(4));
}

SYSCALL(brk)
{
	return mm_brk(MM_LAST_CALLER(t), ARG_ULONG(0));
}

SYSCALL(madvise)
{
	return mm_advise(MM_LAST_CALLER(t), ARG_ULONG(0), ARG_ULONG(1), ARG_INT(2));
}

SYSCALL(msync)
{
	return mm_sync(MM_CALLER(t), ARG_ULONG(0), ARG_ULONG(1), ARG_INT(2));
}

/* There are no keys to allocate, so only the key that stands for none is valid. */
SYSCALL(pkey_mprotect)
{
	return ARG_INT(3) == -1 || !ARG_ULONG(1) ? sys_mprotect(t, args) : -EINVAL;
}

SYSCALL(remap_file_pages)
{
	if (ARG_ULONG(2))
		return -EINVAL;
	return mm_rearrange(MM_CALLER(t), ARG_ULONG(0), ARG_ULONG(1), ARG_ULONG(3));
}

SYSCALL(mseal)
{
	return ARG_ULONG(2) ? -EINVAL : mm_seal(MM_CALLER(t), ARG_ULONG(0), ARG_ULONG(1));
}

SYSCALL(mincore)
{
	struct grange range;

	if (ARG_ULONG(0) % PAGE_SIZE)
		return -EINVAL;
	if (page_range(ARG_ULONG(0), ARG_ULONG(1), &range) < 0 || range.end > TASK_SIZE)
		return -ENOMEM;
	return memory_report_residency(t, range, ARG_PTR(2));
}

SYSCALL(mlock)
{
	return mm_lock(MM_CALLER(t), ARG_ULONG(0), ARG_ULONG(1), false);
}

SYSCALL(mlock2)
{
	if (ARG_INT(2) & ~MLOCK_ONFAULT)
		return -EINVAL;
	return mm_lock(MM_CALLER(t), ARG_ULONG(0), ARG_ULONG(1), ARG_INT(2));
}

SYSCALL(munlock)
{
	return mm_unlock(MM_CALLER(t), ARG_ULONG(0), ARG_ULONG(1));
}

SYSCALL(mlockall)
{
	return mm_lock_all(MM_CALLER(t), ARG_INT(0));
}

SYSCALL(munlockall)
{
	return mm_unlock_all(MM_CALLER(t));
}
