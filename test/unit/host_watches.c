/* How a container's watches on host files are shared out, with a gofer that grants every one. */
#include <sys/eventfd.h>

#include "sentry/fs/gofer/queue.h"
#include "sentry/sync/events.h"
#include "sentry/sync/lock.h"
#include "test/unit/harness.h"

enum {
	PER_USER = 32768,
	USER = 1000,
};

static struct gofer_fs fs;
static struct gofer_inode files[GOFER_MAX_CHANGE_WATCHES + 2];
static size_t watched;

int queue_open(struct gofer *g, enum gofer_queue queue)
{
	return host_adopt(eventfd(0, 0));
}

int queue_watch(struct inode *inode, enum gofer_queue queue)
{
	return gofer_inode(inode) - files + 1;
}

void queue_drain(int fd, void (*take)(void *context, const struct host_event *event), void *context)
{
}

static size_t take_all(uid_t user)
{
	size_t before = watched;

	for (int result;; watched++) {
		files[watched].inode = (struct inode){ .sb = &fs.sb, .attr.mode = S_IFREG };
		if ((result = relay_watch(&files[watched].inode, user)) == 0)
			continue;
		ck_assert_int_eq(result, -ENOSPC);
		return watched - before;
	}
}

TEST(one_user_cannot_take_them_all)
{
	ck_assert_int_eq(host_fds_init() ?: events_init(), 0);
	kernel_lock();
	ck_assert_int_eq(gofer_connect(-1, &fs.gofer), 0);
	gofer_dismiss(fs.gofer);
	ck_assert_uint_eq(take_all(USER), PER_USER);
	relay_unwatch(&files[0].inode);
	ck_assert_uint_eq(take_all(USER), 1);
	ck_assert_uint_eq(take_all(USER + 1), 8192);
}
