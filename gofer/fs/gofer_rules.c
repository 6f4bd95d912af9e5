/* The file gofer's host surface. It moves no file data, executes nothing and has no network. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "lib/rules.h"

#define THREAD_FLAGS                                                                               \
	(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |        \
	 CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

static const struct host_rule rows[] = {
	{ SYS_recvmsg, "receive requests" },
	{ SYS_sendmsg, "send replies and descriptors" },
	{ SYS_socketpair, "make another channel", { INT_IS(0, AF_UNIX) } },
	{ SYS_setsockopt,
	  "let the Sentry give up waiting on a channel",
	  { INT_IS(1, SOL_SOCKET), INT_IS(2, SO_RCVTIMEO) } },
	{ SYS_setsockopt,
	  "have a guest's socket reset its connection as it is closed",
	  { INT_IS(1, SOL_SOCKET), INT_IS(2, SO_LINGER) } },
	{ SYS_openat, "pin one name, or reopen a file whose type was checked" },
	{ SYS_close, "release handles" },
	{ SYS_statx, "learn the type and identity of a pinned file" },
	{ SYS_fstatfs, "learn which file system a mount holds" },
	{ SYS_readlinkat, "read a link, for the Sentry to follow" },
	{ SYS_getdents64, "list a directory" },
	{ SYS_lseek, "go on with a long listing" },
	{ SYS_fsync, "make a directory's names durable" },
	{ SYS_syncfs, "make a writable export durable" },
	{ SYS_fallocate,
	  "have a pod's member pay for its files in memory",
	  { INT_IS(1, FALLOC_FL_KEEP_SIZE) } },
	{ SYS_mkdirat, "make a directory" },
	{ SYS_symlinkat, "make a link" },
	{ SYS_mknodat, "make a FIFO's name, never a device", { ARG_MASKED(2, S_IFMT, S_IFIFO) } },
	{ SYS_mknodat, "make a socket's name", { ARG_MASKED(2, S_IFMT, S_IFSOCK) } },
	{ SYS_linkat, "make a hard link" },
	{ SYS_unlinkat, "remove a name" },
	{ SYS_renameat, "rename" },
	{ SYS_renameat2, "rename without replacing, or exchange" },
	{ SYS_fchownat, "set the owner of a pinned file", { INT_IS(4, AT_EMPTY_PATH) } },
	{ SYS_chmod, "set the mode of a pinned file" },
	{ SYS_utimensat, "set the times of a pinned file", { INT_IS(3, AT_EMPTY_PATH) } },
	{ SYS_getxattr, "read an extended attribute" },
	{ SYS_listxattr, "list extended attributes" },
	{ SYS_setxattr, "set an extended attribute, or a set-id program's permissions" },
	{ SYS_removexattr, "remove an extended attribute" },
	{ SYS_fcntl, "check that a store's file is writable", { INT_IS(1, F_GETFL) } },
	{ SYS_fcntl, "check that a channel's box cannot shrink", { INT_IS(1, F_GET_SEALS) } },
	{ SYS_inotify_init1, "make a queue of the host's changes" },
	{ SYS_inotify_add_watch, "watch a pinned file" },
	{ SYS_inotify_rm_watch, "stop watching it" },
	{ SYS_fcntl, "hand a queue over", { INT_IS(1, F_DUPFD_CLOEXEC) } },
	{ SYS_fcntl, "take a share of the host's queues", { INT_IS(1, F_OFD_SETLK) } },
	{ SYS_clone, "start a channel's thread", { ARG_IS(0, THREAD_FLAGS) } },
	{ SYS_clone3, "its flags cannot be checked", .verdict = RULE_REFUSE },
	{ SYS_rseq, "the C library registers each thread, and dies if it cannot" },
	{ SYS_set_robust_list, "we have no robust mutex", .verdict = RULE_REFUSE },
	{ SYS_rt_sigprocmask, "the C library blocks signals while it starts a thread" },
	{ SYS_mmap,
	  "a thread's stack, a channel's box, and a blank over the other roles' tables",
	  { ARG_MASKED(2, PROT_EXEC, 0) } },
	{ SYS_mprotect, "a thread's stack", { ARG_MASKED(2, PROT_EXEC, 0) } },
	{ SYS_munmap, "the stack of a thread that could not start" },
	{ SYS_brk, "the C library's record of a thread" },
	{ SYS_sched_setaffinity, "run where the waiting Sentry thread ran", { INT_IS(0, 0) } },
	{ SYS_futex, "wait for the table of handles, or for a request in a box" },
	{ SYS_write, "log why we stop" },
	{ SYS_clock_gettime, "date that line and a new name, where the vDSO cannot" },
	{ SYS_restart_syscall, "carry on after the freezer" },
	{ SYS_exit_group, "end with the Sentry" },
};

const struct host_rules host_rules = { rows, ARRAY_SIZE(rows) };
