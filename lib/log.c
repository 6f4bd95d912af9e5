#include "lib/log.h"

#include <time.h>
#include <unistd.h>

#include "lib/quote.h"

enum {
	MESSAGE_MAX = 2048,
	LINE_MAX_BYTES = 4096,
	EXIT_BUG = 125
};

static struct log_config config = { STDERR_FILENO, LOG_FORMAT_TEXT, LOG_LEVEL_WARNING };

void log_configure(struct log_config new_config)
{
	config = new_config;
}

struct log_config log_current(void)
{
	return config;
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
	struct timespec now;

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
	IGNORE(write(config.fd, line, writer_length(&w)));
}

void log_message(enum log_level level, const char *format, ...)
{
	if (config.fd < 0 || level > config.level)
		return;
	char message[MESSAGE_MAX];
	struct writer w = writer_of(message, sizeof(message));
	int saved_errno = errno;
	va_list args;

	va_start(args, format);
	writer_vprintf(&w, format, args);
	va_end(args);
	write_line(level, writer_finish(&w));
	errno = saved_errno;
}

void bug(const char *file, int line, const char *condition)
{
	log_error("internal error at %s:%d: %s", file, line, condition);
	_exit(EXIT_BUG);
}
