PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo picture mysql trino test test-engines test-full lint clean clean-kernels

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
	$(PYTEST) -m "not engines"

# A sample of the exports to PostgreSQL, MariaDB, MySQL, Spark, ClickHouse, GoogleSQL and dbt, and of learning on Spark.
test-engines: .venv/installed
	$(PYTEST) -m engines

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
