PYTHON ?= python3
PYTHON_VERSION := $(shell cat .python-version)
IS_PYTHON_SUPPORTED = $(shell $(PYTHON) -c 'import sys; sys.version_info >= tuple(map(int, "$(PYTHON_VERSION)".split("."))) and print("yes")' 2>/dev/null)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-input -c constraints.txt
# Bridges and the scaffold's template. Each has a module named `bridge`, so mypy takes them one at a time.
BRIDGES := $(dir $(wildcard bridges/*/bridge.py)) core/tieline/channels/template/

.PHONY: run test test-real test-specs lint bench chaos

run: $(VENV)/installed
	@$(BIN)/tieline chat $(ARGS)

test: $(VENV)/installed-dev
	$(BIN)/pytest -q -n 4 --dist worksteal --ignore tests/real $(ARGS)

# Installs outside programs under .cache/, and runs them on loopback.
test-real: $(VENV)/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile --timeout 900 tests/real $(ARGS)

# SPECS is a directory with the files that docs/contributing.md lists.
test-specs: $(VENV)/installed-dev
	$(BIN)/pytest -q tests/specs --specs="$(or $(SPECS),$(error Name the directory: make test-specs SPECS=DIR))" $(ARGS)

bench: $(VENV)/installed-dev
	$(BIN)/python -m tests.bench $(ARGS)

chaos: $(VENV)/installed-dev
	$(BIN)/python -m tests.chaos $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict -p tieline -p tieline_protocol -p tieline_common
	for bridge in $(BRIDGES); do $(BIN)/mypy --strict $$bridge || exit 1; done
	$(BIN)/lint-imports

# Each step of the set-up writes its target last, so one that was interrupted runs again.
# None reads stdin or writes stdout, which belong to a piped chat.
# The stamp's name holds the version, so a venv of an older Python is replaced.
$(VENV)/python-$(PYTHON_VERSION):
	$(if $(IS_PYTHON_SUPPORTED),,$(error tieline needs Python $(PYTHON_VERSION) or newer, which $(PYTHON) is not. \
		Get it with `uv python install $(PYTHON_VERSION)` or from python.org; then add PYTHON=python$(PYTHON_VERSION) to this command))
	@$(PYTHON) -m venv --clear --without-pip $(VENV)
	@touch $@

# Debian's Python comes without ensurepip. Its pip, if it has one, serves as well.
$(BIN)/pip: $(VENV)/python-$(PYTHON_VERSION)
	@if $(BIN)/python -c 'import ensurepip' 2>/dev/null; then \
		$(BIN)/python -m ensurepip --default-pip >/dev/null; \
	elif $(PYTHON) -m pip --version >/dev/null 2>&1; then \
		$(PYTHON) -m pip --python $(BIN)/python install --quiet --no-input pip >&2; \
	else \
		echo "This Python has neither ensurepip nor pip. On Debian or Ubuntu: sudo apt install python$(PYTHON_VERSION)-venv" >&2; \
		exit 1; \
	fi

$(VENV)/installed: pyproject.toml constraints.txt $(BIN)/pip
	@echo "Setting up $(VENV) ..." >&2
	@$(INSTALL) -e . >&2
	@touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt $(BIN)/pip
	$(INSTALL) -e '.[dev]'
	@touch $@ $(VENV)/installed
