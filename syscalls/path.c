#include "syscalls/path.h"

#include "sentry/kernel/copy.h"
#include "sentry/kernel/task.h"
#include "sentry/sync/heap.h"

void path_arg_drop(struct path_arg *arg)
{
	path_drop(&arg->dir);
	heap_free(arg->long_text);
}

static int text_in(struct task *t, gptr text, struct path_arg *arg)
{
	ssize_t len = copy_string_in(t, arg->text, sizeof(arg->text), text);

	arg->name.text = arg->text;
	if (len != -ENAMETOOLONG)
		return (int)len;
	arg->name.text = arg->long_text = heap_buffer(PATH_MAX);
	return arg->long_text ? (int)copy_path_in(t, arg->long_text, text) : -ENOMEM;
}

int dirfd_in(struct task *t, int dirfd, struct path *ret)
{
	const struct file *f = fd_peek(t->files, dirfd);

	if (!f && dirfd != AT_FDCWD)
		return -EBADF;
	*ret = path_get(f ? &f->path : &t->fs->cwd);
	return 0;
}

int path_arg_in(struct task *t, int dirfd, gptr text, unsigned flags, struct path_arg *ret)
{
	ret->name = (struct pathname){ .cred = t->cred, .fs = t->fs, .flags = flags };
	if (!TRY(text_in(t, text, ret)) && !(flags & LOOKUP_EMPTY))
		return -ENOENT;
	if (dirfd == AT_FDCWD || (*ret->name.text == '/' && !(flags & LOOKUP_IN_ROOT)))
		return 0;
	ret->name.dir = &ret->dir;
	return dirfd_in(t, dirfd, &ret->dir);
}

int path_in(struct task *t, int dirfd, gptr text, unsigned flags, struct path *ret)
{
	PATH_ARG(arg);

	TRY(path_arg_in(t, dirfd, text, flags, &arg));
	return vfs_lookup(&arg.name, 0, ret);
}

int path_at_in(struct task *t, int dirfd, gptr text, unsigned at_flags, struct path *ret)
{
	if (at_flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	return path_in(t, dirfd, text, lookup_flags_of(at_flags), ret);
}

unsigned lookup_flags_of(unsigned at_flags)
{
	return (at_flags & AT_SYMLINK_NOFOLLOW ? 0 : LOOKUP_FOLLOW) |
	       (at_flags & AT_EMPTY_PATH ? LOOKUP_EMPTY : 0);
}

unsigned lookup_flags_of_follow(unsigned at_flags)
{
	return lookup_flags_of(at_flags | (at_flags & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW));
}

int file_in(struct task *t, int fd, struct file **ret)
{
	return fd_lookup(t->files, fd, ret);
}

int file_out(struct task *t, struct file *f, bool cloexec)
{
	return fd_add(t->files, f, cloexec, task_rlimit(t, RLIMIT_NOFILE));
}

int versioned_check(size_t least, size_t guest_size)
{
	if (guest_size < least)
		return -EINVAL;
	return guest_size > PAGE_SIZE ? -E2BIG : 0;
}

int versioned_in(struct task *t, void *dst, size_t size, size_t least, gptr src, size_t guest_size)
{
	TRY(versioned_check(least, guest_size));
	return copy_struct_in(t, dst, size, src, guest_size);
}
