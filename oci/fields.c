/* The layout of config.json. */
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "oci/config.h"

#define NAMED(constant)                                                                            \
	{                                                                                          \
#constant, constant                                                                \
	}

static const struct json_name rlimit_names[] = {
	NAMED(RLIMIT_CPU),
	NAMED(RLIMIT_FSIZE),
	NAMED(RLIMIT_DATA),
	NAMED(RLIMIT_STACK),
	NAMED(RLIMIT_CORE),
	NAMED(RLIMIT_RSS),
	NAMED(RLIMIT_NPROC),
	NAMED(RLIMIT_NOFILE),
	NAMED(RLIMIT_MEMLOCK),
	NAMED(RLIMIT_AS),
	NAMED(RLIMIT_LOCKS),
	NAMED(RLIMIT_SIGPENDING),
	NAMED(RLIMIT_MSGQUEUE),
	NAMED(RLIMIT_NICE),
	NAMED(RLIMIT_RTPRIO),
	NAMED(RLIMIT_RTTIME),
	{ 0 },
};

const struct json_name oci_namespace_names[] = {
	{ "pid", CLONE_NEWPID },       { "network", CLONE_NEWNET }, { "mount", CLONE_NEWNS },
	{ "ipc", CLONE_NEWIPC },       { "uts", CLONE_NEWUTS },     { "user", CLONE_NEWUSER },
	{ "cgroup", CLONE_NEWCGROUP }, { "time", CLONE_NEWTIME },   { 0 },
};

static const struct json_name device_types[] = {
	{ "c", S_IFCHR }, { "u", S_IFCHR }, { "b", S_IFBLK }, { "p", S_IFIFO }, { 0 },
};

const struct json_name oci_seccomp_actions[] = {
	{ "SCMP_ACT_KILL", SECCOMP_RET_KILL_THREAD },
	{ "SCMP_ACT_KILL_THREAD", SECCOMP_RET_KILL_THREAD },
	{ "SCMP_ACT_KILL_PROCESS", SECCOMP_RET_KILL_PROCESS },
	{ "SCMP_ACT_TRAP", SECCOMP_RET_TRAP },
	{ "SCMP_ACT_ERRNO", SECCOMP_RET_ERRNO },
	{ "SCMP_ACT_NOTIFY", SECCOMP_RET_USER_NOTIF },
	{ "SCMP_ACT_TRACE", SECCOMP_RET_TRACE },
	{ "SCMP_ACT_LOG", SECCOMP_RET_LOG },
	{ "SCMP_ACT_ALLOW", SECCOMP_RET_ALLOW },
	{ 0 },
};

const struct json_name oci_seccomp_operators[] = {
	NAMED(SCMP_CMP_NE), NAMED(SCMP_CMP_LT), NAMED(SCMP_CMP_LE),        NAMED(SCMP_CMP_EQ),
	NAMED(SCMP_CMP_GE), NAMED(SCMP_CMP_GT), NAMED(SCMP_CMP_MASKED_EQ), { 0 },
};

static const struct json_field no_fields[] = { { 0 } };

static const struct json_field user_fields[] = {
	JSON_FIELD("uid", struct oci_user, uid, JSON_U32, .always = true),
	JSON_FIELD("gid", struct oci_user, gid, JSON_U32, .always = true),
	JSON_FIELD("umask", struct oci_user, umask, JSON_OPTIONAL),
	JSON_LIST("additionalGids", struct oci_user, groups, JSON_U32),
	{ 0 },
};

static const struct json_field capabilities_fields[] = {
	JSON_LIST("bounding", struct oci_capabilities, bounding, JSON_STRING),
	JSON_LIST("effective", struct oci_capabilities, effective, JSON_STRING),
	JSON_LIST("inheritable", struct oci_capabilities, inheritable, JSON_STRING),
	JSON_LIST("permitted", struct oci_capabilities, permitted, JSON_STRING),
	JSON_LIST("ambient", struct oci_capabilities, ambient, JSON_STRING),
	{ 0 },
};

