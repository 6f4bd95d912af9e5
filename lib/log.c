#include "lib/log.h"

#include <time.h>
#include <unistd.h>

#include "lib/writer.h"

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

static int days_in_month(int year, int month)
{
	static const int days[] = { 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 };
	bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);

	return days[month] + (month == 1 && leap);
}

/* gmtime_r() opens the time zone file, which a filtered process may not do. */
static void write_time(struct writer *w)
{
	struct timespec now;
	int year = 1970, month = 0;

	clock_gettime(CLOCK_REALTIME, &now);
	long day = now.tv_sec / 86400, second = now.tv_sec % 86400;

	while (day >= days_in_month(year, month)) {
		day -= days_in_month(year, month);
		month = (month + 1) % 12;
		year += month == 0;
	}
	writer_printf(w, "%d-%02d-%02ldT%02ld:%02ld:%02ldZ", year, month + 1, day + 1,
		      second / 3600, second / 60 % 60, second % 60);
}

/* The length of the well-formed, printable UTF-8 character at `at`, or 0. */
static size_t printable_length(const uint8_t *at)
{
	static const uint32_t smallest[] = { 0, 0, 0xa0, 0x800, 0x10000 };

	if (*at < 0x80)
		return *at >= ' ' && *at != 0x7f;
	if (*at < 0xc0 || *at >= 0xf8)
		return 0;
	size_t len = *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
	uint32_t code = *at & (0x7fU >> len);

	for (size_t i = 1; i < len; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (at[i] & 0x3fU);
	}
	bool surrogate = code >= 0xd800 && code <= 0xdfff;

	return code < smallest[len] || code > 0x10ffff || surrogate ? 0 : len;
}

/* Stops early rather than overflow, so that the line can always be closed. */
static void write_quoted(struct writer *w, const char *text)
{
	const size_t reserve = 64;

	writer_text(w, "\"");
	for (const uint8_t *at = (const uint8_t *)text; *at && w->wanted + reserve < w->capacity;) {
		size_t len = printable_length(at);

		if (*at == '"' || *at == '\\')
			writer_text(w, "\\");
		if (len)
			writer_bytes(w, at, len);
		else
			writer_printf(w, "\\u%04x", *at);
		at += len ? len : 1;
	}
	writer_text(w, "\"");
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
