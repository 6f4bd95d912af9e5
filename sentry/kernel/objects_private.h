/* What the files that save and load the kernel's objects share with each other. */
#pragma once

#include "sentry/kernel/internal.h"
#include "sentry/kernel/objects.h"
#include "sentry/kernel/snapshot.h"

#define ADDRESS_FIELD(type, member) FIELD(type, member.addr)
#define TIME_FIELD(type, member) FIELD_IN(type, member, 0, FOREVER / 4)
#define SIGNAL_FIELD(type, member) FIELD_IN(type, member, 0, SIGNAL_MAX)

extern const struct object_type container_object, seccomp_object, ptrace_object;
extern const struct object_type sighand_object;

static inline const struct restore_terms *loader_terms(const struct loader *l)
{
	return loader_note(l, &container_object);
}

/* What a loaded task has until its thread has given it a context. */
struct dormant {
	struct mm *mm;           /* a reference; NULL for a zombie */
	struct context *context; /* made for it by another task's thread */
	struct regs regs;
	uint8_t fpu[FPU_STATE_MAX];
	int64_t nap_deadline;
	bool ended;
	struct revival *revival;
};

/* state_objects.c: values that are parts of records. */
void save_regs(struct saver *s, const struct regs *regs);
void load_regs(struct loader *l, struct regs *regs);
void save_fpu(struct saver *s, const uint8_t bytes[FPU_STATE_MAX]);
void load_fpu(struct loader *l, uint8_t bytes[FPU_STATE_MAX]);
void save_usage(struct saver *s, const struct usage *usage);
void load_usage(struct loader *l, struct usage *usage);
void save_siginfo(struct saver *s, const struct abi_siginfo *info);
void load_siginfo(struct loader *l, struct abi_siginfo *info);
void save_sigqueue(struct saver *s, const struct sigqueue *q); /* but for the timers' entries */
MUST_USE int load_sigqueue(struct loader *l, struct sigqueue *q, const struct task *receiver);

/* process_object.c: the process, in the record of its leader. */
void save_process_head(struct saver *s, const struct process *p);
void save_process_body(struct saver *s, struct process *p);
MUST_USE int load_process_head(struct loader *l, struct task *leader);
MUST_USE int load_process_body(struct loader *l, struct process *p);

/* pid_objects.c. A loaded pid takes its numbers when it first names something. */
MUST_USE int load_claim_pid(struct loader *l, struct pid *pid);
MUST_USE int load_enter_group(struct loader *l, struct process *p, struct pid *pid,
			      struct session *session);

/* timers_object.c */
void save_timers(struct saver *s, const struct process *p);
MUST_USE int load_timers(struct loader *l, struct process *p);

/* seccomp.c: the part of a chain that the guest made. Loading gives a borrowed chain, or NULL. */
void save_filters(struct saver *s, const struct seccomp *chain);
struct seccomp *load_filters(struct loader *l);

/* revive.c. Gives each loaded task a thread and a context; after a failure none has either. */
MUST_USE int tasks_revive(struct container *c);
