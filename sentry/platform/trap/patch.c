#include "sentry/platform/trap/trap.h"
#include "sentry/sync/heap.h"

enum {
	SITES_MAX = 1024,
	AREA_SLOTS = PATCH_AREA_SIZE / TRAMPOLINE_SIZE
};

#define FOR_EACH(site, p)                                                                          \
	for (struct site *site = (p)->sites; site != (p)->sites + (p)->count; site++)

int patches_copy(struct patches *copy, const struct patches *from)
{
	if (from->count &&
	    !(copy->sites = heap_copy(from->sites, from->count * sizeof(*from->sites))))
		return -ENOMEM;
	copy->count = from->count;
	copy->forbidden = from->forbidden;
	memcpy(copy->areas, from->areas, sizeof(copy->areas));
	return 0;
}

void patches_free(struct patches *p)
{
	heap_free(p->sites);
}

uint64_t patches_original_address(const struct patches *p, uint64_t address)
{
	FOR_EACH(site, p) {
		if (address - site->trampoline < TRAMPOLINE_SIZE)
			return site_original_address(site, address);
	}
	return address;
}

uint64_t patches_resume_address(const struct patches *p, uint64_t address)
{
	FOR_EACH(site, p) {
		if (site->active && address == site->call + SYSCALL_LENGTH)
			return site_continuation(site);
	}
	return address;
}

bool patches_explain_fault(const struct patches *p, uint64_t generation, uint64_t *address)
{
	bool restored_meanwhile = false;

	FOR_EACH(site, p) {
		bool at_start = *address == site_start(site);

		if (!at_start && !(site->after && *address == site->call + SYSCALL_LENGTH))
			continue;
		if (site->active) {
			*address = at_start ? site->trampoline : site_continuation(site);
			return true;
		}
		restored_meanwhile = generation != p->generation;
	}
	return restored_meanwhile;
}

void patches_show_original(struct space *s, uint64_t address, uint8_t *bytes, size_t len)
{
	FOR_EACH(site, &trap_space(s)->patches) {
		for (size_t i = 0; site->active && i < JUMP_LENGTH; i++) {
			if (site_start(site) + i - address < len)
				bytes[site_start(site) + i - address] = site->original[i];
		}
	}
}

/* Then it is the caller's, and at rest. */
static bool has_one_thread(const struct space *s)
{
	const struct stub *stub = LIST_FIRST(&s->stubs);

	return !LIST_NEXT(stub, in_space) && !stub_was_threaded(stub);
}

/* An instruction may start at the first byte and, if `after` is set, at the third. */
static bool rewrite(struct space *s, const struct site *site, const uint8_t bytes[JUMP_LENGTH])
{
	static const uint8_t faulting = FAULTING_OPCODE;
	uint64_t start = site_start(site);
	uint8_t tail[JUMP_LENGTH];

	memcpy(tail, bytes, sizeof(tail));
	if (!space_poke(s, start, &faulting, 1))
		return false;
	if (site->after) {
		tail[SYSCALL_LENGTH] = faulting;
		space_poke(s, start + SYSCALL_LENGTH, &faulting, 1);
	}
	space_poke(s, start + 1, tail + 1, JUMP_LENGTH - 1);
	if (site->after)
		space_poke(s, start + SYSCALL_LENGTH, bytes + SYSCALL_LENGTH, 1);
	return space_poke(s, start, bytes, 1);
}

static uint64_t free_trampoline_in(const struct patches *p, uint64_t area,
				   const struct site *wanting)
{
	uint64_t used[AREA_SLOTS / 64] = { 0 };

	FOR_EACH(site, p) {
		uint64_t slot = (site->trampoline - area) / TRAMPOLINE_SIZE;

		if (slot < AREA_SLOTS)
			used[slot / 64] |= BIT(slot % 64);
	}
	for (uint64_t slot = 0; slot < AREA_SLOTS; slot++) {
		if (!(used[slot / 64] & BIT(slot % 64)) &&
		    site_can_use(wanting, area + slot * TRAMPOLINE_SIZE))
			return area + slot * TRAMPOLINE_SIZE;
	}
	return 0;
}

static int place_trampoline(struct patches *p, struct site *site)
{
	bool room_for_area = false;

	for (size_t i = 0; i < PATCH_AREAS_MAX && !site->trampoline; i++) {
		room_for_area |= !p->areas[i];
		if (p->areas[i])
			site->trampoline = free_trampoline_in(p, p->areas[i], site);
	}
	return site->trampoline ? 0 : room_for_area ? -ENOSPC : -E2BIG;
}

static void add_area(struct patches *p, uint64_t area)
{
	for (size_t i = 0; i < PATCH_AREAS_MAX; i++) {
		if (!p->areas[i]) {
			p->areas[i] = area;
			return;
		}
	}
}

static bool near_a_patch(const struct patches *p, const struct site *fresh)
{
	FOR_EACH(site, p) {
		if (site->active &&
		    site_start(site) <= fresh->call + SYSCALL_LENGTH + fresh->after &&
		    site_start(fresh) <= site->call + SYSCALL_LENGTH + site->after)
			return true;
	}
	return false;
}

