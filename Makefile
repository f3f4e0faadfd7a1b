PYTHON ?= python3
BIN := .venv/bin
# Each worker starts a server of its own. On a shared one, tests would see each other's locks and transactions.
WORKERS ?= $(if $(DVCSH_TEST_DSN),0,2)

# The tests of a file share their fixtures, so each file stays with one worker. The workers fill the cores, and threads
# of BLAS would only contend for them.
ONE_THREAD := OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1
IN_PARALLEL := --numprocesses $(WORKERS) --dist loadfile

# The core tests use every library that we declare. These others are long, and mostly exercise our own SQL.
NOT_CORE := tests/test_docs.py tests/db/live tests/db/shards \
	$(filter-out %/test_exact_search.py %/test_filters.py, $(wildcard tests/db/search/test_*.py))

.PHONY: demo test test-long test-lowest test-tools lint

demo: .venv/package.installed
	$(BIN)/dvcsh demo

test: .venv/dev.installed
	$(ONE_THREAD) $(BIN)/pytest $(IN_PARALLEL) -m 'not long and not tools' $(ARGS)

test-long: .venv/dev.installed
	$(ONE_THREAD) $(BIN)/pytest $(IN_PARALLEL) -m 'long and not tools' $(ARGS)

test-lowest: .venv-lowest/dev.installed
	$(ONE_THREAD) .venv-lowest/bin/pytest $(IN_PARALLEL) $(NOT_CORE:%=--ignore=%) $(ARGS)

test-tools: .venv/dev-tools.installed
	$(BIN)/pytest -m tools $(ARGS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv

.venv/package.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/dev.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/package.installed

.venv/dev-tools.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev-tools]'
	@touch $@ .venv/dev.installed .venv/package.installed

# Each "name>=version" of pyproject.toml becomes the constraint name==version.
.venv-lowest/dev.installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	grep -oE '"[][A-Za-z0-9._-]+>=[0-9.]+' $< | sed -E 's/"|\[.*\]//g; s/>=/==/' > .venv-lowest/constraints.txt
	.venv-lowest/bin/pip install --quiet --disable-pip-version-check \
		--constraint .venv-lowest/constraints.txt --editable '.[dev]'
	@touch $@
