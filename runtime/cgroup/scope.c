#include "runtime/cgroup/scope.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/error.h"
#include "lib/log.h"
#include "runtime/files.h"

#define SYSTEM_BUS "/run/dbus/system_bus_socket"
#define SYSTEMD "org.freedesktop.systemd1"
#define JOB_ENDS "type='signal',sender='" SYSTEMD "',member='JobRemoved'"

enum {
	BODY_MAX = 4096
};

static const struct bus_peer manager = { SYSTEMD, "/org/freedesktop/systemd1", SYSTEMD ".Manager" };

const char *scope_user_bus(struct arena *a)
{
	const char *dir = getenv("XDG_RUNTIME_DIR");
	const char *path = dir && *dir == '/' ? arena_printf(a, "%s/bus", dir) : NULL;

	return path && access(path, F_OK) == 0 ? path : NULL;
}

static struct writer new_body(struct arena *a, const char *unit)
{
	struct writer body = writer_of(arena_array(a, BODY_MAX, 1), BODY_MAX);

	bus_put_string(&body, unit);
	return body;
}

static int read_job_end(struct reader *r, const char **job, const char **result)
{
	TRY(bus_get_u32(r, &(uint32_t){ 0 }));
	TRY(bus_get_string(r, job));
	TRY(bus_get_string(r, &(const char *){ NULL }));
	return bus_get_string(r, result);
}

static int await_job(struct bus *bus, struct bus_message *reply)
{
	const char *job, *ended, *result;
	struct bus_message news;

	TRY_AS(bus_get_string(&reply->body, &job), "read the reply");
	do {
		TRY(bus_await_signal(bus, "JobRemoved", &news));
		TRY_AS(read_job_end(&news.body, &ended, &result), "read JobRemoved");
	} while (strcmp(ended, job) != 0);
	return strcmp(result, "done") ? error_set(-EIO, "the job's result is \"%s\"", result) : 0;
}

static void put_text(struct writer *w, const char *name, const char *value)
{
	scope_put_property(w, name, "s");
	bus_put_string(w, value);
}

static void put_switch(struct writer *w, const char *name, bool value)
{
	scope_put_property(w, name, "b");
	bus_put_u32(w, value);
}

static void put_mknod_rule(struct writer *w, const char *devices)
{
	bus_begin_struct(w);
	bus_put_string(w, devices);
	bus_put_string(w, "m");
}

/* On version 1, systemd removes a unit from each hierarchy for which it has no setting. */
static void put_version_1(struct writer *w)
{
	put_switch(w, "BlockIOAccounting", true);
	put_text(w, "DevicePolicy", "closed");
	scope_put_property(w, "DeviceAllow", "a(ss)");
	struct bus_array rules = bus_begin_array(w, true);

	put_mknod_rule(w, "char-*");
	put_mknod_rule(w, "block-*");
	bus_end_array(w, rules);
}

struct scope_plan {
	const char *slice;
	pid_t first;
	bool v1;
};

static void put_scope(struct writer *w, const struct scope_plan *plan)
{
	struct bus_array properties = bus_begin_array(w, true);

	put_text(w, "Description", "Redoubt sandbox");
	put_text(w, "Slice", plan->slice);
	put_text(w, "CollectMode", "inactive-or-failed");
	put_switch(w, "Delegate", true);
	put_switch(w, "DefaultDependencies", false);
	scope_put_property(w, "PIDs", "au");
	bus_put_u32(w, sizeof(uint32_t));
	bus_put_u32(w, (uint32_t)plan->first);
	if (plan->v1)
		put_version_1(w);
	bus_end_array(w, properties);
}

static int start_unit(struct arena *a, const struct oci_scope *scope, const struct scope_plan *plan)
{
	SCOPED(bus) struct bus bus = { a, -1 };
	struct writer body = new_body(a, scope->unit);
	struct bus_message reply;

	bus_put_string(&body, "fail");
	put_scope(&body, plan);
	bus_end_array(&body, bus_begin_array(&body, true));
	TRY(bus_open(&bus, scope->bus, JOB_ENDS));
	int result =
		bus_call(&bus, &manager, "StartTransientUnit", "ssa(sv)a(sa(sv))", &body, &reply);

	if (result == -EREMOTE && !strcmp(reply.error, SYSTEMD ".UnitExists"))
		return -EEXIST;
	return result ?: await_job(&bus, &reply);
}

