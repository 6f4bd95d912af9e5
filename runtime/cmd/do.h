/* The parts of `do`: these describe a sandbox, give it limits and run it. */
#pragma once

#include "runtime/cmd/cli.h"
#include "runtime/container/report.h"
#include "runtime/container/sandbox.h"
#include "runtime/container/shown.h"
#include "runtime/snapshot/snapshot.h"

enum {
	EXIT_OUR_FAILURE = 125
};

/* As they were typed; NULL if they were not. */
struct do_limits {
	const char *memory, *cpus, *pids;
};

/* The flags that say what a sandbox is, and not how it is run. */
extern struct do_flags {
	struct shown_paths shown;
	string_list env, allowed, secrets;
	const char *from, *rootfs, *cwd, *user, *disk, *policy, *audit_file;
	struct do_limits limits;
	string_list allowed_paths[ACCESS_KINDS];
} do_flags;

/* Those up to --policy can go with a bundle too. */
// clang-format off
#define DO_SANDBOX_FLAGS \
	{ "from", 0, FLAG_TEXT, &do_flags.from, "DIR", "start from this snapshot" }, \
	{ "disk", 0, FLAG_TEXT, &do_flags.disk, "SIZE", "limit what its private layers hold (2g)" }, \
	{ "policy", 0, FLAG_TEXT, &do_flags.policy, "FILE", "hold it to this policy" }, \
	{ "ro", 0, FLAG_LIST, &do_flags.shown.read_only, "PATH[:AT]", "show a host path, read-only" }, \
	{ "rw", 0, FLAG_LIST, &do_flags.shown.writable, "PATH[:AT]", \
	  "show a host path, and let the guest change it" }, \
	{ "cow", 0, FLAG_LIST, &do_flags.shown.copied, "PATH[:AT]", \
	  "show a host path, and keep the guest's changes apart" }, \
	{ "rootfs", 0, FLAG_TEXT, &do_flags.rootfs, "DIR", \
	  "use this root instead of the host's system folders" }, \
	{ "env", 0, FLAG_LIST, &do_flags.env, "NAME[=VALUE]", "set a variable, or pass the host's on" }, \
	{ "cwd", 0, FLAG_TEXT, &do_flags.cwd, "DIR", "the working directory" }, \
	{ "user", 0, FLAG_TEXT, &do_flags.user, "UID[:GID]", "run as this user of the guest's, not root" }, \
	{ "allow", 0, FLAG_LIST, &do_flags.allowed, "HOST[:PORT]", \
	  "let it reach a name, *.domain, address or range" }, \
	{ "secret", 0, FLAG_LIST, &do_flags.secrets, "NAME@HOST", \
	  "let it use the host's variable NAME at HOST, and never see it" }, \
	{ "memory", 0, FLAG_TEXT, &do_flags.limits.memory, "SIZE", "limit its memory, as in 256m" }, \
	{ "cpus", 0, FLAG_TEXT, &do_flags.limits.cpus, "N", \
	  "limit it to the time of N processors, as in 0.5" }, \
	{ "pids", 0, FLAG_TEXT, &do_flags.limits.pids, "N", "limit its processes and threads" }, \
	{ "allow-read", 0, FLAG_LIST, &do_flags.allowed_paths[ACCESS_READ], "PATH", \
	  "add a guest's path to the policy's files.read" }, \
	{ "allow-write", 0, FLAG_LIST, &do_flags.allowed_paths[ACCESS_WRITE], "PATH", \
	  "add one to its files.write" }, \
	{ "allow-exec", 0, FLAG_LIST, &do_flags.allowed_paths[ACCESS_EXEC], "PATH", \
	  "add one to its files.exec" }, \
	{ "audit", 0, FLAG_TEXT, &do_flags.audit_file, "FILE", "append what it does to this log" }
// clang-format on

struct do_life {
	const char *name, *ttl, *timeout;
	struct report *report;
	bool detach;
};

/* The arguments are the command. The caller drops `snapshot`, after the sandbox is made. */
MUST_USE int do_describe(const struct invocation *call, struct snapshot *snapshot,
			 struct sandbox_request *ret);

/* Opens the snapshot for the request, and gives its process the settings of the saved one. */
MUST_USE int do_from(struct arena *a, const char *path, struct snapshot *snapshot,
		     struct sandbox_request *request);

MUST_USE int do_limit(const struct do_limits *limits, struct sandbox_request *request);

/* If a failure to make the sandbox is due to its cgroup, names the flags in the message. */
int do_blame_limits(const struct do_limits *limits, int error);

/*
 * Returns the command's status, or 0 for a sandbox that goes on detached. After a failure nothing
 * is left of the sandbox but its `blame`.
 */
MUST_USE int do_run(struct sandbox *s, const struct do_life *life, struct sandbox_request *request);

/* A sandbox that has no recorder has at most one: the last try to reach the network. Or NULL. */
const struct audit_tally *do_denials(const struct sandbox *s);

/* `tally` may be NULL. `fixed` is the file of a policy that no flag adds to, or NULL. */
void do_hint_denials(struct arena *a, const struct audit_tally *tally, const char *fixed);

extern const struct command attach_command, wait_command;
