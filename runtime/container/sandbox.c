#include "runtime/container/sandbox.h"

#include <signal.h>
#include <sys/wait.h>
#include <time.h>

#include "gofer/broker/config.h"
#include "lib/fd.h"
#include "lib/log.h"
#include "runtime/cgroup/leftover.h"
#include "runtime/container/attend.h"
#include "runtime/container/frozen.h"
#include "runtime/container/hooks.h"
#include "runtime/container/janitor.h"
#include "runtime/container/network.h"
#include "runtime/container/pod.h"
#include "runtime/container/poststop.h"
#include "runtime/container/recipe.h"
#include "runtime/container/secrets.h"
#include "runtime/container/showcase.h"
#include "runtime/container/spawn.h"
#include "runtime/files.h"
#include "runtime/policy/plan.h"

enum {
	EXIT_TIMEOUT_MS = 30000,
	LAST_WORDS_MS = 1000,
};

const char *sandbox_timestamp(struct arena *a, struct timespec when)
{
	char date[sizeof("2000-01-01T00:00:00")];
	struct tm fields;

	(void)strftime(date, sizeof(date), "%Y-%m-%dT%H:%M:%S", gmtime_r(&when.tv_sec, &fields));
	return arena_printf(a, "%s.%09ldZ", date, when.tv_nsec);
}

static int make_cgroup(struct sandbox *s, const struct sandbox_request *request, struct cgroup *cg)
{
	const struct oci_linux *platform = &request->config.platform;
	/* The path that `do` or a copy has is a name that no other sandbox has, not a place. */
	const char *name = request->throwaway || request->kept ? platform->cgroups_path : NULL;
	SCOPED(fd) int journal = s->dir.path ? TRY(record_open_journal(&s->dir)) : -1;
	struct cgroup_request wanted = {
		platform->cgroups_path,     name ?: request->id,  request->options->systemd_cgroup,
		request->options->rootless, &platform->resources, MAX(journal, 0)
	};
	int result = cgroup_create(s->arena, &wanted, cg);

	s->record.cgroups_made = cg->made;
	s->record.scope = cg->scope;
	for (size_t i = 0; i < CGROUP_HIERARCHIES; i++) {
		if (cg->dirs[i])
			ARENA_APPEND(s->arena, s->record.cgroups, cg->dirs[i]);
	}
	return result;
}

static int save_record(struct sandbox *s, const struct sandbox_request *request, const char *rootfs)
{
	struct oci_record *record = &s->record;
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	record->version = OCI_RECORD_VERSION;
	record->id = request->id;
	record->bundle = request->bundle;
	record->rootfs = rootfs;
	record->created = sandbox_timestamp(s->arena, now);
	record->annotations = request->config.annotations;
	record->process = request->config.process;
	record->policies = request->policies;
	record->pod.id = request->pod.id;
	record->resources = request->config.platform.resources;
	record->resources.devices.count = 0;
	TRY(child_identify(s->arena, s->sentry.pid, &record->sentry));
	TRY(child_identify(s->arena, s->gofer.pid, &record->gofer));
	if (s->broker.pid)
		TRY(child_identify(s->arena, s->broker.pid, &record->broker));
	if (s->recorder.pid)
		TRY(child_identify(s->arena, s->recorder.pid, &record->recorder));
	record->audit_paths = s->auditing.paths;
	TRY(record_save(s->arena, &s->dir, record));
	s->recorded = true;
	return 0;
}

