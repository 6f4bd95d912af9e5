/* The gofer's process: how it gives up the host, and the threads that serve its sockets. */
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "gofer/audit/client.h"
#include "gofer/fs/access.h"
#include "gofer/fs/box.h"
#include "gofer/fs/create.h"
#include "gofer/fs/landlock.h"
#include "gofer/fs/refusal.h"
#include "gofer/fs/request.h"
#include "gofer/fs/stub_files.h"
#include "gofer/message.h"
#include "lib/fd.h"
#include "lib/jail.h"
#include "lib/log.h"
#include "lib/resident.h"

/* To act for any of the guest's users, and to open a stub's memory whatever Yama says. */
#define KEPT_CAPABILITIES                                                                          \
	(BIT(CAP_CHOWN) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_FOWNER) | BIT(CAP_FSETID) |              \
	 BIT(CAP_SETFCAP) | BIT(CAP_SYS_PTRACE))

enum {
	SPARE_FDS = 16 * GOFER_MAX_CHANNELS, /* besides the nodes, the exports and the stores */
	USUAL_FDS = 16384,
	US_PER_MS = 1000,
	THREAD_STACK = 256 * 1024,
};

struct channel {
	int socket;
	uint32_t cpu; /* where its thread has asked to run */
	struct handed handed;
	struct gofer_box *box; /* or NULL */
	char request[GOFER_MAX_MESSAGE], reply[GOFER_MAX_MESSAGE];
};

extern const struct sock_fprog gofer_filter;

static const struct gofer_config *config;
static struct channel channels[GOFER_MAX_CHANNELS];
static size_t channel_count;
static cpu_set_t allowed_cpus;

int gofer_open_own_fds(void)
{
	static const char path[] = "/proc/self/fd";
	/* From a mount's root, ".." leads nowhere. Without privilege there is none to contain. */
	int fd = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

	if (fd < 0 && errno == EPERM)
		fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return (int)errno_result(fd);
}

int gofer_send_proc(int socket, int proc)
{
	const char nothing = 0;

	return message_send(socket, &nothing, sizeof(nothing), &proc, proc >= 0);
}

static NORETURN void finish(int error)
{
	if (error == -EPIPE || error == -ECONNRESET)
		_exit(EXIT_SUCCESS);
	if (error == -EBADMSG)
		refusal_note_malformed();
	log_error("gofer: %s", error == -EBADMSG ? "the Sentry sent a malformed request"
						 : strerrordesc_np(-error));
	_exit(EXIT_FAILURE);
}

static int send_reply(struct gofer_box *box, int socket, struct request *r)
{
	int fds[MESSAGE_MAX_FDS];
	size_t count = 0;

	for (; count < r->node_count; count++)
		fds[count] = r->nodes[count]->fd;
	if (r->result_fd >= 0)
		fds[count++] = r->result_fd;
	int result = box_send(box, socket, r->results.bytes, r->results.wanted, fds, count);

	if (result != -ETOOMANYREFS)
		return result;
	TRY(request_retract(r));
	return box_send(box, socket, &(int32_t){ -ENFILE }, sizeof(int32_t), NULL, 0);
}

/* Waking an idle processor costs more than most requests do, so we take the sender's. */
static void follow_sender(struct channel *c, uint32_t cpu)
{
	cpu_set_t one = { 0 };

	if (cpu == c->cpu || !CPU_ISSET(cpu, &allowed_cpus))
		return;
	c->cpu = cpu;
	CPU_SET(cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
}

static int serve_one(struct channel *c)
{
	SCOPED(request)
	struct request r = {
		.config = config,
		.handed = &c->handed,
		.box = &c->box,
		.received_fd = -1,
		.results = writer_of(c->reply, sizeof(c->reply)),
		.result_fd = -1,
	};
	struct gofer_box *box = c->box; /* the reply goes the way that the request came */
	size_t len =
		TRY(box_receive(box, c->socket, c->request, sizeof(c->request), &r.received_fd));

	r.args = reader_of(c->request, len);
	TRY(request_serve(&r));
	TRY(send_reply(box, c->socket, &r));
	follow_sender(c, r.cpu);
	return 0;
}

/* The filter has no call that ends one thread. */
static NORETURN void rest(void)
{
	for (uint32_t never = 0;;)
		syscall(SYS_futex, &never, FUTEX_WAIT_PRIVATE, 0, NULL);
}

static void *serve_channel(void *channel)
{
	int result = serve_one(channel);

	/* It may never have reached the Sentry, whose end the control socket shows too. */
	if (result == -EPIPE)
		rest();
	while (result == 0)
		result = serve_one(channel);
	finish(result);
}

static int start_thread(struct channel *c)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK);
	int error = pthread_create(&thread, &attributes, serve_channel, c);

	pthread_attr_destroy(&attributes);
	return -error;
}

