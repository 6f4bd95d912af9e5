/* Writing a snapshot. Whatever stops it, the folder holds the old snapshot or the new, whole. */
#include <dirent.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "lib/fd.h"
#include "runtime/cgroup/live.h"
#include "runtime/container/channel.h"
#include "runtime/container/pausing.h"
#include "runtime/container/recipe.h"
#include "runtime/container/secrets.h"
#include "runtime/files.h"
#include "runtime/snapshot/snapshot.h"

enum {
	SAVE_TIMEOUT_MS = 30 * 60 * 1000
};

/* The files of a container's state directory that its snapshots carry. */
static const char *const attachments[] = { SECRETS_FILE, RECIPE_FILE };

struct draft {
	struct arena *arena;
	int dir;
	bool durable;
	struct manifest manifest;
};

static int is_part(const struct dirent *entry)
{
	return !strncmp(entry->d_name, PART_PREFIX, strlen(PART_PREFIX));
}

/* Removes the parts that the manifest does not name, unless there is one that we cannot read. */
static void sweep(struct arena *a, int dir, const struct manifest *ours)
{
	const char *message = arena_printf(a, "%s", error_message());
	struct manifest current = { 0 };
	int loaded = manifest_load(a, dir, &current);
	const char *kept = part_file_name(a, &current, &(struct part){ "" });
	const char *drafted = part_file_name(a, ours, &(struct part){ "" });
	struct dirent **entries = NULL;

	for (int i = scandirat(dir, ".", &entries, is_part, NULL); i-- > 0; free(entries[i])) {
		const char *name = entries[i]->d_name;

		if (loaded == 0 ? strncmp(name, kept, strlen(kept)) != 0
				: loaded == -ENOENT || !strncmp(name, drafted, strlen(drafted)))
			unlinkat(dir, name, 0);
	}
	free(entries);
	error_set(0, "%s", message);
}