static int spawn_all(struct sandbox *s, struct spawn *spawn)
{
	enum control_network network = spawn->plan->boot.settings.network;

	TRY(channel_pair(spawn->link));
	SCOPED(fd) int gofer_end = spawn->link[0];
	SCOPED(fd) int sentry_end = spawn->link[1];

	spawn->network[0] = spawn->network[1] = -1;
	TRY(network == CONTROL_NETWORK_NONE ? 0 : channel_pair(spawn->network));
	SCOPED(fd) int broker_end = spawn->network[0];
	SCOPED(fd) int network_end = spawn->network[1];

	TRY(network_send_published(spawn->request, broker_end));
	s->gofer_socket = TRY(spawn_gofer(spawn, &s->gofer));
	s->control = TRY(spawn->request->pod.sandbox ? pod_join(spawn, &s->sentry)
						     : spawn_sentry(spawn, &s->sentry));
	spawn->sentry = &s->sentry;
	spawn->host_network = spawn->request->policies.count && network_is_hosts(spawn->request);
	if (network != CONTROL_NETWORK_NONE && network != CONTROL_NETWORK_PUBLISHED)
		s->broker_socket = TRY(spawn_broker(spawn, &s->broker));
	return 0;
}

static int run_create_hooks(struct sandbox *s, const struct oci_hooks *hooks)
{
	struct hook_run run = { oci_state_of(&s->record, OCI_CREATING) };

	TRY(channel_await(s->gofer_socket, NULL));
	/* The hooks must find the Sentry in its namespaces. */
	TRY(s->record.pod.sentry.pid ? 0 : channel_await(s->control, NULL));
	TRY(s->broker.pid ? channel_await(s->broker_socket, NULL) : 0);
	TRY(hooks_run(s->arena, &hooks->prestart, "prestart", &run));
	TRY(hooks_run(s->arena, &hooks->create_runtime, "createRuntime", &run));
	run.sentry = &s->sentry;
	run.gofer = &s->gofer;
	TRY(hooks_run(s->arena, &hooks->create_container, "createContainer", &run));
	TRY(s->broker.pid ? channel_request(s->broker_socket, CONTROL_START, 0) : 0);
	return channel_request(s->gofer_socket, CONTROL_START, 0);
}

/* Explains why the Sentry has stopped talking. Returns its status as wait(2) gives it, or -1. */
static int note_sentry_death(struct sandbox *s)
{
	int status = child_exits_within(&s->sentry, LAST_WORDS_MS) ? child_release(&s->sentry) : -1;

	if (status > 0 && WIFSIGNALED(status))
		error_set(-EPIPE, "the sandbox's kernel was killed by SIG%s",
			  sigabbrev_np(WTERMSIG(status)) ?: "RT");
	else
		error_set(-EPIPE, "the sandbox's kernel exited unexpectedly");
	return status;
}

static int await_broker(struct sandbox *s, bool governed)
{
	int result = channel_await(s->broker_socket, NULL);

	if (result == -EPIPE && governed)
		return error_set(result, BROKER_PROGRAM
				 " has ended as it started: are its libraries installed?");
	return result == -EPIPE ? 0 : result;
}

/* When either process fails the other does too, so the gofer's reason comes first. */
static int await_boot(struct sandbox *s, bool governed)
{
	int result = channel_await(s->gofer_socket, NULL);

	if (result != -EPIPE)
		return result;
	result = channel_await(s->control, &s->blame);
	if (result == -EPIPE)
		note_sentry_death(s);
	if (s->broker.pid && result == -ENETDOWN) {
		s->blame = BLAME_NONE;
		return await_broker(s, governed) ?: error_set(result, "the broker has ended");
	}
	return result < 0 || !s->broker.pid ? result : await_broker(s, governed);
}

static int open_audit(struct sandbox *s, const struct sandbox_request *request, struct plan *plan)
{
	if (request->pod.sandbox)
		return auditing_join(s->arena, request, plan, request->pod.sandbox, &s->dir,
				     &s->auditing);
	TRY(auditing_open(s->arena, request, plan, &s->auditing));
	plan->boot.settings.audit = s->auditing.level;
	return 0;
}