static int fork_holder(void)
{
	pid_t parent = getpid();
	pid_t pid = TRY_LIBC(fork(), "fork");

	if (pid)
		return pid;
	close_other_fds(0, NULL, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (getppid() == parent)
		pause();
	_exit(EXIT_SUCCESS);
}

void cgroup_drop(struct cgroup *cg)
{
	if (cg->holder) {
		kill(cg->holder, SIGKILL);
		waitpid(cg->holder, NULL, 0);
	}
	cg->holder = 0;
}

int scope_start(struct arena *a, const char *name, bool rootless, struct cgroup *cg)
{
	char *rest = arena_printf(a, "%s", name);
	const char *slice = strsep(&rest, ":");
	const char *prefix = strsep(&rest, ":");
	const char *user_bus = rootless ? scope_user_bus(a) : NULL;

	if (!rest || !*rest || strchr(rest, ':') || strchr(name, '/'))
		return error_set(-EINVAL, "expected \"slice:prefix:name\", found \"%s\"", name);
	if (!user_bus && geteuid() != 0)
		return error_set(-ECONNREFUSED,
				 "no systemd of this user has a bus in XDG_RUNTIME_DIR");
	struct oci_scope scope = { arena_printf(a, "%s-%s.scope", prefix, rest),
				   user_bus ?: SYSTEM_BUS };

	if (!*slice)
		slice = user_bus ? "user.slice" : "system.slice";
	cg->holder = TRY(fork_holder());
	int result = start_unit(a, &scope, &(struct scope_plan){ slice, cg->holder, !cg->v2 });

	if (result == -EEXIST)
		cg->taken = scope.unit;
	TRY_IN(result, "systemd: start %s", scope.unit);
	cg->scope = scope;
	return 0;
}

int scope_admit_caller(struct arena *a, const char *bus)
{
	struct oci_scope scope = { arena_printf(a, "redoubt-caller-%d.scope", getpid()), bus };

	return TRY_IN(start_unit(a, &scope, &(struct scope_plan){ "user.slice", getpid() }),
		      "systemd: start %s", scope.unit);
}

int scope_set_limits(struct arena *a, const struct cgroup *cg, const setting_list *settings)
{
	SCOPED(bus) struct bus bus = { a, -1 };
	struct writer body = new_body(a, cg->scope.unit);
	struct bus_message reply;

	bus_put_u32(&body, true); /* until the next boot only */
	struct bus_array properties = bus_begin_array(&body, true);

	scope_put_limits(&body, cg, settings);
	if (body.wanted == properties.start)
		return 0;
	bus_end_array(&body, properties);
	TRY_IN(bus_open(&bus, cg->scope.bus, JOB_ENDS), "systemd");
	return TRY_IN(bus_call(&bus, &manager, "SetUnitProperties", "sba(sv)", &body, &reply),
		      "systemd");
}

static int stop_unit(struct arena *a, const struct oci_scope *scope)
{
	SCOPED(bus) struct bus bus = { a, -1 };
	struct writer body = new_body(a, scope->unit);
	struct bus_message reply;

	bus_put_string(&body, "replace");
	TRY(bus_open(&bus, scope->bus, JOB_ENDS));
	int result = bus_call(&bus, &manager, "StopUnit", "ss", &body, &reply);

	if (result == -EREMOTE && !strcmp(reply.error, SYSTEMD ".NoSuchUnit"))
		return 0;
	return result ?: await_job(&bus, &reply);
}

/* systemd ends an empty scope anyway; waiting for that lets the name be used again at once. */
void cgroup_stop_scope(struct arena *a, const struct oci_scope *scope)
{
	if (scope->unit && stop_unit(a, scope) < 0)
		log_warning("systemd: stop %s: %s", scope->unit, error_message());
}
