import gc
import itertools
import os
from collections import defaultdict

import pytest

import sqlrel
from tests.estimators.support import open_task, run_sql, write_small_shop
from tests.extent import IS_FULL
from tests.servers import mariadb, mariadb_server, mysql, mysql_server, postgres, postgres_server, server  # noqa: F401

EXTERNAL_FIXTURES = {"postgres_server", "mariadb_server", "mysql_server", "clickhouse_folder", "visit"}
SLOW_ENGINES = {"postgres", "mariadb", "mysql", "spark", "clickhouse", "trino", "bigquery", "dbt"}
SAMPLED_ENGINES = {"spark", "clickhouse"}
# On ClickHouse these take the longest, and only the full run has them.
SLOW_ON_CLICKHOUSE = {"test_limits", "test_lists", "test_matches", "test_public_data", "test_questions", "test_start"}


def pytest_configure(config):
    os.environ.setdefault("SOURCE_DATE_EPOCH", "1700000000")  # or two equal fits would differ across midnight
    config.addinivalue_line("markers", "sampled: half of its cases are left to make test-full")
    config.addinivalue_line("markers", "full: too slow for every commit, and run by make test-full")
    config.addinivalue_line("markers", "external: needs more than Python and its packages; run by make test-external")


def _texts_given(item):
    given = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return {each for each in given if isinstance(each, str)}


def _fixtures_of(item):
    """`server` asks for the fixture that its parameter names."""
    return {*item.fixturenames, *(f"{each}_server" for each in _texts_given(item) if "server" in item.fixturenames)}


def _is_external(item):
    groups = {mark.args[0] for mark in item.iter_markers("xdist_group")}
    used = {*groups, *_texts_given(item), *item.fixturenames}
    deploys = item.path.parent.name == "deployment" and not SLOW_ENGINES.isdisjoint(used)
    return deploys or not EXTERNAL_FIXTURES.isdisjoint(_fixtures_of(item))


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    """Some engines are slow to plan a query, so outside the full run each of their tests takes only one case."""
    met, places = set(), defaultdict(itertools.count)

    def is_sampled(item):
        is_slow = "clickhouse" in _texts_given(item) and item.path.stem in SLOW_ON_CLICKHOUSE
        if is_slow or item.get_closest_marker("full"):
            return False
        # Strictly every other case would never see the second value of a parameter that has two.
        if item.get_closest_marker("sampled") and next(places[item.function]).bit_count() % 2:
            return False
        cases = {(item.function, engine) for engine in SAMPLED_ENGINES & _texts_given(item)}
        is_new = met.isdisjoint(cases)
        met.update(cases)
        return is_new

    items[:] = items if IS_FULL else list(filter(is_sampled, items))
    for item in filter(_is_external, items):
        item.add_marker("external")
    for item in items:  # one worker takes a whole file, so that its fixtures and fits are made once
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}.{item.path.stem}"))


def pytest_collection_finish():
    """Collecting garbage less often saves about a tenth of the time, as it does on the command line."""
    gc.freeze()
    gc.set_threshold(50_000)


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