static const struct json_field rlimit_fields[] = {
	JSON_FIELD("type", struct oci_rlimit, resource, JSON_NAME, .names = rlimit_names,
		   .required = true),
	JSON_FIELD("hard", struct oci_rlimit, hard, JSON_U64, .always = true),
	JSON_FIELD("soft", struct oci_rlimit, soft, JSON_U64, .always = true),
	{ 0 },
};

static const struct json_field console_size_fields[] = {
	JSON_FIELD("height", struct oci_console_size, height, JSON_U32),
	JSON_FIELD("width", struct oci_console_size, width, JSON_U32),
	{ 0 },
};

const struct json_field oci_process_fields[] = {
	JSON_FIELD("terminal", struct oci_process, terminal, JSON_BOOL, .always = true),
	JSON_FIELD("consoleSize", struct oci_process, console_size, JSON_OBJECT,
		   .fields = console_size_fields),
	JSON_FIELD("user", struct oci_process, user, JSON_OBJECT, .fields = user_fields,
		   .always = true),
	JSON_LIST("args", struct oci_process, args, JSON_STRING, .required = true),
	JSON_LIST("env", struct oci_process, env, JSON_STRING),
	JSON_FIELD("cwd", struct oci_process, cwd, JSON_STRING, .required = true),
	JSON_BOXED("capabilities", struct oci_process, capabilities, .fields = capabilities_fields),
	JSON_LIST("rlimits", struct oci_process, rlimits, JSON_OBJECT, .fields = rlimit_fields),
	JSON_FIELD("noNewPrivileges", struct oci_process, no_new_privileges, JSON_BOOL),
	JSON_FIELD("oomScoreAdj", struct oci_process, oom_score_adj, JSON_OPTIONAL),
	JSON_FIELD("apparmorProfile", struct oci_process, apparmor_profile, JSON_STRING),
	JSON_FIELD("selinuxLabel", struct oci_process, selinux_label, JSON_STRING),
	JSON_BOXED("scheduler", struct oci_process, scheduler, .fields = no_fields),
	JSON_BOXED("ioPriority", struct oci_process, io_priority, .fields = no_fields),
	JSON_BOXED("execCPUAffinity", struct oci_process, cpu_affinity, .fields = no_fields),
	{ 0 },
};

static const struct json_field root_fields[] = {
	JSON_FIELD("path", struct oci_root, path, JSON_STRING, .required = true),
	JSON_FIELD("readonly", struct oci_root, readonly, JSON_BOOL),
	{ 0 },
};

static const struct json_field id_mapping_fields[] = {
	JSON_FIELD("containerID", struct oci_id_mapping, container_id, JSON_U32, .always = true),
	JSON_FIELD("hostID", struct oci_id_mapping, host_id, JSON_U32, .always = true),
	JSON_FIELD("size", struct oci_id_mapping, size, JSON_U32, .required = true),
	{ 0 },
};

static const struct json_field mount_fields[] = {
	JSON_FIELD("destination", struct oci_mount, destination, JSON_STRING, .required = true),
	JSON_FIELD("type", struct oci_mount, type, JSON_STRING),
	JSON_FIELD("source", struct oci_mount, source, JSON_STRING),
	JSON_LIST("options", struct oci_mount, options, JSON_STRING),
	JSON_LIST("uidMappings", struct oci_mount, uid_mappings, JSON_OBJECT,
		  .fields = id_mapping_fields),
	JSON_LIST("gidMappings", struct oci_mount, gid_mappings, JSON_OBJECT,
		  .fields = id_mapping_fields),
	{ 0 },
};

static const struct json_field hook_fields[] = {
	JSON_FIELD("path", struct oci_hook, path, JSON_STRING, .required = true),
	JSON_LIST("args", struct oci_hook, args, JSON_STRING),
	JSON_LIST("env", struct oci_hook, env, JSON_STRING),
	JSON_FIELD("timeout", struct oci_hook, timeout, JSON_OPTIONAL),
	{ 0 },
};

