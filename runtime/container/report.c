#include "runtime/container/report.h"

#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "lib/quote.h"
#include "runtime/cgroup/live.h"
#include "runtime/files.h"

#define NS_PER_SECOND INT64_C(1000000000)

enum {
	REPORT_VERSION = 1,
	REPORT_MAX = 256 << 10, /* a full tally, with every byte escaped */
	NS_PER_US = 1000,
};

static int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_BOOTTIME, &time);
	return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

/* Which of our own descriptors the path names, or -1. */
static int stream_named(const char *path)
{
	if (!strcmp(path, "/dev/stdout"))
		return STDOUT_FILENO;
	if (!strcmp(path, "/dev/stderr"))
		return STDERR_FILENO;
	if (path_within(path, "/dev/fd") || path_within(path, "/proc/self/fd"))
		return (int)strtol(strrchr(path, '/') + 1, NULL, 10) ?: -1;
	return -1;
}

int report_open(struct arena *a, struct report *r, const char *path)
{
	const int flags =
		O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC;
	struct stat st;

	*r = (struct report){ path, -1, -1, -1 };
	if (!path)
		return 0;
	/* A stream of the caller's holds other output too, so it is not opened afresh. */
	int stream = stream_named(path);

	r->file = stream < 0 ? open(path, flags, 0666) : fcntl(stream, F_DUPFD_CLOEXEC, 0);
	if (r->file < 0 && errno == ELOOP)
		return error_set(-ELOOP, "--report: %s is a link, which a guest may have made",
				 path);
	TRY_LIBC(r->file, "--report: write %s", path);
	if (stream >= 0 || fstat(r->file, &st) < 0 || !S_ISREG(st.st_mode))
		return 0;
	r->name = basename(arena_printf(a, "%s", path));
	r->folder = TRY_LIBC(open(dirname(arena_printf(a, "%s", path)), O_PATH | O_CLOEXEC),
			     "--report: write %s", path);
	return 0;
}

static uint64_t oom_kills(const struct report *r)
{
	char text[512] = "";

	return pread(r->memory_events, text, sizeof(text) - 1, 0) > 0
		       ? cgroup_value_of(text, "oom_kill")
		       : 0;
}

void report_begin(struct arena *a, struct report *r, const string_list *cgroups)
{
	if (!r->path)
		return;
	struct cgroup cg = cgroup_adopt(a, cgroups);
	const char *dir = cgroup_dir(&cg, CGROUP_MEMORY);

	if (dir)
		r->memory_events =
			open(arena_printf(a, "%s/memory.%s", dir, cg.v2 ? "events" : "oom_control"),
			     O_RDONLY | O_CLOEXEC);
	r->earlier_oom_kills = oom_kills(r);
	r->began = r->ended = now();
}

void report_end(struct report *r, bool timed_out)
{
	r->timed_out = timed_out;
	if (!r->began)
		return;
	r->ended = now();
	r->oom_killed = oom_kills(r) > r->earlier_oom_kills;
}

int report_reclaim(struct report *r)
{
	struct stat own, named;

	if (!r->name || fstat(r->file, &own) < 0)
		return 0;
	if (fstatat(r->folder, r->name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
	    own.st_dev == named.st_dev && own.st_ino == named.st_ino)
		return 0;
	close(r->file);
	unlinkat(r->folder, r->name, 0);
	r->file = openat(r->folder, r->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	return TRY_LIBC(r->file < 0 ? -1 : 0, "--report: write %s", r->path);
}

static void write_seconds(struct writer *w, const char *key, uint64_t ns)
{
	writer_printf(w, "\"%s\":%lu.%06lu", key, ns / NS_PER_SECOND,
		      ns % NS_PER_SECOND / NS_PER_US);
}

/* A Sentry that was killed has told nothing. */
static void write_usage(struct writer *w, const struct report *r)
{
	char *text = (char *)r->last_word.text;

	writer_text(w, "\"usage\":{");
	write_seconds(w, "wall_seconds", (uint64_t)(r->ended - r->began));
	if (r->last_word.kind == CONTROL_EXITED && *text && *text != '\n') {
		writer_text(w, ",");
		write_seconds(w, "user_seconds", strtoull(text, &text, 10));
		writer_text(w, ",");
		write_seconds(w, "system_seconds", strtoull(text, &text, 10));
		writer_printf(w, ",\"peak_memory_bytes\":%llu", strtoull(text, &text, 10));
	}
	writer_text(w, "}");
}

static void write_text(struct writer *w, const char *key, const char *text)
{
	if (!*text)
		return;
	writer_printf(w, ",\"%s\":", key);
	quote_text(w, text);
}

static void write_denials(struct writer *w, const struct audit_tally *tally)
{
	uint32_t count = tally ? __atomic_load_n(&tally->count, __ATOMIC_ACQUIRE) : 0;

	writer_printf(w, ",\"denial_count\":%lu,\"denials\":[", tally ? tally->total : 0);
	for (uint32_t i = 0; i < MIN(count, (uint32_t)AUDIT_TALLY_MAX); i++) {
		const struct audit_denial *d = &tally->denials[i];

		writer_printf(w, "%s{\"event\":\"%s\"", i ? "," : "", audit_kind_name(d->kind));
		write_text(w, "action", d->action);
		write_text(w, "target", d->subject);
		if (d->port)
			writer_printf(w, ",\"port\":%u", d->port);
		write_text(w, "rule", d->rule);
		writer_printf(w, ",\"count\":%lu}", d->count);
	}
	writer_text(w, "]");
}

static uint32_t signal_of(const struct report *r, int exit_code)
{
	if (r->last_word.kind == CONTROL_EXITED)
		return r->last_word.detail;
	return r->timed_out || exit_code == control_exit_status(SIGKILL) ? SIGKILL : 0;
}

int report_write(const struct report *r, int exit_code)
{
	static char text[REPORT_MAX];
	struct writer w = writer_of(text, sizeof(text));
	uint32_t signal = signal_of(r, exit_code);

	if (!r->path)
		return 0;
	writer_printf(&w, "{\"version\":%d,\"exit_code\":%d,", REPORT_VERSION, exit_code);
	if (signal)
		writer_printf(&w, "\"signal\":%u,", signal);
	else
		writer_text(&w, "\"signal\":null,");
	writer_printf(&w, "\"timed_out\":%s,\"oom_killed\":%s,", r->timed_out ? "true" : "false",
		      r->oom_killed ? "true" : "false");
	write_usage(&w, r);
	write_denials(&w, r->denials);
	writer_text(&w, "}\n");
	/* The guest may have written in it. */
	if (r->name)
		IGNORE(ftruncate(r->file, 0));
	int result = write_all(r->file, text, writer_length(&w));

	return result < 0 ? error_set(result, "--report: write %s: %s", r->path,
				      strerrordesc_np(-result))
			  : 0;
}
