#include "gofer/broker/policy.h"

#include <string.h>

enum {
	DNS_PORT = 53,
	V4_OFFSET = 12, /* in an IPv6 address that stands for an IPv4 one */
};

/* Where clouds serve a machine's or a task's credentials to whoever asks. */
static const uint8_t metadata_v4[][4] = {
	{ 169, 254, 169, 254 }, /* nearly all */
	{ 169, 254, 170, 2 },   /* Amazon ECS */
	{ 169, 254, 170, 23 },  /* Amazon EKS */
	{ 169, 254, 169, 252 }, /* Google GKE */
	{ 169, 254, 0, 23 },    /* Tencent */
	{ 168, 63, 129, 16 },   /* Azure's WireServer */
	{ 100, 100, 100, 200 }, /* Alibaba */
	{ 192, 0, 0, 192 },     /* Oracle */
};

static const uint8_t metadata_v6[][16] = {
	{ 0xfd, 0x00, 0x0e, 0xc2, [14] = 0x02, 0x54 },             /* Amazon EC2 */
	{ 0xfd, 0x00, 0x0e, 0xc2, [15] = 0x23 },                   /* Amazon EKS */
	{ 0xfd, 0x20, 0x00, 0xce, [14] = 0x02, 0x54 },             /* Google */
	{ 0xfd, 0x00, 0x00, 0xc1, [12] = 0xa9, 0xfe, 0xa9, 0xfe }, /* Oracle */
	{ 0xfd, 0x00, 0xa9, 0xfe, 0xa9, 0xfe, [15] = 0x01 },       /* Akamai */
	{ 0xfe, 0x80, [12] = 0xa9, 0xfe, 0xa9, 0xfe },             /* OpenStack */
};

static const uint8_t v4_prefixes[][V4_OFFSET] = {
	{ [10] = 0xff, 0xff },      /* mapped */
	{ 0 },                      /* compatible */
	{ 0x00, 0x64, 0xff, 0x9b }, /* NAT64 */
};

static bool among(const void *rows, size_t count, size_t size, const uint8_t *bytes)
{
	for (size_t i = 0; i < count; i++) {
		if (!memcmp((const uint8_t *)rows + i * size, bytes, size))
			return true;
	}
	return false;
}

#define AMONG(rows, bytes) among(rows, ARRAY_SIZE(rows), sizeof((rows)[0]), bytes)

static bool is_metadata(const uint8_t *address)
{
	if (AMONG(v4_prefixes, address))
		return AMONG(metadata_v4, address + V4_OFFSET);
	return AMONG(metadata_v6, address);
}

/* Some clouds have their resolver at the same address. */
static bool is_resolver(const struct destination *to)
{
	return to->port == DNS_PORT && (to->protocol == IPPROTO_TCP || to->protocol == IPPROTO_UDP);
}

enum network_verdict network_decide(const struct network_policy *policy,
				    const struct destination *to)
{
	if (!policy->allow_metadata && is_metadata(to->address.s6_addr) && !is_resolver(to))
		return NETWORK_DENIED_METADATA;
	return NETWORK_ALLOWED;
}