/* Returns the Sentry's end. */
static int open_channel(void)
{
	const struct timeval patience = { .tv_usec = GOFER_PATIENCE_MS * US_PER_MS };
	int ends[2];

	if (channel_count == ARRAY_SIZE(channels))
		return -EAGAIN;
	TRY(errno_result(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)));
	SCOPED(fd) int ours = ends[0];
	SCOPED(fd) int theirs = ends[1];

	TRY(errno_result(setsockopt(theirs, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience))));
	channels[channel_count].socket = ours;
	channels[channel_count].cpu = UINT32_MAX;
	TRY(start_thread(&channels[channel_count]));
	fd_move(&ours);
	channel_count++;
	return fd_move(&theirs);
}

/* Takes over `channel`, which may be an error. */
static int send_channel(int channel)
{
	SCOPED(fd) int fd = channel;

	return message_send_opened(config->socket, fd, GOFER_OPS);
}

static int serve_control(void)
{
	char bytes[sizeof(struct gofer_request) + GOFER_MAX_RELEASES * sizeof(uint32_t)];
	SCOPED(fd) int stray = -1;
	size_t len = TRY(message_receive(config->socket, bytes, sizeof(bytes), &stray));

	if (stray >= 0)
		return -EBADMSG;
	int reply = TRY(request_serve_control(reader_of(bytes, len)));

	if (reply == REPLY_DONE)
		return message_send(config->socket, &(int32_t){ 0 }, sizeof(int32_t), NULL, 0);
	return reply == REPLY_CHANNEL ? send_channel(open_channel()) : 0;
}

/* The runtime's code sends it, before any of the Sentry's has run. */
static int receive_proc(void)
{
	char nothing;
	int proc;

	TRY(message_receive(config->socket, &nothing, sizeof(nothing), &proc));
	return stub_files_use(proc);
}

static NORETURN void serve(int first_channel)
{
	int result = receive_proc();

	if (result == 0)
		result = send_channel(first_channel);
	while (result == 0)
		result = serve_control();
	finish(result);
}

static void consider_kept(int fd, unsigned from, unsigned *least)
{
	if (fd >= 0 && (unsigned)fd >= from && (unsigned)fd < *least)
		*least = fd;
}

/* The least descriptor from `from` on that we need, or UINT_MAX. */
static unsigned next_kept(unsigned from)
{
	unsigned least = UINT_MAX;

	consider_kept(config->socket, from, &least);
	consider_kept(config->own_fds, from, &least);
	consider_kept(config->ledger, from, &least);
	consider_kept(audit_channel(), from, &least);
	consider_kept(log_current().fd, from, &least);
	for (size_t i = 0; i < config->export_count; i++)
		consider_kept(config->exports[i].fd, from, &least);
	for (size_t i = 0; i < config->store_count; i++)
		consider_kept(config->stores[i], from, &least);
	return least;
}

static int close_others(void)
{
	unsigned from = 0;

	for (unsigned kept; (kept = next_kept(from)) != UINT_MAX; from = kept + 1) {
		if (kept > from)
			TRY(errno_result(close_range(from, kept - 1, 0)));
	}
	return (int)errno_result(close_range(from, UINT_MAX, 0));
}

/* Returns how many nodes there is room for. The table grows now: with threads, that stalls. */
static int make_room_for_fds(void)
{
	const rlim_t others = SPARE_FDS + config->export_count + config->store_count;
	struct rlimit limit = { GOFER_MAX_HANDLES + others, GOFER_MAX_HANDLES + others };

	if (setrlimit(RLIMIT_NOFILE, &limit) < 0) {
		TRY(errno_result(getrlimit(RLIMIT_NOFILE, &limit)));
		limit.rlim_cur = limit.rlim_max;
		TRY(errno_result(setrlimit(RLIMIT_NOFILE, &limit)));
	}
	if (limit.rlim_cur <= others)
		return -EMFILE;
	SCOPED(fd)
	int high =
		fcntl(config->socket, F_DUPFD_CLOEXEC, MIN(limit.rlim_cur, (rlim_t)USUAL_FDS) - 1);

	return (int)(limit.rlim_cur - others);
}

/* The terminal's signals are for the guest: we end when the Sentry does. */
static int settle(void)
{
	sigset_t all;

	sigfillset(&all);
	TRY(errno_result(sigprocmask(SIG_SETMASK, &all, NULL)));
	TRY(errno_result(prctl(PR_SET_NAME, "redoubt-gofer")));
	umask(0);
	create_init();
	sched_getaffinity(0, sizeof(allowed_cpus), &allowed_cpus);
	return (int)errno_result(fchdir(config->own_fds));
}

static int enforce_rules(void)
{
	access_init(config);
	if (!landlock_applies(config))
		return 0;
	TRY(stub_files_fork_deputy());
	return landlock_confine(config);
}

int gofer_serve(const struct gofer_config *given)
{
	config = given;
	TRY(close_others());
	TRY(settle());
	TRY(nodes_init(config->exports, config->export_count, TRY(make_room_for_fds())));
	TRY(jail_keep_capabilities(KEPT_CAPABILITIES));
	TRY(enforce_rules());
	int first_channel = TRY(open_channel());

	resident_release_scratch();
	resident_fence_code();
	resident_release_code();
	TRY(jail_install_filter(&gofer_filter));
	resident_forget_runtime_and_sentry();
	serve(first_channel);
}
