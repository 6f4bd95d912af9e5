/*
 * The small parsers, one for each selector: a hosts file, systemd's replies, a cgroup's files, a
 * line of mountinfo, a snapshot's recipe, a command line, two files' names, the machine code
 * around a guest's system call, and the host's list of a stub's mappings.
 */
#include <sys/socket.h>
#include <sys/sysmacros.h>

#include "lib/amount.h"
#include "lib/quote.h"
#include "lib/spelling.h"
#include "runtime/cgroup/live.h"
#include "runtime/cgroup/scope.h"
#include "runtime/cmd/cli.h"
#include "runtime/container/network.h"
#include "runtime/container/recipe.h"
#include "sentry/arch/regs.h"
#include "sentry/platform/smaps.h"
#include "sentry/platform/trap/sites.h"
#include "test/fuzz/harness/json.h"

/* The first has a table that must be emptied, and the second reads only the host's own file. */
#include "gofer/egress/names.c"   /* NOLINT(bugprone-suspicious-include) */
#include "runtime/policy/views.c" /* NOLINT(bugprone-suspicious-include) */

#define CGROUP "/tmp/cgroup"
#define DOCUMENT "/tmp/document"
#define CGROUP_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789_-, \n"

enum selector {
	HOSTS_FILE,
	BUS_REPLIES,
	CGROUP_FILE,
	MOUNTINFO,
	RECIPE,
	COMMAND_LINE,
	FILE_NAMES,
	CALL_SITE,
	MAPPINGS,
	SELECTORS
};

static const char *const cgroup_files[] = { "memory.stat", "memory.max",  "cpu.stat",
					    "cpu.max",     "cpuset.cpus", "io.weight" };
static int bus_ends[2];

static void check_host(const struct name_entry *entry, const char *text)
{
	struct dns_query query = { .type = IN6_IS_ADDR_V4MAPPED(&entry->address) ? DNS_A
										 : DNS_AAAA };
	struct dns_answer answer = { 0 };

	CHECK(egress_name_clean(entry->name, strlen(entry->name), query.name) == 0);
	CHECK(strcasestr(text, entry->name) && names_has(query.name, &entry->address));
	CHECK(names_answer_from_hosts(&query, &answer) && answer.count);
	CHECK(answer.count <= DNS_ADDRESSES_MAX && names_next(&entry->address, NULL));
}

static void read_hosts(struct reader input)
{
	const char *text = take_text(&input);
	string_list lines = arena_split(&scratch, text, '\n');

	FOR_EACH(line, lines)
		CHECK(names_read_hosts(&scratch, arena_printf(&scratch, "::1 #%s", *line)) == 0);
	CHECK(RB_EMPTY(&tree) && names_read_hosts(&scratch, text) == 0);
	for (struct name_entry *entry; (entry = TAILQ_FIRST(&hosts));) {
		check_host(entry, text);
		TAILQ_REMOVE(&hosts, entry, by_age);
		RB_REMOVE(name_tree, &tree, entry);
		free(entry);
	}
}

/* Linked in place of unix_connect(). */
int connect_to_bus(const char *path) __asm__("__wrap_unix_connect");

int connect_to_bus(const char *path)
{
	return fd_move(&bus_ends[0]);
}

/* Returns the far end of the next connection, which has said this and will say no more. */
static int bus_that_says(struct reader bytes)
{
	CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, bus_ends) == 0);
	IGNORE(send(bus_ends[1], bytes.at, bytes.left, MSG_DONTWAIT));
	CHECK(shutdown(bus_ends[1], SHUT_WR) == 0);
	return bus_ends[1];
}

static void read_bus(struct reader input)
{
	SCOPED(fd) int starting = bus_that_says(input);

	if (succeeded(scope_admit_caller(&scratch, "bus")))
		CHECK(contains(input, "JobRemoved") && contains(input, "done"));
	SCOPED(fd) int stopping = bus_that_says(input);

	cgroup_stop_scope(&scratch, &(struct oci_scope){ "unit", "bus" });
}

static void read_cgroup_file(struct reader input)
{
	const char *text = take_text(&input);
	struct cgroup cg = { { [CGROUP_UNIFIED] = CGROUP }, true };
	setting_list settings = { 0 };
	struct writer properties = { 0 };

	put_file(DOCUMENT, reader_of(text, strlen(text)));
	for (size_t i = 0; i < ARRAY_SIZE(cgroup_files); i++)
		ARENA_APPEND(&scratch, settings,
			     (struct setting){ CGROUP_UNIFIED, .file = cgroup_files[i] });
	scope_put_limits(&properties, &cg, &settings);
	CHECK(properties.wanted < KIB(4));
	const char *line = arena_printf(&scratch, "%s\n", cgroup_statistics(&scratch, &cg));

	/* The keys are Linux's, and are passed on as they are. */
	if (!text[strspn(text, CGROUP_LETTERS)])
		check_json_line(reader_of(line, strlen(line)));
}

