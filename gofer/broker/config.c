#include "gofer/broker/config.h"

#define FIELD(member, ...) JSON_FIELD(#member, struct broker_config, member, __VA_ARGS__)
#define LIST(member, ...) JSON_LIST(#member, struct broker_config, member, __VA_ARGS__)

const struct json_field broker_config_fields[] = {
	FIELD(version, JSON_U32, .required = true),
	FIELD(id, JSON_STRING, .required = true),
	LIST(policies, JSON_OBJECT, .required = true, .fields = policy_fields),
	FIELD(channel, JSON_U32),
	FIELD(audit, JSON_U32),
	FIELD(unlogged, JSON_BOOL),
	FIELD(log_fd, JSON_I64),
	FIELD(log_format, JSON_U32),
	FIELD(log_level, JSON_U32),
	FIELD(allow_metadata, JSON_BOOL),
	FIELD(shared, JSON_BOOL),
	FIELD(low_ports, JSON_BOOL),
	FIELD(apart, JSON_BOOL),
	FIELD(host_network, JSON_BOOL),
	FIELD(hosts, JSON_STRING, .required = true),
	LIST(resolvers, JSON_STRING),
	LIST(search, JSON_STRING),
	FIELD(inspection.lineage, JSON_STRING),
	FIELD(inspection.placeholders, JSON_MAP),
	FIELD(inspection.host_key, JSON_U32),
	FIELD(inspection.vault, JSON_U32),
	{ 0 },
};
