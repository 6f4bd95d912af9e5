/* A count of references that is misused ends the process before the object can be used. */
#include "lib/ref.h"

#include <sys/wait.h>
#include <unistd.h>

#include "test/unit/harness.h"

static void put(struct ref *r)
{
	IGNORE(ref_put(r));
}

static bool survives(void (*use)(struct ref *r), int64_t count)
{
	int status;
	pid_t pid = fork();

	if (!pid) {
		close(STDERR_FILENO);
		use(&(struct ref){ count });
		_exit(0);
	}
	ck_assert_int_eq(waitpid(pid, &status, 0), pid);
	return !status;
}

TEST(a_dead_object_can_be_neither_dropped_nor_taken)
{
	ck_assert(survives(put, 1) && survives(ref_get, 1));
	ck_assert(!survives(put, 0));
	ck_assert(!survives(ref_get, 0));
}

TEST(a_count_does_not_wrap_at_32_bits)
{
	struct ref r = { UINT32_MAX };

	ref_get(&r);
	ref_get(&r);
	ck_assert(!ref_put(&r));
	ck_assert_int_eq(ref_count(&r), BIT(32));
}