/* A pod's time to live is its first container's. */
static int limit_time(struct sandbox *s, const struct sandbox_request *request)
{
	uint64_t ttl = request->pod.sandbox ? 0 : policy_limits_of(&request->policies).ttl_ms;
	uint64_t ms = request->kept ? 0 : time_limit_min(ttl, request->timeout_ms);
	const struct watchdog_request wanted = {
		ms,         ms == ttl ? "ttl" : "timeout",
		true,       request->measured,
		s->control, auditing_channel(&s->auditing, AUDIT_BY_RUNTIME),
		&s->sentry, &s->record.cgroups,
	};

	TRY(watchdog_start(s->arena, &wanted, &s->watchdog));
	if (!ms || !s->dir.path)
		return 0;
	TRY(child_identify(s->arena, s->watchdog.process.pid, &s->record.watchdog));
	return record_save(s->arena, &s->dir, &s->record);
}

static int send_boot(struct sandbox *s, const struct sandbox_request *request,
		     const struct plan *plan)
{
	SCOPED(fd)
	int files = request->snapshot ? TRY(channel_offer_snapshot(request->snapshot)) : -1;
	struct guest_fds fds = request->fds;

	if (files >= 0 && fds.count == ARRAY_SIZE(fds.at))
		return error_set(-EINVAL, "--preserve-fds: a restore can pass one fewer");
	if (files >= 0)
		fds.at[fds.count++] = files;
	return channel_send_boot(s->arena, s->control, &plan->boot, &fds);
}

static int boot(struct sandbox *s, const struct sandbox_request *request, struct plan *plan,
		int listener)
{
	const struct oci_hooks *hooks = &request->config.hooks;
	SCOPED(cgroup) struct cgroup cgroup = { 0 };
	struct spawn spawn = { s->arena, request, plan, &cgroup, .listener = listener };
	SCOPED(record_lock) struct record_lock lock = { 0 };

	TRY(record_lock(&s->dir, &lock));
	spawn.pause = hooks->prestart.count || hooks->create_runtime.count ||
		      hooks->create_container.count;
	TRY(s->dir.path ? secrets_save(s->arena, &plan->secrets, s->dir.fd) : 0);
	if (s->dir.path && (request->throwaway || request->kept || request->layered))
		TRY(recipe_save(s->arena, request, s->dir.fd));
	TRY(frozen_hold(s->arena, &request->frozen, &s->dir));
	TRY(open_audit(s, request, plan));
	spawn.auditing = &s->auditing;
	TRY(make_cgroup(s, request, &cgroup));
	SCOPED(userns) struct userns userns = { 0 };

	TRY(userns_open(s->arena, &request->config, &userns));
	spawn.userns = &userns;
	plan->boot.uid_map = userns.uid_map;
	plan->boot.gid_map = userns.gid_map;
	TRY(spawn_all(s, &spawn));
	int sent = send_boot(s, request, plan);

	/* A Sentry that is gone already has left its reason. */
	TRY(sent == -EPIPE ? 0 : sent);
	TRY(auditing_start(&s->auditing, &s->dir, &s->sentry, &s->recorder));
	s->record.hooks = *hooks;
	if (s->dir.path)
		TRY(save_record(s, request, plan->rootfs));
	record_lock_drop(&lock);
	if (spawn.pause)
		TRY(run_create_hooks(s, hooks));
	TRY(await_boot(s, request->policies.count));
	if (plan->boot.settings.showcase)
		showcase_mount(s->arena, &request->config, &s->sentry, &s->gofer);
	return 0;
}

int sandbox_create(struct sandbox *s, const struct sandbox_request *request)
{
	SCOPED(fd) int listener = -1;
	struct plan plan = { 0 };
	int result = plan_sandbox(s->arena, request, &plan);

	result = result ?: secrets_plan(s->arena, request, &plan);
	SCOPED(fd) int host_key = plan.secrets.host_key ?: -1;

	plan.boot.settings.network =
		request->pod.sandbox ? CONTROL_NETWORK_NONE : network_kind(request);
	if (request->pod.sandbox)
		s->record.pod.sentry = request->pod.sandbox->record.sentry;
	plan.boot.settings.showcase = showcase_wanted(&request->config);
	if (result == 0 && plan.boot.settings.listens)
		listener =
			TRY(record_claim(s->arena, request->options->root, request->id, &s->dir));
	if (result == 0)
		result = boot(s, request, &plan, listener) ?: limit_time(s, request);
	auditing_let_go(&s->auditing);
	if (result < 0)
		return plan_blame(result, s->blame, request->origin);
	return s->dir.path ? record_advance(&s->dir, OCI_CREATED) : 0;
}

