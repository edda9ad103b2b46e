PLUGINS := $(wildcard plugins/*)
GUESTS := $(wildcard tests/guests/*)

.PHONY: build plugins

build: plugins
	cargo build --locked --release --package jobwick

plugins:
	scripts/build-plugins $(PLUGINS) $(GUESTS)
