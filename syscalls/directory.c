/* Listing directories, and the working and root directories. */
#include "sentry/abi/file.h"
#include "sentry/kernel/copy.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/policy.h"
#include "syscalls/path.h"

#define MAX_LISTING KIB(128)

struct listing {
	struct dir_cursor cursor;
	struct io out;
	bool type_last;
	size_t refused; /* the size of the entry that did not fit */
};

static bool emit_entry(struct dir_cursor *c, const char *name, uint64_t ino, unsigned type,
		       int64_t next)
{
	struct listing *l = CONTAINER_OF(c, struct listing, cursor);
	size_t len = strlen(name), used = sizeof(struct abi_dirent_head) + len + sizeof(uint8_t);
	struct abi_dirent_head head = { ino, next, (uint16_t)ALIGN_UP(used + 1, sizeof(uint64_t)) };
	uint8_t type_byte = (uint8_t)type;

	if (head.size > l->out.left) {
		l->refused = head.size;
		return false;
	}
	io_put(&l->out, &head, sizeof(head));
	io_put(&l->out, &type_byte, !l->type_last);
	io_put(&l->out, name, len);
	io_zero(&l->out, head.size - used);
	io_put(&l->out, &type_byte, l->type_last);
	return true;
}

static long list_entries(struct task *t, const struct sys_args *args, bool type_last)
{
	SCOPED(guest_io) struct guest_io guest = { 0 };
	SCOPED(stage) struct stage stage = { 0 };
	struct listing l = { .cursor.emit = emit_entry, .type_last = type_last };

	FILE_ARG(f, ARG_INT(0));
	int err = guest_io_single(&guest, t, ARG_PTR(1), ARG_UINT(2));

	/* A bad buffer is an error only once there is an entry for it. */
	if (!err)
		err = stage_out(&stage, &guest, MAX_LISTING);
	if (err < 0 && err != -EFAULT)
		return err;
	l.out = io_over(stage.bytes, err ? 0 : stage.len, 0);
	err = file_readdir(f, &l.cursor);
	if (l.out.pos)
		return stage_commit(&stage, &guest, (size_t)l.out.pos);
	if (err < 0 || !l.refused)
		return err;
	return l.refused > ARG_UINT(2) ? -EINVAL : -EFAULT;
}

SYSCALL(getdents)
{
	return list_entries(t, args, true);
}

SYSCALL(getdents64)
{
	return list_entries(t, args, false);
}

SYSCALL(getcwd)
{
	static const char unreachable[] = "(unreachable)";
	const struct fs_context *fs = t->fs;
	char text[PATH_MAX] __attribute__((uninitialized));

	if (dentry_is_deleted(fs->cwd.dentry))
		return -ENOENT;
	size_t len = path_is_under(&fs->cwd, &fs->root) ? 0 : strlen(unreachable);

	memcpy(text, unreachable, len);
	len += TRY(path_to_string(&fs->cwd, &fs->root, text + len, sizeof(text) - len)) + 1;
	if (len > ARG_ULONG(1))
		return -ERANGE;
	TRY(copy_out(t, ARG_PTR(0), text, len));
	return (long)len;
}

static int may_enter(struct task *t, const struct path *path)
{
	if (!inode_is_dir(path_inode(path)))
		return -ENOTDIR;
	return vfs_access(path, t->cred, MAY_EXEC) ?: policy_check(path, MAY_EXEC);
}

SYSCALL(chdir)
{
	FOUND_ARG(path, AT_FDCWD, ARG_PTR(0), LOOKUP_FOLLOW);
	TRY(may_enter(t, &path));
	fs_context_set_cwd(t->fs, &path);
	return 0;
}

SYSCALL(fchdir)
{
	SCOPED(file) struct file *f = NULL;

	TRY(fd_lookup_any(t->files, ARG_INT(0), &f));
	TRY(may_enter(t, &f->path));
	fs_context_set_cwd(t->fs, &f->path);
	return 0;
}

SYSCALL(chroot)
{
	FOUND_ARG(path, AT_FDCWD, ARG_PTR(0), LOOKUP_FOLLOW);
	TRY(may_enter(t, &path));
	if (!cred_ns_capable(t->cred, t->cred->user_ns, CAP_SYS_CHROOT))
		return -EPERM;
	fs_context_set_root(t->fs, &path);
	return 0;
}

SYSCALL(umask)
{
	mode_t old = t->fs->umask;

	t->fs->umask = ARG_UINT(0) & ACCESSPERMS;
	return old;
}