int sandbox_adopt(struct sandbox *s, struct found *found)
{
	s->dir = found->dir;
	s->record = found->record;
	s->recorded = true;
	s->sentry = found->sentry;
	*found = (struct found){ 0 };
	if (s->record.recorder.pid)
		TRY(child_find(s->arena, &s->record.recorder, &s->recorder));
	if (s->record.watchdog.pid)
		TRY(child_find(s->arena, &s->record.watchdog, &s->watchdog.process));
	if (s->record.broker.pid)
		TRY(child_find(s->arena, &s->record.broker, &s->broker));
	return child_find(s->arena, &s->record.gofer, &s->gofer);
}

/* A paused sandbox starts when it is resumed. Only one who `stays` with it must hear of that. */
static int release_program(struct sandbox *s, const struct pausable *guest)
{
	TRY(channel_request(s->control, CONTROL_START, 0));
	int result = pausable_await(guest, s->control, NULL);

	return result == -EINPROGRESS ? 0 : result;
}

int sandbox_start(struct sandbox *s, bool stays)
{
	const struct oci_hooks *hooks = &s->record.hooks;
	const struct pausable guest = { &s->dir, &s->record, stays };
	struct hook_run inside = { oci_state_of(&s->record, OCI_CREATED), .guest = guest };
	struct hook_run after = { oci_state_of(&s->record, OCI_RUNNING) };

	if (s->control < 0)
		s->control = TRY(record_connect(&s->dir));
	int result = hooks_run(s->arena, &hooks->start_container, "startContainer", &inside);

	/* A pause is no fault of the hook's, so the container stays as it was created. */
	if (result < 0 && result != -EINPROGRESS)
		child_signal(&s->sentry, SIGKILL);
	TRY(result);
	/* First, so that whoever hears from the program finds it running. Only one caller can. */
	if (s->dir.path)
		TRY(record_advance(&s->dir, OCI_RUNNING));
	TRY(release_program(s, &guest));
	hooks_notify(s->arena, &hooks->poststart, "poststart", &after);
	return 0;
}

int sandbox_attend(struct sandbox *s, int signals)
{
	int status = attend_closely(s->control, signals, &s->console, &s->last_word);

	if (status != -EPIPE)
		return status;
	status = note_sentry_death(s);
	/* A stand-in that has lost its Sentry exits as if it were killed. */
	return status > 0 && control_exit_status(status) == control_exit_status(SIGKILL)
		       ? control_exit_status(SIGKILL)
		       : -EPIPE;
}

static int reap(struct sandbox *s, struct child *killed)
{
	if (holdup_await_exit(killed, &s->record.cgroups, s->patience) == 0) {
		child_release(killed);
		return 0;
	}
	log_warning("%s", error_message());
	s->patience = HOLDUP_SPENT;
	return holdup_doom(killed);
}

static int reap_from_cgroup(struct sandbox *s, struct child *killed)
{
	TRY(reap(s, killed));
	if (killed->pid && !s->occupant)
		s->occupant = killed;
	return 0;
}

/* These end with the Sentry, whenever that is. They may have been stopped or held up at it. */
static int see_out(struct sandbox *s, struct child *c)
{
	if (s->sentry.pid)
		return 0;
	if (!child_exits_within(c, EXIT_TIMEOUT_MS))
		child_signal(c, SIGKILL);
	return reap(s, c);
}