const struct json_field oci_hooks_fields[] = {
	JSON_LIST("prestart", struct oci_hooks, prestart, JSON_OBJECT, .fields = hook_fields),
	JSON_LIST("createRuntime", struct oci_hooks, create_runtime, JSON_OBJECT,
		  .fields = hook_fields),
	JSON_LIST("createContainer", struct oci_hooks, create_container, JSON_OBJECT,
		  .fields = hook_fields),
	JSON_LIST("startContainer", struct oci_hooks, start_container, JSON_OBJECT,
		  .fields = hook_fields),
	JSON_LIST("poststart", struct oci_hooks, poststart, JSON_OBJECT, .fields = hook_fields),
	JSON_LIST("poststop", struct oci_hooks, poststop, JSON_OBJECT, .fields = hook_fields),
	{ 0 },
};

static const struct json_field namespace_fields[] = {
	JSON_FIELD("type", struct oci_namespace, type, JSON_NAME, .names = oci_namespace_names,
		   .required = true),
	JSON_FIELD("path", struct oci_namespace, path, JSON_STRING),
	{ 0 },
};

static const struct json_field device_fields[] = {
	JSON_FIELD("path", struct oci_device, path, JSON_STRING, .required = true),
	JSON_FIELD("type", struct oci_device, type, JSON_NAME, .names = device_types,
		   .required = true),
	JSON_FIELD("major", struct oci_device, major, JSON_I64),
	JSON_FIELD("minor", struct oci_device, minor, JSON_I64),
	JSON_FIELD("fileMode", struct oci_device, file_mode, JSON_OPTIONAL),
	JSON_FIELD("uid", struct oci_device, uid, JSON_U32),
	JSON_FIELD("gid", struct oci_device, gid, JSON_U32),
	{ 0 },
};

static const struct json_field device_rule_fields[] = {
	JSON_FIELD("allow", struct oci_device_rule, allow, JSON_BOOL, .always = true),
	JSON_FIELD("type", struct oci_device_rule, type, JSON_STRING),
	JSON_FIELD("major", struct oci_device_rule, major, JSON_OPTIONAL),
	JSON_FIELD("minor", struct oci_device_rule, minor, JSON_OPTIONAL),
	JSON_FIELD("access", struct oci_device_rule, access, JSON_STRING),
	{ 0 },
};

static const struct json_field memory_fields[] = {
	JSON_FIELD("limit", struct oci_memory, limit, JSON_I64),
	JSON_FIELD("reservation", struct oci_memory, reservation, JSON_I64),
	JSON_FIELD("swap", struct oci_memory, swap, JSON_I64),
	JSON_FIELD("swappiness", struct oci_memory, swappiness, JSON_OPTIONAL),
	JSON_FIELD("disableOOMKiller", struct oci_memory, disable_oom_killer, JSON_BOOL),
	{ 0 },
};

static const struct json_field cpu_fields[] = {
	JSON_FIELD("shares", struct oci_cpu, shares, JSON_U64),
	JSON_FIELD("quota", struct oci_cpu, quota, JSON_I64),
	JSON_FIELD("burst", struct oci_cpu, burst, JSON_U64),
	JSON_FIELD("period", struct oci_cpu, period, JSON_U64),
	JSON_FIELD("idle", struct oci_cpu, idle, JSON_I64),
	JSON_FIELD("realtimeRuntime", struct oci_cpu, realtime_runtime, JSON_I64),
	JSON_FIELD("realtimePeriod", struct oci_cpu, realtime_period, JSON_U64),
	JSON_FIELD("cpus", struct oci_cpu, cpus, JSON_STRING),
	JSON_FIELD("mems", struct oci_cpu, mems, JSON_STRING),
	{ 0 },
};

static const struct json_field pids_fields[] = {
	JSON_FIELD("limit", struct oci_pids, limit, JSON_I64),
	{ 0 },
};

