/*
 * A network namespace: a loopback interface, and the tables of ports and abstract names. Every
 * socket holds a reference to the namespace that it was made in. Nothing here yields.
 */
#pragma once

#include "lib/base.h"

struct net_namespace;
struct user_namespace;

/* The loopback interface is up in a container's namespace, and down in one that a guest makes. */
MUST_USE int net_namespace_create(struct user_namespace *owner, bool loopback_up,
				  struct net_namespace **ret);

struct net_namespace *net_namespace_get(struct net_namespace *ns);
void net_namespace_put(struct net_namespace *ns);

/* Borrowed. */
struct user_namespace *net_namespace_owner(const struct net_namespace *ns);
