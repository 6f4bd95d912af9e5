#include "lib/log.h"

#include <time.h>
#include <unistd.h>

#include "lib/quote.h"

enum {
	MESSAGE_MAX = 2048,
	LINE_MAX_BYTES = 4096,
	GUEST_LINES_BURST = 100,
	GUEST_LINES_PER_SECOND = 10,
	EXIT_BUG = 125
};

static struct log_config config = { STDERR_FILENO, LOG_FORMAT_TEXT, LOG_LEVEL_WARNING };
static const struct log_queue *_Atomic current_queue;

void log_configure(struct log_config new_config)
{
	config = new_config;
}

struct log_config log_current(void)
{
	return config;
}

void log_queue_in(const struct log_queue *queue)
{
	current_queue = queue;
}

void log_stop_queueing(void)
{
	const struct log_queue *queue = current_queue;

	if (queue)
		queue->flush();
	current_queue = NULL;
}

void log_write(const char *line, size_t len)
{
	const struct log_queue *queue = current_queue;

	if (!queue || !queue->take(line, len))
		IGNORE(write(config.fd, line, len));
}

/* Stops early rather than overflow, so that the line can always be closed. */
static void write_quoted(struct writer *w, const char *text)
{
	const size_t reserve = 64;

	writer_text(w, "\"");
	while (*text && w->wanted + reserve < w->capacity)
		text += quote_character(w, text);
	writer_text(w, "\"");
}

static void write_time(struct writer *w)
{
	struct timespec now = { 0 };

	clock_gettime(CLOCK_REALTIME, &now);
	quote_date(w, now.tv_sec);
	writer_text(w, "Z");
}

static void write_line(enum log_level level, const char *message)
{
	static const char *const names[] = { "error", "warning", "info", "debug" };
	char line[LINE_MAX_BYTES];
	struct writer w = writer_of(line, sizeof(line));

	if (config.format == LOG_FORMAT_JSON) {
		writer_printf(&w, "{\"level\":\"%s\",\"msg\":", names[level]);
		write_quoted(&w, message);
		writer_text(&w, ",\"time\":\"");
		write_time(&w);
		writer_text(&w, "\"}\n");
	} else {
		writer_text(&w, "time=\"");
		write_time(&w);
		writer_printf(&w, "\" level=%s msg=", names[level]);
		write_quoted(&w, message);
		writer_text(&w, "\n");
	}
	log_write(line, writer_length(&w));
}

static bool is_wanted(enum log_level level)
{
	return config.fd >= 0 && level <= config.level;
}

static PRINTF(2, 0) void write_message(enum log_level level, const char *format, va_list args)
{
	char message[MESSAGE_MAX];
	struct writer w = writer_of(message, sizeof(message));
	int saved_errno = errno;

	writer_vprintf(&w, format, args);
	write_line(level, writer_finish(&w));
	errno = saved_errno;
}

void log_message(enum log_level level, const char *format, ...)
{
	va_list args;

	if (!is_wanted(level))
		return;
	va_start(args, format);
	write_message(level, format, args);
	va_end(args);
}

static bool take_guest_line(void)
{
	static int64_t used, second;
	const struct log_queue *queue = current_queue;
	struct timespec now;

	if ((queue && queue->is_long()) || clock_gettime(CLOCK_MONOTONIC, &now) < 0)
		return false;
	used = MAX(used - (now.tv_sec - second) * GUEST_LINES_PER_SECOND, (int64_t)0);
	second = now.tv_sec;
	if (used == GUEST_LINES_BURST)
		return false;
	used++;
	return true;
}

void log_guest_event(const char *format, ...)
{
	static unsigned long left_out;
	va_list args;

	if (!is_wanted(LOG_LEVEL_DEBUG))
		return;
	if (!take_guest_line()) {
		left_out++;
		return;
	}
	if (left_out)
		log_debug("%lu lines about the guest were left out", left_out);
	left_out = 0;
	va_start(args, format);
	write_message(LOG_LEVEL_DEBUG, format, args);
	va_end(args);
}

void bug(const char *file, int line, const char *condition)
{
	log_stop_queueing();
	log_error("internal error at %s:%d: %s", file, line, condition);
	_exit(EXIT_BUG);
}