int sandbox_stop(struct sandbox *s)
{
	child_signal(&s->sentry, SIGKILL);
	child_signal(&s->gofer, SIGKILL);
	if (!s->record.policies.count)
		child_signal(&s->broker, SIGKILL);
	console_drop(&s->console);
	fd_reset(&s->control);
	fd_reset(&s->gofer_socket);
	fd_reset(&s->broker_socket);
	int result = reap_from_cgroup(s, &s->sentry);

	/* Under a policy it may still hold the last bytes that the guest wrote. */
	if (s->sentry.pid ||
	    !holdup_exits_within(&s->broker, &s->record.cgroups, BROKER_LAST_BYTES_MS))
		child_signal(&s->broker, SIGKILL);
	TRY(result);
	/* It finds them by the cgroup's name, which a successor has too. */
	if (!record_has_successor(&s->dir))
		pod_await_stubs(s->arena, &s->record);
	TRY(see_out(s, &s->watchdog.process));
	TRY(see_out(s, &s->recorder));
	TRY(reap_from_cgroup(s, &s->broker));
	return reap_from_cgroup(s, &s->gofer);
}

/* systemd tries only once to remove a scope's folders, when a process may still be leaving them. */
static string_list cgroups_to_remove(const struct sandbox *s)
{
	string_list dirs = { 0 };

	FOR_EACH(dir, s->record.cgroups_made)
		ARENA_APPEND(s->arena, dirs, *dir);
	for (size_t i = 0; s->record.scope.unit && i < s->record.cgroups.count; i++) {
		if (access(s->record.cgroups.at[i], F_OK) == 0)
			ARENA_APPEND(s->arena, dirs, s->record.cgroups.at[i]);
	}
	return dirs;
}

/* systemd would take minutes to give up on an occupant, and ends an empty scope by itself. */
static int remove_cgroups(const struct sandbox *s)
{
	const struct oci_record *record = &s->record;

	if (!s->occupant) {
		cgroup_stop_scope(s->arena, &record->scope);
		string_list dirs = cgroups_to_remove(s);

		return janitor_remove(s->arena, &dirs);
	}
	TRY(janitor_start(s->arena, &record->cgroups_made, s->occupant));
	for (size_t i = 0; record->scope.unit && i < record->cgroups.count; i++)
		leftover_mark(record->cgroups.at[i]);
	return 0;
}

/* Returns where the record is now, whoever has moved it; or NULL if it could not be kept. */
static const char *owe_poststop(struct sandbox *s)
{
	if (!s->recorded || !s->record.hooks.poststop.count)
		return NULL;
	const char *path = poststop_path(s->arena, &s->dir, &s->record);
	int result = record_retire(&s->dir, path);

	return result == 0 || result == -ENOENT ? path : NULL;
}

/* After a failure the record stays for another try. `owed` is set even if the directory stays. */
static int remove_from_host(struct sandbox *s, const char **owed)
{
	SCOPED(record_lock) struct record_lock lock = { 0 };

	TRY(record_lock(&s->dir, &lock));
	TRY(record_has_successor(&s->dir) ? 0 : remove_cgroups(s));
	*owed = owe_poststop(s);
	return record_remove(&s->dir);
}

int sandbox_destroy(struct sandbox *s)
{
	const char *owed = NULL;

	TRY(sandbox_stop(s));
	/* Whoever deleted it has run the hooks, which would now act on the successor. */
	if (record_has_successor(&s->dir))
		return record_remove(&s->dir);
	bool held = frozen_is_held(&s->dir);
	int result = remove_from_host(s, &owed);
	const char *message = arena_printf(s->arena, "%s", error_message());

	if (held)
		frozen_sweep();
	if (s->record.id)
		poststop_run(s->arena, &s->record, owed);
	return result < 0 ? error_set(result, "%s", message) : 0;
}

int sandbox_finish(struct sandbox *s, int result)
{
	const char *message = arena_printf(s->arena, "%s", error_message());

	if (sandbox_destroy(s) < 0)
		log_warning("%s", error_message());
	return error_set(result, "%s", message);
}

int pid_file_write(struct arena *a, const char *path, pid_t pid)
{
	if (!path || !*path)
		return 0;
	return TRY_AS(publish_file(a, AT_FDCWD, path, arena_printf(a, "%d", pid), 0644),
		      "--pid-file: write %s", path);
}
