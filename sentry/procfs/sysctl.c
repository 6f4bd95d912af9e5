/* /proc/sys. Most of the Sentry's limits are fixed, and their files cannot be written. */
#include <limits.h>

#include "sentry/fs/pipe.h"
#include "sentry/kernel/ipc/mqueue.h"
#include "sentry/kernel/ipc/msg.h"
#include "sentry/kernel/ipc/sem.h"
#include "sentry/kernel/shm.h"
#include "sentry/kernel/system.h"
#include "sentry/mm/mm.h"
#include "sentry/procfs/procfs.h"
#include "sentry/procfs/tables.h"
#include "sentry/vfs/fdtable.h"

enum {
	SYSCTL_TEXT_SIZE = 256
};

/* `value` is the offset of the name. */
static char *uts_name(const struct view *v)
{
	return (char *)v->ns->uts + v->node->value;
}

static int show_uts_name(const struct view *v, struct writer *w)
{
	writer_printf(w, "%s\n", uts_name(v));
	return 0;
}

static int store_uts_name(const struct view *v, char *text)
{
	if (!view_is_roots(v) || !view_governs(v, &v->ns->uts->ns))
		return -EPERM;
	strncpy(uts_name(v), strsep(&text, "\n"), UTS_NAME_SIZE - 1);
	v->ns->uts->renamed = true;
	return 0;
}

