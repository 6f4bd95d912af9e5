/* From the Sentry's first instruction to its filter. Nowhere else does it call the host directly.
 */
#include "sentry/boot/boot.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "lib/jail.h"
#include "lib/log.h"
#include "lib/resident.h"
#include "sentry/boot/log_queue.h"
#include "sentry/boot/rootfs.h"
#include "sentry/boot/server.h"
#include "sentry/fs/store.h"
#include "sentry/host/fd.h"
#include "sentry/host/process.h"
#include "sentry/host/system.h"
#include "sentry/kernel/audit.h"
#include "sentry/procfs/id_map.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/events.h"
#include "sentry/sync/lock.h"
#include "syscalls/dispatch.h"

/* The Sentry's own writes raise SIGPIPE and SIGXFSZ; a sender outside its pid namespace has no pid.
 */
static void on_host_signal(struct host_watch *watch, uint32_t events)
{
	struct signalfd_siginfo info;

	if (!host_take_signal(watch->fd, &info))
		return;
	if (info.ssi_code <= SI_USER && info.ssi_pid == 0)
		server_signal_init((int)info.ssi_signo);
	else if (info.ssi_signo == SIGWINCH)
		server_follow_window();
}

static int forward_host_signals(void)
{
	static const int kept[] = { SIGCHLD, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS };
	static struct host_watch watch = { .events = EPOLLIN, .ready = on_host_signal };
	sigset_t forwarded;

	sigfillset(&forwarded);
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
		sigdelset(&forwarded, kept[i]);
	TRY(errno_result(sigprocmask(SIG_BLOCK, &forwarded, NULL)));
	watch.fd = (int)TRY(errno_result(signalfd(-1, &forwarded, SFD_NONBLOCK | SFD_CLOEXEC)));
	TRY(host_adopt(watch.fd));
	return host_watch_set(&watch);
}

static void write_trace(const char *line, size_t len)
{
	if (log_current().format == LOG_FORMAT_TEXT)
		log_write(line, len);
	else
		log_message(MIN(log_current().level, LOG_LEVEL_INFO), "%.*s",
			    (int)len - (len && line[len - 1] == '\n'), line);
	log_queue_keep_pace();
}

/* A pod's member has no names of its own: it has joined the UTS namespace that has them. */
static int inherit_names(struct control_boot *boot)
{
	static struct utsname host;

	TRY(errno_result(uname(&host)));
	boot->hostname = *boot->hostname ? boot->hostname : host.nodename;
	boot->domainname = *boot->domainname ? boot->domainname : host.domainname;
	return 0;
}

static int prepare_host(void)
{
	prctl(PR_SET_NAME, SENTRY_NAME);
	resident_forget_runtime();
	resident_fence_code();
	TRY(host_system_init());
	TRY(host_fds_init());
	TRY(host_adopt(SENTRY_FD_CONTROL));
	TRY(host_adopt(SENTRY_FD_GOFER));
	clocks_start();
	TRY(events_init());
	return forward_host_signals();
}

static int start_platform(const struct control_boot *boot, struct gofer *gofer)
{
	struct platform_config config = {
		.name = *boot->platform ? boot->platform : NULL,
		.describe_call = syscall_describe,
		.open_stub_file = gofer_open_stub_file,
		.opener = gofer,
	};

	return TRY_AS(platform_start(&config), "start the %s platform", config.name ?: "default");
}

static int boot(void)
{
	struct control_boot boot;
	struct request *request;
	struct gofer *gofer;

	TRY_AS(prepare_host(), "prepare the Sentry");
	TRY_AS(jail_empty_root(), "leave the host's root");
	TRY_AS(request_receive(SENTRY_FD_CONTROL, 0, &request), "receive the boot message");
	TRY(request_boot(request, &boot));
	TRY_AS(boot.settings.showcase ? jail_detach_root() : 0, "detach the root");
	TRY_AS(jail_keep_capabilities(0), "drop capabilities");
	log_configure((struct log_config){ SENTRY_FD_LOG, boot.settings.log_format,
					   boot.settings.log_level });
	syscall_trace_to(write_trace);
	TRY_AS(inherit_names(&boot), "learn the host's name");
	TRY_AS(audit_connect(SENTRY_FD_AUDIT, boot.settings.audit), "connect to the recorder");
	TRY_AS(gofer_connect(SENTRY_FD_GOFER, &gofer), "connect to the gofer");
	TRY(start_platform(&boot, gofer));
	TRY_AS(jail_install_filter(platform_sentry_filter()), "install the Sentry's filter");
	kernel_lock();
	store_set_default(gofer);
	gofer_set_first(gofer);
	rootfs_register_types();
	TRY_AS(procfs_set_host_id_maps(boot.uid_map, boot.gid_map), "keep the id maps");
	return TRY_AS(server_start(request, &boot, gofer), "start the container");
}

static int claim_layout(char **argv)
{
	int error = platform_reserve_layout();

	if (error == -EEXIST)
		TRY_LIBC(execv("/proc/self/exe", argv), "start the Sentry again");
	return TRY_AS(error, "reserve the stubs' addresses");
}

void sentry_main(char **argv)
{
	int result = claim_layout(argv) ?: boot();

	if (result == 0) {
		resident_release_scratch();
		events_run();
	}
	reply_done(SENTRY_FD_CONTROL, result, BLAME_NONE);
	host_exit(EXIT_FAILURE);
}
