/* Bringing a container to rest, with a few bytes of machine code as its programs. */
#include <pthread.h>
#include <unistd.h>

#include "sentry/fs/tmpfs.h"
#include "sentry/host/fd.h"
#include "sentry/host/system.h"
#include "sentry/kernel/internal.h"
#include "sentry/kernel/launch.h"
#include "sentry/mm/layout.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/events.h"
#include "sentry/sync/lock.h"
#include "sentry/sync/thread.h"
#include "sentry/vfs/context.h"
#include "sentry/vfs/fdtable.h"
#include "test/unit/harness.h"

#define CODE UINT64_C(0x400000)
#define HOUR (3600 * NS_PER_SEC)

/* 1: inc %rbx; jmp 1b */
static char spinner[] = "\x48\xff\xc3\xeb\xfb";
/* 1: mov %ebx,%eax; syscall; jmp 1b */
static char caller[] = "\x89\xd8\x0f\x05\xeb\xfa";

static int dispatches, exits;
static int64_t first_deadline;
static _Atomic bool finished;

/* Every call is a long sleep. */
static long dispatch(struct task *t, const struct sys_args *args)
{
	int64_t deadline = task_deadline(t, HOUR);

	first_deadline = first_deadline ?: deadline;
	ck_assert_int_eq(deadline, first_deadline);
	dispatches++;
	while (!sleep_interruptible(deadline))
		continue;
	return -ERESTART_RESTARTBLOCK;
}

static int load(struct task *t, void *code)
{
	const struct map_order order = { MEMORY_MAP, PROT_ALL, MAP_PRIVATE, -1, CODE, PAGE_SIZE };
	struct context *context;
	struct mm *mm;

	TRY(context_spawn(NULL, &context));
	TRY(mm_create(context_space(context), &mm));
	TRY(context_order(context, &order, 1, NULL));
	context_write(context, GPTR(CODE), code, strlen(code));
	context_regs(context)->rip = CODE;
	task_exec_commit(t, context, mm, cred_get(t->cred), "guest");
	return 0;
}

static void exited(void *code, int status)
{
	ck_assert_int_eq(status, SIGKILL);
	exits++;
}

static struct container *make_container(void)
{
	const struct container_config config = { .limits.pids = 2,
						 .dispatch = dispatch,
						 .shortcuts_denied = SHORTCUTS_ALL };
	const struct fs_request request = { "tmpfs", "", cred_root() };
	struct container *c;
	struct mount_ns *mounts;
	struct mount *root;

	ck_assert_int_eq(container_create(&config, &c), 0);
	ck_assert_int_eq(mount_create(&tmpfs_type, &request, 0, &root), 0);
	ck_assert_int_eq(mount_ns_create(root, user_ns_first(), &mounts), 0);
	ck_assert_int_eq(container_furnish(c, user_ns_first(), mounts, NULL, NULL), 0);
	return c;
}

static int launch(struct container *c, char *code, struct process **ret)
{
	struct launch_config config = { cred_root(), .load = load, exited, code };
	SCOPED(path) struct path root = mount_ns_root(c->ns->mount);
	SCOPED(fdtable) struct fdtable *files = NULL;
	SCOPED(fs_context) struct fs_context *fs = NULL;

	launch_default_rlimits(config.rlimits);
	TRY(fdtable_create(&files));
	TRY(fs_context_create(&root, &fs));
	config.files = files;
	config.fs = fs;
	TRY(launch_create(c, &config, ret));
	launch_release(*ret);
	return 0;
}

static void nap(void)
{
	sleep_uninterruptible(deadline_after(2 * NS_PER_MS));
}

/* How far the spinner has counted, which stays the same while the container rests. */
static uint64_t rest_and_count(struct container *c, struct task *counter, struct task *sleeper)
{
	int dispatched;
	uint64_t count;

	container_request_rest(c);
	ck_assert_int_eq(container_await_rest(c, FOREVER), 0);
	ck_assert(counter->resting && sleeper->resting && sleeper->call_interrupted);
	ck_assert_int_eq(sleeper->restart.deadline, first_deadline);
	count = context_regs(counter->context)->rbx;
	dispatched = dispatches;
	nap();
	ck_assert(!counter->in_guest && dispatches == dispatched);
	container_resume(c);
	while (dispatches == dispatched)
		nap();
	return count;
}

/* Its SIGCHLD would reach a parent that may have been saved already. */
static void stop_during_rest(struct container *c, struct process *p)
{
	container_request_rest(c);
	ck_assert_int_eq(container_await_rest(c, FOREVER), 0);
	process_begin_stop(p, SIGSTOP);
	for (int i = 0; i < 10; i++)
		nap();
	ck_assert(!p->stop_complete);
	container_resume(c);
	while (!p->stop_complete)
		nap();
}

static void scenario(void *unused)
{
	struct container *c = make_container();
	struct process *init, *second, *third;
	uint64_t first_count;

	ck_assert_int_eq(launch(c, spinner, &init), 0);
	ck_assert_int_eq(launch(c, caller, &second), 0);
	ck_assert_int_eq(launch(c, caller, &third), -EAGAIN);
	while (!dispatches)
		nap();
	first_count = rest_and_count(c, init->leader, second->leader);
	while (rest_and_count(c, init->leader, second->leader) == first_count)
		continue;

	stop_during_rest(c, second);

	/* Tasks at rest can still be killed, and init takes the others with it. */
	container_request_rest(c);
	ck_assert_int_eq(container_await_rest(c, FOREVER), 0);
	signal_from_outside(init, SIGKILL);
	while (exits < 2 || c->task_count)
		nap();
	ck_assert_int_eq(launch(c, caller, &third), -ESRCH);
	process_put(init);
	process_put(second);
	finished = true;
}

static void describe_call(unsigned nr, struct prefetch ret[PREFETCH_PER_CALL])
{
	ret[0] = ret[1] = (struct prefetch){ PREFETCH_NONE };
}

static int open_nothing(void *opener, pid_t pid, pid_t tid, enum stub_file which)
{
	return -ENOENT;
}

static void *event_thread(void *unused)
{
	kernel_lock();
	ck_assert_int_eq(thread_start(scenario, NULL), 0);
	events_run();
}

TEST(tasks_rest_and_carry_on_where_they_were)
{
	const struct platform_config config = { NULL, false, describe_call, open_nothing };
	pthread_t thread;

	BUG_ON(host_system_init() < 0);
	ck_assert_int_eq(host_fds_init(), 0);
	clocks_start();
	ck_assert_int_eq(events_init(), 0);
	ck_assert_int_eq(platform_start(&config), 0);
	ck_assert_int_eq(pthread_create(&thread, NULL, event_thread, NULL), 0);
	while (!finished)
		usleep(1000);
}
