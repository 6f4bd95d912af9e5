/* Choosing and starting a platform. */
#include "sentry/platform/internal.h"
#include "sentry/sync/lock.h"

const struct platform_ops *platform;
struct platform_config platform_settings;

static int start(void)
{
	struct context *template;

	platform = &trap_platform;
	if (platform_settings.name && strcmp(platform_settings.name, platform->name) != 0)
		return -EOPNOTSUPP;
	TRY(stubs_init());
	TRY(platform->start(&template));
	stock_init(template);
	return 0;
}

int platform_start(const struct platform_config *config)
{
	platform_settings = *config;
	kernel_lock();
	int error = start();

	kernel_unlock();
	return error;
}

const char *platform_name(void)
{
	return platform->name;
}
