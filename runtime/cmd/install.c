#include <stdio.h>

#include "lib/fd.h"
#include "lib/json_edit.h"
#include "lib/log.h"
#include "runtime/cmd/config_file.h"
#include "runtime/cmd/install_containerd.h"
#include "runtime/cmd/setup.h"
#include "runtime/files.h"
#include "runtime/policy/parse.h"

#define DOCKER_CONFIG "/etc/docker/daemon.json"
#define CONTAINERD_CONFIG "/etc/containerd/config.toml"

static const char *config_path, *policy_path;

static const struct flag flags[] = {
	{ "config", 0, FLAG_TEXT, &config_path, "FILE",
	  "the file to change, if not the usual one" },
	{ "policy", 0, FLAG_TEXT, &policy_path, "FILE", "hold every container to this policy" },
	{ 0 },
};

static int read_runtime_args(struct arena *a, const char *text, string_list *ret)
{
	static const struct json_field ours[] = {
		{ "runtimeArgs", 0, sizeof(const char *), JSON_STRING, .list = true }, { 0 }
	};
	static const struct json_field runtimes[] = {
		{ "redoubt", .kind = JSON_OBJECT, .fields = ours }, { 0 }
	};
	static const struct json_field whole[] = {
		{ "runtimes", .kind = JSON_OBJECT, .fields = runtimes }, { 0 }
	};

	return json_decode(a, text, strlen(text), whole, ret);
}

/* It takes the place of an earlier policy, and the other arguments stay. */
static int give_docker_policy(struct arena *a, const char **text)
{
	static const char *const keys[] = { "runtimes", "redoubt", "runtimeArgs", NULL };
	string_list old = { 0 }, new = { 0 };

	TRY(read_runtime_args(a, *text, &old));
	for (size_t i = 0; i < old.count; i++) {
		if (!strcmp(old.at[i], "--policy"))
			i++;
		else if (strncmp(old.at[i], "--policy=", strlen("--policy=")) != 0)
			ARENA_APPEND(a, new, old.at[i]);
	}
	ARENA_APPEND(a, new, "--policy");
	ARENA_APPEND(a, new, policy_path);
	return json_set_strings(a, *text, keys, &new, text);
}

/* A link in it is kept, so that the operator can turn that to another file. */
static int settle_policy(struct arena *a)
{
	struct policy policy;
	const char *here = "/";

	TRY(policy_load(a, policy_path, &policy));
	TRY_AS(*policy_path == '/' ? 0 : path_resolve(a, ".", &here), "find the working directory");
	policy_path = path_clean(a, here, policy_path);
	return 0;
}

/* Returns whether the file had to change. */
static int register_with_docker(struct arena *a, const char *program)
{
	static const char *const keys[] = { "runtimes", "redoubt", "path", NULL };
	struct config_file file;
	const char *new;

	TRY(config_file_load(a, config_path, &file));
	const char *old = file.text;

	TRY(json_set_string(a, old[strspn(old, " \t\r\n")] ? old : "{}\n", keys, program, &new));
	TRY(policy_path ? give_docker_policy(a, &new) : 0);
	if (!strcmp(old, new))
		return false;
	TRY(config_file_replace(a, &file, new));
	return true;
}

/* In a sticky directory nobody can replace what is another's. */
static bool others_can_change(const char *path)
{
	struct stat st;

	if (stat(path, &st) < 0)
		return false;
	bool sticky = S_ISDIR(st.st_mode) && (st.st_mode & S_ISVTX);

	return st.st_uid != 0 || (!sticky && (st.st_mode & (S_IWOTH | (st.st_gid ? S_IWGRP : 0))));
}

static void warn_if_exposed(struct arena *a, const char *engine, const char *program)
{
	const char *path = program;

	while (path[1] && !others_can_change(path))
		path = path_clean(a, path, "..");
	if (path[1] && geteuid() == 0)
		log_warning("%s runs %s as root, but others can change %s; use `make install`",
			    engine, program, path);
}

static int install_docker(struct arena *a, const char *program)
{
	config_path = config_path ?: DOCKER_CONFIG;
	if (TRY_IN(register_with_docker(a, program), "%s", config_path))
		printf("%s now names %s as the runtime redoubt.\n"
		       "Next: systemctl reload docker; docker run --runtime=redoubt IMAGE\n",
		       config_path, program);
	else
		printf("%s already names %s as the runtime redoubt.\n", config_path, program);
	warn_if_exposed(a, "Docker", program);
	return 0;
}

static int install_containerd(struct arena *a, const char *program)
{
	config_path = config_path ?: CONTAINERD_CONFIG;
	if (TRY_IN(register_with_containerd(a, config_path, program, policy_path), "%s",
		   config_path))
		printf("%s now has the runtime handler redoubt.\n"
		       "Next: systemctl restart containerd; kubectl apply -f %s\n",
		       config_path,
		       path_clean(a, program, "../../share/redoubt/runtimeclass.yaml"));
	else
		printf("%s already has the runtime handler redoubt.\n", config_path);
	warn_if_exposed(a, "containerd", program);
	return 0;
}

static int run(const struct invocation *call)
{
	const char *engine = call->args.at[0], *program;

	TRY_AS(path_resolve(call->arena, "/proc/self/exe", &program), "find this program");
	policy_path = policy_path ?: call->options->policy;
	TRY(policy_path ? settle_policy(call->arena) : 0);
	if (!strcmp(engine, "docker"))
		return install_docker(call->arena, program);
	if (!strcmp(engine, "containerd"))
		return install_containerd(call->arena, program);
	return error_set(-EINVAL, "install: expected docker or containerd, found \"%s\"", engine);
}

const struct command install_command = {
	"install",
	"[--config FILE] [--policy FILE] docker|containerd",
	"register this program as a runtime of Docker or containerd",
	flags,
	1,
	1,
	.standalone = true,
	.run = run,
};
