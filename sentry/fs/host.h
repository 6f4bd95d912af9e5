/*
 * Descriptors that the runtime handed down (standard streams and the like) as guest files: pipes,
 * regular files, sockets, terminals and devices.
 *
 * The host's open file description is shared with processes outside, so its flags are never changed
 * and its offset is the file's position. The guest's O_NONBLOCK is the guest's alone.
 */
#pragma once

#include "sentry/vfs/file.h"

#define HOST_FILE_OF_EXEC INT_MAX /* as a `number`: it is not the container's own */

/*
 * Takes over `fd`, which is adopted already, whether it succeeds or not. The file belongs to `uid`
 * and `gid`, so that they can open it again as /dev/stdout. Does not yield.
 */
MUST_USE int host_file_create(int fd, int number, uid_t uid, gid_t gid, struct file **ret);

/* The descriptor that the guest got it as, and whether it is that file or a later open of it. */
int host_file_number(const struct file *f);
bool host_file_is_original(const struct file *f);
