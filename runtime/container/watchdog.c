#include "runtime/container/watchdog.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "gofer/audit/client.h"
#include "lib/amount.h"
#include "lib/fd.h"
#include "lib/log.h"
#include "runtime/container/channel.h"
#include "runtime/container/confine.h"
#include "runtime/files.h"

enum {
	MS_PER_SECOND = 1000,
	NS_PER_MS = 1000000,
	/* How long the Sentry has to comply. Killing it costs more when others share the sandbox.
	 */
	GRACE_FOR_SANDBOX_MS = 500,
	GRACE_FOR_COMMAND_MS = 5000,
};

struct watch {
	const struct watchdog_request *request;
	int tether, timer, freezer, events, twin;
	_Atomic bool *fired;
};

extern const struct sock_fprog watchdog_filter;

uint64_t time_limit_min(uint64_t a, uint64_t b)
{
	return a && b ? MIN(a, b) : a | b;
}

int time_limit_of(const char *flag, const char *text, uint64_t policy_ms, uint64_t *ret)
{
	uint64_t ms = 0;

	if (text)
		TRY_IN(flag_duration(text, &ms), "%s", flag);
	if (policy_ms && ms > policy_ms)
		log_warning("%s %s is longer than the policy allows, so its limit holds", flag,
			    text);
	*ret = time_limit_min(ms, policy_ms);
	return 0;
}

int deadline_set(int timer, uint64_t ms)
{
	struct itimerspec when = { .it_value = { (time_t)(ms / MS_PER_SECOND),
						 (long)(ms % MS_PER_SECOND) * NS_PER_MS } };

	return TRY_LIBC(timerfd_settime(timer, 0, &when, NULL), "set the time limit");
}

int deadline_open(uint64_t ms)
{
	SCOPED(fd)
	int timer = TRY_LIBC(timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC), "make a timer");

	TRY(deadline_set(timer, ms));
	return fd_move(&timer);
}

static int open_in_cgroup(struct arena *a, const string_list *cgroups, const char *name, int mode)
{
	FOR_EACH(dir, *cgroups) {
		int fd = open(arena_printf(a, "%s/%s", *dir, name), mode | O_CLOEXEC);

		if (fd >= 0)
			return fd;
	}
	return -1;
}

int freezer_open(struct arena *a, const string_list *cgroups)
{
	return open_in_cgroup(a, cgroups, "freezer.state", O_RDWR);
}

void sentry_kill(const struct child *sentry, int freezer)
{
	child_signal(sentry, SIGKILL);
	IGNORE(write_all(freezer, "THAWED", strlen("THAWED")));
}

static bool file_says(int fd, const char *words)
{
	char text[64] = "";

	return pread(fd, text, sizeof(text) - 1, 0) > 0 && strstr(text, words);
}

static bool is_paused(const struct watch *w)
{
	return file_says(w->freezer, "FROZEN") || file_says(w->events, "frozen 1");
}

/* The Sentry's word that the process has gone is not taken for the sandbox as a whole. */
static bool ends_before(const struct watch *w, bool alarms, int milliseconds)
{
	struct pollfd sources[] = { { w->request->sentry->pidfd, POLLIN },
				    { w->request->whole ? -1 : w->tether, POLLIN },
				    { alarms ? w->timer : -1, POLLIN },
				    { alarms ? w->twin : -1, POLLIN } };

	IGNORE(TEMP_FAILURE_RETRY(poll(sources, ARRAY_SIZE(sources), milliseconds)));
	return sources[0].revents || sources[1].revents;
}

/* Nothing runs in a paused sandbox, so a command's end can wait until that is resumed. */
static bool sentry_complies(const struct watch *w)
{
	if (w->request->whole)
		return ends_before(w, false, GRACE_FOR_SANDBOX_MS);
	for (;;) {
		bool was_paused = is_paused(w);

		if (ends_before(w, false, GRACE_FOR_COMMAND_MS))
			return true;
		if (!was_paused && !is_paused(w))
			return false;
	}
}

