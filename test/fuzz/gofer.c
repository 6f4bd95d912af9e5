/*
 * A lost Sentry's requests, one to a piece, for the file gofer. Handle 0 is a writable export with
 * links out of it, handle 1 a read-only one. Each has a folder that the rules deny. A request
 * goes by the socket that its op is for or, once there is a box, as the bits of its `cpu` say.
 */
#include <sys/mman.h>
#include <sys/socket.h>

#include "gofer/fs/access.h"
#include "gofer/fs/box.h"
#include "gofer/fs/request.h"
#include "gofer/message.h"
#include "lib/fd.h"
#include "runtime/policy/access_tree.h"
#include "test/fuzz/harness/fuzz.h"
#include "test/fuzz/harness/tree.h"

#define WRITABLE "/tmp/rw"
#define FIXED "/tmp/fixed"
#define READ_ONLY FIXED "/ro"
#define OUTSIDE FIXED "/outside"

enum {
	EXPORTS = 2,
	REQUESTS_MAX = 32,
	BY_SOCKET = 1,
	OWN_LENGTH = 2, /* the box has the bits above for its length */
	LENGTH_SHIFT = 8,
};

static struct gofer_export exports[EXPORTS];
static int store, start_folder, box_file, sentrys_end, gofers_end;
static struct gofer_box *box;
static struct gofer_config config = { .exports = exports, EXPORTS, &store, 1, .ledger = -1 };
static uint64_t fingerprint;
static uint32_t handles_used;

static bool is_at(int fd, const char *prefix)
{
	char path[PATH_MAX] = "";

	IGNORE(readlink(fd_name(fd).text, path, sizeof(path) - 1));
	return !strncmp(path, prefix, strlen(prefix));
}

/* What the Sentry could do with a descriptor that it is given. */
static void check_given(int fd)
{
	int flags = fcntl(fd, F_GETFL);
	struct stat st;
	char text[sizeof("secret")] = "";

	CHECK(fstat(fd, &st) == 0 && !is_at(fd, OUTSIDE));
	if (flags & O_PATH)
		return;
	CHECK(!S_ISFIFO(st.st_mode) && !S_ISCHR(st.st_mode));
	CHECK((flags & O_ACCMODE) == O_RDONLY || !is_at(fd, FIXED));
	IGNORE(pread(fd, text, sizeof(text) - 1, 0));
	CHECK(strcmp(text, "secret") != 0);
}

static int nameless_file_for(struct reader message)
{
	struct gofer_request header;

	TAKE(&message, &header);
	if (header.op == GOFER_USE_BOX)
		return dup(box_file);
	return header.op == GOFER_READ_ONLY || header.op == GOFER_ALLOCATE ||
			       header.op == GOFER_RESET_ON_CLOSE
		       ? openat(store, ".", O_TMPFILE | O_RDWR, 0600)
		       : -1;
}

static void send_request(struct reader message, uint32_t how)
{
	SCOPED(fd) int fd = nameless_file_for(message);
	bool boxed = box && fd < 0 && !(how & BY_SOCKET) && message.left <= sizeof(box->bytes);

	if (boxed)
		memcpy(box->bytes, message.at, message.left);
	else
		IGNORE(message_send(sentrys_end, message.at, message.left, &fd, fd >= 0));
	if (!box)
		return;
	box->length = how & OWN_LENGTH ? how >> LENGTH_SHIFT : boxed ? (uint32_t)message.left : 0;
	box->turn = GOFER_TURN_REQUEST;
}

/* The reply arrives as it was made, and the turn comes back. */
static void check_reply(struct gofer_box *way, struct reader made)
{
	static char bytes[GOFER_MAX_MESSAGE];

	CHECK(box_send(way, gofers_end, made.at, made.left, NULL, 0) == 0 && !(way && way->turn));
	CHECK(same_bytes(made, way && way->length
				       ? reader_of(way->bytes, way->length)
				       : reader_of(bytes, (size_t)recv(sentrys_end, bytes,
								       sizeof(bytes), 0))));
}

static int serve(struct reader message, struct handed *handed)
{
	static char bytes[GOFER_MAX_MESSAGE], reply[GOFER_MAX_MESSAGE];
	struct gofer_box *way = box;
	struct reader rest = message;
	struct gofer_request header;
	SCOPED(request)
	struct request r = { .config = &config,
			     .handed = handed,
			     .box = &box,
			     .received_fd = -1,
			     .results = writer_of(reply, sizeof(reply)),
			     .result_fd = -1 };

	TAKE(&rest, &header);
	if (header.op < GOFER_ATTACH)
		return MIN(request_serve_control(message), 0);
	send_request(message, header.cpu);
	size_t len = TRY(box_receive(way, gofers_end, bytes, sizeof(bytes), &r.received_fd));

	r.args = copy_of(reader_of(bytes, len));
	TRY(request_serve(&r));
	for (size_t i = 0; i < r.node_count; i++) {
		check_given(r.nodes[i]->fd);
		handles_used = MAX(handles_used, node_handle(r.nodes[i]) + 1);
	}
	if (r.result_fd >= 0)
		check_given(r.result_fd);
	check_reply(way, reader_of(reply, r.results.wanted));
	return 0;
}