static const char *escaped_as_by_linux(const char *text)
{
	size_t size = (1 + ESCAPE_DIGITS) * strlen(text) + 1;
	struct writer w = writer_of(arena_array(&scratch, size, 1), size);

	for (; *text; text++)
		writer_printf(&w, strchr(" \t\n\\", *text) ? "\\%03o" : "%c", (uint8_t)*text);
	return writer_finish(&w);
}

static void read_mountinfo_line(struct reader input)
{
	const char *text = take_text(&input);
	string_list lines = { 0 };
	struct statx st;

	CHECK(!strcmp(unescaped(&scratch, escaped_as_by_linux(text)), text));
	CHECK(statx(AT_FDCWD, CGROUP, 0, STATX_MNT_ID, &st) == 0);
	ARENA_APPEND(&scratch, lines, arena_printf(&scratch, "%llu %s", st.stx_mnt_id, text));
	const char *location = location_of(&scratch, &lines, CGROUP);

	CHECK(!location || *location == '/');
}

static void read_recipe(struct reader text)
{
	struct recipe recipe;

	put_file(DOCUMENT, text);
	if (!succeeded(recipe_load(&scratch, AT_FDCWD, DOCUMENT, &recipe)))
		return;
	CHECK(recipe.version == RECIPE_VERSION && recipe.config.process.args.count);
	FOR_EACH(grant, recipe.grants)
		CHECK(grant->key && grant->value);
}

/* What is taken is a plain number, above zero, and leaves room for sums. */
static void check_amount(int result, const uint64_t *amount, const char *text)
{
	if (succeeded(result))
		CHECK(*amount && *amount <= INT64_MAX / 4 && strchr("0123456789.", *text));
	forget_error();
}

static void read_value(const char *text)
{
	struct sandbox_request request = { 0 };
	struct oci_user user = { 0 };
	uint64_t number;

	check_amount(flag_size(text, &number), &number, text);
	check_amount(flag_duration(text, &number), &number, text);
	check_amount(flag_fraction(text, KIB(1), &number), &number, text);
	if (succeeded(flag_number(text, UINT64_MAX, &number)))
		CHECK(!strcmp(arena_printf(&scratch, "%0*lu", (int)strlen(text), number), text));
	forget_error();
	if (succeeded(flag_user(text, &user)))
		CHECK(user.uid != UINT32_MAX && user.gid != UINT32_MAX);
	forget_error();
	if (succeeded(network_publish(&scratch, text, &request)))
		CHECK(request.published.at->guest_port &&
		      request.published.at->address.in.sin_port);
}

static void read_command_line(struct reader input)
{
	string_list words = { 0 }, args = { 0 }, values = { 0 };
	const struct flag flags[] = {
		{ "switch", 's', FLAG_SWITCH, &(bool){ 0 } },
		{ "text", 't', FLAG_TEXT, &(const char *){ NULL } },
		{ "list", 0, FLAG_LIST, &values },
		{ 0 },
	};
	bool flags_first = take_byte(&input) & 1;

	while (input.left)
		ARENA_APPEND(&scratch, words, take_text(&input));
	succeeded(flags_parse(&scratch, flags, flags_first, words, &args));
	CHECK(args.count + values.count <= words.count);
	FOR_EACH(value, values)
		read_value(*value);
}

static void check_quoted(const char *name)
{
	size_t size = sizeof("\\u0000") * strlen(name) + sizeof("{\"source\":\"\"}\n");
	struct writer w = writer_of(arena_array(&scratch, size, 1), size);
	bool plain = true;

	writer_text(&w, "{\"source\":");
	quote_text(&w, name);
	writer_text(&w, "}\n");
	const char *again = check_json_line(reader_of(w.bytes, w.wanted));

	for (const char *at = name; *at && plain; at += quote_plain_length(at))
		plain = quote_plain_length(at);
	CHECK(!plain || !strcmp(name, again));
}

static void read_file_names(struct reader input)
{
	const char *one = take_text(&input), *other = take_text(&input);
	const char *clean = path_clean(&scratch, "/", one);
	bool same = spelling_is_same(one, other), doubtful = spelling_may_be_same(one, other);

	CHECK(same == spelling_is_same(other, one) && doubtful == spelling_may_be_same(other, one));
	CHECK((same || strcasecmp(one, other)) && (doubtful || !same));
	CHECK(*clean == '/' && !strstr(clean, "//") &&
	      !strstr(arena_printf(&scratch, "%s/", clean), "/../"));
	check_quoted(one);
}

