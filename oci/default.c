#include <linux/sched.h>
#include <sys/resource.h>

#include "oci/config.h"

enum {
	DEFAULT_OPEN_FILES = 1024
};

static void add_mounts(struct arena *a, struct oci_config *config)
{
	static const struct {
		const char *destination, *type, *source, *options;
	} mounts[] = {
		{ "/proc", "proc", "proc", "nosuid noexec nodev" },
		{ "/dev", "tmpfs", "tmpfs", "nosuid strictatime mode=755 size=65536k" },
		{ "/dev/pts", "devpts", "devpts",
		  "nosuid noexec newinstance ptmxmode=0666 mode=0620 gid=5" },
		{ "/dev/shm", "tmpfs", "shm", "nosuid noexec nodev mode=1777 size=65536k" },
		{ "/dev/mqueue", "mqueue", "mqueue", "nosuid noexec nodev" },
		{ "/sys", "sysfs", "sysfs", "nosuid noexec nodev ro" },
		{ "/sys/fs/cgroup", "cgroup", "cgroup", "nosuid noexec nodev relatime ro" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(mounts); i++)
		ARENA_APPEND(a, config->mounts,
			     (struct oci_mount){ mounts[i].destination, mounts[i].type,
						 mounts[i].source,
						 arena_split(a, mounts[i].options, ' ') });
}

static void add_namespaces(struct arena *a, struct oci_linux *platform)
{
	static const uint32_t types[] = { CLONE_NEWPID, CLONE_NEWNET, CLONE_NEWIPC, CLONE_NEWUTS,
					  CLONE_NEWNS };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		ARENA_APPEND(a, platform->namespaces, (struct oci_namespace){ types[i] });
}

struct oci_capabilities *oci_capabilities_of(struct arena *a, const char *names)
{
	struct oci_capabilities *sets = arena_array(a, 1, sizeof(*sets));

	sets->bounding = arena_split(a, names, ' ');
	sets->effective = arena_split(a, names, ' ');
	sets->permitted = arena_split(a, names, ' ');
	return sets;
}

void oci_config_default(struct arena *a, struct oci_config *ret)
{
	*ret = (struct oci_config){
		.version = OCI_VERSION,
		.process = {
			.args = arena_split(a, "sh", ' '),
			.env = arena_split(a, "PATH=" OCI_DEFAULT_PATH " TERM=xterm", ' '),
			.cwd = "/",
			.capabilities = oci_capabilities_of(a, "CAP_AUDIT_WRITE CAP_KILL CAP_NET_BIND_SERVICE"),
			.no_new_privileges = true,
		},
		.root = { "rootfs", .readonly = true },
		.hostname = "redoubt",
		.platform.readonly_paths = arena_split(a, "/proc/sys", ' '),
	};
	ARENA_APPEND(a, ret->process.rlimits,
		     (struct oci_rlimit){ RLIMIT_NOFILE, DEFAULT_OPEN_FILES, DEFAULT_OPEN_FILES });
	add_mounts(a, ret);
	add_namespaces(a, &ret->platform);
}
