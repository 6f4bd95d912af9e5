/* Registers, signals and what has been used, in a snapshot. */
#include "sentry/kernel/objects_private.h"

#define REGISTER(name) FIELD(struct regs, name)

static const struct field regs_fields[] = {
	REGISTER(r15),      REGISTER(r14),     REGISTER(r13), REGISTER(r12),    REGISTER(rbp),
	REGISTER(rbx),      REGISTER(r11),     REGISTER(r10), REGISTER(r9),     REGISTER(r8),
	REGISTER(rax),      REGISTER(rcx),     REGISTER(rdx), REGISTER(rsi),    REGISTER(rdi),
	REGISTER(orig_rax), REGISTER(rip),     REGISTER(cs),  REGISTER(rflags), REGISTER(rsp),
	REGISTER(fs_base),  REGISTER(gs_base), { 0 },
};

void save_regs(struct saver *s, const struct regs *regs)
{
	save_fields(s, regs, regs_fields);
}

void load_regs(struct loader *l, struct regs *regs)
{
	load_fields(l, regs, regs_fields);
	*regs = regs_fit_to_run(*regs);
}

/* XSAVE's own layout, without the zeroes at its end. */
void save_fpu(struct saver *s, const uint8_t bytes[FPU_STATE_MAX])
{
	size_t len = fpu_size();

	while (len && !bytes[len - 1])
		len--;
	save_bytes(s, bytes, len);
}

void load_fpu(struct loader *l, uint8_t bytes[FPU_STATE_MAX])
{
	struct reader saved = load_bytes(l, fpu_size());
	struct fpu_state state = { 0 };

	memcpy(state.bytes, saved.at, saved.left);
	memcpy(bytes, state.bytes, FPU_STATE_MAX);
	IGNORE(load_require(l, fpu_valid(&state), "the vector registers are malformed"));
}

static const struct field usage_fields[] = {
	TIME_FIELD(struct usage, user_time),  TIME_FIELD(struct usage, system_time),
	FIELD(struct usage, peak_resident),   FIELD(struct usage, minor_faults),
	FIELD(struct usage, major_faults),    FIELD(struct usage, voluntary_switches),
	FIELD(struct usage, forced_switches), { 0 },
};

void save_usage(struct saver *s, const struct usage *usage)
{
	save_fields(s, usage, usage_fields);
}

void load_usage(struct loader *l, struct usage *usage)
{
	load_fields(l, usage, usage_fields);
}

/* Linux's layout: the guest may have written it, and what it holds depends on the sender. */
void save_siginfo(struct saver *s, const struct abi_siginfo *info)
{
	save_bytes(s, info, ABI_SIGINFO_USED);
}

void load_siginfo(struct loader *l, struct abi_siginfo *info)
{
	*info = (struct abi_siginfo){ 0 };
	load_exactly(l, info, ABI_SIGINFO_USED);
}

void save_sigqueue(struct saver *s, const struct sigqueue *q)
{
	const struct sigentry *e;

	TAILQ_FOREACH(e, &q->entries, link) {
		if (e->taken)
			continue;
		save_uint(s, true);
		save_siginfo(s, &e->info);
	}
	save_uint(s, false);
	save_uint(s, q->pending);
}

int load_sigqueue(struct loader *l, struct sigqueue *q, const struct task *receiver)
{
	while (load_bool(l)) {
		struct abi_siginfo info;

		load_siginfo(l, &info);
		TRY(load_require(l, signal_valid(info.signo), "a signal has no number"));
		TRY(sigqueue_append(q, receiver, &info));
	}
	q->pending |= load_uint(l, UINT64_MAX);
	return load_status(l);
}

static const struct field action_fields[] = {
	FIELD(struct abi_sigaction, handler),
	FIELD(struct abi_sigaction, flags),
	FIELD(struct abi_sigaction, restorer),
	FIELD_BITS(struct abi_sigaction, mask, ~SIGNALS_UNBLOCKABLE),
	{ 0 },
};

static int save_sighand(struct saver *s, void *object)
{
	const struct sighand *sighand = object;

	for (size_t i = 0; i < SIGNAL_MAX; i++)
		save_fields(s, &sighand->actions[i], action_fields);
	return 0;
}

static int create_sighand(struct loader *l, void **ret)
{
	struct sighand *sighand = sighand_copy(NULL);

	if (!sighand)
		return -ENOMEM;
	for (size_t i = 0; i < SIGNAL_MAX; i++)
		load_fields(l, &sighand->actions[i], action_fields);
	sighand->actions[SIGKILL - 1] = sighand->actions[SIGSTOP - 1] = (struct abi_sigaction){ 0 };
	*ret = sighand;
	return 0;
}

OBJECT_REFERENCES(sighand)
OBJECT_TYPE(sighand_object) = {
	"sighand",           .save = save_sighand,   .create = create_sighand,
	.get = sighand_hold, .put = sighand_release,
};
