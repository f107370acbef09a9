# Each goal first installs what it lacks: see scripts/setup.

TARGET := $(or $(CARGO_TARGET_DIR),target)
VENV := target/venv/bin
export FOREGATE_BIN := $(abspath $(TARGET))/debug/foregate

# The files that git tracks, or would, whose names match.
files = $(wildcard $(shell git ls-files --cached --others --exclude-standard -- $(1)))

.PHONY: help build demo test cxf keycloak clients agents chart lint openapi bench microbench startup-symbols faults deb crash disk fuzz install-check

help: ## List the goals
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 16

build: ## Build a debug binary
	@scripts/setup build
	cargo build --locked

demo: ## Serve policies/ in front of the sample backends. PORTS=free picks free ports
	@scripts/setup demo
	cargo build --locked
	@exec python3 examples/demo.py "$(FOREGATE_BIN)" $(if $(filter free,$(PORTS)),--free-ports)

test: ## Run every test that needs no Java. FOREGATE_CORPUS=DIR adds those on public WSDLs
	@scripts/setup test
	cargo test --locked
	$(VENV)/pytest tests $(addprefix --ignore tests/,cxf keycloak clients agents chart) --numprocesses auto --dist worksteal

cxf: ## Call a real Apache CXF server, with and without WS-Security. It needs a JDK and Maven
	@scripts/setup cxf
	cargo build --locked
	javac -d target/cxf/classes -cp 'target/cxf/lib/*' tests/cxf/*.java
	$(VENV)/pytest tests/cxf

clients: ## Generate, compile and call clients, and lint the documents. FOREGATE_CORPUS=DIR adds public WSDLs
	@scripts/setup clients
	cargo build --locked
	$(VENV)/pytest tests/clients --numprocesses auto --maxprocesses 4 --dist worksteal

keycloak: ## Take and exchange the tokens of a real Keycloak. It needs a JDK and Maven
	@scripts/setup keycloak
	cargo build --locked
	$(VENV)/pytest tests/keycloak

agents: ## Call tools with the official MCP clients, and run the conformance suite. FOREGATE_CORPUS=DIR adds public WSDLs
	@scripts/setup agents
	cargo build --locked
	$(VENV)/pytest tests/agents --numprocesses auto --dist worksteal

chart: ## Lint and render the Helm chart, and serve what it renders. It needs Helm, or micromamba to install it
	@scripts/setup chart
	cargo build --locked
	$(VENV)/pytest tests/chart

lint: ## Check the format and lint every language
	@scripts/setup lint
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	cargo clippy --locked --manifest-path fuzz/Cargo.toml --target-dir $(TARGET) --no-default-features -- -D warnings
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	shellcheck $(sort $(shell grep -lE '^.!.*\b(ba)?sh$$' $(call files,scripts .ci packaging '*.sh')))
	@for file in $(call files,'*.php'); do php -l $$file || exit; done
	@# Playwright brings its own Node.js.
	for file in $(call files,'*.js' '*.cjs'); do target/venv/lib/python*/site-packages/playwright/driver/node --check $$file || exit; done

openapi: build ## Write openapi/ from policies/
	@# The recipes load only with their secrets set, to anything.
	for file in $(filter-out %/gateway.yaml,$(wildcard policies/*.yaml policies/recipes/*.yaml)); do \
	  api=$$(basename $$file .yaml); XMART_SECRET=- ACTIAN_PASSWORD=- TABLES_PASSWORD=- ESP_PASSWORD=- \
	  "$(FOREGATE_BIN)" openapi $$(dirname $$file) --api $$api >openapi/$$api.json || exit; \
	done

bench: ## Measure Foregate beside nginx, HAProxy and Camel
	@scripts/setup bench
	python3 benches/run.py

microbench: ## Time the codec, the token check and routing. FOREGATE_CORPUS=DIR adds public messages
	@scripts/setup build
	cargo bench --locked --bench micro

startup-symbols: ## List the functions that a gateway runs at its start, for the linker to put side by side
	@scripts/setup startup-symbols
	cargo build --locked --release
	python3 scripts/startup_symbols.py $(TARGET)/release/foregate >$(TARGET)/startup-symbols.txt
	mv $(TARGET)/startup-symbols.txt packaging/

faults: ## Run the fault campaign, for half an hour. ONLY=NAME runs one part
	@scripts/setup faults
	cargo build --locked --profile campaign
	FOREGATE_BIN=$(abspath $(TARGET))/campaign/foregate $(VENV)/python tests/faults/run.py $(ONLY)

deb: ## Build a Debian package in target/debian
	@scripts/setup deb
	cargo build --locked --release
	packaging/build-deb $(TARGET)/release/foregate target/debian

crash: ## Kill the gateway 200 times under load. FOREGATE_SEED=N varies the moments
	@scripts/setup build
	FOREGATE_KILLS=200 cargo test --locked --test gateway -- crash::no_kill --nocapture --test-threads 1

disk: ## Run jobs on a full disk and on a read-only one. It mounts a tmpfs, so it needs root
	@scripts/setup build
	cargo test --locked --test gateway jobs::disk -- --include-ignored

fuzz: ## Run the fuzz targets
	@scripts/setup fuzz
	fuzz/run.sh

install-check: ## Install from a package and from git, outside the checkout, and serve a WSDL
	@scripts/setup install-check
	scripts/install-check
