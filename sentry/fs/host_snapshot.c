/* A standard stream in a snapshot is only its number: the restorer's takes its place. */
#include "sentry/fs/host.h"
#include "sentry/fs/objects.h"
#include "sentry/vfs/cred_object.h"
#include "sentry/vfs/fdtable.h"

#define GUEST_FLAGS (O_NONBLOCK | O_APPEND | O_ASYNC)

static ssize_t read_nothing(struct file *f, struct io *dst)
{
	return 0;
}

static ssize_t discard(struct file *f, struct io *src)
{
	return (ssize_t)io_advance(src, src->left);
}

/* Whoever ran `exec` is not there after a restore. */
static const struct file_ops unattached_ops = {
	.read = read_nothing,
	.write = discard,
	.object = &stream_object,
};

static int unattached_create(struct loader *l, void **ret)
{
	SCOPED(file) struct file *f = NULL;

	TRY(file_load_pseudo(l, PSEUDO_PIPE, &f));
	f->ops = &unattached_ops;
	f->renewed = true;
	*ret = MOVE(f);
	return 0;
}

static int stream_save(struct saver *s, void *object)
{
	const struct file *f = object;
	int number = f->ops == &unattached_ops ? HOST_FILE_OF_EXEC : host_file_number(f);

	save_uint(s, number);
	if (number == HOST_FILE_OF_EXEC) {
		file_save_head(s, f);
		return file_save_body(s, f);
	}
	save_uint(s, host_file_is_original(f));
	save_uint(s, f->flags);
	save_ref(s, &cred_object, f->cred);
	return file_save_body(s, f);
}

static int stream_create(struct loader *l, void **ret)
{
	int number = (int)load_uint(l, INT_MAX);

	if (number == HOST_FILE_OF_EXEC)
		return unattached_create(l, ret);
	bool original = load_bool(l);
	unsigned flags = (unsigned)load_uint(l, UINT32_MAX);
	const struct cred *cred = load_ref(l, &cred_object);
	struct file *f = fd_peek(restorer_of(l)->streams, number);

	TRY(load_status(l));
	if (!f)
		return error_set(-EBADF,
				 "the snapshot needs descriptor %d, which was not passed "
				 "to this container",
				 number);
	if (original)
		file_get(f);
	else
		TRY_AS(file_open(&f->path, (flags & O_ACCMODE) | O_NOCTTY, cred, &f),
		       "open descriptor %d again", number);
	f->flags |= flags & GUEST_FLAGS;
	f->renewed = true;
	*ret = f;
	return 0;
}

OBJECT_TYPE(stream_object) = PLAIN_FILE_OBJECT("stream", stream_save, stream_create);
