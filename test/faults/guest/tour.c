/*
 * A guest that has the Sentry make every call of its filter, in few calls of its own. It needs a
 * network, and a folder of the host's at /opt/host.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
	EXIT_REFUSED = 3, /* a call has failed, as it may */
	EXIT_MISLED = 4,  /* one has succeeded, with a result that cannot be true */
	THREADS = 10,     /* more than the Sentry keeps idle */
	ROUNDS = 48,
	FIRST_SLOW_ROUND = 40,
	LARGE = 1 << 17,
};

static char large[LARGE];

static long need(long result)
{
	if (result < 0)
		_exit(EXIT_REFUSED);
	return result;
}

static void trust(int plausible)
{
	if (!plausible)
		_exit(EXIT_MISLED);
}

/* The harness takes the first fdatasync as the sign that the guest runs. */
static void use_files(void)
{
	int fd = need(open("/opt/host/file", O_RDWR | O_CREAT | O_TRUNC, 0600));
	struct statfs room;

	need(fdatasync(fd));
	memset(large, 'x', LARGE);
	long written = need(write(fd, large, LARGE));

	memset(large, 0, LARGE);
	trust(need(pread(fd, large, LARGE, 0)) <= written && large[0] == 'x');
	need(fallocate(fd, 0, 0, LARGE));
	need(lseek(fd, 0, SEEK_HOLE));
	need(fsync(fd));
	need(fstatfs(fd, &room));
	need((long)mmap(NULL, LARGE, PROT_READ, MAP_SHARED, fd, 0));
	need(ftruncate(fd, 0));
	need(close(fd));
}

/* The Sentry yields only to a gofer that is in steady use, and slow to answer. */
static void keep_the_gofer_busy(void)
{
	int folder = need(open("/opt/host", O_RDONLY));

	for (int i = 0; i < ROUNDS; i++) {
		need(mkdirat(folder, "folder", 0700) && errno != EEXIST ? -1 : 0);
		need(i < FIRST_SLOW_ROUND ? 0 : fsync(folder));
		need(unlinkat(folder, "folder", AT_REMOVEDIR));
	}
}

static void ask_about_the_host(void)
{
	unsigned long random = 0;
	struct timespec used;
	struct sysinfo info;
	struct utsname names;

	trust(need(getrandom(&random, sizeof(random), 0)) && random);
	trust(!need(sysinfo(&info)) && info.totalram);
	trust(!need(uname(&names)) && *names.nodename);
	trust(!need(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used)) && used.tv_nsec >= 0);
	alarm(1000);
	need(usleep(1000));
	syscall(SYS_uselib, ""); /* for a line in the log */
}

static void use_sockets(void)
{
	struct sockaddr_in at = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	int listener = need(socket(AF_INET, SOCK_STREAM, 0));
	int caller = need(socket(AF_INET, SOCK_STREAM, 0)), value = 1;
	socklen_t len = sizeof(at), size = sizeof(value);

	need(bind(listener, &at, len));
	need(listen(listener, 1));
	trust(!need(getsockname(listener, &at, &len)) && at.sin_port);
	need(connect(caller, &at, len));
	int called = need(accept(listener, NULL, NULL));

	need(getpeername(called, &at, &len));
	need(setsockopt(caller, SOL_SOCKET, SO_KEEPALIVE, &value, size));
	need(getsockopt(caller, SOL_SOCKET, SO_KEEPALIVE, &value, &size));
	need(poll(&(struct pollfd){ called, POLLIN }, 1, 1));
	need(send(caller, "x", 1, 0));
	need(shutdown(caller, SHUT_WR));
	need(poll(&(struct pollfd){ called, POLLIN }, 1, -1));
	need(ioctl(called, FIONREAD, &value));
	trust(need(recv(called, large, 2, 0)) == 1);
}

static void *meet(void *barrier)
{
	pthread_barrier_wait(barrier);
	return NULL;
}

static void start_threads(void)
{
	pthread_t threads[THREADS];
	pthread_barrier_t barrier;

	pthread_barrier_init(&barrier, NULL, THREADS);
	for (int i = 0; i < THREADS; i++)
		need(-pthread_create(&threads[i], NULL, meet, &barrier));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

/* It has been seen to run, so that it must be interrupted. */
static void stop_a_busy_child(void)
{
	const int flags = MAP_SHARED | MAP_ANONYMOUS;
	volatile int *runs = (int *)need((long)mmap(NULL, 1, PROT_READ | PROT_WRITE, flags, -1, 0));
	pid_t child = need(fork());
	int status;

	while (!child)
		*runs = 1;
	while (!*runs)
		need(waitpid(child, &status, WNOHANG) ? -1 : usleep(1000));
	need(kill(child, SIGSTOP));
	need(waitpid(child, &status, WUNTRACED));
	need(kill(child, SIGCONT));
	need(kill(child, SIGKILL));
	need(waitpid(child, &status, 0));
}

int main(void)
{
	use_files();
	ask_about_the_host();
	use_sockets();
	start_threads();
	stop_a_busy_child();
	keep_the_gofer_busy();
	return EXIT_SUCCESS;
}
