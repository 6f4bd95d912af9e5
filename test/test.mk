# The test programs and the targets that run them. test/run says how to choose among the tests.

UNIT_TESTS    := $(patsubst %.c,$(BUILD)/%,$(wildcard test/unit/*.c))
SYSCALL_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard test/syscalls/*.c))
GUEST_HARNESS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard test/syscalls/harness/*.c))

# Guests pass bad arguments on purpose and are never sanitized.
GUEST_CFLAGS := -std=gnu11 -O0 -pthread -Wall -Wextra -Werror -Wno-unused-parameter \
	-Wno-missing-field-initializers -Wno-sign-compare -Wno-nonnull -Wno-stringop-overflow \
	-Wno-stringop-overread -Wno-array-bounds -Wno-deprecated-declarations

$(BUILD)/test/syscalls/%.o: private CFLAGS = $(GUEST_CFLAGS)
$(BUILD)/test/unit/%.o: private CFLAGS += -O0 -U_FORTIFY_SOURCE -Wno-conversion \
	-Wno-frame-larger-than

$(SYSCALL_TESTS): %: %.o $(GUEST_HARNESS)
	@$(CC) -static -pthread -o $@ $^ -lm

$(UNIT_TESTS): %: %.o $(BUILD)/test/unit/harness/main.o $(ARCHIVE)
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS) $(shell pkg-config --libs check)

.PHONY: test test-programs

test-programs: all $(UNIT_TESTS) $(SYSCALL_TESTS)

test: test-programs
	@test/run --build $(BUILD) $(TESTS)