static uint64_t target_of(const uint8_t jump[JUMP_LENGTH], uint64_t address)
{
	int32_t distance;

	CHECK(*jump == 0xe9);
	memcpy(&distance, jump + 1, sizeof(distance));
	return address + JUMP_LENGTH + distance;
}

/* The neighbour is moved whole, and the jumps there and back arrive. */
static void check_patch(const struct site *site, const uint8_t *code)
{
	const uint64_t next = site->call + SYSCALL_LENGTH;
	uint8_t jump[JUMP_LENGTH], trampoline[TRAMPOLINE_SIZE];

	site_write_jump(site, jump);
	site_write_trampoline(site, code, trampoline);
	CHECK(target_of(jump, site_start(site)) == site->trampoline);
	CHECK(site_original_address(site, site->trampoline) == site_start(site));
	CHECK(!memcmp(trampoline, code + SITE_LOOK_BEHIND - site->before, site->before));
	if (!site->after)
		return;
	const uint64_t resumed = site_continuation(site);
	const uint8_t *moved = trampoline + (resumed - site->trampoline);

	CHECK(site_original_address(site, resumed) == next);
	CHECK(!memcmp(moved, code + SITE_LOOK_BEHIND + SYSCALL_LENGTH, site->after));
	CHECK(target_of(moved + site->after, resumed + site->after) == next + site->after);
}

static void read_call_site(struct reader input)
{
	uint8_t code[SITE_LOOK_BEHIND + SITE_LOOK_AHEAD];
	struct site site = { .call = GIB(8) };
	int64_t distance;
	uint32_t nr;

	TAKE(&input, &code);
	TAKE(&input, &nr);
	TAKE(&input, &distance);
	if (!site_recognise(&site, code, nr))
		return;
	CHECK(!site.before != !site.after &&
	      (site.before ?: SYSCALL_LENGTH + site.after) >= JUMP_LENGTH);
	CHECK(site.before <= SITE_LOOK_BEHIND && SYSCALL_LENGTH + site.after <= SITE_LOOK_AHEAD);
	site.trampoline = site.call + distance % (int64_t)site.call;
	if (site_can_use(&site, site.trampoline))
		check_patch(&site, code);
}

static void note_file(void *list, const struct host_mapping *m)
{
	writer_printf(list, "%lx-%lx %d%d %u:%u %lu\n", m->range.start, m->range.end, m->is_shared,
		      m->is_writable, major(m->file.device), minor(m->file.device), m->file.inode);
}

static const char *writable_in(const char *text, size_t piece)
{
	size_t len = strlen(text), size = 16 * len + 1;
	struct writer list = writer_of(arena_array(&scratch, size, 1), size);
	struct smaps_scan scan = { { note_file, &list, true } };

	for (size_t at = 0; at < len; at += piece)
		smaps_take_piece(&scan, text + at, MIN(piece, len - at));
	return writer_finish(&list);
}

/* As the whole text, and then as the name of two files, of which the second is writable. */
static void read_mappings(struct reader input)
{
	size_t piece = 1 + take_byte(&input);
	const char *text = take_text(&input);
	char *name = arena_text(&scratch, text, strlen(text));

	CHECK(!strcmp(writable_in(text, piece), writable_in(text, SIZE_MAX / 2)));
	for (char *end; (end = strchr(name, '\n'));)
		*end = '\\';
	text = arena_printf(&scratch,
			    "a000-b000 r--s 00000000 00:01 7 /%s\nVmFlags: rd mr ms \n"
			    "b000-c000 ---s 00000000 fe:1a 8 /%s\nRss: 0 kB\nVmFlags: sh mw ms \n",
			    name, name);
	CHECK(!strcmp(writable_in(text, piece), "b000-c000 10 254:26 8\n"));
}

void fuzz_one(struct reader input)
{
	static void (*const readers[SELECTORS])(struct reader) = {
		read_hosts,          read_bus,       read_cgroup_file,
		read_mountinfo_line, read_recipe,    read_command_line,
		read_file_names,     read_call_site, read_mappings,
	};
	uint8_t selector = take_byte(&input);

	readers[selector % SELECTORS](input);
}

