#include "runtime/shim/reaper.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/error.h"
#include "runtime/shim/lock.h"

enum {
	SIGNALLED = 128
};

struct stray {
	pid_t pid;
	int wait_status;
};

static LIST_HEAD(, offspring) living;
static void (*report_exits)(void);

static struct {
	size_t expected;
	struct arena arena;
	LIST_OF(struct stray) list;
} strays;

static void record_exit(struct offspring *child, int wait_status)
{
	LIST_REMOVE(child, link);
	child->exited = true;
	child->status = (uint32_t)(WIFSIGNALED(wait_status) ? SIGNALLED + WTERMSIG(wait_status)
							    : WEXITSTATUS(wait_status));
	child->exited_at = timestamp_now();
}

static void assign_exit(pid_t pid, int wait_status)
{
	struct offspring *child;

	LIST_FOREACH(child, &living, link) {
		if (child->pid == pid) {
			record_exit(child, wait_status);
			return;
		}
	}
	if (strays.expected)
		ARENA_APPEND(&strays.arena, strays.list, (struct stray){ pid, wait_status });
}

static void *reap(void *unused)
{
	sigset_t wanted;

	sigemptyset(&wanted);
	sigaddset(&wanted, SIGCHLD);
	for (;;) {
		int wait_status;

		sigwaitinfo(&wanted, NULL);
		shim_lock();
		for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG | __WALL)) > 0;)
			assign_exit(pid, wait_status);
		report_exits();
		shim_notify();
		shim_unlock();
	}
	return NULL;
}

/* What is meant for containerd's whole service must not end the containers, so these stay unread.
 */
int reaper_start(void (*after_exits)(void))
{
	static const int numbers[] = { SIGCHLD, SIGPIPE, SIGTERM, SIGINT, SIGHUP };
	sigset_t blocked;

	sigemptyset(&blocked);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		sigaddset(&blocked, numbers[i]);
	(void)signal(SIGCHLD, SIG_DFL);
	TRY_LIBC(sigprocmask(SIG_BLOCK, &blocked, NULL), "block signals");
	TRY_LIBC(prctl(PR_SET_CHILD_SUBREAPER, 1), "become a subreaper");
	report_exits = after_exits;
	return thread_start(reap, NULL);
}

/* They go by way of higher numbers, so that none is overwritten before its turn. */
static int plan_descriptors(posix_spawn_file_actions_t *actions, const struct program *program)
{
	int count = (int)program->fd_count, spare = count, problem = 0;

	for (int i = 0; i < count; i++)
		spare = MAX(spare, program->fds[i] + 1);
	for (int i = 0; i < count && !problem; i++)
		problem = program->fds[i] < 0
				  ? posix_spawn_file_actions_addopen(actions, spare + i,
								     "/dev/null", O_RDWR, 0)
				  : posix_spawn_file_actions_adddup2(actions, program->fds[i],
								     spare + i);
	for (int i = 0; i < count && !problem; i++)
		problem = posix_spawn_file_actions_adddup2(actions, spare + i, i);
	return problem ?: posix_spawn_file_actions_addclosefrom_np(actions, count);
}

static int spawn(const struct program *program, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;

	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&actions);
	int problem = plan_descriptors(&actions, program)
			      ?: posix_spawn_file_actions_addchdir_np(&actions, program->cwd ?: ".")
			      ?: posix_spawnp(pid, program->argv[0], &actions, &attributes,
					      (char *const *)program->argv,
					      (char *const *)program->env ?: environ);

	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return -problem;
}

static void watch(struct offspring *child, pid_t pid)
{
	*child = (struct offspring){ .pid = pid };
	LIST_INSERT_HEAD(&living, child, link);
}

int offspring_spawn(struct offspring *child, const struct program *program)
{
	pid_t pid = 0;

	TRY_AS(spawn(program, &pid), "run %s", program->argv[0]);
	watch(child, pid);
	return 0;
}

void offspring_signal(const struct offspring *child, int number)
{
	if (child->pid && !child->exited)
		kill(child->pid, number);
}

void offspring_forget(struct offspring *child)
{
	if (child->pid && !child->exited)
		LIST_REMOVE(child, link);
	*child = (struct offspring){ 0 };
}

struct expectation expectation_begin(void)
{
	strays.expected++;
	return (struct expectation){ strays.list.count };
}

void expectation_drop(struct expectation *expectation)
{
	if (--strays.expected)
		return;
	arena_drop(&strays.arena);
	strays = (__typeof__(strays)){ 0 };
}

void offspring_adopt(struct offspring *child, pid_t pid, const struct expectation *expectation)
{
	watch(child, pid);
	for (size_t i = expectation->since; i < strays.list.count && !child->exited; i++) {
		if (strays.list.at[i].pid == pid)
			record_exit(child, strays.list.at[i].wait_status);
	}
}
