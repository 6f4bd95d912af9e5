#include "runtime/container/resolver.h"

#include "lib/egress.h"
#include "lib/fd.h"
#include "runtime/files.h"

#define HOSTS "/etc/hosts"
#define RESOLV_CONF "/etc/resolv.conf"

enum {
	FILE_SIZE_MAX = 4 << 20,
	RESOLVERS_MAX = 3, /* as in the C library */
};

static bool is_at(struct arena *a, const struct oci_mount *mount, const char *path)
{
	return mount->source && *mount->source == '/' &&
	       !strcmp(path_clean(a, "/", mount->destination), path);
}

/* The one that the engine made for the container, or else the host's; never the image's. */
static const char *source_of(struct arena *a, const struct sandbox_request *request,
			     const char *path)
{
	const char *source = path;

	FOR_EACH(mount, request->config.mounts) {
		if (!request->throwaway && is_at(a, mount, path))
			source = mount->source;
	}
	return source;
}

/* A file that is missing is empty. Whatever is not printable ASCII becomes a space. */
static int read_plain(struct arena *a, const char *path, const char **ret)
{
	SCOPED(fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	char *text;

	*ret = "";
	if (fd < 0)
		return errno == ENOENT ? 0 : error_system(-errno, "open %s", path);

	size_t len = TRY_AS(arena_read(a, fd, FILE_SIZE_MAX, &text), "read %s", path);

	for (size_t i = 0; i < len; i++) {
		if (text[i] != '\n' && (text[i] < ' ' || text[i] > '~'))
			text[i] = ' ';
	}
	*ret = text;
	return 0;
}

static void take_line(struct arena *a, string_list words, struct broker_config *config)
{
	char name[EGRESS_NAME_SIZE];
	struct in6_addr address;

	if (words.count < 2)
		return;
	if (!strcmp(words.at[0], "nameserver") && config->resolvers.count < RESOLVERS_MAX &&
	    egress_address_parse(words.at[1], &address) == 0)
		ARENA_APPEND(a, config->resolvers, words.at[1]);
	if (strcmp(words.at[0], "search") && strcmp(words.at[0], "domain"))
		return;
	config->search = (string_list){ 0 };
	for (size_t i = 1; i < words.count && *words.at[i] != '#'; i++) {
		if (egress_name_clean(words.at[i], strlen(words.at[i]), name) == 0)
			ARENA_APPEND(a, config->search, arena_printf(a, "%s", name));
	}
}

int resolver_settings(struct arena *a, const struct sandbox_request *request,
		      struct broker_config *config)
{
	const struct policy_list *pinned = &request->policies.at[0].egress.resolvers;
	const char *text;

	FOR_EACH(rule, pinned->rules)
		ARENA_APPEND(a, config->resolvers, rule->text);
	if (config->resolvers.count)
		return read_plain(a, HOSTS, &config->hosts);
	TRY(read_plain(a, source_of(a, request, HOSTS), &config->hosts));
	TRY(read_plain(a, source_of(a, request, RESOLV_CONF), &text));

	string_list lines = arena_split(a, text, '\n');

	FOR_EACH(line, lines)
		take_line(a, arena_split(a, *line, ' '), config);
	if (!config->resolvers.count)
		ARENA_APPEND(a, config->resolvers, "127.0.0.1");
	return 0;
}

void resolver_protect_files(struct arena *a, struct sandbox_request *request)
{
	FOR_EACH(mount, request->config.mounts) {
		if (request->policies.count &&
		    (is_at(a, mount, HOSTS) || is_at(a, mount, RESOLV_CONF)))
			ARENA_APPEND(a, mount->options, "ro");
	}
}
