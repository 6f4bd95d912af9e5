#include "sentry/platform/template.h"

#include <cpuid.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/rseq.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sentry/host/self.h"
#include "sentry/platform/internal.h"
#include "sentry/platform/stub/mailbox.h"
#include "sentry/sync/clock.h"

extern const uint8_t stub_image[], stub_image_end[], vdso_image[], vdso_image_end[];

static int map_fixed(uint64_t start, uint64_t end, int prot)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_NORESERVE;

	return mmap((void *)start, end - start, prot, flags, -1, 0) == MAP_FAILED ? -errno : 0;
}

int platform_reserve_layout(void)
{
	/* Kept until the template is forked, so that nothing else comes to lie there. */
	return map_fixed(STUB_BASE, STUB_END, PROT_NONE);
}

struct grange platform_vdso(void)
{
	return (struct grange){
		VDSO_BASE, VDSO_BASE + ALIGN_UP((uint64_t)(vdso_image_end - vdso_image), PAGE_SIZE)
	};
}

/* Its parts keep their distances, since its code finds its data by them. */
static void *move_host_vdso(void)
{
	const struct host_vdso *vdso = host_vdso();
	uint64_t base = vdso->parts[0].start;

	for (size_t i = 0; i < vdso->count; i++) {
		uint64_t offset = vdso->parts[i].start - base, len = vdso->parts[i].length;

		if (offset + len > HOST_VDSO_ROOM ||
		    mremap((void *)vdso->parts[i].start, len, len, MREMAP_MAYMOVE | MREMAP_FIXED,
			   (void *)(HOST_VDSO_BASE + offset)) == MAP_FAILED)
			return NULL;
	}
	return vdso->clock_gettime ? (void *)(vdso->clock_gettime - base + HOST_VDSO_BASE) : NULL;
}

static bool has_rdpid(void)
{
	unsigned a, b, c, d;

	__cpuid_count(7, 0, a, b, c, d);
	return c & bit_RDPID;
}

static void write_config(struct stub_config *config)
{
	config->clock_origin = clock_origin();
	config->fpu_features = fpu_features();
	config->has_rdpid = has_rdpid();
	for (unsigned nr = 0; nr < ARRAY_SIZE(config->prefetch); nr++)
		platform_settings.describe_call(nr, config->prefetch[nr]);
	config->host_clock_gettime = move_host_vdso();
}

static int map_images(void)
{
	const uint64_t end = STUB_CONFIG + PAGE_SIZE;

	TRY(map_fixed(VDSO_BASE, end, PROT_READ | PROT_WRITE));
	memcpy((void *)VDSO_BASE, vdso_image, (size_t)(vdso_image_end - vdso_image));
	memcpy((void *)STUB_CODE, stub_image, (size_t)(stub_image_end - stub_image));
	write_config((struct stub_config *)STUB_CONFIG);
	return (int)errno_result(
		mprotect((void *)VDSO_BASE, end - VDSO_BASE, PROT_READ | PROT_EXEC));
}

/* If the last byte of its arguments is not zero, the host shows one string and no padding. */
static int map_title(void)
{
	const uint64_t end = STUB_TITLE + STUB_TITLE_SIZE, heap = (uint64_t)sbrk(0);
	struct prctl_mm_map map = {
		.start_code = STUB_CODE,
		.end_code = STUB_CONFIG,
		.start_data = STUB_TITLE,
		.end_data = STUB_TITLE,
		.start_brk = heap,
		.brk = heap,
		.start_stack = STUB_TITLE,
		.arg_start = STUB_TITLE,
		.arg_end = end,
		.env_start = end,
		.env_end = end,
		.exe_fd = UINT32_MAX,
	};

	TRY(map_fixed(STUB_TITLE, STUB_TITLE + PAGE_SIZE, PROT_READ | PROT_WRITE));
	*(char *)(end - 1) = ' ';
	/* A host that lacks this shows only the stub's name. */
	prctl(PR_SET_MM, PR_SET_MM_MAP, &map, sizeof(map), 0);
	return 0;
}

/* The host would write to the C library's area after it is unmapped. */
static void unregister_rseq(void)
{
	const unsigned registered_size = 32, signature = 0x53053053;

	if (__rseq_size)
		syscall(SYS_rseq, (char *)__builtin_thread_pointer() + __rseq_offset,
			registered_size, RSEQ_FLAG_UNREGISTER, signature);
}

static int prepare(void)
{
	/* A limit of 1 stops a piped core handler too, which 0 does not. */
	if (setrlimit(RLIMIT_CORE, &(struct rlimit){ 1, 1 }) < 0)
		TRY(errno_result(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 })));
	/* Out of reach of the signals of the caller's terminal. */
	TRY(errno_result(setpgid(0, 0)));
	TRY(errno_result(prctl(PR_SET_DUMPABLE, 1)));
	TRY(errno_result(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)));
	prctl(PR_SET_NAME, "redoubt-stub");
	unregister_rseq();
	TRY(map_title());
	return map_images();
}

pid_t template_start(void (*finish)(void *argument, int error), void *argument)
{
	TRY(errno_result(munmap((void *)STUB_BASE, STUB_END - STUB_BASE)));
	host_oom_score_raise();
	pid_t pid = (pid_t)errno_result(syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0));

	if (pid == 0) {
		finish(argument, prepare());
		_exit(EXIT_FAILURE);
	}
	host_oom_score_restore();
	return pid;
}
