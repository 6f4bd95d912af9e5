#include <fcntl.h>
#include <glob.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <string.h>

#include "lib/error.h"
#include "oci/state.h"
#include "runtime/files.h"
#include "test/unit/harness.h"

static struct arena arena;

static struct oci_config load(const char *path)
{
	struct oci_config config;

	ck_assert_msg(oci_config_load(&arena, path, &config) == 0, "%s", error_message());
	return config;
}

static const char *file_with(const char *text)
{
	return arena_printf(&arena, "/proc/self/fd/%d", memory_file(text, strlen(text)));
}

/* The error for a small valid config with these members added, without the file's name. */
static const char *rejection(const char *members)
{
	const char *path = file_with(arena_printf(
		&arena,
		"{\"root\":{\"path\":\"r\"},\"process\":{\"args\":[\"a\"],\"cwd\":\"/\"},%s}",
		members));
	struct oci_config config;

	ck_assert_int_eq(oci_config_load(&arena, path, &config), -EINVAL);
	ck_assert_mem_eq(error_message(), path, strlen(path));
	return error_message() + strlen(path) + strlen(": ");
}

TEST(all_that_the_engines_write_is_read)
{
	struct oci_process process;
	glob_t found;

	ck_assert_int_eq(glob("test/configs/*.json", 0, NULL, &found), 0);
	ck_assert_uint_ge(found.gl_pathc, 13);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		if (strstr(found.gl_pathv[i], "exec-process"))
			ck_assert_int_eq(oci_process_load(&arena, found.gl_pathv[i], &process), 0);
		else
			ck_assert_uint_gt(load(found.gl_pathv[i]).mounts.count, 5);
	}
	globfree(&found);
}

TEST(docker_is_understood)
{
	struct oci_config config = load("test/configs/docker-default.json");

	ck_assert_str_eq(config.process.args.at[1], "hi");
	ck_assert_uint_eq(config.process.capabilities->bounding.count, 14);
	ck_assert_str_eq(config.hooks.prestart.at[0].args.at[0], "libnetwork-setkey");
	ck_assert_str_eq(config.platform.sysctl.at[1].value, "0 2147483647");
	ck_assert_uint_eq(config.platform.seccomp->default_action, SECCOMP_RET_ERRNO);
	ck_assert_ptr_null(oci_namespace_of(&config, CLONE_NEWUSER));
}

TEST(a_pod_member_is_understood)
{
	struct oci_config config = load("test/configs/cri-container.json");

	ck_assert_str_eq(oci_namespace_of(&config, CLONE_NEWNET)->path, "/proc/275/ns/net");
	ck_assert_int_eq(config.platform.resources.memory.limit, 256 << 20);
	ck_assert_int_eq(config.platform.resources.cpu.quota, 50000);
	ck_assert_ptr_null(config.hostname);
	ck_assert_ptr_null(config.platform.seccomp);
}

TEST(the_default_config_reads_back_the_same)
{
	struct oci_config config;

	oci_config_default(&arena, &config);
	const char *text = json_encode(&arena, oci_config_fields, &config, true);

	config = load(file_with(text));
	ck_assert_str_eq(json_encode(&arena, oci_config_fields, &config, true), text);
}

TEST(contradictions_are_named)
{
	static const char *const cases[][2] = {
		{ "\"ociVersion\":\"2.0\"", "ociVersion: \"2.0\" is not supported" },
		{ "\"hostname\":\"h\"", "hostname: cannot be set without a private UTS namespace" },
		{ "\"process\":{\"args\":[],\"cwd\":\"/\"}", "process.args: must name a program" },
		{ "\"process\":{\"args\":[\"a\"],\"cwd\":\"b\"}",
		  "process.cwd: \"b\" is not an absolute path" },
		{ "\"process\":{\"args\":[\"a\"],\"cwd\":\"/\",\"env\":[\"A\"]}",
		  "process.env[0]: expected NAME=VALUE" },
		{ "\"hooks\":{\"poststop\":[{\"path\":\"/x\",\"timeout\":0}]}",
		  "hooks.poststop[0].timeout: must be positive" },
		{ "\"linux\":{\"namespaces\":[{\"type\":\"pid\"},{\"type\":\"pid\"}]}",
		  "linux.namespaces[1].type: listed twice" },
		{ "\"linux\":{\"maskedPaths\":[\"x\"]}",
		  "linux.maskedPaths[0]: \"x\" is not an absolute path" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_str_eq(rejection(cases[i][0]), cases[i][1]);
}

TEST(a_record_reads_back_unless_it_is_newer)
{
	struct oci_config config = load("test/configs/docker-default.json");
	struct oci_record saved = { OCI_RECORD_VERSION,
				    "id",
				    "/b",
				    "/r",
				    "now",
				    .sentry = { 7, UINT64_MAX },
				    .process = config.process,
				    .hooks = config.hooks };
	const char *text = oci_record_text(&arena, &saved);
	struct oci_record loaded;

	ck_assert_int_eq(oci_record_load(&arena, AT_FDCWD, file_with(text), &loaded), 0);
	ck_assert_uint_eq(loaded.sentry.start_time, UINT64_MAX);
	ck_assert_str_eq(oci_record_text(&arena, &loaded), text);
	ck_assert_int_eq(
		oci_record_load(&arena, AT_FDCWD, file_with("{\"version\":2,\"id\":[]}"), &loaded),
		-EPROTONOSUPPORT);
}

TEST(an_id_is_one_plain_name)
{
	static const char *const bad[] = { "", ".", "..", "a/b", "a b", "a\n" };

	ck_assert_int_eq(oci_id_check("c1_+-.X"), 0);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		ck_assert_int_eq(oci_id_check(bad[i]), -EINVAL);
}

TEST(paths_are_cleaned_by_their_text)
{
	ck_assert_str_eq(path_clean(&arena, "/a/b", "../c//./d/"), "/a/c/d");
	ck_assert_str_eq(path_clean(&arena, "/a", "/../.."), "/");
	ck_assert(path_within("/a/b", "/a") && path_within("/a", "/a") && path_within("/a", "/"));
	ck_assert(!path_within("/ab", "/a"));
}
