#include "gofer/fs/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "gofer/fs/node.h"
#include "lib/fd.h"

/* Older headers lack these two. */
#define RIGHT_REFER BIT(13)
#define RIGHT_TRUNCATE BIT(14)

#define READ_RIGHTS (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define WRITE_RIGHTS                                                                               \
	(LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR |                           \
	 LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_DIR |                            \
	 LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_SOCK |                              \
	 LANDLOCK_ACCESS_FS_MAKE_FIFO | LANDLOCK_ACCESS_FS_MAKE_SYM | RIGHT_REFER |                \
	 RIGHT_TRUNCATE)
#define FILE_RIGHTS (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | RIGHT_TRUNCATE)

enum {
	ABI_WITH_REFER = 2,
	ABI_WITH_TRUNCATE = 3,
};

struct grant {
	int ruleset;
	const struct access_map *map;
	enum access_kind kind;
	uint64_t rights;
	bool is_image;  /* in which the host makes no new name */
	bool read_only; /* nor does the guest */
};

static long abi_version(void)
{
	return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
}

bool landlock_applies(const struct gofer_config *config)
{
	const struct access_node *root =
		config->access ? access_node_at(config->access, ACCESS_ROOT) : NULL;

	return root && (root->unlisted_by[ACCESS_READ] || root->unlisted_by[ACCESS_WRITE]) &&
	       abi_version() >= ABI_WITH_REFER;
}

static int allow(const struct grant *g, int fd)
{
	struct statx st;

	TRY(describe(fd, &st));
	struct landlock_path_beneath_attr rule = {
		g->rights & (S_ISDIR(st.stx_mode) ? UINT64_MAX : FILE_RIGHTS), fd
	};

	return (int)errno_result(
		syscall(SYS_landlock_add_rule, g->ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0));
}

#define FOR_EACH_CHILD(child, map, place)                                                          \
	for (access_place child = (place)&1 ? 0 : access_node_at(map, place)->first_child; child;  \
	     child = access_node_at(map, child)->next_sibling)

/* The recursion, here and below, is as deep as the operator's longest rule. */
static bool allows_any(const struct access_map *map, access_place place, enum access_kind kind)
{
	if (!access_refusal(map, place, kind))
		return true;
	FOR_EACH_CHILD(child, map, place)
	{
		if (allows_any(map, child, kind))
			return true;
	}
	return false;
}

static int allow_below(const struct grant *g, int fd, access_place place);

static int allow_child(const struct grant *g, int dir, access_place place)
{
	const char *name = access_text(g->map, access_node_at(g->map, place)->name);
	SCOPED(fd) int fd = open_beneath(dir, name, O_PATH, 0);
	struct statx st;
	mode_t type = fd >= 0 && describe(fd, &st) == 0 ? st.stx_mode : 0;

	if (S_ISDIR(type))
		return allow_below(g, fd, place);
	bool may_appear =
		!g->is_image || (!g->read_only && allows_any(g->map, place, ACCESS_WRITE));

	/* A rule on a file itself would not outlive an editor's saving it. */
	return S_ISREG(type) || may_appear ? allow(g, dir) : 0;
}

static int allow_below(const struct grant *g, int fd, access_place place)
{
	if (!access_refusal(g->map, place, g->kind))
		return allow(g, fd);
	FOR_EACH_CHILD(child, g->map, place)
	{
		if (allows_any(g->map, child, g->kind))
			TRY(allow_child(g, fd, child));
	}
	return 0;
}

static int allow_all(struct grant *g, const struct gofer_config *config)
{
	for (size_t i = 0; i < config->export_count; i++) {
		const struct gofer_export *export = &config->exports[i];

		g->is_image = i == 0;
		g->read_only = export->read_only;
		if (g->kind == ACCESS_READ || !export->read_only)
			TRY(allow_below(g, export->fd, export->place));
	}
	for (size_t i = 0; i < config->store_count; i++)
		TRY(allow(g, config->stores[i]));
	return 0;
}

int landlock_confine(const struct gofer_config *config)
{
	uint64_t writes = WRITE_RIGHTS & ~(abi_version() < ABI_WITH_TRUNCATE ? RIGHT_TRUNCATE : 0);
	const struct landlock_ruleset_attr handled = { READ_RIGHTS | writes |
						       LANDLOCK_ACCESS_FS_EXECUTE |
						       LANDLOCK_ACCESS_FS_MAKE_CHAR |
						       LANDLOCK_ACCESS_FS_MAKE_BLOCK };
	SCOPED(fd)
	int ruleset = (int)TRY(
		errno_result(syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0)));

	TRY(allow_all(&(struct grant){ ruleset, config->access, ACCESS_READ, READ_RIGHTS },
		      config));
	TRY(allow_all(&(struct grant){ ruleset, config->access, ACCESS_WRITE, writes }, config));
	TRY(errno_result(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)));
	return (int)errno_result(syscall(SYS_landlock_restrict_self, ruleset, 0));
}
