/*
 * The systemd driver: a container's cgroup is a transient scope, delegated to us.
 *
 * A scope starts with a process and ends with its last, so a child of ours holds it open until the
 * sandbox has been born into it. We write the limits ourselves and tell systemd as well, since it
 * writes its own idea of them whenever it reloads.
 */
#pragma once

#include "runtime/cgroup/bus.h"
#include "runtime/cgroup/settings.h"

/* The socket of the bus on which the caller's own systemd is, or NULL. */
const char *scope_user_bus(struct arena *a);

/* `name` is slice:prefix:name. Fills in the cgroup's scope and holder, or with -EEXIST `taken`. */
MUST_USE int scope_start(struct arena *a, const char *name, bool rootless, struct cgroup *cg);

/* Has the user's systemd take the caller in, from where it may then start processes in a scope. */
MUST_USE int scope_admit_caller(struct arena *a, const char *bus);

MUST_USE int scope_set_limits(struct arena *a, const struct cgroup *cg,
			      const setting_list *settings);

/* Adds the properties that stand for the settings to an array of them. */
void scope_put_limits(struct writer *w, const struct cgroup *cg, const setting_list *settings);

/* Begins a property; its value, of that type, follows. */
void scope_put_property(struct writer *w, const char *name, const char *type);
