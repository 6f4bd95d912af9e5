#include "sentry/kernel/shm.h"

#include <sys/shm.h>

#include "sentry/host/system.h"
#include "sentry/kernel/memory.h"
#include "sentry/kernel/shm_private.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/loans.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/cred.h"

static struct segment *segment_of(struct ipc_object *o)
{
	return CONTAINER_OF(o, struct segment, object);
}

static uint64_t mapped_size(const struct segment *s)
{
	return ALIGN_UP(s->size, PAGE_SIZE);
}

static int segment_create(struct task *t, uint64_t size, int flags, struct ipc_object **ret)
{
	struct segment *s;

	if (!size || size > INT64_MAX)
		return -EINVAL;
	if ((flags & SHM_HUGETLB) && !cred_capable(t->cred, CAP_IPC_LOCK))
		return -EPERM;
	if ((flags & SHM_HUGETLB) || (size > host_memory_size() && !(flags & SHM_NORESERVE)))
		return -ENOMEM;
	s = NEW(struct segment);
	if (!s)
		return -ENOMEM;
	s->size = size;
	s->creator = pid_get(t->process->pid);
	*ret = &s->object;
	return 0;
}

static bool segment_holds(const struct ipc_object *o, uint64_t size)
{
	return size <= CONTAINER_OF(o, struct segment, object)->size;
}

static void segment_destroy(struct ipc_object *o)
{
	struct segment *s = segment_of(o);

	mappable_drop(&s->memory);
	charge_drop(&s->lock);
	pid_put(s->creator);
	pid_put(s->last_user);
}

const struct ipc_kind shm_kind = {
	.part = NS_PART_SHM,
	.max_count = SHM_MAX_SEGMENTS,
	.create = segment_create,
	.holds = segment_holds,
	.destroy = segment_destroy,
};

static struct attachment *attachment_of(struct mappable *m)
{
	return CONTAINER_OF(m, struct attachment, mappable);
}

static void attachment_get(struct mappable *m)
{
	ref_get(&attachment_of(m)->ref);
}

static void attachment_put(struct mappable *m)
{
	struct attachment *a = attachment_of(m);

	if (!ref_put(&a->ref))
		return;
	ipc_object_put(&a->segment->object);
	heap_free(a);
}

static int attachment_grant(struct mappable *m, const struct map_request *request,
			    struct map_grant *ret)
{
	const struct attachment *a = attachment_of(m);

	if (a->segment->object.removed && !a->restored)
		return -EIDRM;
	return shared_memory_grant(a->segment->memory, a->writable, ret);
}

static void attachment_identify(struct mappable *m, struct mappable_identity *ret)
{
	const struct segment *s = attachment_of(m)->segment;

	s->memory->ops->identify(s->memory, ret);
	ret->inode = (uint64_t)s->object.id;
}

static struct loan_identity loan_identity_of(const struct segment *s)
{
	struct mappable_identity memory;

	s->memory->ops->identify(s->memory, &memory);
	return (struct loan_identity){ .file_system = &shm_kind,
				       .inode = memory.inode,
				       .file = s->memory };
}

static bool attachment_identify_loan(struct mappable *m, struct loan_identity *ret)
{
	*ret = loan_identity_of(attachment_of(m)->segment);
	return false;
}

static void attachment_name(struct mappable *m, struct writer *w)
{
	writer_printf(w, "/SYSV%08x (deleted)", (unsigned)attachment_of(m)->segment->first_key);
}

static void attachment_count(struct mappable *m, int change, bool may_write)
{
	struct segment *s = attachment_of(m)->segment;
	const struct task *t = task_current();

	s->attachments += (uint64_t)change;
	*(change > 0 ? &s->atime : &s->dtime) = ipc_now();
	if (t) {
		pid_put(s->last_user);
		s->last_user = pid_get(t->process->pid);
	}
	if (!s->attachments && (s->object.mode & SHM_DEST))
		ipc_remove(&s->object);
}

