/*
 * What a guest sets by text. Each piece of an input is a step, a choice, and then bytes: for a file
 * in /proc, the names and options of a mount, or a terminal. Texts in a step are parted by zeroes.
 */
#include <asm/termbits.h>
#include <linux/mount.h>
#include <linux/sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "test/fuzz/harness/sentry.h"

enum action {
	WRITE_FILE,
	MOUNT,
	REMOUNT,
	CONFIGURE, /* a file system, key by key */
	UNSHARE,
	SET_TERMINAL,
	TYPE,
	ACTIONS
};

enum {
	MASTER, /* the guest's descriptors */
	TERMINAL,
	PROC,
	STEPS_MAX = 16,
	TEXT_MAX = 256 << 10,
	BLANKS_IN_MOUNT = 5,
};

static const struct {
	const char *name, *example;
} files[] = {
	{ "self/uid_map", "0 0 1\n" },
	{ "self/setgroups", "deny\n" },
	{ "self/gid_map", " 5\t0 1\n" },
	{ "self/comm", "a) b\n" },
	{ "self/oom_score_adj", "100\n" },
	{ "self/timerslack_ns", "7" },
	{ "sys/kernel/hostname", "a\nb" },
	{ "sys/kernel/domainname", "a" },
	{ "sys/net/core/somaxconn", "1" },
	{ "sys/net/ipv4/ip_forward", "1" },
	{ "sys/net/ipv4/ip_local_port_range", "2000\t3000\n" },
	{ "sys/net/ipv4/ip_unprivileged_port_start", "80" },
	{ "sys/net/ipv4/ping_group_range", "1 0" },
	{ "sys/net/ipv6/bindv6only", "1" },
	{ "sys/net/unix/max_dgram_qlen", "2" },
};

static const struct {
	const char *name, *example;
} types[] = {
	{ "tmpfs", "size=10%,nr_inodes=1k,mode=0755,uid=1,gid=0x2,huge=never,inode64,sync" },
	{ "devpts", "newinstance,ptmxmode=666,mode=620,uid=0,gid=5,max=3" },
	{ "proc", "hidepid=off,gid=1,ro" },
	{ "mqueue", "" },
	{ "sysfs", "" },
};

static uint64_t room, last_point;

static uint64_t put_text(const char *text)
{
	return guest_put(text, strlen(text) + 1);
}

static uint64_t put_next_text(struct reader *bytes)
{
	size_t len = strnlen((const char *)bytes->at, bytes->left);
	const char *text = arena_text(&scratch, (const char *)bytes->at, len);

	CHECK(reader_take(bytes, MIN(len + 1, bytes->left), &(struct reader){ 0 }) == 0);
	return put_text(text);
}

/* By way of a descriptor, since a mount may have covered it. */
static long open_in_proc(const char *name, int flags)
{
	return GUEST_CALL(openat, PROC, put_text(name), flags);
}

static struct reader shown(const char *name)
{
	long fd = open_in_proc(name, O_RDONLY), len = GUEST_CALL(read, fd, room, TEXT_MAX);

	GUEST_CALL(close, fd);
	return len > 0 ? guest_get(room, len) : reader_of("", 0);
}

static bool store(const char *name, struct reader text)
{
	long fd = open_in_proc(name, O_WRONLY);
	long len = GUEST_CALL(write, fd, guest_put(text.at, text.left), text.left);

	GUEST_CALL(close, fd);
	CHECK(len < 0 || (size_t)len == text.left);
	return len >= 0;
}

/* What is refused changes nothing, and nor does what is shown. A name keeps its line's end. */
static void write_file(const char *name, struct reader text)
{
	struct reader before = shown(name);
	bool taken = store(name, text);
	struct reader after = shown(name);

	CHECK(taken || same_bytes(before, after));
	if (strcmp(name, "self/comm") != 0)
		store(name, after);
	CHECK(same_bytes(after, shown(name)));
}

static size_t count_of(struct reader text, uint8_t wanted)
{
	size_t count = 0;

	while (text.left)
		count += take_byte(&text) == wanted;
	return count;
}

/* No name or option can make a line or a column of its own. */
static void check_mounts(struct reader before, long result, size_t most_added)
{
	struct reader after = shown("self/mounts");
	size_t lines = count_of(after, '\n');

	CHECK(result == 0 || same_bytes(before, after));
	CHECK(lines <= count_of(before, '\n') + most_added);
	CHECK(count_of(after, ' ') == lines * BLANKS_IN_MOUNT && !count_of(after, '\t'));
	CHECK(count_of(shown("self/mountinfo"), '\n') == lines);
}

static void mount_new(const char *type, struct reader bytes)
{
	struct reader before = shown("self/mounts");
	uint64_t options = put_next_text(&bytes), source = put_next_text(&bytes);

	last_point = put_next_text(&bytes);
	GUEST_CALL(mkdir, last_point, 0755);
	check_mounts(before, GUEST_CALL(mount, source, last_point, put_text(type), 0, options), 1);
}

