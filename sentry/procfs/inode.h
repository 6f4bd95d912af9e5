/* The inode of a row, for the code that serves open files. */
#pragma once

#include "sentry/procfs/tree.h"

struct tree_inode {
	struct inode inode;
	const struct node *node;
	struct pid *pid; /* a reference, under a task's directory */
	bool thread;
	int number, outer;
};

/*
 * Declare it `SCOPED(view) struct view v = { 0 }`. -ESRCH if the task has been reaped, and -EACCES
 * if the row is NODE_INSPECT and the caller may not.
 */
MUST_USE int view_of(struct inode *inode, struct view *ret);
void view_drop(struct view *v);

extern const struct file_ops text_file_ops;
