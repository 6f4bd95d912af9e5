/* The Sentry's children, the stubs: signals, memory, CPU time, reaping and their held calls. */
#pragma once

#include <linux/seccomp.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "lib/base.h"

/* Sent to a stub's thread to bring it out of guest code. */
#define SIGNAL_INTERRUPT SIGUSR1

/* SIGKILL or SIGSTOP; on the trap platform also SIGCONT. */
void host_kill(pid_t pid, int signal);

void host_interrupt(pid_t pid, pid_t tid);
bool host_is_thread_of(pid_t pid, pid_t tid);

/* Whether this is a process whose parent we are, and that has not been reaped. */
bool host_is_child(pid_t pid);

/* Whether SIGSTOP has stopped every thread of this child. */
bool host_has_stopped(pid_t pid);

/* A descriptor that is readable after a child has died. Before the filter is installed. */
MUST_USE int host_child_signals(void);

/* From that descriptor or another of its kind. False if there is none. */
bool host_take_signal(int fd, struct signalfd_siginfo *ret);

/* A dead child or traced thread that is not yet reaped, or 0; -EAGAIN if a stopped one is first. */
pid_t host_dead_child(void);
bool host_has_died(pid_t pid);
void host_reap(pid_t pid, struct rusage *ret);

/* Each returns how many bytes were moved before a fault. */
size_t host_memory_read(pid_t pid, void *dst, uint64_t src, size_t len);
size_t host_memory_write(pid_t pid, uint64_t dst, const void *src, size_t len);

/* The first two are sampled at the host's tick; the last is exact. */
enum host_cpu_clock {
	HOST_CPU_SAMPLED,
	HOST_CPU_SAMPLED_USER,
	HOST_CPU_EXACT
};

/* Nanoseconds, or a negative errno. */
int64_t host_cpu_time(pid_t pid, enum host_cpu_clock which);

/* Seccomp user notification. Tuning comes before the filter is installed. */
void host_notifications_tune(int listener);
MUST_USE int host_notification_receive(int listener, struct seccomp_notif *ret);
MUST_USE int host_notification_answer(int listener, struct seccomp_notif_resp *answer);
