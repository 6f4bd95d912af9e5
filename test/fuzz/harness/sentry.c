#include "test/fuzz/harness/sentry.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "gofer/fs/gofer.h"
#include "lib/fd.h"
#include "lib/jail.h"
#include "lib/log.h"
#include "runtime/policy/plan.h"
#include "sentry/boot/rootfs.h"
#include "sentry/fs/store.h"
#include "sentry/host/fd.h"
#include "sentry/host/process.h"
#include "sentry/host/system.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/events.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"
#include "sentry/sync/thread.h"
#include "syscalls/dispatch.h"

enum {
	MOUNTS_MAX = 16,
	STREAMS = 3,
};

static struct plan plan;
static struct gofer *gofer;

static struct job {
	void (*play)(struct member *m, struct reader input);
	struct reader input;
	sem_t done;
} job;

static void make_plan(const char *text, bool layered)
{
	static const struct runtime_options options;
	struct sandbox_request request = { &options, .id = "fuzz", .bundle = "/tmp",
					   .layered = layered, .disk = MIB(8) };

	CHECK(json_decode(&lasting, text, strlen(text), oci_config_fields, &request.config) == 0);
	CHECK(plan_sandbox(&lasting, &request, &plan) == 0);
	plan.boot.settings.limits = (struct control_limits){ .pids = 64, .memory = MIB(256) };
}

static NORETURN void become_gofer(int socket)
{
	struct gofer_export exports[MOUNTS_MAX];
	int stores[MOUNTS_MAX];

	for (size_t i = 0; i < MOUNTS_MAX; i++) {
		exports[i] = (struct gofer_export){ open(GUEST_ROOT, O_PATH), .read_only = true };
		stores[i] = open("/tmp", O_PATH);
	}
	for (size_t i = 0; i < plan.boot.mounts.count; i++) {
		const struct control_mount *mount = &plan.boot.mounts.at[i];

		if (plan.host_mounts.at[i].source)
			exports[mount->backing.export].fd =
				open(plan.host_mounts.at[i].source, O_PATH);
	}
	/* The gofer closes all but its log, and a sanitizer's report must be seen. */
	log_configure((struct log_config){ STDERR_FILENO });
	IGNORE(gofer_serve(&(struct gofer_config){ socket, gofer_open_own_fds(), exports,
						   plan.export_count, stores, plan.store_count,
						   .ledger = -1 }));
	_exit(1);
}

/*
 * After a failed birth the Sentry kills each of its children that is no stub. A real gofer is not
 * its child; this one has no exit signal, and so is not found.
 */
static int start_gofer(void)
{
	int ends[2];

	CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0);
	pid_t pid = (pid_t)syscall(SYS_clone, 0, NULL, NULL, NULL, 0);

	if (pid == 0)
		become_gofer(ends[1]);
	CHECK(pid > 0 && !host_is_child(pid));
	close(ends[1]);
	CHECK(gofer_send_proc(ends[0], -1) == 0);
	return ends[0];
}

static int open_stub_file(void *opener, pid_t pid, pid_t tid, enum stub_file which)
{
	static const char *const names[] = {
		[STUB_FILE_MEM] = "mem",         [STUB_FILE_STATM] = "statm",
		[STUB_FILE_PAGEMAP] = "pagemap", [STUB_FILE_SCHEDSTAT] = "schedstat",
		[STUB_FILE_STAT] = "stat",       [STUB_FILE_SMAPS] = "smaps",
		[STUB_FILE_MAPS] = "maps",
	};
	char path[64];

	(void)snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", pid, tid ?: pid, names[which]);
	int fd = (int)TRY(errno_result(open(path, which == STUB_FILE_MEM ? O_RDWR : O_RDONLY)));

	return host_adopt(fd);
}

/* libFuzzer's alarm is for its own thread, and a new thread has the mask of its maker. */
static void hold_alarm(int how)
{
	sigset_t alarm;

	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	pthread_sigmask(how, &alarm, NULL);
}

static void *run_events(void *unused)
{
	kernel_lock();
	events_run();
}

void sentry_start(const char *config, bool layered)
{
	if (platform_reserve_layout() < 0)
		start_again();
	mkdir(GUEST_ROOT, 0755);
	make_plan(config, layered);
	int socket = start_gofer();

	CHECK(jail_keep_capabilities(0) == 0);
	hold_alarm(SIG_BLOCK);
	BUG_ON(host_system_init() < 0);
	CHECK(host_fds_init() == 0 && host_adopt(socket) >= 0);
	clocks_start();
	CHECK(events_init() == 0 && gofer_connect(socket, &gofer) == 0);
	CHECK(platform_start(&(struct platform_config){ .describe_call = syscall_describe,
							.open_stub_file = open_stub_file }) == 0);
	platform_set_cpu_quota(1, 1); /* so that nothing spins */
	store_set_default(gofer);
	rootfs_register_types();
	CHECK(sem_init(&job.done, 0, 0) == 0);
	CHECK(pthread_create(&(pthread_t){ 0 }, NULL, run_events, NULL) == 0);
	hold_alarm(SIG_UNBLOCK);
}

static void play_in_container(void *unused)
{
	struct member m;

	member_init(&m, gofer_get(gofer));
	CHECK(member_build(&m, &plan.boot) == 0);
	job.play(&m, job.input);
	member_end(&m);
	heap_charge_to(NULL);
	member_drop(&m);
	sem_post(&job.done);
}

void sentry_play(void (*play)(struct member *m, struct reader input), struct reader input)
{
	job.play = play;
	job.input = input;
	hold_alarm(SIG_BLOCK);
	kernel_lock();
	CHECK(thread_start(play_in_container, NULL) == 0);
	kernel_unlock();
	hold_alarm(SIG_UNBLOCK);
	CHECK(TEMP_FAILURE_RETRY(sem_wait(&job.done)) == 0);
}

static void ignore_exit(void *argument, int status)
{
}

int sentry_launch(struct member *m, int socket, struct process **ret)
{
	SCOPED(request) struct request *request = NEW(struct request);
	struct restore_request restore = { m, &plan.boot, socket };
	struct tty *console = NULL;

	CHECK(request);
	request->fds[request->fd_count++] = -1;
	while (request->fd_count <= STREAMS) {
		int fd = open("/dev/null", O_RDWR);

		CHECK(fd >= 0 && host_adopt(fd) >= 0);
		request->fds[request->fd_count++] = fd;
	}
	return program_launch(&(struct program){ m->container, m->profile, &plan.boot.process,
						 request, ignore_exit, .console = &console,
						 socket < 0 ? NULL : &restore },
			      ret);
}
