/* The numbers by which a snapshot knows the inodes of trees in memory. */
#include "sentry/sync/heap.h"
#include "sentry/vfs/fs_objects.h"

struct numbered {
	RB_ENTRY(numbered) link;
	STAILQ_ENTRY(numbered) in_line;
	uint64_t key; /* the inode's address while saving, and its number while loading */
	uint64_t number;
	struct inode *inode; /* a reference */
	bool written;
};

struct numbering {
	RB_HEAD(numbered_tree, numbered) inodes;
	STAILQ_HEAD(, numbered) directories;
	uint64_t count;
};

static int compare_keys(const struct numbered *a, const struct numbered *b)
{
	return COMPARE(a->key, b->key);
}

RB_DEFINE(numbered_tree, numbered, link, compare_keys)

static void numbering_destroy(void *note)
{
	struct numbering *all = note;

	for (struct numbered *n; (n = RB_ROOT(&all->inodes));) {
		RB_REMOVE(numbered_tree, &all->inodes, n);
		inode_put(n->inode);
		heap_free(n);
	}
	heap_free(all);
}

static struct numbering *numbering_create(void)
{
	struct numbering *all = NEW(struct numbering);

	if (all)
		STAILQ_INIT(&all->directories);
	return all;
}

static struct numbered *find(struct numbering *all, uint64_t key)
{
	return all ? RB_FIND(numbered_tree, &all->inodes, &(struct numbered){ .key = key }) : NULL;
}

static struct numbered *add(struct numbering *all, uint64_t key, struct inode *inode)
{
	struct numbered *n = all ? NEW(struct numbered) : NULL;

	if (!n)
		return NULL;
	*n = (struct numbered){ .key = key, .number = all->count++, .inode = inode_get(inode) };
	RB_INSERT(numbered_tree, &all->inodes, n);
	return n;
}

static struct inode *next_directory(struct numbering *all)
{
	struct numbered *n = all ? STAILQ_FIRST(&all->directories) : NULL;

	if (!n)
		return NULL;
	STAILQ_REMOVE_HEAD(&all->directories, in_line);
	return n->inode;
}

#define NOTE (&numbered_inode_object)

static struct numbered *number_for(struct saver *s, struct inode *inode)
{
	if (!saver_note(s, NOTE)) {
		struct numbering *made = numbering_create();

		if (!made || saver_set_note(s, NOTE, made, numbering_destroy) < 0)
			return NULL;
	}
	struct numbering *all = saver_note(s, NOTE);

	return find(all, (uintptr_t)inode) ?: add(all, (uintptr_t)inode, inode);
}

int save_numbered(struct saver *s, struct inode *inode)
{
	struct numbered *n = number_for(s, inode);

	if (!n)
		return -ENOMEM;
	save_uint(s, n->number);
	if (n->written)
		return 0;
	n->written = true;
	if (inode_is_dir(inode))
		STAILQ_INSERT_TAIL(&((struct numbering *)saver_note(s, NOTE))->directories, n,
				   in_line);
	return 1;
}

struct inode *saver_next_directory(struct saver *s)
{
	return next_directory(saver_note(s, NOTE));
}

static int load_known(struct loader *l, const struct superblock *sb, uint64_t *number,
		      struct inode **known)
{
	*number = load_uint(l, UINT64_MAX);
	const struct numbered *n = find(loader_note(l, NOTE), *number);

	*known = n ? n->inode : NULL;
	return load_require(l, !n || n->inode->sb == sb, "a file is in two file systems");
}

int load_numbered(struct loader *l, const struct superblock *sb, uint64_t *number,
		  struct inode **known)
{
	TRY(load_known(l, sb, number, known));
	return load_require(l, !*known || !inode_is_dir(*known), "a directory has two names");
}

int loader_number(struct loader *l, uint64_t number, struct inode *inode)
{
	if (!loader_note(l, NOTE)) {
		struct numbering *made = numbering_create();

		TRY(made ? loader_set_note(l, NOTE, made, numbering_destroy) : -ENOMEM);
	}
	struct numbering *all = loader_note(l, NOTE);
	struct numbered *n = add(all, number, inode);

	if (!n)
		return -ENOMEM;
	if (inode_is_dir(inode))
		STAILQ_INSERT_TAIL(&all->directories, n, in_line);
	return 0;
}

struct inode *loader_next_directory(struct loader *l)
{
	return next_directory(loader_note(l, NOTE));
}

static int numbered_save(struct saver *s, void *object)
{
	struct inode *inode = object;
	const struct numbered *n = number_for(s, inode);

	if (!n)
		return -ENOMEM;
	save_superblock(s, inode->sb);
	save_uint(s, n->number);
	return 0;
}

static int numbered_create(struct loader *l, void **ret)
{
	const struct superblock *sb = load_ref(l, &superblock_object);
	struct inode *known;
	uint64_t number;

	TRY(load_known(l, sb, &number, &known));
	TRY(load_require(l, known, "a file is not in its file system"));
	*ret = inode_get(known);
	return 0;
}

OBJECT_TYPE(numbered_inode_object) = { "numbered_inode", &inode_object, numbered_save,
				       numbered_create };
