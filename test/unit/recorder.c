/* The recorder, served by hand, with a channel on which the test plays each speaker. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "gofer/audit/client.h"
#include "gofer/audit/private.h"
#include "test/unit/harness.h"

static struct recorder_config config = { "pod", "pod", .log_count = 1, .hashes = -1 };
static struct channel channel = { .container = "own" };
static int speaker;

static void speak_as(enum audit_source source)
{
	int pair[2];

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
	config.logs[0] = (struct recorder_log){ memfd_create("log", 0), -1 };
	recorder = &config;
	channel.fd = pair[0];
	channel.source = source;
	speaker = pair[1];
}

static int tell(const struct audit_event *event)
{
	audit_note(speaker, event);
	return channel_serve(&channel);
}

static const char *logged(void)
{
	static char text[4096];

	text[pread(config.logs[0].file, text, sizeof(text) - 1, 0)] = '\0';
	return text;
}

TEST(the_sentry_cannot_tell_of_anothers_events)
{
	static const uint32_t others[] = { AUDIT_START,   AUDIT_STOP, AUDIT_TIMEOUT, AUDIT_LOOKUP,
					   AUDIT_CONNECT, AUDIT_HTTP, AUDIT_SECRET,  AUDIT_KINDS };

	speak_as(AUDIT_BY_SENTRY);
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		ck_assert_int_eq(tell(&(struct audit_event){ others[i] }), -EBADMSG);
	ck_assert_str_eq(logged(), "");
}

TEST(the_sentry_cannot_pass_for_the_gofer)
{
	const uint32_t become[] = { AUDIT_OP_BECOME, AUDIT_BY_GOFER, 'x' };

	speak_as(AUDIT_BY_SENTRY);
	ck_assert_int_eq(write(speaker, become, sizeof(become)), sizeof(become));
	ck_assert_int_eq(channel_serve(&channel), -EBADMSG);
	ck_assert_int_eq(tell(&(struct audit_event){ AUDIT_FILE, "\",\"source\":\"gofer" }), 0);
	ck_assert_ptr_nonnull(strstr(logged(), "\"source\":\"sentry\""));
	ck_assert_ptr_null(strstr(logged(), "\"source\":\"gofer"));
}

TEST(a_gofer_speaks_for_its_own_container)
{
	speak_as(AUDIT_BY_GOFER);
	ck_assert_int_eq(tell(&(struct audit_event){ AUDIT_FILE, "rule", "other" }), 0);
	ck_assert_ptr_nonnull(strstr(logged(), "\"container\":\"own\""));
}

TEST(a_program_without_its_file_is_refused)
{
	speak_as(AUDIT_BY_SENTRY);
	ck_assert_int_eq(tell(&(struct audit_event){ AUDIT_EXEC, .path = "/p" }), 0);
	ck_assert_ptr_nonnull(strstr(logged(), "\"decision\":\"deny\""));
}

TEST(a_message_that_is_cut_short_is_malformed)
{
	char bytes[256];
	struct writer w = writer_of(bytes, sizeof(bytes));

	speak_as(AUDIT_BY_BROKER);
	audit_encode(&w, AUDIT_OP_NOTE, &(struct audit_event){ AUDIT_LOOKUP, .host = "a.test" });
	for (size_t len = 1; len <= w.wanted; len++) {
		ck_assert_int_eq(write(speaker, bytes, len), len);
		ck_assert_int_eq(channel_serve(&channel), len < w.wanted ? -EBADMSG : 0);
	}
}

TEST(a_flood_uses_up_the_allowance)
{
	int64_t began = recorder_now();

	speak_as(AUDIT_BY_BROKER);
	for (uint32_t port = 1; port <= 4000; port++)
		ck_assert_int_eq(tell(&(struct audit_event){ AUDIT_CONNECT, .port = port }), 0);
	ck_assert_int_ge(channel.spent_until - began, 4 * NS_PER_SECOND);
}

/* The bytes go nowhere, so that the test needs no room for them. */
static void begin_copy(struct copy *c)
{
	int nowhere = open("/dev/null", O_WRONLY);

	ck_assert_int_eq(copy_add(c, "", 0), 0);
	ck_assert_int_ge(dup2(nowhere, c->files[0]), 0);
	close(nowhere);
}

TEST(the_copies_of_a_sandbox_are_bounded)
{
	static char bytes[MIB(32)];
	char folder[] = "/tmp/redoubt-test-XXXXXX";
	struct copy copies[32] = { 0 };

	speak_as(AUDIT_BY_SENTRY);
	config.logs[0].code = open(mkdtemp(folder), O_PATH);
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++) {
		begin_copy(&copies[i]);
		ck_assert_int_eq(copy_add(&copies[i], bytes, sizeof(bytes)), i < 31 ? 0 : -EDQUOT);
	}
	copy_drop(&copies[0]);
	ck_assert_int_eq(copy_add(&copies[31], bytes, sizeof(bytes)), 0);
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++)
		copy_drop(&copies[i]);
	ck_assert_int_eq(rmdir(folder), 0);
}
