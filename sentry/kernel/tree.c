#include "sentry/kernel/tree.h"

#include "sentry/kernel/internal.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"

enum {
	LOOK_AGAIN_NS = 1000000
};

int tree_plant(struct process *root)
{
	root->tree = NEW(struct tree);
	if (!root->tree)
		return -ENOMEM;
	ref_init(&root->tree->ref);
	return 0;
}

struct tree *tree_get(struct tree *tree)
{
	if (tree)
		ref_get(&tree->ref);
	return tree;
}

void tree_put(struct tree *tree)
{
	if (tree && ref_put(&tree->ref))
		heap_free(tree);
}

/* Returns whether any had yet to exit. */
static bool kill_members(const struct process *root)
{
	bool found = false;
	struct task *t;

	TAILQ_FOREACH(t, &root->container->tasks, in_container) {
		if (t != t->process->leader || t->process->tree != root->tree || t->process->zombie)
			continue;
		signal_from_outside(t->process, SIGKILL);
		found = true;
	}
	return found;
}

void tree_kill(struct process *root)
{
	if (root->zombie)
		return;
	signal_from_outside(root, SIGKILL);
	if (!root->tree)
		return;
	root->tree->killed = true;
	kill_members(root);
}

void tree_await(struct process *root)
{
	while (root->tree && root->tree->killed && kill_members(root))
		sleep_uninterruptible(clock_monotonic() + LOOK_AGAIN_NS);
}

void tree_measure(struct process *p)
{
	struct usage used;

	if (!p->tree || !p->tree->measured || !p->stub)
		return;
	stub_kill(p->stub);
	stub_wait(p->stub);
	process_usage(p, &used);
	usage_add(&p->tree->usage, &used);
}
