/* Extended attributes, by name, by descriptor and in the *at form. */
#include "sentry/vfs/xattr.h"

#include <sys/xattr.h>

#include "sentry/abi/file.h"
#include "sentry/kernel/copy.h"
#include "sentry/kernel/task.h"
#include "sentry/sync/heap.h"
#include "syscalls/path.h"

/* The file that a call is about. */
struct subject {
	int fd;
	gptr text;
	unsigned at_flags;
};

#define BY_NAME(flags) ((struct subject){ AT_FDCWD, ARG_PTR(0), (flags) })
#define BY_FD ((struct subject){ ARG_INT(0), GPTR(0), AT_EMPTY_PATH })
#define BY_AT ((struct subject){ ARG_INT(0), ARG_PTR(1), ARG_UINT(2) })
#define VALUE_ARGS(flags) (&(struct value){ ARG_PTR(2), ARG_ULONG(3), (flags) })

struct value {
	gptr bytes;
	size_t size;
	unsigned flags;
};

static int subject_in(struct task *t, struct subject subject, struct path *ret)
{
	char first = '\0';

	if (subject.at_flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	if (subject.text.addr && (subject.at_flags & AT_EMPTY_PATH))
		TRY(COPY_IN(t, &first, subject.text));
	if (first || !(subject.at_flags & AT_EMPTY_PATH))
		return path_at_in(t, subject.fd, subject.text, subject.at_flags, ret);
	FILE_ARG(f, subject.fd);
	*ret = path_get(&f->path);
	return 0;
}

static int name_in(struct task *t, gptr text, char name[XATTR_NAME_MAX + 1])
{
	ssize_t len = copy_string_in(t, name, XATTR_NAME_MAX + 1, text);

	return !len || len == -ENAMETOOLONG ? -ERANGE : (int)len;
}

static long set(struct task *t, struct subject subject, gptr text, const struct value *value)
{
	SCOPED(path) struct path path = { 0 };
	SCOPED(heap) void *bytes = NULL;
	char name[XATTR_NAME_MAX + 1];

	if (value->flags & ~(XATTR_CREATE | XATTR_REPLACE))
		return -EINVAL;
	TRY(name_in(t, text, name));
	if (value->size > XATTR_SIZE_MAX)
		return -E2BIG;
	if (value->size)
		TRY(copy_block_in(t, value->bytes, value->size, &bytes));
	TRY(subject_in(t, subject, &path));
	return vfs_setxattr(&path, t->cred, name, bytes ?: "", value->size, (int)value->flags);
}

/* With no name, the list of names. */
static long fetch(struct task *t, struct subject subject, const char *name, gptr dst, size_t size)
{
	SCOPED(path) struct path path = { 0 };

	TRY(subject_in(t, subject, &path));
	size = MIN(size, (size_t)XATTR_SIZE_MAX);
	SCOPED(heap) char *bytes = heap_buffer(size + 1);

	if (!bytes)
		return -ENOMEM;
	ssize_t len = name ? vfs_getxattr(&path, t->cred, name, bytes, size)
			   : vfs_listxattr(&path, t->cred, bytes, size);

	if (len == -ERANGE && size == XATTR_SIZE_MAX)
		return -E2BIG;
	if (len > 0 && size)
		TRY(copy_out(t, dst, bytes, MIN((size_t)len, size)));
	return len;
}

static long get(struct task *t, struct subject subject, gptr text, const struct value *value)
{
	char name[XATTR_NAME_MAX + 1];

	if (value->flags)
		return -EINVAL;
	TRY(name_in(t, text, name));
	return fetch(t, subject, name, value->bytes, value->size);
}

static long discard(struct task *t, struct subject subject, gptr text)
{
	SCOPED(path) struct path path = { 0 };
	char name[XATTR_NAME_MAX + 1];

	TRY(name_in(t, text, name));
	TRY(subject_in(t, subject, &path));
	return vfs_removexattr(&path, t->cred, name);
}

static int value_in(struct task *t, gptr src, size_t size, struct value *ret)
{
	struct abi_xattr_args given;

	TRY(versioned_in(t, &given, sizeof(given), sizeof(given), src, size));
	*ret = (struct value){ given.value, given.size, given.flags };
	return 0;
}

SYSCALL(setxattr)
{
	return set(t, BY_NAME(0), ARG_PTR(1), VALUE_ARGS(ARG_UINT(4)));
}

SYSCALL(lsetxattr)
{
	return set(t, BY_NAME(AT_SYMLINK_NOFOLLOW), ARG_PTR(1), VALUE_ARGS(ARG_UINT(4)));
}

SYSCALL(fsetxattr)
{
	return set(t, BY_FD, ARG_PTR(1), VALUE_ARGS(ARG_UINT(4)));
}

SYSCALL(setxattrat)
{
	struct value value;

	TRY(value_in(t, ARG_PTR(4), ARG_ULONG(5), &value));
	return set(t, BY_AT, ARG_PTR(3), &value);
}

SYSCALL(getxattr)
{
	return get(t, BY_NAME(0), ARG_PTR(1), VALUE_ARGS(0));
}

SYSCALL(lgetxattr)
{
	return get(t, BY_NAME(AT_SYMLINK_NOFOLLOW), ARG_PTR(1), VALUE_ARGS(0));
}

SYSCALL(fgetxattr)
{
	return get(t, BY_FD, ARG_PTR(1), VALUE_ARGS(0));
}

SYSCALL(getxattrat)
{
	struct value value;

	TRY(value_in(t, ARG_PTR(4), ARG_ULONG(5), &value));
	return get(t, BY_AT, ARG_PTR(3), &value);
}

SYSCALL(listxattr)
{
	return fetch(t, BY_NAME(0), NULL, ARG_PTR(1), ARG_ULONG(2));
}

SYSCALL(llistxattr)
{
	return fetch(t, BY_NAME(AT_SYMLINK_NOFOLLOW), NULL, ARG_PTR(1), ARG_ULONG(2));
}

SYSCALL(flistxattr)
{
	return fetch(t, BY_FD, NULL, ARG_PTR(1), ARG_ULONG(2));
}

SYSCALL(listxattrat)
{
	return fetch(t, BY_AT, NULL, ARG_PTR(3), ARG_ULONG(4));
}

SYSCALL(removexattr)
{
	return discard(t, BY_NAME(0), ARG_PTR(1));
}

SYSCALL(lremovexattr)
{
	return discard(t, BY_NAME(AT_SYMLINK_NOFOLLOW), ARG_PTR(1));
}

SYSCALL(fremovexattr)
{
	return discard(t, BY_FD, ARG_PTR(1));
}

SYSCALL(removexattrat)
{
	return discard(t, BY_AT, ARG_PTR(3));
}
