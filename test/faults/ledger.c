/*
 * The chains that have been failed, in the file that REDOUBT_FAULTS names. All Sentries of a run
 * map it, so that each chain is failed once. Without that variable nothing is.
 */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/fd.h"
#include "sentry/boot/boot.h"
#include "sentry/control/control.h"
#include "test/faults/faulty.h"

#define PREFIX "REDOUBT_"
#define VARIABLE PREFIX "FAULTS"

enum {
	LEDGER_SLOTS = 1 << 18,
	VARIABLES_MAX = 16,
};

struct ledger {
	uint64_t depth;        /* how many callers tell one chain from another */
	uint64_t seed, one_in; /* which of them are failed at all */
	_Atomic uint64_t failed[LEDGER_SLOTS];
};

static struct ledger *_Atomic ledger;

/* The runtime gives the Sentry an environment of its own, to which this adds ours. */
WRAP(int, execve, const char *path, char *const argv[], char *const envp[])
{
	char *longer[VARIABLES_MAX] = { 0 };
	size_t count = 0;

	if (strcmp(argv[0], SENTRY_NAME) != 0)
		return __real_execve(path, argv, envp);
	for (char *const *own = envp; *own; own++)
		longer[count++] = *own;
	for (char **given = environ; given && *given && count < VARIABLES_MAX - 1; given++)
		if (!strncmp(*given, PREFIX, strlen(PREFIX)))
			longer[count++] = *given;
	return __real_execve(path, argv, longer);
}

static void open_ledger(const char *path)
{
	SCOPED(fd) int fd = open(path, O_RDWR | O_CLOEXEC);

	BUG_ON(fd < 0 || ftruncate(fd, sizeof(*ledger)) < 0);
	ledger = mmap(NULL, sizeof(*ledger), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	BUG_ON(ledger == MAP_FAILED);
}

WRAP(void, sentry_main, char **argv)
{
	if (getenv(VARIABLE))
		open_ledger(getenv(VARIABLE));
	__real_sentry_main(argv);
}

static uint64_t hash(const struct chain *chain, size_t depth, uint64_t seed)
{
	const uint64_t golden = 0x9e3779b97f4a7c15;
	uint64_t sum = seed;

	for (size_t i = 0; i < MIN(depth, (size_t)CHAIN_LENGTH); i++) {
		sum = (sum ^ chain->at[i]) * golden;
		sum ^= sum >> 32;
	}
	return sum ?: 1;
}

bool ledger_claim(const struct chain *chain, int way)
{
	struct ledger *open = ledger;

	if (!open)
		return false;
	uint64_t key = hash(chain, open->depth, open->seed + ((uint64_t)way << 32));

	if (key % open->one_in)
		return false;
	for (size_t i = 0; i < LEDGER_SLOTS; i++) {
		uint64_t found = 0;

		if (atomic_compare_exchange_strong(&open->failed[(key + i) % LEDGER_SLOTS], &found,
						   key))
			return true;
		if (found == key)
			break;
	}
	return false;
}

void ledger_close(void)
{
	ledger = NULL;
}