static int attachment_punch(struct mappable *m, uint64_t offset, uint64_t length)
{
	struct mappable *memory = attachment_of(m)->segment->memory;

	return memory->ops->punch(memory, offset, length);
}

static void attachment_save(struct saver *s, struct mappable *m)
{
	save_ref(s, &shm_attachment_object, m);
}

static const struct mappable_ops attachment_ops = {
	.get = attachment_get,
	.put = attachment_put,
	.grant = attachment_grant,
	.identify = attachment_identify,
	.identify_loan = attachment_identify_loan,
	.name = attachment_name,
	.count = attachment_count,
	.punch = attachment_punch,
	.save = attachment_save,
};

int shm_attachment_create(struct segment *s, bool writable, struct mappable **ret)
{
	if (!s->memory) {
		TRY(shared_memory_create(mapped_size(s), &s->memory));
		s->first_key = s->object.key;
	}

	struct attachment *a = NEW(struct attachment);

	if (!a)
		return -ENOMEM;
	ref_init(&a->ref);
	a->mappable.ops = &attachment_ops;
	a->segment = segment_of(ipc_object_get(&s->object));
	a->writable = writable;
	*ret = &a->mappable;
	return 0;
}

/* The mmap() flags that put an attachment where shmat() was asked to. */
static int placement(uint64_t address, int flags)
{
	if (address % PAGE_SIZE && !(flags & SHM_RND))
		return -EINVAL;
	if (flags & SHM_REMAP)
		return address < PAGE_SIZE ? -EINVAL : MAP_FIXED;
	return address ? MAP_FIXED_NOREPLACE : 0;
}

long shm_attach(struct task *t, int id, uint64_t address, int flags)
{
	SCOPED(ipc_object) struct ipc_object *o = NULL;
	SCOPED(mappable) struct mappable *attachment = NULL;
	bool writable = !(flags & SHM_RDONLY), executable = flags & SHM_EXEC;
	struct mmap_call call = {
		.address = ALIGN_DOWN(address, PAGE_SIZE),
		.prot = PROT_READ | (writable ? PROT_WRITE : 0) | (executable ? PROT_EXEC : 0),
		.flags = MAP_SHARED | TRY(placement(address, flags)),
	};

	TRY(ipc_find(t, &shm_kind, id, &o));
	TRY(ipc_check_access(t, o,
			     IPC_MAY_READ | (writable ? IPC_MAY_WRITE : 0) |
				     (executable ? IPC_MAY_EXEC : 0)));
	TRY(shm_attachment_create(segment_of(o), writable, &attachment));
	call.file = attachment;
	call.length = segment_of(o)->size;
	memory_cushion_mapping(t, &call);

	long result = mm_map(MM_CALLER(t), &call);

	return result == -EEXIST ? -EINVAL : result;
}

/* The next piece in `within` of an attachment that began at `base`: of `only`, or of any. */
static const struct mapping *next_piece(const struct mm *mm, uint64_t base, struct grange within,
					const struct mappable *only)
{
	const struct mapping *m = mm_next(mm, within.start);

	for (; m && m->range.end <= within.end; m = mm_next(mm, m->range.end))
		if (m->file && m->file->ops == &attachment_ops && (!only || m->file == only) &&
		    m->range.start - base == m->offset)
			return m;
	return NULL;
}

int shm_detach(struct task *t, uint64_t address)
{
	const struct mapping *m =
		next_piece(t->mm, address, (struct grange){ address, GUEST_TOP }, NULL);

	if (address % PAGE_SIZE || !m)
		return -EINVAL;

	SCOPED(mappable) struct mappable *attachment = mappable_get(m->file);
	struct grange rest = { address, address + mapped_size(attachment_of(attachment)->segment) };

	for (; m; m = next_piece(t->mm, address, rest, attachment)) {
		rest.start = m->range.end;
		TRY(mm_unmap(MM_CALLER(t), m->range.start, grange_length(m->range)));
	}
	return 0;
}

