/* scale ROW SIZE does one kind of work at a size, and prints the nanoseconds that it took. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/bench/timing.h"

#define OTHER_IMAGE_FILE "/usr/include/linux/nl80211.h"

enum {
	THREAD_STACK = 64 << 10,
	FILES_PER_FOLDER = 1000,
	READS = 100000,
};

static int64_t started;
static pthread_barrier_t all_there;

/* What a row does before this is not timed. */
static void start_clock(void)
{
	started = now();
}

static void *zeroed(size_t count, size_t each)
{
	void *array = calloc(count, each);

	if (!array)
		err(EXIT_FAILURE, "calloc");
	return array;
}

static void run_threads(size_t count, void *(*work)(void *))
{
	pthread_t *threads = zeroed(count, sizeof(*threads));
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK);
	pthread_barrier_init(&all_there, NULL, (unsigned)count);
	for (size_t i = 0; i < count; i++) {
		errno = pthread_create(&threads[i], &attributes, work, (void *)i);
		if (errno)
			err(EXIT_FAILURE, "pthread_create");
	}
	for (size_t i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	free(threads);
}

static void *wait_for_all(void *unused)
{
	pthread_barrier_wait(&all_there);
	return NULL;
}

static void threads(size_t count)
{
	run_threads(count, wait_for_all);
}

static void descriptors(size_t count)
{
	int last = -1;

	for (size_t i = 0; i < count; i++)
		last = (int)MUST(open(IMAGE_FILE, O_RDONLY));
	while (last > STDERR_FILENO)
		MUST(close(last--));
}

/* Neighbours differ in protection, so that none merge. */
static void mappings(size_t count)
{
	void **pages = zeroed(count, sizeof(*pages));

	for (size_t i = 0; i < count; i++) {
		int prot = i % 2 ? PROT_READ : PROT_READ | PROT_WRITE;

		pages[i] = (void *)MUST(mmap(NULL, PAGE, prot, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	}
	for (size_t i = 0; i < count; i++)
		MUST(munmap(pages[i], PAGE));
	free(pages);
}

static const char *file_name(size_t number)
{
	static char name[64];

	(void)snprintf(name, sizeof(name), "%zu/%zu", number / FILES_PER_FOLDER, number);
	return name;
}

static void files(size_t count)
{
	struct stat st;

	for (size_t i = 0; i < count; i += FILES_PER_FOLDER)
		MUST(mkdir(dirname((char *)file_name(i)), S_IRWXU));
	for (size_t i = 0; i < count; i++)
		MUST(close((int)MUST(creat(file_name(i), S_IRUSR))));
	for (size_t i = 0; i < count; i++)
		MUST(stat(file_name(i), &st));
	for (size_t i = 0; i < count; i++)
		MUST(unlink(file_name(i)));
}

static void epoll(size_t count)
{
	int(*pairs)[2] = zeroed(count, sizeof(*pairs));
	int poller = (int)MUST(epoll_create1(0));
	struct epoll_event event;
	char byte = 0;

	for (size_t i = 0; i < count; i++) {
		MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, pairs[i]));
		event = (struct epoll_event){ EPOLLIN, { .fd = pairs[i][0] } };
		MUST(epoll_ctl(poller, EPOLL_CTL_ADD, pairs[i][0], &event));
	}
	for (size_t i = 0; i < count; i++) {
		MUST(write(pairs[i][1], &byte, 1));
		MUST(epoll_wait(poller, &event, 1, -1));
		MUST(read(event.data.fd, &byte, 1));
	}
	free(pairs);
}

static void big_fork(size_t mebibytes)
{
	MUST(mmap(NULL, MIB(mebibytes), PROT_READ | PROT_WRITE,
		  MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0));
	start_clock();
	if (!MUST(fork()))
		_exit(EXIT_SUCCESS);
	MUST(wait(NULL));
}

static void *read_own_file(void *number)
{
	int fd = (int)MUST(open(number ? OTHER_IMAGE_FILE : IMAGE_FILE, O_RDONLY));
	char page[PAGE];

	for (size_t i = 0; i < READS; i++)
		MUST(pread(fd, page, sizeof(page), (off_t)(i % 8 * PAGE)));
	return NULL;
}

static void readers(size_t count)
{
	run_threads(count, read_own_file);
}

static const struct {
	const char *name;
	void (*work)(size_t size);
} rows[] = {
	{ "threads", threads },   { "descriptors", descriptors },
	{ "mappings", mappings }, { "files", files },
	{ "epoll", epoll },       { "big-fork", big_fork },
	{ "readers", readers },
};

int main(int argc, char **argv)
{
	for (size_t i = 0; argc == 3 && i < ARRAY_SIZE(rows); i++) {
		if (!strcmp(argv[1], rows[i].name)) {
			start_clock();
			rows[i].work(strtoul(argv[2], NULL, 10));
			printf("%ld\n", now() - started);
			return EXIT_SUCCESS;
		}
	}
	errx(EXIT_FAILURE, "usage: scale ROW SIZE");
}