static int install(struct space *s, struct site site, const uint8_t *code)
{
	struct patches *p = &trap_space(s)->patches;
	uint8_t trampoline[TRAMPOLINE_SIZE], jump[JUMP_LENGTH];

	site_write_trampoline(&site, code, trampoline);
	site_write_jump(&site, jump);
	if (space_poke(s, site.trampoline, trampoline, sizeof(trampoline)) != sizeof(trampoline)) {
		p->forbidden = true; /* this host lets nobody write to code */
		return -EPERM;
	}
	struct site *sites = heap_resize(p->sites, (p->count + 1) * sizeof(site));

	if (!sites)
		return -ENOMEM;
	p->sites = sites;
	site.active = true;
	sites[p->count++] = site;
	if (has_one_thread(s))
		return space_poke(s, site_start(&site), jump, sizeof(jump)) ? 0 : -EFAULT;
	return rewrite(s, &site, jump) ? 0 : -EFAULT;
}

int patch_site(struct context *c, uint64_t call, uint64_t new_area)
{
	const struct regs *reported = &trap_context(c)->box->regs;
	struct space *s = c->stub->space;
	struct patches *p = &trap_space(s)->patches;
	struct site site = { .call = call };
	uint8_t code[SITE_LOOK_BEHIND + SITE_LOOK_AHEAD];

	if (new_area)
		add_area(p, new_area);
	HOLD(&p->changing);
	if (p->forbidden || p->count == SITES_MAX || reported->gs_base ||
	    call - GUEST_BOTTOM >= GUEST_TOP - GUEST_BOTTOM - sizeof(code))
		return -EPERM;
	if (space_read(s, code, GPTR(call - SITE_LOOK_BEHIND), sizeof(code)) != sizeof(code))
		return -EFAULT;
	if (!site_recognise(&site, code, (uint32_t)reported->orig_rax) || near_a_patch(p, &site))
		return -EOPNOTSUPP;
	/* Our caller vouched for the page of the `syscall`, and for no other. */
	if ((site_start(&site) ^ (call + SYSCALL_LENGTH + site.after - 1)) >= PAGE_SIZE)
		return -EOPNOTSUPP;
	TRY(place_trampoline(p, &site));
	return install(s, site, code);
}

static bool touches(struct grange range, uint64_t start, uint64_t len)
{
	return start < range.end && range.start < start + len;
}

static bool area_touched(const struct patches *p, struct grange range, uint64_t trampoline)
{
	for (size_t i = 0; i < PATCH_AREAS_MAX; i++) {
		if (p->areas[i] && trampoline - p->areas[i] < PATCH_AREA_SIZE)
			return touches(range, p->areas[i], PATCH_AREA_SIZE);
	}
	return false;
}

static bool site_touched(struct grange range, const struct site *site)
{
	return touches(range, site_start(site), SYSCALL_LENGTH + site->before + site->after);
}

static bool affected(const struct patches *p, struct grange range, const struct site *site)
{
	return site->active &&
	       (site_touched(range, site) || area_touched(p, range, site->trampoline));
}

/* Threads that wait in a call would return to a trampoline that is about to vanish. */
static void rescue_waiting_threads(struct space *s)
{
	struct stub *stub;
	struct context *c;

	LIST_FOREACH(stub, &s->stubs, in_space) {
		LIST_FOREACH(c, &stub->contexts, link) {
			_Atomic uint64_t *rip = (_Atomic uint64_t *)&trap_context(c)->box->regs.rip;
			uint64_t seen = *rip;

			atomic_compare_exchange_strong(
				rip, &seen,
				patches_original_address(&trap_space(s)->patches, seen));
		}
	}
}

static void forget_areas(struct space *s, struct grange range)
{
	struct patches *p = &trap_space(s)->patches;
	size_t kept = 0;

	rescue_waiting_threads(s);
	FOR_EACH(site, p) {
		if (!area_touched(p, range, site->trampoline))
			p->sites[kept++] = *site;
	}
	p->count = kept;
	for (size_t i = 0; i < PATCH_AREAS_MAX; i++) {
		if (touches(range, p->areas[i], PATCH_AREA_SIZE))
			p->areas[i] = 0;
	}
}

static int restore_sites(struct space *s, struct grange range, bool areas_go)
{
	struct patches *p = &trap_space(s)->patches;

	HOLD(&p->changing);
	FOR_EACH(site, p) {
		if (!affected(p, range, site))
			continue;
		rewrite(s, site, site->original);
		site->active = false;
		p->generation++;
	}
	if (areas_go)
		forget_areas(s, range);
	return 0;
}

void unpatch_range(struct space *s, struct grange range)
{
	struct patches *p = &trap_space(s)->patches;
	bool sites_go = false, areas_go = false;

	for (size_t i = 0; i < PATCH_AREAS_MAX; i++)
		areas_go |= p->areas[i] && touches(range, p->areas[i], PATCH_AREA_SIZE);
	FOR_EACH(site, p)
		sites_go |= site->active && site_touched(range, site);
	if (sites_go || areas_go)
		IGNORE(restore_sites(s, range, areas_go));
}

void patches_forbid(struct space *s)
{
	struct patches *p = &trap_space(s)->patches;

	if (!p->forbidden) {
		p->forbidden = true;
		IGNORE(restore_sites(s, (struct grange){ 0, GUEST_TOP }, false));
	}
}