void shm_remove(struct ipc_object *o)
{
	if (!segment_of(o)->attachments)
		return ipc_remove(o);
	o->mode |= SHM_DEST;
	ipc_forget_key(o);
}

int shm_lock(struct segment *s, struct users *users, uid_t payer)
{
	TRY(user_charge(users, payer, HOLDING_LOCKED_BYTES, mapped_size(s), &s->lock));
	s->object.mode |= SHM_LOCKED;
	return 0;
}

static int lock_within_limit(struct task *t, struct segment *s)
{
	struct users *users = &t->container->users;

	if (!cred_capable(t->cred, CAP_IPC_LOCK) &&
	    !user_has_room(users, t->cred->uid, HOLDING_LOCKED_BYTES, mapped_size(s),
			   task_rlimit(t, RLIMIT_MEMLOCK)))
		return -ENOMEM;
	return shm_lock(s, users, t->cred->uid);
}

int shm_set_locked(struct task *t, struct ipc_object *o, bool locked)
{
	bool owns = t->cred->euid == o->uid || t->cred->euid == o->cuid;

	if (!cred_ns_capable(t->cred, t->ns->ipc->owner, CAP_IPC_LOCK) &&
	    (!owns || (locked && !task_rlimit(t, RLIMIT_MEMLOCK))))
		return -EPERM;
	if (locked)
		return o->mode & SHM_LOCKED ? 0 : lock_within_limit(t, segment_of(o));
	charge_drop(&segment_of(o)->lock);
	o->mode &= ~(uint32_t)SHM_LOCKED;
	return 0;
}

struct abi_shmid_ds shm_describe(struct task *t, struct ipc_object *o, int64_t asked)
{
	const struct segment *s = segment_of(o);
	bool is_kept = s->memory && loans_seem_kept(loan_identity_of(s), asked);

	return (struct abi_shmid_ds){
		.perm = ipc_perm_of(t->cred, o),
		.size = s->size,
		.atime = s->atime,
		.dtime = s->dtime,
		.ctime = o->ctime,
		.cpid = task_sees(t, s->creator),
		.lpid = task_sees(t, s->last_user),
		.nattch = s->attachments + is_kept,
	};
}

static uint64_t resident_size(const struct segment *s)
{
	return s->memory ? shared_memory_resident(s->memory) : 0;
}

struct abi_shm_usage shm_usage(struct task *t)
{
	struct ipc_table *table = ipc_table_of(t->ns->ipc, &shm_kind);
	struct abi_shm_usage usage = { 0 };

	for (struct ipc_object *o = NULL; (o = ipc_next(table, o)); usage.ids++) {
		usage.total += mapped_size(segment_of(o)) / PAGE_SIZE;
		usage.resident += resident_size(segment_of(o)) / PAGE_SIZE;
	}
	return usage;
}

void shm_show(struct task *t, struct writer *out)
{
	struct ipc_table *table = ipc_table_of(t->ns->ipc, &shm_kind);
	int64_t asked = clock_monotonic();

	writer_text(out,
		    "       key      shmid perms                  size  cpid  lpid nattch   uid"
		    "   gid  cuid  cgid      atime      dtime      ctime"
		    "                   rss                  swap\n");
	for (struct ipc_object *next = ipc_next(table, NULL); next;) {
		SCOPED(ipc_object) struct ipc_object *o = ipc_object_get(next);
		struct abi_shmid_ds ds = shm_describe(t, o, asked);

		next = ipc_next(table, o);
		writer_printf(out, "%10d %10d  %4o %21lu %5d %5d  %5lu %5u %5u %5u %5u", o->key,
			      o->id, o->mode, ds.size, ds.cpid, ds.lpid, ds.nattch, ds.perm.uid,
			      ds.perm.gid, ds.perm.cuid, ds.perm.cgid);
		writer_printf(out, " %10ld %10ld %10ld %21lu %21d\n", ds.atime, ds.dtime, ds.ctime,
			      resident_size(segment_of(o)), 0);
	}
}
