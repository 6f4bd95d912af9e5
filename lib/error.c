#include "lib/error.h"

#include <string.h>

#include "lib/writer.h"

static _Thread_local char message[ERROR_MESSAGE_MAX];

/* A long subject is cut short, so that the cause always fits. Either may be the present message. */
PRINTF(1, 0) static void compose(const char *format, va_list args, const char *cause)
{
	char subject[ERROR_MESSAGE_MAX];
	char line[ERROR_MESSAGE_MAX];
	struct writer head = writer_of(subject, cause ? sizeof(subject) / 2 : sizeof(subject));
	struct writer w = writer_of(line, sizeof(line));

	writer_vprintf(&head, format, args);
	writer_text(&w, writer_finish(&head));
	if (cause)
		writer_printf(&w, ": %s", cause);
	writer_finish(&w);
	for (char *at = line; *at; at++) {
		if ((unsigned char)*at < ' ' || *at == '\x7f')
			*at = '?';
	}
	memcpy(message, line, sizeof(line));
}

int error_set(int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	compose(format, args, NULL);
	va_end(args);
	return code;
}

int error_system(int code, const char *format, ...)
{
	char meaning[64];
	struct writer w = writer_of(meaning, sizeof(meaning));
	va_list args;

	writer_text(&w, strerrordesc_np(-code) ?: "unknown error");
	writer_finish(&w);
	if (meaning[0] >= 'A' && meaning[0] <= 'Z')
		meaning[0] = (char)(meaning[0] - 'A' + 'a');
	va_start(args, format);
	compose(format, args, meaning);
	va_end(args);
	return code;
}

int error_prefix(int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	compose(format, args, message);
	va_end(args);
	return code;
}

const char *error_message(void)
{
	return message;
}
