#include "runtime/container/confine.h"

#include <sched.h>

#include "lib/error.h"
#include "runtime/container/child.h"
#include "runtime/container/userns.h"
#include "runtime/files.h"

static int give_up_host(uint64_t capabilities, const int *kept, size_t count)
{
	environment_forget();
	TRY(userns_become_root());
	TRY_LIBC(unshare(CLONE_NEWNS), "leave the host's mounts");
	TRY_AS(jail_empty_root(), "leave the host's root");
	TRY_AS(jail_keep_capabilities(capabilities), "drop capabilities");
	close_other_fds(0, kept, count);
	return 0;
}

int confine_without_filter(const int *kept, size_t count)
{
	return give_up_host(0, kept, count);
}

int confine_with(uint64_t capabilities, const int *kept, size_t count,
		 const struct sock_fprog *filter)
{
	TRY(give_up_host(capabilities, kept, count));
	return TRY_AS(jail_install_filter(filter), "install the filter");
}

int confine(const int *kept, size_t count, const struct sock_fprog *filter)
{
	return confine_with(0, kept, count, filter);
}
