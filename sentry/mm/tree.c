#include "sentry/mm/tree.h"

static int height(const struct vma *v)
{
	return v ? v->height : 0;
}

static uint64_t distance(uint64_t from, uint64_t to)
{
	return to > from ? to - from : 0;
}

static uint64_t guarded_start(const struct vma *v)
{
	return distance(v->is.flags & MAPPING_GROWSDOWN ? STACK_GUARD_GAP : 0, v->is.range.start);
}

static struct vma *summarise(struct vma *v)
{
	const struct vma *left = v->left, *right = v->right;
	uint64_t start = guarded_start(v), end = v->is.range.end;
	uint64_t below = left ? MAX(left->widest_hole, distance(left->highest, start)) : 0;
	uint64_t above = right ? MAX(right->widest_hole, distance(end, right->lowest)) : 0;

	v->height = 1 + MAX(height(left), height(right));
	v->lowest = left ? left->lowest : start;
	v->highest = right ? right->highest : end;
	v->widest_hole = MAX(below, above);
	return v;
}

static struct vma *rotate_left(struct vma *v)
{
	struct vma *top = v->right;

	v->right = top->left;
	top->left = summarise(v);
	return summarise(top);
}

static struct vma *rotate_right(struct vma *v)
{
	struct vma *top = v->left;

	v->left = top->right;
	top->right = summarise(v);
	return summarise(top);
}

static struct vma *rebalance(struct vma *v)
{
	if (height(v->left) > height(v->right) + 1) {
		if (height(v->left->right) > height(v->left->left))
			v->left = rotate_left(v->left);
		return rotate_right(v);
	}
	if (height(v->right) > height(v->left) + 1) {
		if (height(v->right->left) > height(v->right->right))
			v->right = rotate_right(v->right);
		return rotate_left(v);
	}
	return summarise(v);
}

struct vma *tree_insert(struct vma *root, struct vma *v)
{
	if (!root) {
		v->left = NULL;
		v->right = NULL;
		return summarise(v);
	}
	if (v->is.range.start < root->is.range.start)
		root->left = tree_insert(root->left, v);
	else
		root->right = tree_insert(root->right, v);
	return rebalance(root);
}

/* Puts the node that follows `v` in its place. */
static struct vma *replace_by_successor(struct vma *v)
{
	struct vma *successor = v->right;

	if (!successor)
		return v->left;
	while (successor->left)
		successor = successor->left;
	successor->right = tree_remove(v->right, successor);
	successor->left = v->left;
	return rebalance(successor);
}

struct vma *tree_remove(struct vma *root, struct vma *v)
{
	BUG_ON(!root);
	if (root == v)
		return v->left ? replace_by_successor(v) : v->right;
	if (v->is.range.start < root->is.range.start)
		root->left = tree_remove(root->left, v);
	else
		root->right = tree_remove(root->right, v);
	return rebalance(root);
}

struct vma *tree_next(struct vma *root, uint64_t address)
{
	struct vma *best = NULL;

	for (struct vma *v = root; v;) {
		if (v->is.range.end > address) {
			best = v;
			v = v->left;
		} else {
			v = v->right;
		}
	}
	return best;
}

struct vma *tree_previous(struct vma *root, uint64_t address)
{
	struct vma *best = NULL;

	for (struct vma *v = root; v;) {
		if (v->is.range.end <= address) {
			best = v;
			v = v->right;
		} else {
			v = v->left;
		}
	}
	return best;
}

static bool may_have_room(const struct vma *v, struct grange within, uint64_t len)
{
	return v->widest_hole >= len || distance(within.start, v->lowest) >= len ||
	       distance(v->highest, within.end) >= len;
}

uint64_t tree_find_room(const struct vma *root, struct grange within, uint64_t len)
{
	if (distance(within.start, within.end) < len)
		return 0;
	if (!root)
		return within.end - len;
	if (!may_have_room(root, within, len))
		return 0;

	struct grange above = { MAX(within.start, root->is.range.end), within.end };
	struct grange below = { within.start, MIN(within.end, guarded_start(root)) };

	return tree_find_room(root->right, above, len) ?: tree_find_room(root->left, below, len);
}
