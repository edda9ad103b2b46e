export AWS_EC2_METADATA_DISABLED := true
export RUST_BACKTRACE := 0

RIG := tests/rig/with-localstack
PLUGINS := $(wildcard plugins/*) $(wildcard tests/guests/*)
TEST := cargo test --locked --workspace
# The checks that drive the binary from outside. The longest come first.
CHECKS := deploy languages libraries authors lambda infra dashboard api producers servers telemetry soak docs bench demo

.PHONY: demo build plugins test lint suite bench libraries simulate mutants fuzz soak packaging $(CHECKS:%=check-%)

demo: plugins
	cargo build --locked --package jobwick
	demo/run

build: plugins
	cargo build --locked --release --package jobwick

plugins:
	scripts/build-plugins $(PLUGINS)

test: lint suite
	$(MAKE) --jobs 3 --keep-going --output-sync $(CHECKS:%=check-%)

lint:
	cargo fmt --all --check
	cargo fmt --all --check --manifest-path tests/bench/extism/Cargo.toml
	rustfmt --check --edition 2024 runner/templates/rust/src/lib.rs tests/libraries/rust/*.rs
	cargo clippy --locked --workspace --all-targets -- -D warnings
	scripts/with-wasm-rust cargo clippy --locked --package jobwick-sdk --target wasm32-unknown-unknown --target-dir target/wasm -- -D warnings
	tests/e2e/client
	tests/rig/lint

# Its tests mostly wait, so more of them run than there are cores. ONLY=name picks some.
suite: plugins
	tests/rig/server install
	$(TEST) --no-run
	$(RIG) $(TEST) --offline -- --test-threads 4 $(ONLY)

check-api check-deploy check-dashboard check-producers check-servers check-telemetry: check-%:
	tests/e2e/$*

check-soak:
	JOBWICK=target/debug/jobwick tests/e2e/soak.py postgres --seconds 30
	JOBWICK=target/debug/jobwick tests/e2e/soak.py redis --seconds 30

check-docs:
	tests/e2e/docs.py

check-languages:
	tests/e2e/languages/run

check-libraries:
	scripts/with-wasm-rust tests/libraries/run.py --sample

check-authors:
	scripts/with-wasm-rust tests/e2e/authors.py

check-lambda:
	$(RIG) sh -c '"$$RIG_PYTHON" tests/e2e/lambda_mode.py'

check-infra:
	tests/infra/check

check-bench:
	JOBWICK=target/debug/jobwick JOBWICK_BENCH=target/debug/examples/bench tests/bench/run --quick --no-peers

check-demo:
	demo/run

# The rest take too long for CI.

bench: plugins
	cargo build --locked --release --package jobwick --bin jobwick --example bench
	tests/bench/run $(ONLY)

libraries: build
	JOBWICK=target/release/jobwick scripts/with-wasm-rust tests/libraries/run.py --table $(ONLY)

SEEDS ?= 100000
simulate:
	SEEDS=$(SEEDS) cargo test --locked --release --package jobwick --test suite simulation -- --include-ignored --nocapture --test-threads 1

CASES ?= 3000000
fuzz:
	CASES=$(CASES) cargo test --locked --release --package jobwick --test suite parsers

mutants:
	tests/e2e/mutants.py

soak: build
	tests/e2e/soak.py embedded
	tests/e2e/soak.py postgres
	tests/e2e/soak.py redis

packaging:
	tests/e2e/packaging
