/* The Sentry's log, while nobody reads it. */
#include "sentry/boot/log_queue.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/log.h"
#include "sentry/sync/lock.h"
#include "test/unit/harness.h"

enum {
	PIPE_SIZE = 4096
};

static NORETURN void warn_and_stop(int log, int has_warned)
{
	static const char filling[PIPE_SIZE];

	dup2(log, STDERR_FILENO);
	log_configure((struct log_config){ STDERR_FILENO, LOG_FORMAT_TEXT, LOG_LEVEL_WARNING });
	log_write(filling, sizeof(filling));
	kernel_lock();
	log_queue_start();
	log_warning("first");
	log_warning("second");
	close(has_warned);
	bug("file", 1, "last");
}

TEST(the_last_words_come_after_all_that_was_queued)
{
	static char text[2 * PIPE_SIZE];
	int log[2], warned[2], status;
	size_t len = 0;

	ck_assert(pipe(log) == 0 && pipe(warned) == 0);
	ck_assert_int_eq(fcntl(log[1], F_SETPIPE_SZ, PIPE_SIZE), PIPE_SIZE);
	if (fork() == 0)
		warn_and_stop(log[1], warned[1]);
	close(log[1]);
	close(warned[1]);
	ck_assert_int_eq(read(warned[0], text, 1), 0);
	for (ssize_t n; (n = read(log[0], text + len, sizeof(text) - 1 - len)) > 0;)
		len += n;
	ck_assert(wait(&status) > 0 && WEXITSTATUS(status) == 125);
	const char *first = strstr(text + PIPE_SIZE, "first");
	const char *second = first ? strstr(first, "second") : NULL;

	ck_assert(second && strstr(second, "file:1: last"));
}