static int open_folder(struct arena *a, const char *path)
{
	TRY(make_private_folders(a, path));
	SCOPED(fd)
	int dir = TRY_LIBC(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open %s", path);

	if (flock(dir, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return error_set(-EBUSY, "another checkpoint is being written to %s", path);
	return fd_move(&dir);
}

static int create_part(struct draft *d, const struct part *part)
{
	return TRY_LIBC(openat(d->dir, part_file_name(d->arena, &d->manifest, part),
			       O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR),
			"write the snapshot");
}

static int give_file(struct draft *d, int socket)
{
	struct control_message reply = control_message_of(CONTROL_DONE, 0);

	if (d->manifest.files.count == SNAPSHOT_FILES_MAX)
		return error_set(-EMFILE, "cannot save more than %d address spaces and large files",
				 SNAPSHOT_FILES_MAX);
	ARENA_APPEND(d->arena, d->manifest.files, (struct part){ 0 });
	SCOPED(fd) int fd = TRY(create_part(d, &d->manifest.files.at[d->manifest.files.count - 1]));

	return TRY_AS(channel_send_rights(socket, &reply, control_message_size(&reply), &fd, 1),
		      "talk to the sandbox");
}

static int serve_sentry(struct draft *d, const struct pausable *container, int socket)
{
	struct control_message message;

	for (;;) {
		TRY(pausable_poll(container, socket, SAVE_TIMEOUT_MS));
		TRY(channel_receive(socket, &message));
		if (message.kind != CONTROL_NEW_FILE)
			break;
		TRY(give_file(d, socket));
	}
	if (channel_outcome(&message) < 0)
		return -EIO;
	return d->manifest.files.count ? 0
				       : error_system(-EBADMSG, "the sandbox has saved nothing");
}

static int seal_part(struct draft *d, struct part *part, bool checked)
{
	SCOPED(fd)
	int fd = (int)TRY(errno_result(openat(d->dir, part_file_name(d->arena, &d->manifest, part),
					      O_RDONLY | O_NOFOLLOW | O_CLOEXEC)));
	struct stat st;

	TRY(errno_result(fstat(fd, &st)));
	part->size = (uint64_t)st.st_size;
	TRY(checked ? file_crc32(fd, part->size, &part->crc32) : 0);
	return d->durable ? (int)errno_result(fsync(fd)) : 0;
}

static int attach(struct draft *d, int state_dir, const char *name)
{
	SCOPED(fd) int from = openat(state_dir, name, O_RDONLY | O_CLOEXEC);
	struct part part = { name };
	char *text;

	if (from < 0 && errno == ENOENT)
		return 0;
	size_t len = (size_t)TRY_AS(
		from < 0 ? -errno : arena_read(d->arena, from, ATTACHMENT_SIZE_MAX, &text),
		"read %s", name);
	SCOPED(fd) int to = TRY(create_part(d, &part));

	TRY_AS(write_all(to, text, len) ?: seal_part(d, &part, true), "write the snapshot");
	ARENA_APPEND(d->arena, d->manifest.attachments, part);
	return 0;
}

static int commit(struct draft *d, const struct found *found)
{
	FOR_EACH(part, d->manifest.files)
		TRY_AS(seal_part(d, part, d->durable || part == d->manifest.files.at),
		       "write the snapshot");
	for (size_t i = 0; i < ARRAY_SIZE(attachments); i++)
		TRY(attach(d, found->dir.fd, attachments[i]));
	TRY(manifest_publish(d->arena, d->dir, &d->manifest, d->durable));
	return TRY_LIBC(d->durable ? fsync(d->dir) : 0, "write the snapshot");
}

/* The Sentry is frozen with its guest. It is asked first, so that the guest hardly runs. */
static int save(struct draft *d, struct found *found, int control, int socket)
{
	const struct pausable container = { &found->dir, &found->record };
	bool paused = found->status == OCI_PAUSED;

	TRY(paused ? cgroup_thaw(d->arena, &found->cgroup) : 0);
	int result =
		pausable_await(&container, control, NULL) ?: serve_sentry(d, &container, socket);
	const char *message = arena_printf(d->arena, "%s", error_message());
	int frozen = paused ? cgroup_freeze(d->arena, &found->cgroup) : 0;

	return result ? error_set(result, "%s", message) : frozen;
}

static int write_snapshot(struct draft *d, struct found *found,
			  const struct checkpoint_request *request)
{
	struct control_message message = control_message_of(CONTROL_CHECKPOINT, 0);
	SCOPED(fd) int control = TRY(record_connect(&found->dir));
	int pair[2];

	TRY(channel_pair(pair));
	SCOPED(fd) int ours = pair[0];
	int sent =
		channel_send_rights(control, &message, control_message_size(&message), &pair[1], 1);

	close(pair[1]);
	TRY_AS(sent, "talk to the sandbox");
	TRY(save(d, found, control, ours));
	if (!request->saved)
		close(fd_move(&ours));
	TRY(commit(d, found));
	return request->saved ? request->saved(d->arena, found) : 0;
}

int checkpoint_take(struct arena *a, struct found *found, const struct checkpoint_request *request)
{
	if (found->status != OCI_RUNNING && found->status != OCI_PAUSED)
		return error_set(-ESRCH, "Container cannot be checkpointed in %s state",
				 json_name_of(oci_status_names, found->status));
	if (found->record.pod.id && !found->record.pod.sentry.pid)
		return error_set(-EOPNOTSUPP, "cannot save a pod's sandbox: name its container");
	SCOPED(fd) int dir = TRY(open_folder(a, request->path));
	struct draft d = { a, dir, !request->temporary, { SNAPSHOT_VERSION } };

	d.manifest.unchecked = request->temporary;
	TRY_LIBC(getrandom(&d.manifest.generation, sizeof(d.manifest.generation), GRND_INSECURE),
		 "getrandom");
	sweep(a, dir, &d.manifest);
	int result = write_snapshot(&d, found, request);

	sweep(a, dir, &d.manifest);
	return result;
}
