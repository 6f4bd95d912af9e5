#include "sentry/kernel/signalfd.h"

#include <inttypes.h>
#include <sys/signalfd.h>

#include "lib/writer.h"
#include "sentry/kernel/internal.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/file.h"
#include "sentry/vfs/objects.h"

static uint64_t *signals_of(const struct file *f)
{
	return f->data;
}

static void describe_value(uint64_t value, struct signalfd_siginfo *out)
{
	out->ssi_ptr = value;
	out->ssi_int = (int32_t)value;
}

static void describe_sender(const struct abi_siginfo *info, struct signalfd_siginfo *out)
{
	out->ssi_pid = (uint32_t)info->sender.pid;
	out->ssi_uid = info->sender.uid;
}

/* A signal whose code is one of its own. */
static void describe_cause(const struct abi_siginfo *info, struct signalfd_siginfo *out)
{
	if (info->signo == SIGCHLD) {
		describe_sender(info, out);
		out->ssi_status = info->child.status;
		out->ssi_utime = (uint64_t)info->child.user_ticks;
		out->ssi_stime = (uint64_t)info->child.system_ticks;
	} else if (info->signo == SIGSYS) {
		out->ssi_call_addr = info->call.address;
		out->ssi_syscall = info->call.nr;
		out->ssi_arch = info->call.arch;
	} else if (SIGNAL_BIT(info->signo) & SIGNALS_SYNCHRONOUS) {
		out->ssi_addr = info->fault.address;
	} else {
		out->ssi_band = (uint32_t)info->poll.band;
		out->ssi_fd = info->poll.fd;
	}
}

static struct signalfd_siginfo describe(const struct abi_siginfo *info)
{
	struct signalfd_siginfo out = { (uint32_t)info->signo, info->error, info->code };

	if ((info->code > SI_USER && info->code < SI_KERNEL) || info->code == SI_SIGIO) {
		describe_cause(info, &out);
		return out;
	}
	if (info->code == SI_TIMER) {
		out.ssi_tid = (uint32_t)info->timer.id;
		out.ssi_overrun = (uint32_t)info->timer.overrun;
	} else {
		describe_sender(info, &out);
	}
	if (info->code < SI_USER)
		describe_value(info->sender.value, &out);
	return out;
}

static ssize_t signalfd_read(struct file *f, struct io *dst)
{
	struct task *t = task_current();
	struct signalfd_siginfo out;
	struct abi_siginfo info;
	size_t done = 0;

	if (!t || dst->left < sizeof(out))
		return -EINVAL;
	while (dst->left >= sizeof(out) && signal_dequeue(t, *signals_of(f), &info)) {
		out = describe(&info);
		done += io_put(dst, &out, sizeof(out));
	}
	return done ? (ssize_t)done : -EAGAIN;
}

static uint32_t signalfd_poll(struct file *f, uint32_t wanted)
{
	const struct task *t = task_current();

	return t && (signal_pending(t) & *signals_of(f)) ? POLLIN : 0;
}

static void signalfd_fdinfo(struct file *f, struct writer *out)
{
	writer_printf(out, "sigmask:\t%016" PRIx64 "\n", *signals_of(f));
}

static void signalfd_release(struct file *f)
{
	heap_free(f->data);
}

extern const struct object_type signalfd_object;

static const struct file_ops signalfd_ops = {
	.read = signalfd_read,
	.poll = signalfd_poll,
	.seek = file_seek_nowhere,
	.fdinfo = signalfd_fdinfo,
	.release = signalfd_release,
	.empty_io = true,
	.no_pread = true,
	.object = &signalfd_object,
};

int signalfd_create(struct container *c, uint64_t signals, unsigned flags, struct file **ret)
{
	SCOPED(heap) uint64_t *data = NEW(uint64_t);

	if (!data)
		return -ENOMEM;
	*data = signals & ~SIGNALS_UNBLOCKABLE;
	TRY(file_anonymous("[signalfd]", &signalfd_ops, data, O_RDWR | flags, ret));
	data = NULL;
	(*ret)->waitq = &c->signalled;
	return 0;
}

int signalfd_change(struct file *f, uint64_t signals)
{
	if (f->ops != &signalfd_ops)
		return -EINVAL;
	*signals_of(f) = signals & ~SIGNALS_UNBLOCKABLE;
	waitq_wake(f->waitq, POLLIN);
	return 0;
}

static int signalfd_save(struct saver *s, void *f)
{
	file_save_head(s, f);
	save_uint(s, *signals_of(f));
	return file_save_body(s, f);
}

static int signalfd_load(struct loader *l, void **ret)
{
	SCOPED(file) struct file *f = NULL;

	TRY(file_load_anonymous(l, &signalfd_ops, sizeof(uint64_t), &f));
	*signals_of(f) = load_uint(l, UINT64_MAX) & ~SIGNALS_UNBLOCKABLE;
	f->waitq = &loader_container(l)->signalled;
	*ret = MOVE(f);
	return 0;
}

OBJECT_TYPE(signalfd_object) = PLAIN_FILE_OBJECT("signalfd", signalfd_save, signalfd_load);