static void write_uuid(struct writer *w, const uint8_t uuid[UUID_SIZE])
{
	for (int i = 0; i < UUID_SIZE; i++)
		writer_printf(w, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", uuid[i]);
	writer_text(w, "\n");
}

static int show_boot_id(const struct view *v, struct writer *w)
{
	struct system_state *state;

	TRY(system_state(v->container, &state));
	write_uuid(w, state->boot_id);
	return 0;
}

static int show_uuid(const struct view *v, struct writer *w)
{
	uint8_t uuid[UUID_SIZE];

	random_uuid(uuid);
	write_uuid(w, uuid);
	return 0;
}

static int show_last_pid(const struct view *v, struct writer *w)
{
	writer_printf(w, "%d\n", v->pid_ns->last);
	return 0;
}

static int show_threads_max(const struct view *v, struct writer *w)
{
	writer_printf(w, "%lu\n", v->container->limits.pids ?: PID_MAX);
	return 0;
}

static int show_semaphore_limits(const struct view *v, struct writer *w)
{
	writer_printf(w, "%d\t%d\t%d\t%d\n", SEM_MAX_PER_SET, SEM_MAX_PER_SET * SEM_MAX_SETS,
		      SEM_MAX_OPERATIONS, SEM_MAX_SETS);
	return 0;
}

static int show_segment_limit(const struct view *v, struct writer *w)
{
	writer_printf(w, "%lu\n", SHM_MAX_SIZE);
	return 0;
}

static const struct node_ops uts_name_ops = { .store = store_uts_name };

#define UTS_NAME(field)                                                                            \
	FILE_OF(#field, 0644, show_uts_name, .value = offsetof(struct uts_ns, field),              \
		.ops = &uts_name_ops)

static const struct node random_rows[] = {
	SHOW("boot_id", show_boot_id),
	NUMBER("entropy_avail", 256),
	SHOW("generation", show_generation, .ops = &generation_ops),
	NUMBER("poolsize", 256),
	SHOW("uuid", show_uuid),
	{ 0 },
};

static const struct node kernel_rows[] = {
	NUMBER("cap_last_cap", CAP_LAST_CAP),
	TEXT("core_pattern", "core\n"),
	NUMBER("core_uses_pid", 0),
	NUMBER("dmesg_restrict", 0),
	UTS_NAME(domainname),
	UTS_NAME(hostname),
	NUMBER("msgmax", MSG_MAX_SIZE),
	NUMBER("msgmnb", MSG_QUEUE_BYTES),
	NUMBER("msgmni", MSG_MAX_QUEUES),
	NUMBER("ngroups_max", NGROUPS_MAX),
	SHOW("ns_last_pid", show_last_pid),
	TEXT("osrelease", KERNEL_RELEASE "\n"),
	TEXT("ostype", KERNEL_NAME "\n"),
	NUMBER("overflowgid", ID_OVERFLOW),
	NUMBER("overflowuid", ID_OVERFLOW),
	NUMBER("pid_max", PID_MAX),
	TEXT("printk", "4\t4\t1\t7\n"),
	DIRECTORY("random", random_rows),
	NUMBER("randomize_va_space", 2),
	NUMBER("sched_rr_timeslice_ms", 100),
	SHOW("sem", show_semaphore_limits),
	NUMBER("shm_rmid_forced", 0),
	SHOW("shmall", show_segment_limit),
	SHOW("shmmax", show_segment_limit),
	NUMBER("shmmni", SHM_MAX_SEGMENTS),
	NUMBER("tainted", 0),
	SHOW("threads-max", show_threads_max),
	TEXT("version", KERNEL_VERSION "\n"),
	{ 0 },
};

static int show_quota(const struct view *v, struct writer *w)
{
	writer_printf(w, "%lu\n", quota_for((enum quota)v->node->value, v->container->memory_size));
	return 0;
}

#define QUOTA(name, quota) SHOW(name, show_quota, .value = (quota))

static const struct node epoll_rows[] = {
	QUOTA("max_user_watches", QUOTA_EPOLL_WATCHES),
	{ 0 },
};

static const struct node inotify_rows[] = {
	NUMBER("max_queued_events", 16384),
	QUOTA("max_user_instances", QUOTA_INOTIFY_INSTANCES),
	QUOTA("max_user_watches", QUOTA_INOTIFY_WATCHES),
	{ 0 },
};

static const struct node mqueue_rows[] = {
	NUMBER("msg_default", MQ_MAX_MESSAGES),
	NUMBER("msg_max", MQ_MAX_MESSAGES),
	NUMBER("msgsize_default", MQ_MAX_MESSAGE_SIZE),
	NUMBER("msgsize_max", MQ_MAX_MESSAGE_SIZE),
	NUMBER("queues_max", MQ_MAX_QUEUES),
	{ 0 },
};

static const struct node fs_rows[] = {
	NUMBER("aio-max-nr", 65536),
	TEXT("file-max", "9223372036854775807\n"),
	DIRECTORY("inotify", inotify_rows),
	NUMBER("lease-break-time", 45),
	DIRECTORY("mqueue", mqueue_rows),
	NUMBER("nr_open", FD_MAX),
	NUMBER("overflowgid", ID_OVERFLOW),
	NUMBER("overflowuid", ID_OVERFLOW),
	NUMBER("pipe-max-size", PIPE_MAX_SIZE),
	QUOTA("pipe-user-pages-hard", QUOTA_PIPE_PAGES_HARD),
	QUOTA("pipe-user-pages-soft", QUOTA_PIPE_PAGES_SOFT),
	NUMBER("protected_fifos", 0),
	NUMBER("protected_hardlinks", 1),
	NUMBER("protected_regular", 0),
	NUMBER("protected_symlinks", 0),
	NUMBER("suid_dumpable", 0),
	/* Last, since a snapshot holds an open folder's position among these rows. */
	DIRECTORY("epoll", epoll_rows),
	{ 0 },
};

static const struct node vm_rows[] = {
	NUMBER("max_map_count", MAX_MAP_COUNT),
	NUMBER("mmap_min_addr", GUEST_BOTTOM),
	NUMBER("nr_hugepages", 0),
	NUMBER("overcommit_memory", 0),
	NUMBER("overcommit_ratio", 50),
	NUMBER("swappiness", 0),
	{ 0 },
};

const struct node sysctl_rows[] = {
	DIRECTORY("fs", fs_rows),
	DIRECTORY("kernel", kernel_rows),
	DIRECTORY("net", net_sysctl_rows),
	DIRECTORY("vm", vm_rows),
	{ 0 },
};

static const struct node *find_row(const struct node *rows, const char *name, size_t len)
{
	for (; rows->name; rows++)
		if (strlen(rows->name) == len && !memcmp(rows->name, name, len))
			return rows;
	return NULL;
}

static const struct node *find_sysctl(const char *name)
{
	for (const struct node *rows = sysctl_rows;;) {
		size_t len = strcspn(name, "./");
		const struct node *node = find_row(rows, name, len);

		if (!node || S_ISDIR(node->mode) != (name[len] != '\0'))
			return NULL;
		if (!name[len])
			return node;
		rows = node->children;
		name += len + 1;
	}
}

int sysctl_set(struct container *c, const char *name, const char *value)
{
	struct view v = {
		find_sysctl(name), NULL, c, c->ns, cred_root(), c->pid_ns, user_ns_first()
	};
	char text[SYSCTL_TEXT_SIZE];
	struct writer w = writer_of(text, sizeof(text));

	if (!v.node)
		return -ENOENT;
	if (v.node->ops) {
		writer_text(&w, value);
		writer_finish(&w);
		return w.wanted < sizeof(text) ? v.node->ops->store(&v, text) : -EINVAL;
	}
	TRY(node_show(&v, &w));
	return writer_length(&w) == strlen(value) + 1 && !memcmp(text, value, strlen(value))
		       ? 0
		       : -EACCES;
}
