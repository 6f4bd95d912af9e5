#include "sentry/kernel/memory.h"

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
	return mm_map(MM_CALLER(t), &call);
}

SYSCALL(munmap)
{
	return mm_unmap(MM_CALLER(t), ARG_ULONG(0), ARG_ULONG(1));
}

SYSCALL(mprotect)
{
	return mm_protect(MM_CALLER(t), ARG_ULONG(0), ARG_ULONG(1), ARG_ULONG(2));
}

SYSCALL(mremap)
{
	return mm_remap(MM_CALLER(t), ARG_ULONG(0), ARG_ULONG(1), ARG_ULONG(2), ARG_ULONG(3),
			ARG_ULONG(4));
}

SYSCALL(brk)
{
	return mm_brk(MM_CALLER(t), ARG_ULONG(0));
}

SYSCALL(madvise)
{
	return mm_advise(MM_CALLER(t), ARG_ULONG(0), ARG_ULONG(1), ARG_INT(2));
}

SYSCALL(msync)
{
	return mm_sync(MM_CALLER(t), ARG_ULONG(0), ARG_ULONG(1), ARG_INT(2));
}
