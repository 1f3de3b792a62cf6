# Every target sets up what it needs, in a virtual environment of its own. ARGS goes to the command.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
C_FILES = $(shell git ls-files --cached --others --exclude-standard '*.c' '*.h')

.PHONY: run test test-all test-hardware lint format bench models clean

run: $(VENV)/has-hil
	@$(BIN)/hil run $(ARGS)

test: $(VENV)/has-test
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=8 --dist=worksteal -m "not slow" $(ARGS)

# With the slow tests and every case of the long sweeps. Run it before a release.
test-all:
	$(MAKE) test ARGS="-m '' $(ARGS)"

# On the attached board, or on a virtual one when there is none. It overwrites flash, and then restores it.
test-hardware: $(VENV)/has-test
	HIL_TEST_BOARD_ARGS="$(ARGS)" $(BIN)/python -m pytest --verbose --capture=no tests/hardware

lint: $(VENV)/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	@$(BIN)/clang-format --dry-run --Werror $(C_FILES)

format: $(VENV)/has-lint
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	@$(BIN)/clang-format -i $(C_FILES)

bench: $(VENV)/has-hil
	$(BIN)/python -m benchmarks $(ARGS)

models: $(VENV)/has-train
	$(BIN)/python -m training

clean:
	rm -rf $(VENV)

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "hil needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-hil: pyproject.toml | $(VENV)/pyvenv.cfg
	@echo "Installing hil and its compiler into $(VENV). This takes a minute or two, once."
	@$(BIN)/python -m pip install --quiet --editable .
	@$(BIN)/python -m compileall -q hil
	@touch $@

# An extra of pyproject.toml.
$(VENV)/has-%: $(VENV)/has-hil
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
