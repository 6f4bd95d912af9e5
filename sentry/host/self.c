#include "sentry/host/self.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "lib/fd.h"

enum {
	OOM_SCORE_MAX = 1000,
	OOM_SCORE_RAISE = 500
};

static struct host_vdso vdso;
static int oom_score_fd = -1;
static long oom_score;

static void note_mapping(const char *line)
{
	char *dash;

	if (vdso.count == HOST_VDSO_PARTS || (!strstr(line, " [vvar") && !strstr(line, " [vdso]")))
		return;
	uint64_t start = strtoull(line, &dash, 16);

	vdso.parts[vdso.count].start = start;
	vdso.parts[vdso.count++].length = strtoull(dash + 1, NULL, 16) - start;
}

static void find_vdso_mappings(void)
{
	SCOPED(fd) int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
	char text[8192];
	size_t held = 0;
	ssize_t got;

	while ((got = read(maps, text + held, sizeof(text) - held)) > 0) {
		char *line = text, *end;

		held += (size_t)got;
		while ((end = memchr(line, '\n', held - (size_t)(line - text)))) {
			*end = '\0';
			note_mapping(line);
			line = end + 1;
		}
		held -= (size_t)(line - text);
		memmove(text, line, held);
	}
	if (got < 0)
		vdso.count = 0; /* some of its parts are of no use */
}

/* The image is the host kernel's, mapped whole and linked at 0, so it needs no checking. */
static uint64_t find_vdso_symbol(const char *image, const char *name)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
	const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + header->e_shoff);

	for (const Elf64_Shdr *table = sections; table < sections + header->e_shnum; table++) {
		if (table->sh_type != SHT_DYNSYM)
			continue;
		const Elf64_Sym *symbols = (const Elf64_Sym *)(image + table->sh_offset);
		const char *names = image + sections[table->sh_link].sh_offset;

		for (size_t i = 0; i < table->sh_size / sizeof(*symbols); i++) {
			if (!strcmp(names + symbols[i].st_name, name))
				return (uint64_t)image + symbols[i].st_value;
		}
	}
	return 0;
}

static void open_oom_score(void)
{
	char text[16] = "";

	oom_score_fd = open("/proc/self/oom_score_adj", O_RDWR | O_CLOEXEC);
	if (read(oom_score_fd, text, sizeof(text) - 1) > 0)
		oom_score = strtol(text, NULL, 10);
	else
		host_oom_score_close(); /* what we cannot put back, we leave alone */
}

void host_self_init(void)
{
	const char *image = (const char *)getauxval(AT_SYSINFO_EHDR);

	find_vdso_mappings();
	if (image && vdso.count)
		vdso.clock_gettime = find_vdso_symbol(image, "__vdso_clock_gettime");
	open_oom_score();
}

const struct host_vdso *host_vdso(void)
{
	return &vdso;
}

static void write_oom_score(long score)
{
	char text[24];

	IGNORE(pwrite(oom_score_fd, text, (size_t)snprintf(text, sizeof(text), "%ld", score), 0));
}

void host_oom_score_raise(void)
{
	write_oom_score(MIN(oom_score + OOM_SCORE_RAISE, OOM_SCORE_MAX));
}

void host_oom_score_restore(void)
{
	write_oom_score(oom_score);
}

void host_oom_score_close(void)
{
	close(fd_move(&oom_score_fd));
}