static const struct json_field device_limit_fields[] = {
	JSON_FIELD("major", struct oci_device_limit, major, JSON_I64),
	JSON_FIELD("minor", struct oci_device_limit, minor, JSON_I64),
	JSON_FIELD("rate", struct oci_device_limit, rate, JSON_U64),
	JSON_FIELD("weight", struct oci_device_limit, weight, JSON_U32),
	{ 0 },
};

static const struct json_field block_io_fields[] = {
	JSON_FIELD("weight", struct oci_block_io, weight, JSON_U32),
	JSON_LIST("weightDevice", struct oci_block_io, weights, JSON_OBJECT,
		  .fields = device_limit_fields),
	JSON_LIST("throttleReadBpsDevice", struct oci_block_io, read_bps, JSON_OBJECT,
		  .fields = device_limit_fields),
	JSON_LIST("throttleWriteBpsDevice", struct oci_block_io, write_bps, JSON_OBJECT,
		  .fields = device_limit_fields),
	JSON_LIST("throttleReadIOPSDevice", struct oci_block_io, read_iops, JSON_OBJECT,
		  .fields = device_limit_fields),
	JSON_LIST("throttleWriteIOPSDevice", struct oci_block_io, write_iops, JSON_OBJECT,
		  .fields = device_limit_fields),
	{ 0 },
};

static const struct json_field hugepage_limit_fields[] = {
	JSON_FIELD("pageSize", struct oci_hugepage_limit, page_size, JSON_STRING),
	JSON_FIELD("limit", struct oci_hugepage_limit, limit, JSON_U64),
	{ 0 },
};

static const struct json_field network_fields[] = {
	JSON_FIELD("classID", struct oci_network_class, class_id, JSON_U32),
	{ 0 },
};

const struct json_field oci_resources_fields[] = {
	JSON_LIST("devices", struct oci_resources, devices, JSON_OBJECT,
		  .fields = device_rule_fields),
	JSON_FIELD("memory", struct oci_resources, memory, JSON_OBJECT, .fields = memory_fields),
	JSON_FIELD("cpu", struct oci_resources, cpu, JSON_OBJECT, .fields = cpu_fields),
	JSON_FIELD("pids", struct oci_resources, pids, JSON_OBJECT, .fields = pids_fields),
	JSON_FIELD("blockIO", struct oci_resources, block_io, JSON_OBJECT,
		   .fields = block_io_fields),
	JSON_LIST("hugepageLimits", struct oci_resources, hugepage_limits, JSON_OBJECT,
		  .fields = hugepage_limit_fields),
	JSON_FIELD("network", struct oci_resources, network, JSON_OBJECT, .fields = network_fields),
	JSON_FIELD("unified", struct oci_resources, unified, JSON_MAP),
	JSON_BOXED("rdma", struct oci_resources, rdma, .fields = no_fields),
	{ 0 },
};

static const struct json_field seccomp_arg_fields[] = {
	JSON_FIELD("index", struct oci_seccomp_arg, index, JSON_U32, .always = true),
	JSON_FIELD("value", struct oci_seccomp_arg, value, JSON_U64, .always = true),
	JSON_FIELD("valueTwo", struct oci_seccomp_arg, value_two, JSON_U64),
	JSON_FIELD("op", struct oci_seccomp_arg, op, JSON_NAME, .names = oci_seccomp_operators,
		   .required = true),
	{ 0 },
};

static const struct json_field seccomp_rule_fields[] = {
	JSON_LIST("names", struct oci_seccomp_rule, names, JSON_STRING),
	JSON_FIELD("action", struct oci_seccomp_rule, action, JSON_NAME,
		   .names = oci_seccomp_actions, .required = true),
	JSON_FIELD("errnoRet", struct oci_seccomp_rule, errno_ret, JSON_OPTIONAL),
	JSON_LIST("args", struct oci_seccomp_rule, args, JSON_OBJECT, .fields = seccomp_arg_fields),
	{ 0 },
};

