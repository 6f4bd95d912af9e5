# The Sentry with failures injected: see test/faults/faulty.h. Only the sanitized build has it.

FAULTY_PARTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard test/faults/*.c))
TOUR         := $(BUILD)/test/faults/guest/tour

$(BUILD)/redoubt-faulty: $(MAIN) $(FAULTY_PARTS) $(ARCHIVE) | $(BROKER)
	@$(CC) $(CFLAGS) $(LDFLAGS) $(LINKAGE) -o $@ $^ $(LDLIBS) \
		$$(nm $(FAULTY_PARTS) | sed -n 's/.* T __wrap_/-Wl,--wrap=/p')

$(TOUR): test/faults/guest/tour.c
	@mkdir -p $(@D)
	@$(CC) $(CPPFLAGS) $(GUEST_CFLAGS) -static -o $@ $<

.PHONY: faults faults-sample fault-programs sabotage-programs

fault-programs: $(BUILD)/redoubt-faulty $(SYSCALL_TESTS)
sabotage-programs: $(BUILD)/redoubt $(TOUR) $(BUILD)/sentry/host/sentry_rules $(BUILD)/sentry/host/tracer_rules

faults faults-sample:
	$(call prepare,build test,SANITIZE=1 fault-programs)
	+@$(MAKE) $(PARALLEL) SANITIZE= sabotage-programs
	@$(AS_ROOT) test/faults/run $(if $(filter faults-sample,$@),--sample $(or $(SEED),1)) $(TESTS)
