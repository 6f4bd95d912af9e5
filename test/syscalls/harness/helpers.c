#include <grp.h>
#include <stdarg.h>

#include "test/syscalls/harness.h"

enum {
	TEXT_MAX = 1 << 16,
	HELPER_ARGS_MAX = 32,
};

volatile sig_atomic_t signal_counts[NSIG];

int create_file(const char *path, const char *text)
{
	write_file(path, text);
	return OK(open(path, O_RDWR));
}

void write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);

	if (fd < 0)
		FAIL("writing %s: %m", path);
	write_text(fd, text);
	OK(close(fd));
}

void write_text(int fd, const char *text)
{
	CHECK_EQ(write(fd, text, strlen(text)), strlen(text));
}

char *read_file(const char *path)
{
	int fd = open(path, O_RDONLY);
	char *text = NULL;
	size_t size = 0;

	if (fd < 0)
		FAIL("reading %s: %m", path);
	for (ssize_t got = 1; got; size += got) {
		text = realloc(text, size + TEXT_MAX);
		CHECK(text);
		got = OK(read(fd, text + size, TEXT_MAX));
	}
	text[size] = '\0';
	OK(close(fd));
	return text;
}

char *read_text(int fd)
{
	char *text = calloc(1, TEXT_MAX + 1);

	CHECK(text);
	OK(read(fd, text, TEXT_MAX));
	return text;
}

char *format(const char *pattern, ...)
{
	char *text;
	va_list args;

	va_start(args, pattern);
	OK(vasprintf(&text, pattern, args));
	va_end(args);
	return text;
}

static void *map_anonymous(size_t size, int flags)
{
	return OK(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0));
}

void *map_pages(size_t count)
{
	char *pages = map_anonymous((count + 1) * PAGE, MAP_PRIVATE);

	OK(mprotect(pages + count * PAGE, PAGE, PROT_NONE));
	return pages;
}

void *map_shared(size_t size)
{
	return map_anonymous(size, MAP_SHARED);
}

void become_user(uid_t id)
{
	OK(setgroups(0, NULL));
	OK(setresgid(id, id, id));
	OK(setresuid(id, id, id));
}

void set_handler(int signal, void (*handler)(int), int flags)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = flags };

	OK(sigaction(signal, &action, NULL));
}

static void add_to_count(int signal)
{
	signal_counts[signal]++;
}

void count_signal(int signal, int flags)
{
	set_handler(signal, add_to_count, flags);
}

void block_signal(int signal)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, signal);
	OK(sigprocmask(SIG_BLOCK, &set, NULL));
}

pthread_t start_thread(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, NULL, run, argument), 0);
	return thread;
}

void *join_thread(pthread_t thread)
{
	void *result;

	CHECK_EQ(pthread_join(thread, &result), 0);
	return result;
}

void sleep_ms(long ms)
{
	struct timespec left = { ms / 1000, ms % 1000 * 1000000 };

	OK(TEMP_FAILURE_RETRY(nanosleep(&left, &left)));
}

int64_t now_ns(clockid_t clock)
{
	struct timespec now;

	OK(clock_gettime(clock, &now));
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static char state_of(pid_t tid)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/stat", tid);
	char *stat = read_file(path);
	const char *name_end = strrchr(stat, ')');

	CHECK(name_end);
	char state = name_end[2];

	free(stat);
	return state;
}

void wait_for_state(pid_t tid, char state)
{
	while (state_of(tid) != state)
		sleep_ms(1);
}

void exec_helper(const char *name, ...)
{
	const char *argv[HELPER_ARGS_MAX] = { test_program, "--helper", name };
	size_t count = 3;
	va_list args;

	va_start(args, name);
	while ((argv[count++] = va_arg(args, const char *)))
		CHECK_LT(count, HELPER_ARGS_MAX);
	va_end(args);
	execv(test_program, (char **)argv);
	FAIL("executing %s: %m", test_program);
}