static const struct json_field seccomp_fields[] = {
	JSON_FIELD("defaultAction", struct oci_seccomp, default_action, JSON_NAME,
		   .names = oci_seccomp_actions, .required = true),
	JSON_FIELD("defaultErrnoRet", struct oci_seccomp, default_errno_ret, JSON_OPTIONAL),
	JSON_LIST("architectures", struct oci_seccomp, architectures, JSON_STRING),
	JSON_LIST("flags", struct oci_seccomp, flags, JSON_STRING),
	JSON_FIELD("listenerPath", struct oci_seccomp, listener_path, JSON_STRING),
	JSON_LIST("syscalls", struct oci_seccomp, syscalls, JSON_OBJECT,
		  .fields = seccomp_rule_fields),
	{ 0 },
};

static const struct json_field personality_fields[] = {
	JSON_FIELD("domain", struct oci_personality, domain, JSON_STRING),
	{ 0 },
};

static const struct json_field intel_rdt_fields[] = {
	JSON_FIELD("closID", struct oci_intel_rdt, clos_id, JSON_STRING),
	{ 0 },
};

static const struct json_field linux_fields[] = {
	JSON_LIST("uidMappings", struct oci_linux, uid_mappings, JSON_OBJECT,
		  .fields = id_mapping_fields),
	JSON_LIST("gidMappings", struct oci_linux, gid_mappings, JSON_OBJECT,
		  .fields = id_mapping_fields),
	JSON_FIELD("sysctl", struct oci_linux, sysctl, JSON_MAP),
	JSON_FIELD("resources", struct oci_linux, resources, JSON_OBJECT,
		   .fields = oci_resources_fields),
	JSON_FIELD("cgroupsPath", struct oci_linux, cgroups_path, JSON_STRING),
	JSON_LIST("namespaces", struct oci_linux, namespaces, JSON_OBJECT,
		  .fields = namespace_fields),
	JSON_LIST("devices", struct oci_linux, devices, JSON_OBJECT, .fields = device_fields),
	JSON_BOXED("seccomp", struct oci_linux, seccomp, .fields = seccomp_fields),
	JSON_FIELD("rootfsPropagation", struct oci_linux, rootfs_propagation, JSON_STRING),
	JSON_LIST("maskedPaths", struct oci_linux, masked_paths, JSON_STRING),
	JSON_LIST("readonlyPaths", struct oci_linux, readonly_paths, JSON_STRING),
	JSON_FIELD("mountLabel", struct oci_linux, mount_label, JSON_STRING),
	JSON_FIELD("personality", struct oci_linux, personality, JSON_OBJECT,
		   .fields = personality_fields),
	JSON_BOXED("intelRdt", struct oci_linux, intel_rdt, .fields = intel_rdt_fields),
	JSON_BOXED("timeOffsets", struct oci_linux, time_offsets, .fields = no_fields),
	JSON_BOXED("netDevices", struct oci_linux, net_devices, .fields = no_fields),
	JSON_BOXED("memoryPolicy", struct oci_linux, memory_policy, .fields = no_fields),
	{ 0 },
};

const struct json_field oci_config_fields[] = {
	JSON_FIELD("ociVersion", struct oci_config, version, JSON_STRING),
	JSON_FIELD("process", struct oci_config, process, JSON_OBJECT, .fields = oci_process_fields,
		   .required = true),
	JSON_FIELD("root", struct oci_config, root, JSON_OBJECT, .fields = root_fields,
		   .required = true),
	JSON_FIELD("hostname", struct oci_config, hostname, JSON_STRING),
	JSON_FIELD("domainname", struct oci_config, domainname, JSON_STRING),
	JSON_LIST("mounts", struct oci_config, mounts, JSON_OBJECT, .fields = mount_fields),
	JSON_FIELD("hooks", struct oci_config, hooks, JSON_OBJECT, .fields = oci_hooks_fields),
	JSON_FIELD("annotations", struct oci_config, annotations, JSON_MAP),
	JSON_FIELD("linux", struct oci_config, platform, JSON_OBJECT, .fields = linux_fields),
	{ 0 },
};