static void remount(struct reader bytes)
{
	struct reader before = shown("self/mounts");

	check_mounts(before, GUEST_CALL(mount, 0, last_point, 0, MS_REMOUNT, put_next_text(&bytes)),
		     0);
}

static void configure(const char *type, struct reader bytes)
{
	long fd = GUEST_CALL(fsopen, put_text(type));

	while (bytes.left) {
		uint64_t key = put_next_text(&bytes), value = put_next_text(&bytes);

		if (GUEST_CALL(fsconfig, fd, FSCONFIG_SET_STRING, key, value) < 0)
			GUEST_CALL(fsconfig, fd, FSCONFIG_SET_FLAG, key);
	}
	GUEST_CALL(fsconfig, fd, FSCONFIG_CMD_CREATE);
	GUEST_CALL(close, fd);
}

static void set_terminal(struct reader bytes)
{
	struct termios settings;

	TAKE(&bytes, &settings);
	GUEST_CALL(ioctl, TERMINAL, TCSETS, GUEST_PUT(&settings));
}

/* However a line is edited, no more is read than a terminal can hold. */
static void type_on(int fd, struct reader bytes)
{
	GUEST_CALL(write, fd, guest_put(bytes.at, bytes.left), bytes.left);
	CHECK(GUEST_CALL(read, TERMINAL, room, TEXT_MAX) <= (long)PAGE_SIZE);
	GUEST_CALL(read, MASTER, room, TEXT_MAX);
}

static void take_step(struct reader bytes)
{
	enum action action = take_byte(&bytes) % ACTIONS;
	uint8_t choice = take_byte(&bytes);

	switch (action) {
	case WRITE_FILE:
		return write_file(files[choice % ARRAY_SIZE(files)].name, bytes);
	case MOUNT:
		return mount_new(types[choice % ARRAY_SIZE(types)].name, bytes);
	case REMOUNT:
		return remount(bytes);
	case CONFIGURE:
		return configure(types[choice % ARRAY_SIZE(types)].name, bytes);
	case UNSHARE:
		return IGNORE(GUEST_CALL(unshare, CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET |
							  CLONE_NEWUTS));
	case SET_TERMINAL:
		return set_terminal(bytes);
	default:
		return type_on(choice & 1 ? TERMINAL : MASTER, bytes);
	}
}

static void mount_own(const char *type)
{
	uint64_t name = put_text(type);

	CHECK(GUEST_CALL(mkdir, name, 0755) == 0 && GUEST_CALL(mount, name, name, name) == 0);
}

static void play(struct reader input)
{
	const int flags = O_RDWR | O_NOCTTY | O_NONBLOCK;

	mount_own("devpts");
	mount_own("proc");
	CHECK(GUEST_CALL(open, put_text("devpts/ptmx"), flags) == MASTER);
	CHECK(GUEST_CALL(ioctl, MASTER, TIOCSPTLCK, GUEST_PUT(&(int){ 0 })) == 0);
	CHECK(GUEST_CALL(open, put_text("devpts/0"), flags) == TERMINAL);
	CHECK(GUEST_CALL(open, put_text("proc"), O_PATH) == PROC);
	last_point = put_text(".");
	room = GUEST_CALL(mmap, 0, TEXT_MAX, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			  UINT64_MAX);
	for (int count = 0; input.left && count < STEPS_MAX; count++)
		take_step(take_piece(&input));
}

void fuzz_one(struct reader input)
{
	guest_play(play, input);
}

void fuzz_set_up(void)
{
	guest_start();
}

static void seed_step(enum action action, size_t choice, const char *text)
{
	writer_printf(&seed, "%c%c%s" NEXT, action, (int)choice, text);
}

static void seed_typing(struct termios settings)
{
	memcpy(settings.c_cc, "\3\34\177\25\4\0\1\0\21\23\32\0\22\17\27\26", VEOL2);
	writer_printf(&seed, "%c%c", SET_TERMINAL, 0);
	WRITE(&seed, &settings);
	writer_text(&seed, NEXT);
	seed_step(TYPE, MASTER, "a\tb \u00e9\177\177\27\22\26\3c\25\23d\21\r\377\4\3e\n");
	seed_step(TYPE, TERMINAL, "a\tb\r\n\b");
	seed_end();
}

void fuzz_write_seeds(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		if (i % 3 == 0)
			seed_step(i ? REMOUNT : UNSHARE, 0, "");
		seed_step(WRITE_FILE, i, files[i].example);
		if (i % 3 == 2)
			seed_end();
	}
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		writer_printf(&seed, "%c%c%s%ca b%cc\nd" NEXT, MOUNT, (int)i, types[i].example, 0,
			      0);
		seed_step(REMOUNT, 0, types[i].example);
		seed_end();
	}
	SEED("\3\0size\0"
	     "1m\0source\0a\0ro\0\0inode32");
	seed_typing((struct termios){ ICRNL | IXON | IUTF8 | PARMRK, OPOST | ONLCR | XTABS, CS8,
				      ICANON | ISIG | IEXTEN | ECHO | ECHOE | ECHOKE | ECHOCTL });
	seed_typing((struct termios){ ISTRIP, OPOST | OCRNL, CS8, ECHO });
}
