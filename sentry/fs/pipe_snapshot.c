/* Pipes in a snapshot. Each end is a record, and what is in the pipe is another, under its inode.
 */
#include "sentry/fs/objects.h"
#include "sentry/fs/pipe.h"

void byteq_save(struct saver *s, const struct byteq *q)
{
	save_uint(s, q->chunks);
	for (const struct byteq_chunk *chunk = q->first; chunk; chunk = byteq_chunk_next(chunk)) {
		struct reader bytes = byteq_chunk_bytes(chunk);

		save_uint(s, byteq_chunk_kind(chunk));
		save_bytes(s, bytes.at, bytes.left);
	}
}

int byteq_load(struct loader *l, struct byteq *q)
{
	for (size_t count = load_count(l, SIZE_MAX); count; count--) {
		enum byteq_kind kind = (enum byteq_kind)load_uint(l, BYTEQ_PACKET);
		struct reader bytes = load_bytes(l, BYTEQ_CHUNK);

		TRY(load_require(l, bytes.left, "a queue has an empty chunk"));
		TRY(byteq_push(q, bytes.at, bytes.left, kind));
	}
	return load_status(l);
}

static int contents_save(struct saver *s, void *inode)
{
	const struct pipe *p = inode_common(inode)->attached;

	save_inode(s, inode);
	save_body(s);
	save_int(s, (int64_t)p->slots.amount);
	byteq_save(s, &p->bytes);
	return 0;
}

static int contents_create(struct loader *l, void **ret)
{
	struct inode *inode = load_ref(l, &inode_object);

	TRY(load_status(l));
	*ret = inode_get(inode);
	return 0;
}

static int contents_fill(struct loader *l, void *object)
{
	const struct inode *inode = object;
	struct pipe *p = inode_common(inode)->attached;

	TRY(load_require(l, S_ISFIFO(inode->attr.mode) && p, "a pipe has no end"));
	charge_resize(&p->slots, (uint64_t)load_int(l, 1, PIPE_SIZE_LIMIT / BYTEQ_CHUNK));
	return byteq_load(l, &p->bytes);
}

OBJECT_REFERENCES(inode)

OBJECT_TYPE(pipe_object) = { .name = "pipe",
			     .save = contents_save,
			     .create = contents_create,
			     .fill = contents_fill,
			     .get = inode_hold,
			     .put = inode_release };

static int end_save(struct saver *s, void *object)
{
	struct file *f = object;
	const struct pipe_end *end = f->data;

	save_also(s, &pipe_object, f->inode);
	file_save_head(s, f);
	TRY(file_save_body(s, f));
	save_uint(s, end->quiet_until == end->pipe->write_opens);
	return 0;
}

static int end_create(struct loader *l, void **ret)
{
	SCOPED(file) struct file *f = NULL;

	TRY(file_load_head(l, &f));
	TRY(load_require(l, S_ISFIFO(f->inode->attr.mode) && (f->readable || f->writable),
			 "it is no end of a pipe"));
	TRY(file_check_allowed(l, f));
	TRY(pipe_attach(f, loader_users(l)));
	*ret = MOVE(f);
	return 0;
}

static int end_fill(struct loader *l, void *object)
{
	struct pipe_end *end = ((struct file *)object)->data;

	TRY(file_fill(l, object));
	end->quiet_until = load_bool(l) ? end->pipe->write_opens : UINT64_MAX;
	return 0;
}

OBJECT_TYPE(pipe_end_object) = FILE_OBJECT("pipe_end", end_save, end_create, .fill = end_fill,
					   .finish = file_finish);
