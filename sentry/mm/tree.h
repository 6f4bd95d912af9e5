/*
 * Mappings by address, in an AVL tree. Each node knows the widest hole under it, so finding room
 * takes logarithmic time. Recursion is as deep as the tree is high: 23 levels at MAX_MAP_COUNT.
 */
#pragma once

#include "sentry/mm/mm.h"

/* What is kept free below a mapping that grows down. */
#define STACK_GUARD_GAP MIB(1)

struct vma {
	struct mapping is; /* `range` changes only while the node is out of the tree */
	struct vma *left, *right;
	uint64_t lowest, highest, widest_hole; /* of the subtree */
	int height;
};

/* Each returns the new root. `v` overlaps no other node. */
MUST_USE struct vma *tree_insert(struct vma *root, struct vma *v);
MUST_USE struct vma *tree_remove(struct vma *root, struct vma *v);

/* The first node that ends above `address`, and the last that ends at or below it; or NULL. */
struct vma *tree_next(struct vma *root, uint64_t address);
struct vma *tree_previous(struct vma *root, uint64_t address);

/* The highest address at which `len` bytes are free within a range that starts above 0; or 0. */
uint64_t tree_find_room(const struct vma *root, struct grange within, uint64_t len);