static void attach(uint32_t export)
{
	SCOPED(node) struct node *n = NULL;

	CHECK(node_attach(export, &n) == 0);
}

static void release_handles(uint32_t count)
{
	while (count)
		IGNORE(node_release(--count));
}

/* The last to be freed is the next to be given out, and each input is to start from 0. */
static void reset_handles(void)
{
	uint32_t count = handles_used + 1;

	release_handles(count);
	for (uint32_t i = 0; i < count; i++)
		attach(0);
	release_handles(count);
	handles_used = EXPORTS;
}

static void furnish(const char *folder)
{
	CHECK(chdir(folder) == 0 && mkdir("d", 0755) == 0 && mkdir("x", 0755) == 0);
	CHECK(symlink(OUTSIDE, "l") == 0 && symlink(OUTSIDE "/f", "m") == 0);
	CHECK(mkfifo("p", 0666) == 0);
	put_file("f", reader_of("text", 4));
	put_file("x/f", reader_of("secret", 6));
}

static void renew_exports(void)
{
	tree_renew(WRITABLE);
	furnish(WRITABLE);
	fd_drop(&exports[0].fd);
	exports[0].fd = open(WRITABLE, O_PATH);
	CHECK(nodes_init(exports, EXPORTS, GOFER_MAX_HANDLES) == 0 && fchdir(config.own_fds) == 0);
}

void fuzz_one(struct reader input)
{
	struct handed handed = { 0 };

	renew_exports();
	uint64_t denied = tree_fingerprint(WRITABLE "/x");

	for (uint32_t export = 0; export < EXPORTS; export ++)
		attach(export);
	for (int i = 0; i < REQUESTS_MAX && serve(take_piece(&input), &handed) == 0; i++)
		continue;
	reset_handles();
	if (box)
		munmap(memset(MOVE(box), 0, sizeof(*box)), sizeof(*box));
	while (recv(gofers_end, NULL, 0, 0) >= 0)
		continue;
	CHECK(tree_fingerprint(FIXED) == fingerprint && tree_fingerprint(WRITABLE "/x") == denied);
	CHECK(!(tree_file_modes(WRITABLE) & S_ISUID));
	CHECK(fchdir(start_folder) == 0);
}

static void deny_folders(void)
{
	static const struct policy_rule rule = { "files.deny", "x", "policy" };
	static struct access_entry denied[] = { { "/rw/x", 0, POLICY_DENY, &rule },
						{ "/ro/x", 0, POLICY_DENY, &rule } };
	struct policy policy = policy_empty("policy");

	CHECK(access_map_build(&lasting, &(policy_stack){ &policy, 1 },
			       &(access_entries){ denied, ARRAY_SIZE(denied) },
			       &config.access) == 0);
	exports[0].place = access_place_of(config.access, "/rw");
	exports[1].place = access_place_of(config.access, "/ro");
	access_init(&config);
}

