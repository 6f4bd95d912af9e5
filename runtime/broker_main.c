/*
 * redoubt-broker REPORT CONFIG: the broker of a sandbox that has a policy. The runtime starts it
 * with those two descriptors. It is a program apart so that no other sandbox pays for its
 * libraries.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "gofer/audit/client.h"
#include "gofer/egress/governor.h"
#include "gofer/egress/loop.h"
#include "lib/fd.h"
#include "lib/log.h"
#include "runtime/container/channel.h"

static struct arena arena;
static struct broker_config config;

static int read_config(int descriptor)
{
	SCOPED(fd) int fd = descriptor;
	char *text;
	size_t len = TRY_AS(arena_read(&arena, fd, JSON_SIZE_MAX, &text), "read its settings");

	TRY(json_decode(&arena, text, len, broker_config_fields, &config));
	if (config.version != BROKER_CONFIG_VERSION)
		return error_set(-EPROTO, "it is of another version than redoubt");
	audit_attach((int)config.audit);
	if (config.unlogged)
		audit_denials_only();
	log_configure(
		(struct log_config){ (int)config.log_fd, config.log_format, config.log_level });
	return 0;
}

/* Whatever needs a file of the host's, or a call that the filter lacks, comes before the end. */
static int set_up(int config_fd)
{
	prctl(PR_SET_NAME, BROKER_PROGRAM);
	(void)signal(SIGPIPE, SIG_IGN);
	TRY(read_config(config_fd));
	TRY_AS(loop_open(), "make its event loop");
	TRY(inspection_start(&arena, &config.policies, &config.inspection));
	TRY(governor_open(&arena, &config));
	return TRY_AS(governor_confine(), "confine it");
}

static int start(int report_fd, int config_fd)
{
	SCOPED(fd) int report = report_fd;
	int result = set_up(config_fd);
	struct control_message done =
		control_done(result < 0 ? error_prefix(result, BROKER_PROGRAM) : 0, BLAME_NONE);

	return channel_send(report, &done) ?: result;
}

int main(int argc, char **argv)
{
	if (argc != 3) {
		(void)fputs(BROKER_PROGRAM " is started by redoubt, and has no use by itself\n",
			    stderr);
		return EXIT_FAILURE;
	}
	if (!strcmp(argv[1], CERTIFICATE_COMMAND))
		return inspection_print_certificate(argv[2]);
	if (start((int)strtol(argv[1], NULL, 10), (int)strtol(argv[2], NULL, 10)) < 0)
		_exit(EXIT_FAILURE);

	int result = loop_run();

	if (result < 0)
		log_error("the broker stops: %s", result == -EBADMSG
							  ? "the Sentry's request is malformed"
							  : strerrordesc_np(-result));
	_exit(result < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
