/*
 * The log, in runc's two formats. Each message is one line and one write(2); control characters
 * and malformed UTF-8 in it are escaped, so guest text stays text.
 */
#pragma once

#include "lib/base.h"

enum log_level {
	LOG_LEVEL_ERROR,
	LOG_LEVEL_WARNING,
	LOG_LEVEL_INFO,
	LOG_LEVEL_DEBUG
};
enum log_format {
	LOG_FORMAT_TEXT,
	LOG_FORMAT_JSON
};

struct log_config {
	int fd; /* negative: discard */
	enum log_format format;
	enum log_level level; /* the most talkative level that is written */
};

/* Until this is called, warnings and errors go to standard error as text. */
void log_configure(struct log_config config);
struct log_config log_current(void);

/* For a process that must not wait for the log's reader. */
struct log_queue {
	bool (*take)(const char *line, size_t len); /* false: write it as usual */
	bool (*is_long)(void);
	void (*flush)(void);
};

void log_queue_in(const struct log_queue *queue);

/* Before a process ends, or says why it does: waits until all that was queued is written. */
void log_stop_queueing(void);

/* A whole line, as it is. */
void log_write(const char *line, size_t len);

PRINTF(2, 3) void log_message(enum log_level level, const char *format, ...);

#define log_error(...) log_message(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_message(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_message(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_message(LOG_LEVEL_DEBUG, __VA_ARGS__)

/*
 * A line for debugging that the guest can cause at will. A process writes a burst of them and then
 * a few a second, and says how many it left out. Callers must not overlap.
 */
PRINTF(1, 2) void log_guest_event(const char *format, ...);

/* For what a guest or a stranger can repeat: a process writes only the first from each place. */
#define log_once(level, ...)                                                                       \
	do {                                                                                       \
		static bool reported_;                                                             \
		if (!reported_)                                                                    \
			log_message(level, __VA_ARGS__);                                           \
		reported_ = true;                                                                  \
	} while (0)

#define log_warning_once(...) log_once(LOG_LEVEL_WARNING, __VA_ARGS__)

/* A feature that the guest asked for and we lack. */
#define log_unsupported(...) log_once(LOG_LEVEL_INFO, "unsupported: " __VA_ARGS__)
