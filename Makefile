PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo picture dbt mysql trino test test-external test-full lint clean clean-kernels

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The demo needs none of the drivers and tools, which are far larger than sqlrel's own dependencies.
.venv/runnable: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/runnable

demo: .venv/runnable
	$(BIN)/python examples/demo.py build/demo

picture: .venv/installed demo
	$(BIN)/python docs/picture.py build/demo/report.html docs/report.png

# dbt and mypy need different versions of pathspec, so dbt has an environment of its own.
# dbt-core 1.12 downloads its parser from outside the package index.
dbt: build/dbt/bin/dbt

build/dbt/bin/dbt:
	$(PYTHON) -m venv build/dbt
	build/dbt/bin/pip install --quiet "dbt-core>=1.10,<1.12" dbt-duckdb "duckdb>=2.0.1,<3"

# Debian has only MariaDB. Oracle's MySQL comes from conda-forge, and the tests look for it here.
mysql: build/mysql/bin/mysqld

build/mysql/bin/mysqld:
	micromamba create --yes --quiet --prefix "$(CURDIR)/build/mysql" --channel conda-forge mysql-server

# Only test-full runs Trino, which is 750 MB and takes a minute to start.
trino: build/trino/bin/trino-server

build/trino/bin/trino-server:
	micromamba create --yes --quiet --prefix "$(CURDIR)/build/trino" --channel conda-forge trino-server

# The two workers already fill two cores, and numeric libraries' own threads would only wait for each other.
# Workers and the commands that tests start share their bytecode.
PYTEST := PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

test: .venv/installed
	$(PYTEST) -m "not external"

# The tests that need other database engines, dbt, a browser, a package index or the public data sets.
test-external: .venv/installed
	$(PYTEST) -m external

# Every learner on every engine and all rows, and more random cases. It takes hours.
test-full: .venv/installed
	SQLREL_FULL=1 $(PYTEST)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean-kernels:
	find sqlrel -name '*.nb[ic]' -delete

clean: clean-kernels
	rm -rf .venv build dist
