/*
 * differences SEED FIRST COUNT: plain file operations, each program in a folder of its own below
 * the working directory. It prints every result and the final tree, and nothing that two runs on
 * Linux would differ in. No path leads out of the folder, and no file grows large.
 */
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "test/fuzz/calls/random.h"

enum {
	STEPS = 300,
	SLOTS = 6,
	FIRST_SLOT = 20,
	PAGE = 4096,
	MAX_TRANSFER = 80000,
	MAPPED_SIZE = 4 * MAX_TRANSFER,
	SET_TIME_LIMIT = 1000, /* a later time is the clock's */
	USER = 1000,
};

static struct random choices;
static char data[MAX_TRANSFER];
/* A program shares mappings or punches holes: a private layer does not do both to one file. */
static bool maps;

#define ONE(...) AMONG(&choices, __VA_ARGS__)
#define NAME(...) PICK(&choices, ((const char *const[]){ __VA_ARGS__ }))

/* Prints a call, with its arguments in a format, and yields its result. */
#define SHOW(call, format, ...)                                                                    \
	(printf(#call "(" format ")", __VA_ARGS__), show_result(call(__VA_ARGS__)))

static long show_result(long result)
{
	if (result < 0)
		printf(" = %s\n", strerrorname_np(errno));
	else
		printf(" = %ld\n", result);
	return result;
}

static void show_bytes(const char *bytes, long count)
{
	uint32_t sum = 0;

	for (long i = 0; i < count; i++)
		sum = sum * 31 + (uint8_t)bytes[i];
	if (count > 0)
		printf("  bytes %x\n", sum);
}

static void show_status(const struct stat *st)
{
	printf("  mode %o, owner %d:%d, links %ld, size %ld, time %ld\n", st->st_mode, st->st_uid,
	       st->st_gid, st->st_nlink, S_ISDIR(st->st_mode) ? 0 : st->st_size,
	       MIN(st->st_mtime, SET_TIME_LIMIT));
}

/* The last four stay valid. */
static const char *path(void)
{
	static char paths[4][16];
	static unsigned next;
	char *whole = paths[next++ % ARRAY_SIZE(paths)], *end = whole;

	for (long depth = ONE(0, 0, 0, 1, 1, 2); depth; depth--)
		end = stpcpy(end, NAME("a/", "a/", "a/", "b/", "b/", "c/", "./"));
	end = stpcpy(end, NAME("a", "b", "c", "c", "d", "d", "e", "f"));
	if (one_in(&choices, 16))
		stpcpy(end, NAME("/", "/", "/."));
	return whole;
}

static int slot(void)
{
	return FIRST_SLOT + (int)below(&choices, SLOTS);
}

static int folder(void)
{
	return one_in(&choices, 6) ? slot() : AT_FDCWD;
}

static long amount(void)
{
	return ONE(0, 1, below(&choices, 100), below(&choices, 100), PAGE, below(&choices, 9000),
		   65536, below(&choices, MAX_TRANSFER));
}

static long offset(void)
{
	return one_in(&choices, 30) ? -1 : amount() * ONE(1, 1, 1, 4);
}

static mode_t mode(void)
{
	return ONE(0777, 0777, 0755, 0666, 0644, 0700, 0444, 0, 06777, 02777, 02666);
}

/* Everything that a step may need is chosen first, so that no choice depends on a result. */
struct step {
	const char *path, *other_path;
	int fd, other_fd, at, other_at;
	long size, offset;
	mode_t mode;
};

static void try_open(struct step s)
{
	int flags = ONE(O_RDWR | O_CREAT, O_RDWR | O_CREAT, O_RDWR, O_RDWR, O_WRONLY, O_RDONLY);

	flags |= ONE(0, 0, 0, 0, 0, O_TRUNC, O_APPEND, O_EXCL, O_NOFOLLOW, O_PATH, O_TMPFILE);
	if (flags & O_DIRECTORY)
		flags &= ~O_CREAT; /* Linux 6.4 changed what both together mean. */
	printf("as %d\n", s.fd);
	int fd = (int)SHOW(openat, "%d, %s, %#o, %#o", s.at, s.path, flags, s.mode);

	if (fd >= 0) {
		dup2(fd, s.fd);
		close(fd);
	}
}

static void try_descriptors(struct step s)
{
	int whence = ONE(SEEK_SET, SEEK_CUR, SEEK_END), lock = ONE(LOCK_SH, LOCK_EX, LOCK_UN);
	struct stat st;

	if (one_in(&choices, 6))
		SHOW(close, "%d", s.fd);
	else if (one_in(&choices, 5))
		SHOW(dup2, "%d, %d", s.fd, s.other_fd);
	else if (one_in(&choices, 4))
		SHOW(flock, "%d, %d", s.fd, lock | LOCK_NB);
	else if (fstat(s.fd, &st) < 0 || !S_ISDIR(st.st_mode))
		SHOW(lseek, "%d, %ld, %d", s.fd, s.offset, whence);
}

static ssize_t read_at(int fd, long size, long at)
{
	return at < 0 ? read(fd, data, size) : pread(fd, data, size, at);
}

static void try_read(struct step s)
{
	long at = ONE(-1, s.offset);

	show_bytes(data, SHOW(read_at, "%d, %ld, %ld", s.fd, s.size, at));
}

static ssize_t write_at(int fd, long size, long at)
{
	uint64_t seed = draw(&choices);

	for (long i = 0; i < size; i++)
		data[i] = (char)(seed + i % 253);
	return at < 0 ? write(fd, data, size) : pwrite(fd, data, size, at);
}

static void try_write(struct step s)
{
	long at = ONE(-1, s.offset);

	SHOW(write_at, "%d, %ld, %ld", s.fd, s.size, at);
}

/* File systems differ on whether keeping the size is a change. */
static int truncate_and_touch(const char *name, long size)
{
	return truncate(name, size) ?: utimensat(AT_FDCWD, name, NULL, 0);
}

static void try_resize(struct step s)
{
	int how =
		ONE(0, FALLOC_FL_KEEP_SIZE, maps ? 0 : FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE);

	if (one_in(&choices, 3))
		SHOW(truncate_and_touch, "%s, %ld", s.path, s.offset);
	else if (one_in(&choices, 2))
		SHOW(ftruncate, "%d, %ld", s.fd, s.offset);
	else
		SHOW(fallocate, "%d, %d, %ld, %ld", s.fd, how, s.offset, s.size);
}

/* Within one file, the result would depend on the size of the pieces. */
static void try_copy(struct step s)
{
	struct stat from, to;
	bool sends = one_in(&choices, 2);

	if (!fstat(s.fd, &from) && !fstat(s.other_fd, &to) && from.st_ino == to.st_ino)
		return;
	if (sends)
		SHOW(sendfile, "%d, %d, %p, %ld", s.other_fd, s.fd, NULL, s.size);
	else
		SHOW(copy_file_range, "%d, %p, %d, %p, %ld, %d", s.fd, NULL, s.other_fd, NULL,
		     s.size, 0);
}

/* When a store reaches the time of change differs among file systems, so that is set afterwards. */
static int store_mapped(int fd, long at, int flags)
{
	const size_t size = MAPPED_SIZE;
	char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0);
	struct stat st;

	if (bytes == MAP_FAILED || fstat(fd, &st) < 0)
		return -1;
	int old = at >= 0 && at < st.st_size ? (uint8_t)bytes[at]++ : 0;

	munmap(bytes, size);
	futimens(fd, NULL);
	return old;
}

static void try_map(struct step s)
{
	int flags = maps ? ONE(MAP_SHARED, MAP_SHARED, MAP_PRIVATE) : MAP_PRIVATE;

	SHOW(store_mapped, "%d, %ld, %d", s.fd, s.offset, flags);
}

/* Only root links: what others may depends on a setting of the host's. */
static void try_create(struct step s)
{
	int follow = ONE(0, AT_SYMLINK_FOLLOW);

	if (one_in(&choices, 2))
		SHOW(mkdirat, "%d, %s, %#o", s.at, s.path, s.mode);
	else if (one_in(&choices, 3))
		SHOW(symlinkat, "%s, %d, %s", s.other_path, s.at, s.path);
	else if (setfsuid(-1) != 0)
		return;
	else if (one_in(&choices, 4))
		SHOW(linkat, "%d, %s, %d, %s, %#x", s.fd, "", s.at, s.path, AT_EMPTY_PATH);
	else
		SHOW(linkat, "%d, %s, %d, %s, %#x", s.other_at, s.other_path, s.at, s.path, follow);
}

static void try_remove(struct step s)
{
	int flags = ONE(0, 0, AT_REMOVEDIR);

	SHOW(unlinkat, "%d, %s, %#x", s.at, s.path, flags);
}

static bool is_folder(int at, const char *path)
{
	struct stat status;

	return !fstatat(at, path, &status, AT_SYMLINK_NOFOLLOW) && S_ISDIR(status.st_mode);
}

static bool ends_in_slash(const char *path)
{
	return *path && path[strlen(path) - 1] == '/';
}

static void try_rename(struct step s)
{
	int flags = ONE(0, 0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE);

	/* Between a file and a folder above it, versions of Linux differ in the fault they name. */
	if ((ends_in_slash(s.path) || ends_in_slash(s.other_path)) &&
	    !faccessat(s.other_at, s.other_path, F_OK, 0) && !is_folder(s.at, s.path))
		return;
	if (flags == RENAME_EXCHANGE && ends_in_slash(s.other_path) &&
	    !is_folder(s.other_at, s.other_path))
		return;
	SHOW(renameat2, "%d, %s, %d, %s, %d", s.at, s.path, s.other_at, s.other_path, flags);
}

static int set_time(int at, const char *name, long seconds, int flags)
{
	return utimensat(at, name, (struct timespec[]){ { seconds }, { seconds } }, flags);
}

static void try_attributes(struct step s)
{
	int user = ONE(0, USER, -1), group = ONE(0, USER, -1), flags = ONE(0, AT_SYMLINK_NOFOLLOW);

	if (one_in(&choices, 5))
		SHOW(fchmodat, "%d, %s, %#o, %d", s.at, s.path, s.mode, 0);
	else if (one_in(&choices, 4))
		SHOW(fchmod, "%d, %#o", s.fd, s.mode);
	else if (one_in(&choices, 3))
		SHOW(fchownat, "%d, %s, %d, %d, %#x", s.at, s.path, user, group, flags);
	else if (one_in(&choices, 3))
		SHOW(fchown, "%d, %d, %d", s.fd, user, group);
	else
		SHOW(set_time, "%d, %s, %ld, %#x", s.at, s.path, s.size % SET_TIME_LIMIT, flags);
}

static int set_attribute(const char *name, const char *key, long size, int flags)
{
	return setxattr(name, key, memset(data, (int)size, size), size, flags);
}

static ssize_t get_attribute(const char *name, const char *key, long size)
{
	return getxattr(name, key, data, size);
}

static void try_extended(struct step s)
{
	const char *key = NAME("user.a", "user.b");
	int flags = ONE(0, 0, XATTR_CREATE, XATTR_REPLACE);

	if (one_in(&choices, 2))
		SHOW(set_attribute, "%s, %s, %ld, %d", s.path, key, s.size % 64, flags);
	else if (one_in(&choices, 3))
		SHOW(removexattr, "%s, %s", s.path, key);
	else
		SHOW(get_attribute, "%s, %s, %ld", s.path, key, s.size % 128);
}

static int status_of(int at, const char *name, int flags)
{
	struct stat st;

	if (fstatat(at, name, &st, flags) < 0)
		return -1;
	show_status(&st);
	return 0;
}

static void try_status(struct step s)
{
	int flags = ONE(0, AT_SYMLINK_NOFOLLOW), access = ONE(R_OK, W_OK, X_OK);

	if (one_in(&choices, 5))
		SHOW(faccessat, "%d, %s, %d, %#x", s.at, s.path, access, AT_EACCESS);
	else if (one_in(&choices, 2))
		SHOW(status_of, "%d, %s, %#x", s.fd, "", AT_EMPTY_PATH);
	else
		SHOW(status_of, "%d, %s, %#x", s.at, s.path, flags);
}

static int list(int at, const char *name)
{
	struct dirent **entries;
	int count = scandirat(at, name, &entries, NULL, alphasort);

	for (int i = 0; i < count; i++) {
		printf(" %s:%d", entries[i]->d_name, entries[i]->d_type);
		free(entries[i]);
	}
	if (count >= 0)
		free(entries);
	return count;
}

static void try_list(struct step s)
{
	const char *name = NAME(".", "a", "b", s.path);

	SHOW(list, "%d, %s", s.at, name);
}

static void try_identity(struct step s)
{
	int id = ONE(0, 0, 0, USER), mask = ONE(0, 0, 022);

	SHOW(setfsgid, "%d", id);
	SHOW(setfsuid, "%d", id);
	SHOW(umask, "%#o", mask);
}

static void take_step(void)
{
	static void (*const tries[])(struct step) = {
		try_open,   try_open,   try_open,   try_open,       try_descriptors, try_read,
		try_read,   try_write,  try_write,  try_resize,     try_copy,        try_map,
		try_create, try_create, try_remove, try_remove,     try_rename,      try_rename,
		try_status, try_status, try_list,   try_attributes, try_attributes,  try_extended,
	};
	struct step s = { .path = path() };

	s.other_path = path(), s.fd = slot(), s.other_fd = slot(), s.at = folder();
	s.other_at = folder(), s.size = amount(), s.offset = offset(), s.mode = mode();
	(one_in(&choices, 40) ? try_identity : PICK(&choices, tries))(s);
}

static void show_contents(const char *name)
{
	int fd = open(name, O_RDONLY);

	for (ssize_t count; (count = read(fd, data, sizeof(data))) > 0;)
		show_bytes(data, count);
	close(fd);
}

static void show_tree(const char *name)
{
	struct stat st = { 0 };

	printf("tree %s: %d\n", name, lstat(name, &st));
	show_status(&st);
	show_bytes(data, lgetxattr(name, "user.a", data, sizeof(data)));
	show_bytes(data, readlink(name, data, sizeof(data)));
	if (S_ISREG(st.st_mode))
		show_contents(name);
	for (char entry = 'a'; S_ISDIR(st.st_mode) && entry <= 'f'; entry++) {
		char below[256];

		snprintf(below, sizeof(below), "%s/%c", name, entry);
		if (faccessat(AT_FDCWD, below, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
			show_tree(below);
	}
}

static void run_program(int top, uint64_t seed, uint64_t number)
{
	char name[24];

	snprintf(name, sizeof(name), "%lu", number);
	printf("program %s\n", name);
	maps = number % 2;
	umask(0);
	if (fchdir(top) < 0 || (mkdir(name, 0777) < 0 && errno != EEXIST) || chdir(name) < 0)
		err(1, "enter the folder %s", name);
	mkdir("a", 0777);
	mkdir("b", 0777);
	for (int step = 0; step < STEPS; step++) {
		choices = stream_of(seed, number * STEPS + step);
		take_step();
	}
	setfsuid(0);
	setfsgid(0);
	close_range(FIRST_SLOT, FIRST_SLOT + SLOTS, 0);
	show_tree(".");
}

int main(int argc, char **argv)
{
	if (argc != 4 || getpid() != 1)
		errx(2, "test/fuzz/calls/run starts this, in a container");
	uint64_t seed = strtoull(argv[1], NULL, 0), first = strtoull(argv[2], NULL, 0);
	int top = open(".", O_PATH);

	for (uint64_t i = first; i < first + strtoull(argv[3], NULL, 0); i++)
		run_program(top, seed, i);
	puts("done");
	return 0;
}
