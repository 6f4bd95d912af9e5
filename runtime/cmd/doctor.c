/* Each check tries the thing itself: a setting does not show what a filter or a policy forbids. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "lib/fd.h"
#include "runtime/cmd/setup.h"
#include "runtime/files.h"

#define OLDEST_KERNEL "5.10"
#define DELEGATION                                                                                 \
	"Root needs a writable /sys/fs/cgroup. Others need cgroups v2 and a login through "        \
	"systemd "                                                                                 \
	"(dbus-user-session), with Delegate=cpu memory pids in user@.service."

enum {
	NOBODY = 65534
};

struct check {
	const char *subject, *remedy;
	int (*probe)(struct arena *a, const char *words);
	const char *words;
	bool vital;
};

static int probe_kernel(struct arena *a, const char *oldest)
{
	struct utsname names;

	TRY_LIBC(uname(&names), "uname");
	if (strverscmp(names.release, oldest) < 0)
		return error_set(-ENOSYS, "this is Linux %s", names.release);
	return 0;
}

/* What a child says before it fails becomes the error. */
static int in_child(struct arena *a, int (*job)(struct arena *a, const char *words),
		    const char *words)
{
	SCOPED(fd) int output = TRY_AS(memory_file("", 0), "make a file in memory");
	pid_t pid = TRY_LIBC(fork(), "fork");
	int status;
	char *said;

	if (!pid) {
		dup2(output, STDERR_FILENO);
		_exit(job(a, words) < 0 && dprintf(output, "%s", error_message()));
	}
	TRY_LIBC(waitpid(pid, &status, 0), "wait");
	lseek(output, 0, SEEK_SET);
	TRY_AS(arena_read(a, output, MIB(1), &said), "read a probe's output");
	if (status && !*said)
		return error_set(-EIO, "it ended with the wait status %#x", status);
	return status ? error_set(-EIO, "%s", strsep(&said, "\n")) : 0;
}

static int execute_self(struct arena *a, const char *words)
{
	string_list argv = arena_split(a, arena_printf(a, "redoubt %s -- true", words), ' ');

	TRY_LIBC(dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO), "open /dev/null");
	return TRY_LIBC(execv("/proc/self/exe", (char *const *)argv.at), "run this program");
}

static int probe_sandbox(struct arena *a, const char *words)
{
	return in_child(a, execute_self, words);
}

static int mount_as_user(struct arena *a, const char *words)
{
	if (geteuid() == 0)
		TRY_LIBC(setresuid(NOBODY, NOBODY, NOBODY), "become an ordinary user");
	TRY_LIBC(unshare(CLONE_NEWUSER | CLONE_NEWNS), "make a user namespace");
	return TRY_LIBC(mount("tmpfs", "/", "tmpfs", 0, NULL), "mount in a user namespace");
}

static int probe_user_namespace(struct arena *a, const char *words)
{
	return in_child(a, mount_as_user, words);
}

static const struct check checks[] = {
	{ "Linux " OLDEST_KERNEL " or later", "Boot a newer kernel.", probe_kernel, OLDEST_KERNEL,
	  true },
	{ "a sandbox starts",
	  "Run as root or allow user namespaces. Inside a container, allow it new namespaces and "
	  "mounts.",
	  probe_sandbox, "do", true },
	{ "the fast platform, trap",
	  "It needs CONFIG_SECCOMP_FILTER, and no seccomp listener around this process. Sandboxes "
	  "fall back to ptrace.",
	  probe_sandbox, "--platform trap do" },
	{ "the fallback platform, ptrace", "Set the sysctl kernel.yama.ptrace_scope to 1 or 0.",
	  probe_sandbox, "--platform ptrace do" },
	{ "use without root",
	  "Set the sysctls user.max_user_namespaces above 0, kernel.unprivileged_userns_clone to 1 "
	  "and kernel.apparmor_restrict_unprivileged_userns to 0, where they exist.",
	  probe_user_namespace },
	{ "memory limits", DELEGATION " The kernel may need cgroup_enable=memory.", probe_sandbox,
	  "do --memory 256m" },
	{ "CPU limits", DELEGATION, probe_sandbox, "do --cpus 1" },
};

static int run(const struct invocation *call)
{
	bool usable = true;

	for (const struct check *check = checks; check < checks + ARRAY_SIZE(checks); check++) {
		bool present = check->probe(call->arena, check->words) == 0;

		printf("%-9s%s\n", present ? "ok" : "MISSING", check->subject);
		if (!present)
			printf("         %s\n         %s\n", error_message(), check->remedy);
		(void)fflush(stdout);
		usable = usable && (present || !check->vital);
	}
	return usable ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command doctor_command = {
	"doctor",           "",         "find what this host lacks, and say how to get it",
	.standalone = true, .run = run,
};
