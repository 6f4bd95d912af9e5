/* The tables, and the functions in them, that one file of procfs/ has and another uses. */
#pragma once

#include "sentry/procfs/tree.h"

extern const struct node task_rows[];   /* /proc/PID */
extern const struct node sysctl_rows[]; /* /proc/sys */
extern const struct node net_rows[], net_sysctl_rows[];
extern const struct node net_device_rows[], net_class_rows[]; /* in /sys */

/* The task's under its directory, and the reader's elsewhere. */
struct network;
MUST_USE int network_in_view(const struct view *v, struct network **ret);

show_fn show_stat, show_statm, show_status, show_limits;
show_fn show_maps, show_smaps, show_smaps_rollup, show_cmdline, show_environ, show_auxv;
extern const struct node_ops maps_ops, mem_ops, pagemap_ops;

extern const struct node fd_rows[], fdinfo_rows[];
show_fn show_jump, show_mounts, show_mountinfo;
extern const struct node_ops cwd_ops, root_ops, exe_ops, mounts_ops;

show_fn show_generation;
extern const struct node_ops generation_ops;

show_fn show_id_map, show_setgroups;
extern const struct node_ops id_map_ops, setgroups_ops;

/* For `value` in the rows of those. */
enum id_kind {
	ID_USER,
	ID_GROUP
};

/* The container's processors, as "0-3" and as "f". */
show_fn show_cpu_list, show_cpu_mask;

/* The first `count` processors, less those of the first 64 that are in `excluded`. */
void write_cpu_list(struct writer *w, unsigned count, uint64_t excluded);
void write_cpu_mask(struct writer *w, unsigned count, uint64_t excluded);

/* A line of /proc/meminfo or its kin. */
void write_kib(struct writer *w, const char *label, uint64_t bytes);

static inline int64_t ticks_of(int64_t ns)
{
	return ns / NS_PER_TICK;
}
