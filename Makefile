PYTHON ?= python3
VENV ?= .venv
BENCH_VENV ?= .venv-bench
LOWEST_VENV ?= .venv-lowest
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
PYTEST := $(BIN)/python -m pytest -n auto --maxschedchunk 8

# Tests start hundreds of processes, and without bytecode each would compile anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-rest test-all test-lowest lint format docs bench growth bench-venv

demo: $(VENV)/.has-core
	@$(BIN)/python examples/demo.py

# All that the checks need, in one go. Most of it is never imported, so none is compiled ahead.
install: | $(BIN)/pip
	$(PIP) install --no-compile 'pip>=25.1'
	$(PIP) install --no-compile --editable . --group test --group lint --group docs
	@cd $(VENV) && touch .has-core .has-test .has-lint .has-docs

test: $(VENV)/.has-test
	$(PYTEST) -m "not slow and not twin" $(ARGS)

test-rest: $(VENV)/.has-test
	$(PYTEST) -m "slow or twin" $(ARGS)

test-all: $(VENV)/.has-test
	$(PYTEST) $(ARGS)

# A few tests for each dependency, on the lowest version of it that pyproject.toml allows.
LOWEST_TESTS := tests/cases tests/syntax/test_sentences.py tests/contract/test_setting.py \
	tests/admin/test_guards.py tests/admin/test_probes.py tests/admin/test_server.py \
	tests/cli/test_next.py tests/cli/test_documents.py tests/jobfiles/test_reading.py \
	tests/jobfiles/test_writing.py tests/django_app/test_app.py::test_under_manage_py_test[sqlite]

test-lowest: $(VENV)/.has-test
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST_VENV)
	$(BIN)/uv pip compile --quiet --python $(LOWEST_VENV) --resolution lowest-direct --all-extras \
		pyproject.toml --output-file $(LOWEST_VENV)/lowest.txt
	$(BIN)/uv pip install --quiet --python $(LOWEST_VENV) --requirements $(LOWEST_VENV)/lowest.txt \
		--editable . --group test-lowest
	$(LOWEST_VENV)/bin/python -m pytest -m "not twin" $(LOWEST_TESTS) $(ARGS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.has-lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# mkdocstrings lays out signatures with the ruff that it finds on the PATH.
docs: $(VENV)/.has-docs
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/mkdocs build $(ARGS)

# Both take ARGS, as in ARGS="--workload monthly run --store sqlite". See ARGS=--help.
bench: bench-venv
	$(BENCH_VENV)/bin/python -m benchmarks $(ARGS)

growth: bench-venv
	$(BENCH_VENV)/bin/python -m benchmarks.growth $(ARGS)

# The peers get a venv of their own, so that they cannot change the versions that the tests use.
bench-venv:
	@$(MAKE) --silent VENV=$(BENCH_VENV) $(BENCH_VENV)/.has-bench

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11+ is needed: make PYTHON=python3.11 ..." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-core: pyproject.toml | $(BIN)/pip
	$(PIP) install --editable .
	@touch $@

# pip learnt to read dependency groups in 25.1.
$(VENV)/.has-test $(VENV)/.has-lint $(VENV)/.has-docs $(VENV)/.has-bench: $(VENV)/.has-%: $(VENV)/.has-core
	$(PIP) install 'pip>=25.1'
	$(PIP) install --group $*
	@touch $@