void fuzz_set_up(void)
{
	CHECK(mkdir(CGROUP, 0755) == 0);
	for (size_t i = 0; i < ARRAY_SIZE(cgroup_files); i++)
		CHECK(!symlink(DOCUMENT, arena_printf(&scratch, CGROUP "/%s", cgroup_files[i])));
}

/* The numbers of the D-Bus specification. */
enum {
	RETURN = 2,
	REFUSAL,
	NEWS,
	MEMBER_FIELD = 3,
	ERROR_FIELD,
	SERIAL_FIELD,
	SIGNATURE_FIELD = 8,
};

static void put_field(struct writer *w, uint8_t field, const char *type)
{
	bus_begin_struct(w);
	WRITE(w, &field);
	bus_put_signature(w, type);
}

static void seed_message(uint8_t type, uint32_t serial, const char *name, const char *texts)
{
	struct writer w = writer_of(arena_array(&scratch, KIB(4), 1), KIB(4));
	struct writer body = writer_of(arena_array(&scratch, KIB(4), 1), KIB(4));
	string_list strings = arena_split(&scratch, texts, ' ');

	if (type == NEWS)
		bus_put_u32(&body, 1);
	FOR_EACH(text, strings)
		bus_put_string(&body, *text);
	WRITE(&w, (&(uint32_t[]){ 'l' | type << 8, body.wanted, 1 }));
	struct bus_array fields = bus_begin_array(&w, true);

	put_field(&w, type == NEWS ? MEMBER_FIELD : ERROR_FIELD, "s");
	bus_put_string(&w, name);
	put_field(&w, SERIAL_FIELD, "u");
	bus_put_u32(&w, serial);
	put_field(&w, SIGNATURE_FIELD, "g");
	bus_put_signature(&w, "s");
	bus_end_array(&w, fields);
	bus_begin_struct(&w);
	writer_bytes(&seed, w.bytes, w.wanted);
	writer_bytes(&seed, body.bytes, body.wanted);
}

static void seed_bus(uint8_t type, const char *error)
{
	seed_byte(BUS_REPLIES);
	writer_text(&seed, "DATA\r\nOK 1\r\n");
	seed_message(RETURN, 1, "", ":1.1");
	seed_message(NEWS, 0, "NameAcquired", ":1.1");
	seed_message(RETURN, 2, "", "");
	seed_message(type, 3, error, "/job/2");
	seed_message(NEWS, 0, "JobRemoved", "/job/1 unit failed");
	seed_message(NEWS, 0, "JobRemoved", "/job/2 unit done");
	seed_end();
}

void fuzz_write_seeds(void)
{
	SEED("\0"
	     "192.0.2.1 a.test B.test. # c.test\n::1 a.test a.test\n2001:db8::1 127.1 -\nx y\n");
	seed_bus(RETURN, "");
	seed_bus(REFUSAL, "org.freedesktop.systemd1.NoSuchUnit");
	SEED("\2file 4096\nusage_usec 1\n");
	SEED("\2max 100000");
	SEED("\0020-3,7 1");
	SEED("\0031 0:2 /a\\040b /tmp rw - tmpfs none rw");
	SEED("\4{\"version\":1,\"disk\":1,\"pinned\":[\"/a\"],\"grants\":[{\"flag\":\"--allow\","
	     "\"value\":\"a.test\"}],\"config\":{\"root\":{\"path\":\"\"},"
	     "\"process\":{\"args\":[\"a\"],\"cwd\":\"/\"}}}");
	SEED("\5\0--list=1.5g" NEXT "-s=true" NEXT "a" NEXT "--list" NEXT "20m" NEXT "--" NEXT
	     "-h");
	SEED("\5\1-t" NEXT "a" NEXT "--list=[::1]:80:81" NEXT "--list=127.0.0.1:1:2" NEXT
	     "--list=1:2" NEXT "--list=7");
	SEED("\6/a/../Stra\u00dfe\u202e//\"\n" NEXT "/a/../STRASSE\u00e9");
	SEED("\6\U0001d173\u00e9\\" NEXT "\u00c9");
	SEED("\7.......\xb8\1\0\0\0\x0f\x05......\1\0\0\0\0\0\1");
	SEED("\7.....\x48\xc7\xc0\1\0\0\0\x0f\x05......\1\0\0\0\0\0\xff\x7f");
	SEED("\7............\x0f\x05\x48\x3d\0\xf0\xff\xff\0\0\0\0\x20\x60");
	SEED("\7............\x0f\x05\x48\x89\xc7...\0\0\0\0\x20\x60");
	SEED("\010\7"
	     "1000-2000 rw-s 00000000 103:02 12 /a sh b\nSize: 4 kB\nVmFlags: rd wr sh mr \n");
}