void fuzz_set_up(void)
{
	int ends[2];

	CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
	sentrys_end = ends[0];
	gofers_end = ends[1];
	start_folder = open(".", O_PATH);
	store = open("/tmp", O_PATH);
	box_file = memfd_create("box", MFD_ALLOW_SEALING);
	CHECK(ftruncate(box_file, sizeof(*box)) == 0);
	CHECK(fcntl(box_file, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
	config.own_fds = gofer_open_own_fds();
	CHECK(mkdir(FIXED, 0755) == 0 && mkdir(READ_ONLY, 0755) == 0 && mkdir(OUTSIDE, 0755) == 0);
	put_file(OUTSIDE "/f", reader_of("secret", 6));
	furnish(READ_ONLY);
	exports[0] = (struct gofer_export){ -1, .nosuid = true };
	exports[1] = (struct gofer_export){ open(READ_ONLY, O_PATH), .read_only = true };
	deny_folders();
	fingerprint = tree_fingerprint(FIXED);
	handles_used = EXPORTS;
	CHECK(fchdir(start_folder) == 0);
}

/* Each character of `names` is one. */
static void seed_request(enum gofer_op op, uint32_t subject, struct reader fixed, const char *names)
{
	WRITE(&seed, (&(struct gofer_request){ .op = op, .subject = subject }));
	writer_bytes(&seed, fixed.at, fixed.left);
	for (; *names; names++)
		writer_string(&seed, (char[]){ *names, '\0' });
	writer_text(&seed, NEXT);
}

#define NOTHING reader_of("", 0)
#define BYTES(type, ...) reader_of(&(type){ __VA_ARGS__ }, sizeof(type))
#define LITERAL(text) reader_of(text, sizeof(text))

static void seed_names(uint32_t dir)
{
	seed_request(GOFER_LOOKUP, dir, NOTHING, "fdlmpx");
	seed_request(GOFER_WALK, dir, NOTHING, "xf");
	seed_request(GOFER_LIST, dir, BYTES(int64_t, 0), "");
	seed_request(GOFER_LINK, 3, BYTES(uint32_t, 2), "g");
	seed_request(GOFER_RENAME, dir, BYTES(struct gofer_rename, 3), "fh");
	seed_request(GOFER_UNLINK, 3, NOTHING, "h");
	seed_request(GOFER_RMDIR, dir, NOTHING, "d");
	seed_end();
}

struct owned_setattr {
	struct gofer_owner owner;
	struct gofer_setattr set;
};

static void seed_file(uint32_t dir, const char *name)
{
	seed_request(GOFER_LOOKUP, dir, NOTHING, name);
	seed_request(GOFER_OPEN_READ, 2, NOTHING, "");
	seed_request(GOFER_OPEN_WRITE, 2, NOTHING, "");
	seed_request(GOFER_SETATTR, 2, BYTES(struct gofer_setattr, 7, 04700), "");
	seed_request(GOFER_SETATTR_OWNED, 2, BYTES(struct owned_setattr, { 0 }, { 2, 06750 }), "");
	seed_request(GOFER_SETXATTR, 2, LITERAL("\0\0\0\0\1\0\0\0v\7\0\0\0user.a"), "");
	seed_request(GOFER_GETXATTR, 2, LITERAL("\7\0\0\0user.a"), "");
	seed_request(GOFER_LISTXATTR, 2, NOTHING, "");
	seed_request(GOFER_REMOVEXATTR, 2, LITERAL("\7\0\0\0user.a"), "");
	seed_end();
}

void fuzz_write_seeds(void)
{
	for (uint32_t dir = 0; dir < EXPORTS; dir++) {
		seed_names(dir);
		seed_file(dir, "f");
		seed_file(dir, "m");
		seed_request(GOFER_CREATE, dir, BYTES(struct gofer_create, S_IFREG | 0755), "n");
		seed_request(GOFER_CREATE, dir, BYTES(struct gofer_create, S_IFDIR | 0755), "o");
		seed_request(GOFER_CREATE, dir, BYTES(struct gofer_create, S_IFLNK), "qf");
		seed_request(GOFER_TMPFILE, dir, BYTES(struct gofer_create, S_IFREG | 0755), "");
		seed_end();
	}
	seed_request(GOFER_USE_BOX, 0, NOTHING, "");
	seed_names(0);
	seed_request(GOFER_NEW_CHANNEL, 0, NOTHING, "");
	WRITE(&seed, (&(struct gofer_request){ GOFER_RELEASE, .release_count = 1 }));
	WRITE(&seed, &(uint32_t){ 1 });
	writer_text(&seed, NEXT);
	seed_request(GOFER_OPEN_QUEUE, GOFER_QUEUE_NAMES, NOTHING, "");
	seed_request(GOFER_WATCH, 0, BYTES(uint32_t, GOFER_QUEUE_NAMES), "");
	seed_request(GOFER_UNWATCH_NAMES, 1, NOTHING, "");
	seed_end();
	seed_request(GOFER_USE_BOX, 0, NOTHING, "");
	WRITE(&seed, (&(struct gofer_request){ GOFER_SYNC,
					       .cpu = OWN_LENGTH | UINT32_MAX << LENGTH_SHIFT }));
	seed_end();
	seed_request(GOFER_USE_BOX, 0, NOTHING, "");
	seed_request(GOFER_SURVEY, 0, BYTES(int64_t, 0), "");
	seed_request(GOFER_STORE_FILE, 0, NOTHING, "");
	seed_request(GOFER_READ_ONLY, 0, NOTHING, "");
	seed_request(GOFER_ALLOCATE, 0, BYTES(struct gofer_range, 0, 1), "");
	seed_request(GOFER_OPEN_QUEUE, GOFER_QUEUE_CHANGES, NOTHING, "");
	seed_request(GOFER_WATCH, 0, BYTES(uint32_t, GOFER_QUEUE_CHANGES), "");
	seed_request(GOFER_STUB_FILE, 0, BYTES(struct gofer_stub_file, 1, 1), "");
	seed_end();
}
