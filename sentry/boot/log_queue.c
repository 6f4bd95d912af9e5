#include "sentry/boot/log_queue.h"

#include <pthread.h>
#include <sys/uio.h>

#include "lib/log.h"
#include "sentry/control/control.h"
#include "sentry/host/fd.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/events.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"
#include "sentry/sync/thread.h"
#include "sentry/sync/wait.h"

enum {
	LONG_QUEUE_LINES = 1000,
	RETRY_NS = NS_PER_SEC / 10,
};

struct line {
	TAILQ_ENTRY(line) link;
	size_t len;
	char text[];
};

/* A fatal stop empties the queue with or without the kernel lock, so it has locks of its own. */
static pthread_mutex_t order_lock = PTHREAD_MUTEX_INITIALIZER; /* held across a write */
static pthread_mutex_t lines_lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, line) lines = TAILQ_HEAD_INITIALIZER(lines);
static _Atomic bool flushed;

static uint64_t queued, written;
static bool has_writer;
static struct waitq progress;

/* Whoever shares the descriptor may have made it non-blocking. */
static void write_whole(const char *text, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t n = host_write(SENTRY_FD_LOG, text + done, len - done, -1, 0);

		if (n > 0)
			done += (size_t)n;
		else if (n != -EINTR && (n != -EAGAIN || !host_await_room(SENTRY_FD_LOG)))
			return;
	}
}

static struct line *take_first(void)
{
	pthread_mutex_lock(&lines_lock);
	struct line *line = TAILQ_FIRST(&lines);

	if (line)
		TAILQ_REMOVE(&lines, line, link);
	pthread_mutex_unlock(&lines_lock);
	return line;
}

static struct line *write_first(void)
{
	pthread_mutex_lock(&order_lock);
	struct line *line = take_first();

	if (line)
		write_whole(line->text, line->len);
	pthread_mutex_unlock(&order_lock);
	return line;
}

static void retire(struct line *line)
{
	written += line != NULL;
	heap_free(line);
	waitq_wake(&progress, ALL_EVENTS);
}

static void write_queue(void *unused)
{
	while (written != queued && !flushed)
		retire(UNLOCKED(write_first()));
	has_writer = false;
}

/* The guest may have taken the last thread that the host allows. */
static void start_writer(struct timer *retry)
{
	has_writer = has_writer || thread_start(write_queue, NULL) == 0;
	if (!has_writer)
		timer_arm(retry, clock_monotonic() + RETRY_NS);
}

static void append(struct line *line)
{
	static struct timer retry = { .fire = start_writer };

	pthread_mutex_lock(&lines_lock);
	TAILQ_INSERT_TAIL(&lines, line, link);
	pthread_mutex_unlock(&lines_lock);
	queued++;
	start_writer(&retry);
}

static void write_without_queue(const char *text, size_t len)
{
	for (struct line *line; (line = write_first());)
		retire(line);
	write_whole(text, len);
}

static void enqueue(const char *text, size_t len)
{
	struct line *line = heap_buffer(sizeof(*line) + len);

	if (line) {
		line->len = len;
		memcpy(line->text, text, len);
		append(line);
	} else {
		write_without_queue(text, len);
	}
}

static bool has_reader(void)
{
	static struct stat st;

	return (!st.st_mode && host_stat(SENTRY_FD_LOG, &st) < 0) || !S_ISREG(st.st_mode);
}

/* A terminal, a FIFO or an older host's pipe takes nothing this way. */
static size_t write_at_once(const char *text, size_t len)
{
	ssize_t n = written == queued ? host_write(SENTRY_FD_LOG, text, len, -1, RWF_NOWAIT) : 0;

	return n < 0 ? 0 : (size_t)n;
}

static bool take(const char *text, size_t len)
{
	if (!has_reader())
		return false;
	size_t done = write_at_once(text, len);
	struct budget *callers = heap_budget();

	heap_charge_to(NULL);
	if (done < len)
		enqueue(text + done, len - done);
	heap_charge_to(callers);
	return true;
}

static bool is_long(void)
{
	return queued - written >= LONG_QUEUE_LINES;
}

/* The Sentry is about to end, and the heap may be what is broken. */
static void flush(void)
{
	flushed = true;
	while (write_first())
		continue;
}

void log_queue_start(void)
{
	static const struct log_queue queue = { take, is_long, flush };

	log_queue_in(&queue);
}

static void await_written(int (*sleep)(int64_t deadline))
{
	const uint64_t last = queued;
	struct waiter w = { 0 };

	waiter_subscribe(&w, &progress, ALL_EVENTS);
	while (written < last && sleep(FOREVER) == 0)
		continue;
	waiter_drop(&w);
}

void log_queue_keep_pace(void)
{
	await_written(sleep_killable);
}

void log_queue_finish(void)
{
	await_written(sleep_uninterruptible);
	log_stop_queueing();
}
