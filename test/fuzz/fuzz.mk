# The fuzzers of our parsers. libFuzzer needs clang, so it has a build of its own, with FUZZ=1.
# In any other build the targets get harness/replay.c in its place.

FUZZERS      := $(patsubst %.c,$(BUILD)/%,$(wildcard test/fuzz/*.c))
FUZZ_HARNESS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard test/fuzz/harness/*.c))
FUZZ_SECONDS ?= 1200

ifdef FUZZ
CC     := clang
CFLAGS += -w -g1 -fsanitize=fuzzer-no-link -D__SANITIZE_ADDRESS__ \
	-enable-trivial-auto-var-init-zero-knowing-it-will-be-removed-from-clang
$(FUZZERS): private LDFLAGS += -fsanitize=fuzzer
$(BUILD)/stub.elf $(BUILD)/vdso.so: private CC := gcc
endif

.PHONY: fuzz fuzz-short fuzzers

$(FUZZERS:=.o) $(FUZZ_HARNESS): private CFLAGS += -Wno-conversion -Wno-frame-larger-than

# The target has stand-ins for the rest of the shim.
$(BUILD)/test/fuzz/ttrpc.o: private CPPFLAGS += -I$(BUILD)
$(BUILD)/test/fuzz/ttrpc.o: $(PROTOCOLS:=.h)
$(BUILD)/test/fuzz/ttrpc: $(PROTOCOLS:=.o) $(patsubst %,$(BUILD)/runtime/shim/%.o,container control \
	inspect invoke lifecycle lock message metrics mount_options oom options server service ttrpc uri)

$(BUILD)/test/fuzz/texts: private LDFLAGS += -Wl,--wrap=unix_connect

$(BUILD)/test/fuzz/harness.a: $(FUZZ_HARNESS)
	@rm -f $@
	@$(AR) qcsT $@ $^

$(FUZZERS): %: %.o $(BUILD)/test/fuzz/harness/fuzz.o $(BUILD)/test/fuzz/harness.a $(ARCHIVE)
	@$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--wrap=bug -o $@ $(filter %.o,$^) $(filter %.a,$^) \
		$(BROKER_LIBS) -lprotobuf-c $(LDLIBS)

fuzzers: $(FUZZERS)

fuzz:
	$(call prepare,build fuzz,FUZZ=1 SANITIZE=1 BUILD=build-fuzz fuzzers)
	@$(AS_ROOT) test/fuzz/run build-fuzz $(FUZZ_SECONDS) $(TARGETS)

fuzz-short:
	$(call prepare,build test,SANITIZE=1 BUILD=build-sanitize fuzzers)
	@$(AS_ROOT) test/fuzz/run build-sanitize short $(TARGETS)
