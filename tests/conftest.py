import itertools

import pytest

import sqlrel
from tests.estimators.support import open_task, run_sql, write_small_shop


@pytest.fixture(scope="session")
def small_shop(tmp_path_factory):
    """The paths of a small synthetic shop and its schema file. Tests that change it make their own."""
    return write_small_shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="session")
def shop_task(small_shop):
    return open_task(*small_shop)


@pytest.fixture
def make_db(tmp_path):
    """Makes a DuckDB file from SQL, and gives its path and the database, connected with a schema file's text."""
    numbers = itertools.count()

    def make(sql, schema="", **options):
        path = tmp_path / f"db{next(numbers)}.duckdb"
        run_sql(path, sql)
        path.with_suffix(".toml").write_text(schema)
        return path, sqlrel.connect(path, schema=path.with_suffix(".toml"), **options)

    return make
