#include "runtime/shim/daemon.h"

#include <malloc.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/error.h"
#include "lib/fd.h"
#include "lib/log.h"
#include "runtime/files.h"
#include "runtime/shim/container.h"
#include "runtime/shim/server.h"
#include "runtime/shim/ttrpc.h"

#define STATE_DIR "/run/containerd"
#define SOCKET_DIR STATE_DIR "/s"
#define SCHEME "unix://"

enum {
	OWN_MAPPING_FROM = 16 << 10
};

/* FNV-1a of 128 bits, as the names together are too long for a socket. No guest chooses them. */
static const char *socket_path(struct arena *a, const char *group)
{
	const unsigned __int128 prime = ((unsigned __int128)1 << 88) + 0x13b;
	unsigned __int128 hash = (unsigned __int128)0x6c62272e07bb0142 << 64 | 0x62b821756295c58d;

	for (const char *at =
		     arena_printf(a, "%s\n%s\n%s", shim_flags.address, shim_flags.namespace, group);
	     *at; at++)
		hash = (hash ^ (unsigned char)*at) * prime;
	return arena_printf(a, SOCKET_DIR "/redoubt-%016lx%016lx", (uint64_t)(hash >> 64),
			    (uint64_t)hash);
}

/* So that a socket which is being made is not taken for a dead shim's. */
static int lock_sockets(void)
{
	mkdir(STATE_DIR, 0711);
	mkdir(SOCKET_DIR, 0700);
	SCOPED(fd) int dir = TRY_LIBC(open(SOCKET_DIR, O_RDONLY | O_CLOEXEC), "open " SOCKET_DIR);

	TRY_LIBC(flock(dir, LOCK_EX), "lock " SOCKET_DIR);
	return fd_move(&dir);
}

/* Says whether a shim is there, and removes what a dead one has left. */
static bool probe(const char *path)
{
	SCOPED(fd) int socket = unix_connect(path);

	if (socket == -ECONNREFUSED)
		unlink(path);
	return socket >= 0;
}

/* containerd reads our streams to their end. It copies the FIFO to its own log, when it is there.
 */
static void detach(int listener)
{
	int null = open("/dev/null", O_RDWR), log = open("log", O_RDWR | O_APPEND | O_NONBLOCK);

	dup2(null, STDIN_FILENO);
	dup2(null, STDOUT_FILENO);
	dup2(log < 0 ? null : log, STDERR_FILENO);
	close_other_fds(STDERR_FILENO + 1, &listener, 1);
	setsid();
	IGNORE(chdir("/"));
}

NORETURN static void serve(int listener, const char *path)
{
	detach(listener);
	/* So that what a call has used goes back to the kernel when it ends. */
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_FROM);
	mallopt(M_TRIM_THRESHOLD, OWN_MAPPING_FROM);
	mallopt(M_TOP_PAD, 0);
	if (reaper_start(containers_settle) < 0) {
		log_error("%s", error_message());
		_exit(1);
	}
	server_run(listener, path);
	_exit(0);
}

static int ensure_shim(const char *path)
{
	SCOPED(fd) int lock = TRY(lock_sockets());

	if (probe(path))
		return 0;
	SCOPED(fd) int listener = TRY_AS(unix_listen(path, 0), "listen at %s", path);

	if (TRY_LIBC(fork(), "fork") == 0)
		serve(listener, path);
	return 0;
}

/* In an arena of its own, so that the shim does not inherit the whole configuration. */
static int choose_socket(struct arena *a, const char **ret)
{
	SCOPED(arena) struct arena scratch = { 0 };
	struct bundle_facts facts;

	TRY(bundle_examine(&scratch, ".", &facts));
	*ret = socket_path(a, facts.pod ?: shim_flags.id);
	return 0;
}

int daemon_start(struct arena *a)
{
	const char *path;

	TRY_LIBC(chdir(shim_flags.bundle), "enter %s", shim_flags.bundle);
	TRY(choose_socket(a, &path));
	const char *address = arena_printf(a, SCHEME "%s", path);

	TRY_AS(publish_file(a, AT_FDCWD, "address", address, 0644), "write the address");
	TRY(ensure_shim(path));
	return TRY_AS(write_all(STDOUT_FILENO, address, strlen(address)), "print the address");
}

void daemon_sweep(struct arena *a)
{
	SCOPED(fd) int lock = lock_sockets();
	char *address;

	if (read_text(a, AT_FDCWD, arena_printf(a, "%s/address", shim_flags.bundle), &address) ==
		    0 &&
	    !strncmp(address, SCHEME SOCKET_DIR "/", strlen(SCHEME SOCKET_DIR "/")))
		probe(address + strlen(SCHEME));
}
