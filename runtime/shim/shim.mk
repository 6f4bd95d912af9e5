# containerd's shim: a program of its own, so that protobuf stays out of the runtime.

PROTOCOLS     := $(patsubst %.proto,$(BUILD)/%.pb-c,$(wildcard runtime/shim/*.proto))
SHIM_OBJECTS  := $(patsubst %.c,$(BUILD)/%.o,$(wildcard runtime/shim/*.c))

.PHONY: protocols
protocols: $(PROTOCOLS:=.h)

$(BUILD)/%.pb-c.c $(BUILD)/%.pb-c.h: %.proto
	@mkdir -p $(@D)
	@protoc-c --c_out=$(BUILD) $<

$(BUILD)/%.pb-c.o: $(BUILD)/%.pb-c.c
	@$(CC) -I$(BUILD) $(CFLAGS) -c -o $@ $<

$(SHIM_OBJECTS): private CPPFLAGS += -I$(BUILD)
$(SHIM_OBJECTS): $(PROTOCOLS:=.h)

$(SHIM): $(SHIM_OBJECTS) $(PROTOCOLS:=.o) $(ARCHIVE) runtime/shim/unused.lds
	$(CC) $(CFLAGS) $(LDFLAGS) $(LINKAGE) -o $@ -T $(filter %.lds,$^) $(filter-out %.lds,$^) \
		-lprotobuf-c $(LDLIBS)
