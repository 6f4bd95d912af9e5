# Installing, the Debian package, and the manual's generated page.

PREFIX ?= /usr/local
SHARE   = $(DESTDIR)$(PREFIX)/share

COMPLETIONS := $(addprefix $(BUILD)/completion/,bash zsh fish)
INSTALLED   := $(BROKER) $(BUILD)/redoubt $(SHIM) $(MAN_PAGES) $(COMPLETIONS)

.PHONY: install deb docs

$(COMPLETIONS): $(BUILD)/redoubt
	@mkdir -p $(@D)
	$< completion $(@F) >$@

install: $(INSTALLED)
	install -D $(BUILD)/redoubt "$(DESTDIR)$(PREFIX)/bin/redoubt"
	install -D -t "$(DESTDIR)$(PREFIX)/bin" $(SHIM)
	install -Dm644 -t "$(SHARE)/redoubt" packaging/runtimeclass.yaml
	install -Dm644 -t "$(SHARE)/redoubt/policies" examples/policies/*.json
	install -D $(BROKER) "$(DESTDIR)$(PREFIX)/libexec/redoubt/redoubt-broker"
	for page in $(MAN_PAGES); do install -Dm644 -t "$(SHARE)/man/man$${page##*.}" $$page || exit; done
	install -Dm644 $(BUILD)/completion/bash "$(SHARE)/bash-completion/completions/redoubt"
	install -Dm644 $(BUILD)/completion/zsh "$(SHARE)/zsh/site-functions/_redoubt"
	install -Dm644 $(BUILD)/completion/fish "$(SHARE)/fish/vendor_completions.d/redoubt.fish"

deb: $(INSTALLED)
	rm -rf $(BUILD)/deb
	$(MAKE) install PREFIX=/usr DESTDIR=$(BUILD)/deb
	packaging/make-deb $(BUILD)/deb $(BUILD)

docs: $(BUILD)/redoubt $(RULES:%.c=$(BUILD)/%)
	scripts/host-calls $(BUILD) >$(BUILD)/host-calls.md
	mv $(BUILD)/host-calls.md docs/host-calls.md
