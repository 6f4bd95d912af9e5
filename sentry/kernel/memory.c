#include "sentry/kernel/memory.h"

#include <linux/falloc.h>
#include <sys/sysmacros.h>

#include "sentry/fs/store.h"
#include "sentry/host/fd.h"
#include "sentry/kernel/task.h"
#include "sentry/snapshot/object.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"
#include "sentry/vfs/cred.h"

static bool has_memory_limit(const struct task *t)
{
	return task_rlimit(t, RLIMIT_AS) != RLIM_INFINITY ||
	       task_rlimit(t, RLIMIT_DATA) != RLIM_INFINITY;
}

struct mm_caller memory_caller(const struct task *t)
{
	bool locks_freely = cred_capable(t->cred, CAP_IPC_LOCK);

	return (struct mm_caller){
		.mm = t->mm,
		.context = t->context,
		.address_limit = task_rlimit(t, RLIMIT_AS),
		.data_limit = task_rlimit(t, RLIMIT_DATA),
		.stack_limit = task_rlimit(t, RLIMIT_STACK),
		.lock_limit = locks_freely ? UINT64_MAX : task_rlimit(t, RLIMIT_MEMLOCK),
		.is_limited = has_memory_limit(t) && stubs_can_disobey(),
	};
}

/* A tracer looks at the result, and at the memory, before the guest runs again. */
struct mm_caller memory_last_caller(const struct task *t)
{
	struct mm_caller caller = memory_caller(t);

	caller.ends_call = !t->ptrace;
	return caller;
}

/* Each execve() of the other's gives it a new address space. */
static int close_bypasses_of_other(const struct task *other)
{
	while (other->mm && space_bypasses(mm_space(other->mm))) {
		struct space *space = space_get(mm_space(other->mm));
		int error = space_close_bypasses(space, BYPASSES_ALL);

		space_put(space);
		if (error == -EPERM)
			return 0;
		TRY(error);
	}
	return 0;
}

int memory_confine(struct task *t, const struct task *target)
{
	if (target->mm != t->mm)
		return close_bypasses_of_other(target);
	return mm_close_bypasses(t->mm, t->context, BYPASSES_ALL) < 0 ? -ENOMEM : 0;
}

void memory_confine_if_ruled(struct task *t)
{
	uint32_t denied = t->shortcuts_denied | t->container->shortcuts_denied;

	if (!t->killed && ((denied & SHORTCUT_MEMORY) || has_memory_limit(t)) &&
	    memory_confine(t, t) < 0)
		process_exit(t->process, SIGKILL);
}

bool memory_fault_grows_stack(struct task *t, uint64_t address)
{
	return mm_grow_stack(MM_CALLER(t), address) == 0;
}

struct shared_memory {
	struct mappable mappable;
	struct ref ref;
	struct store_file *file;
	uint64_t inode;
};

static struct shared_memory *memory_of(struct mappable *m)
{
	return CONTAINER_OF(m, struct shared_memory, mappable);
}

static void shared_get(struct mappable *m)
{
	ref_get(&memory_of(m)->ref);
}

static void shared_put(struct mappable *m)
{
	struct shared_memory *memory = memory_of(m);

	if (!ref_put(&memory->ref))
		return;
	store_file_destroy(memory->file);
	heap_free(memory);
}

int shared_memory_grant(struct mappable *m, bool writable, struct map_grant *ret)
{
	int fd = TRY(store_file_fd(memory_of(m)->file, writable));

	*ret = (struct map_grant){ .fd = fd, .max_prot = PROT_ALL & ~(writable ? 0 : PROT_WRITE) };
	return 0;
}

uint64_t shared_memory_resident(struct mappable *m)
{
	struct stat status;

	return host_stat(memory_of(m)->file->fd, &status) < 0 ? 0 : status.st_blocks * S_BLKSIZE;
}

static int shared_grant(struct mappable *m, const struct map_request *request,
			struct map_grant *ret)
{
	return shared_memory_grant(m, true, ret);
}

static void shared_identify(struct mappable *m, struct mappable_identity *ret)
{
	*ret = (struct mappable_identity){ m, makedev(0, 1), memory_of(m)->inode, true };
}

static void shared_name(struct mappable *m, struct writer *w)
{
	writer_text(w, "/dev/zero (deleted)");
}

static int shared_punch(struct mappable *m, uint64_t offset, uint64_t length)
{
	return UNLOCKED(host_allocate(memory_of(m)->file->fd,
				      FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
				      (off_t)length));
}

int shared_memory_fd(struct mappable *m)
{
	return memory_of(m)->file->fd;
}

static void shared_save(struct saver *s, struct mappable *m)
{
	save_ref(s, &shared_memory_object, m);
}

static const struct mappable_ops shared_memory_ops = {
	.get = shared_get,
	.put = shared_put,
	.grant = shared_grant,
	.identify = shared_identify,
	.name = shared_name,
	.punch = shared_punch,
	.save = shared_save,
};

int shared_memory_create(uint64_t size, struct mappable **ret)
{
	static uint64_t last_inode;
	SCOPED(heap) struct shared_memory *memory = NEW(struct shared_memory);

	if (!memory || store_file_create(store_default(), (off_t)size, &memory->file) < 0)
		return -ENOMEM;
	memory->mappable.ops = &shared_memory_ops;
	memory->inode = ++last_inode;
	ref_init(&memory->ref);
	*ret = &MOVE(memory)->mappable;
	return 0;
}
