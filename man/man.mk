# The manual pages. That of the system calls is written by the program, from its one table.

MAN_SOURCES := $(wildcard man/*.scd)
MAN_PAGES   := $(MAN_SOURCES:%.scd=$(BUILD)/%) $(BUILD)/man/redoubt-syscalls.7

.PHONY: man
man: $(MAN_PAGES)

$(BUILD)/man/%: man/%.scd
	@mkdir -p $(@D)
	scdoc <$< >$@

$(BUILD)/man/redoubt-syscalls.7: $(BUILD)/redoubt man/syscalls.awk
	@mkdir -p $(@D)
	$< syscalls | awk -f man/syscalls.awk | scdoc >$@
