# Every target sets up what it needs in .venv. Only Python 3.11+ and make have to be there.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
export PIP_DISABLE_PIP_VERSION_CHECK := 1
export OPENBLAS_NUM_THREADS := 1

.PHONY: demo demo-serial quick test test-windows lint bench soak format toolchain clean

demo: $(VENV)/.product
	$(BIN)/lossyloop run

demo-serial: $(VENV)/.product
	deploy/install-toolchain
	LOSSYLOOP=$(BIN)/lossyloop deploy/demo-serial

test: lint toolchain
	$(BIN)/pytest -n 2 --dist loadgroup -q

# About a minute, once the kernels are compiled: no other process, toolchain or large study.
QUICK := channel controller core/test_messages.py core/test_record.py limits plant results stored \
	loop/test_assembly.py loop/test_safe_stop.py rigs/test_exactness.py rigs/test_pid.py \
	learners/test_definitions.py data/test_tables.py data/test_identify.py theory/test_riccati.py \
	test_scenario.py

quick: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/pytest -n 2 -q -m "not processes" $(addprefix tests/,$(QUICK))

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

bench: $(VENV)/.tools toolchain
	$(BIN)/python -m benchmarks $(ONLY)

test-windows: $(VENV)/.tools
	deploy/install-toolchain wine:wine
	$(BIN)/python -m tests.windows

soak: $(VENV)/.tools
	LOSSYLOOP_SOAK=1 $(BIN)/pytest tests/soak tests/test_combinations.py -q

format: $(VENV)/.tools
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

toolchain:
	deploy/install-toolchain chromium:chromium ip:iproute2 nft:nftables systemd-analyze:systemd \
		qemu-system-arm:qemu-system-arm arm-none-eabi-gcc:gcc-arm-none-eabi \
		/usr/lib/arm-none-eabi/newlib:libnewlib-arm-none-eabi

clean:
	rm -rf $(VENV) build *.egg-info .*_cache .hypothesis

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "lossyloop needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml | $(BIN)/pip
	@echo "Installing lossyloop in $(VENV)"
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.tools: pyproject.toml | $(BIN)/pip
	@echo "Installing lossyloop and its development tools in $(VENV)"
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ $(VENV)/.product
