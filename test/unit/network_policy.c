/* The decision alone: nothing here has a socket. */
#include <arpa/inet.h>

#include "gofer/broker/policy.h"
#include "test/unit/harness.h"

static const char *const metadata[] = {
	"::ffff:169.254.169.254",
	"::ffff:169.254.170.2",
	"::ffff:169.254.170.23",
	"::ffff:100.100.100.200",
	"::ffff:168.63.129.16",
	"::169.254.169.254",
	"64:ff9b::169.254.169.254",
	"fd00:ec2::254",
	"fd00:ec2::23",
	"fd20:ce::254",
	"fd00:c1::a9fe:a9fe",
	"fd00:a9fe:a9fe::1",
	"fe80::a9fe:a9fe",
};

static const char *const ordinary[] = {
	"::ffff:169.254.169.253",
	"::ffff:169.254.1.1",
	"::ffff:254.169.254.169",
	"::ffff:127.0.0.11",
	"::ffff:0.0.0.0",
	"::",
	"::1",
	"fd00:ec2::253",
	"2001:db8::a9fe:a9fe",
	"fe80::1",
};

static enum network_verdict decide(bool opened, int protocol, const char *address, uint16_t port)
{
	struct destination to = { protocol, .port = port };

	ck_assert_int_eq(inet_pton(AF_INET6, address, &to.address), 1);
	return network_decide(&(struct network_policy){ opened }, &to);
}

TEST(metadata_addresses_are_refused)
{
	for (size_t i = 0; i < ARRAY_SIZE(metadata); i++) {
		ck_assert_msg(decide(false, IPPROTO_TCP, metadata[i], 80) ==
				      NETWORK_DENIED_METADATA,
			      "%s", metadata[i]);
		ck_assert_int_eq(decide(false, IPPROTO_UDP, metadata[i], 53 << 8),
				 NETWORK_DENIED_METADATA);
	}
}

TEST(a_resolver_stays_reachable_but_ping_has_no_port)
{
	for (size_t i = 0; i < ARRAY_SIZE(metadata); i++) {
		ck_assert_int_eq(decide(false, IPPROTO_UDP, metadata[i], 53), NETWORK_ALLOWED);
		ck_assert_int_eq(decide(false, IPPROTO_TCP, metadata[i], 53), NETWORK_ALLOWED);
		ck_assert_int_eq(decide(false, IPPROTO_ICMP, metadata[i], 53),
				 NETWORK_DENIED_METADATA);
	}
}

TEST(the_operator_can_open_them)
{
	for (size_t i = 0; i < ARRAY_SIZE(metadata); i++)
		ck_assert_int_eq(decide(true, IPPROTO_TCP, metadata[i], 80), NETWORK_ALLOWED);
}

TEST(their_neighbours_are_allowed)
{
	for (size_t i = 0; i < ARRAY_SIZE(ordinary); i++)
		ck_assert_msg(decide(false, IPPROTO_TCP, ordinary[i], 80) == NETWORK_ALLOWED, "%s",
			      ordinary[i]);
}
