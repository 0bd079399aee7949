# Every target makes .venv ready first. Pass options with ARGS: make bench ARGS="asm --shape 16x2112x7168"
PYTHON ?= python3
CLANG_FORMAT ?= clang-format-22
BIN := .venv/bin
CPP_SOURCES := $(shell find harness -name '*.h' -o -name '*.hpp' -o -name '*.cpp')
# The files run in their own order, so that the report's tests start the browser only once.
PYTEST := $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile --no-loadscope-reorder -p no:benchmark

.PHONY: bench report gate pytest-bench schema docs test test-all test-slurm lint format has-clang-format setup setup-slurm clean

bench: setup
	@$(BIN)/harness bench --report $(ARGS)

report: .venv/ready-run
	@$(BIN)/harness report $(ARGS)

pytest-bench: .venv/ready-test
	$(BIN)/python -m pytest -p harness.pytest_plugin --pyargs harness.pytest_plugin.suite $(ARGS)

schema: .venv/ready-run
	$(BIN)/python -m harness.store.schema > docs/run.schema.json

docs: .venv/ready-run
	$(BIN)/python scripts/list_commands.py > docs/reference/commands.md

gate: setup
	@$(BIN)/harness gate $(ARGS)

test: .venv/ready-test
	$(PYTEST) -m "not slow" $(ARGS)

test-all: .venv/ready-test
	$(PYTEST) $(ARGS)

# Starts a one-node Slurm in a temporary folder, and stops it again.
test-slurm: .venv/ready-test .venv/ready-slurm
	$(BIN)/python -m tests.cluster.one_node $(BIN)/python -m pytest -p no:benchmark tests/cluster/test_slurm.py $(ARGS)

lint: has-clang-format .venv/ready-lint
	@echo "$(CLANG_FORMAT) --dry-run --Werror (all C++ under harness/)"
	@$(CLANG_FORMAT) --dry-run --Werror $(CPP_SOURCES)
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy
	$(BIN)/python -c "from importlinter.cli import lint_imports_command as main; main()"

format: has-clang-format .venv/ready-lint
	@$(CLANG_FORMAT) -i $(CPP_SOURCES)
	$(BIN)/python -m ruff format .

# Other versions of clang-format lay some code out differently.
has-clang-format:
	@command -v $(CLANG_FORMAT) >/dev/null || { \
	  echo "error: $(CLANG_FORMAT) was not found. Install version 22 (apt-get install clang-format-22)," \
	    "or name it with CLANG_FORMAT=PATH." >&2; \
	  exit 1; \
	}

# What cannot be fetched is said in one line, and the results say where a stand-in ran. So a failure stops nothing.
setup: .venv/ready-run
	@$(BIN)/harness setup --quiet || true

setup-slurm: .venv/ready-slurm

clean:
	rm -rf .venv build dist .mypy_cache .ruff_cache .pytest_cache .import_linter_cache

.venv/ready-%: pyproject.toml scripts/setup_venv.py $(wildcard harness/gfx950/native/*)
	@$(PYTHON) scripts/setup_venv.py $(filter-out run,$*)
	@touch $@
