/* Numbers of our own that snapshots hold (docs/snapshot-format.md). They can never change. */
#include "sentry/fs/byteq.h"
#include "sentry/kernel/namespace.h"
#include "sentry/kernel/ptrace_private.h"
#include "sentry/mm/mm.h"
#include "sentry/net/tcp.h"
#include "sentry/vfs/locks.h"
#include "sentry/vfs/mount.h"
#include "test/unit/harness.h"

#define CHECK_EACH(expected, ...)                                                                  \
	for (size_t i = 0; i < ARRAY_SIZE(((uint64_t[]){ __VA_ARGS__ })); i++)                     \
	ck_assert_uint_eq(((uint64_t[]){ __VA_ARGS__ })[i], expected)

TEST(kinds_count_from_zero)
{
	CHECK_EACH(i, NS_USER, NS_MOUNT, NS_PID, NS_UTS, NS_IPC, NS_NET, NS_CGROUP, NS_TIME,
		   NS_KINDS);
	CHECK_EACH(i, PHASE_NONE, PHASE_ENTRY, PHASE_SECCOMP, PHASE_EVENTS, PHASE_EXIT,
		   PHASE_BETWEEN, PHASE_SIGNAL);
	CHECK_EACH(i, LOCK_POSIX, LOCK_OFD, LOCK_FLOCK, LOCK_LEASE);
	CHECK_EACH(i, BYTEQ_OPEN, BYTEQ_CLOSED, BYTEQ_PACKET);
	CHECK_EACH(i, PSEUDO_ANON, PSEUDO_PIPE, PSEUDO_SOCKET, PSEUDO_PID);
	CHECK_EACH(i, TCP_UNCONNECTED, TCP_CONNECTING, TCP_CONNECTED);
	CHECK_EACH(i, URGENT_NONE, URGENT_UNREAD, URGENT_READ);
}

TEST(flags_count_from_the_lowest_bit)
{
	CHECK_EACH(BIT(i), MAPPING_SHARED, MAPPING_STACK, MAPPING_HEAP, MAPPING_GROWSDOWN,
		   MAPPING_NORESERVE, MAPPING_LOCKED, MAPPING_LOCKED_ON_FAULT, MAPPING_DONTFORK,
		   MAPPING_WIPEONFORK, MAPPING_DONTDUMP, MAPPING_HUGEPAGE, MAPPING_NOHUGEPAGE,
		   MAPPING_SEALED);
	CHECK_EACH(BIT(i), MOUNT_RDONLY, MOUNT_NOSUID, MOUNT_NODEV, MOUNT_NOEXEC, MOUNT_NOATIME,
		   MOUNT_STRICTATIME, MOUNT_NODIRATIME, MOUNT_NOSYMFOLLOW);
	CHECK_EACH(BIT(i), SHUTDOWN_RECEIVE, SHUTDOWN_SEND);
}

TEST(what_was_saved_still_fits)
{
	ck_assert_uint_le(GUEST_BOTTOM, 0x10000);
	ck_assert_uint_ge(GUEST_TOP, 0x7ffb00000000);
	ck_assert_uint_ge(BYTEQ_CHUNK, 4096);
	ck_assert_uint_eq(AUXV_WORDS, 48);
}