static bool is_ready_within(int fd, int milliseconds)
{
	return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ fd, POLLIN }, 1, milliseconds)) > 0;
}

static void keep_watch(const struct watch *w)
{
	const struct watchdog_request *r = w->request;

	if (ends_before(w, true, -1))
		return;
	if (is_ready_within(w->timer, 0)) {
		*w->fired = true;
		audit_note(r->audit, &(struct audit_event){ AUDIT_TIMEOUT, .detail = r->what });
	}
	shutdown(w->tether, SHUT_WR);
	if (!sentry_complies(w))
		sentry_kill(r->sentry, w->freezer);
}

/*
 * Only the first keeps the timer. The second is in a process group that the death of the first
 * orphans, whereupon Linux continues it if it was stopped.
 */
static int fork_twin(struct watch *w)
{
	struct child second;

	w->twin = TRY_LIBC(pidfd_open(getpid(), 0), "open a process");
	(void)signal(SIGCHLD, SIG_IGN);
	if (TRY(child_fork(0, NULL, &second))) {
		w->twin = second.pidfd;
		return 0;
	}
	w->timer = -1;
	return TRY_LIBC(setpgid(0, 0), "setpgid");
}

static int settle(struct watch *w)
{
	TRY(fork_twin(w));
	const int kept[] = { w->tether,
			     w->timer,
			     w->freezer,
			     w->events,
			     w->twin,
			     w->request->audit,
			     w->request->sentry->pidfd };

	return confine(kept, ARRAY_SIZE(kept), &watchdog_filter);
}

static NORETURN void become_watchdog(struct arena *a, struct watch *w)
{
	const struct watchdog_request *r = w->request;
	sigset_t all;

	prctl(PR_SET_NAME, "redoubt-timer");
	setsid();
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	w->freezer = freezer_open(a, r->cgroups);
	w->events = open_in_cgroup(a, r->cgroups, "cgroup.events", O_RDONLY);
	if (settle(w) < 0) {
		log_error("the time limit cannot be kept: %s", error_message());
		_exit(EXIT_FAILURE);
	}
	keep_watch(w);
	/* Whoever waits for the first then finds both gone. */
	if (w->timer >= 0)
		is_ready_within(w->twin, -1);
	_exit(EXIT_SUCCESS);
}

static int send_tether(const struct watchdog_request *request, int tether)
{
	struct control_message message = control_message_of(CONTROL_TETHER, request->measured);

	TRY_AS(channel_send_rights(request->control, &message, control_message_size(&message),
				   &tether, tether >= 0),
	       "set the time limit");
	return pausable_await(&request->pausable, request->control, NULL);
}

int watchdog_start(struct arena *a, const struct watchdog_request *request, struct watchdog *ret)
{
	int pair[2];

	if (!request->ms)
		return request->measured ? send_tether(request, -1) : 0;
	TRY(channel_pair(pair));
	SCOPED(fd) int ours = pair[0];
	SCOPED(fd) int theirs = pair[1];
	SCOPED(fd) int timer = TRY(deadline_open(request->ms));
	void *fired = mmap(NULL, sizeof(*ret->fired), PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (fired == MAP_FAILED)
		return error_system(-errno, "set the time limit");
	ret->fired = fired;
	/* A new sandbox is not killed for answering slowly. An older one may have hung. */
	TRY(request->whole ? send_tether(request, theirs) : 0);
	if (!TRY(child_fork(0, NULL, &ret->process)))
		become_watchdog(a, &(struct watch){ request, ours, timer, .fired = fired });
	return request->whole ? 0 : send_tether(request, theirs);
}

bool watchdog_fired(const struct watchdog *w, int status)
{
	return w->fired && *w->fired && (status < 0 || status == control_exit_status(SIGKILL));
}
