from contextlib import ExitStack

import pytest

from tests.deployment.engines import LOCAL, Duckdb, Served, Spark, Sqlite, running_spark
from tests.deployment.trino_server import running_trino
from tests.deployment.warehouses import BIGQUERY_IN_FULL, TRINO, Bigquery, Clickhouse, Trino
from tests.servers import MYSQL_IN_FULL


@pytest.fixture(scope="session")
def spark_on(tmp_path_factory):
    """Gives a session on that master. A process has one JVM, which holds one context, so any other is stopped."""
    running = {}
    with ExitStack() as stack:

        def session_on(master):
            if master not in running:
                stack.close()
                running.clear()
                running[master] = stack.enter_context(running_spark(tmp_path_factory.mktemp("spark"), master))
            return running[master]

        yield session_on


@pytest.fixture(scope="session")
def trino_port(tmp_path_factory):
    with running_trino(tmp_path_factory.mktemp("trino")) as port:
        yield port


@pytest.fixture(scope="session")
def clickhouse_folder(tmp_path_factory):
    """A process can have only one."""
    return tmp_path_factory.mktemp("clickhouse")


# How to make an empty database from the fixtures, and the marks of the engine's tests.
# With --dist loadgroup, one process runs all of Spark's tests, and so starts the only JVM.
ENGINES = {
    "duckdb": (lambda get: Duckdb(get("tmp_path_factory").mktemp("duckdb")), ()),
    "sqlite": (lambda get: Sqlite(get("tmp_path_factory").mktemp("sqlite")), ()),
    "postgres": (lambda get: Served(get("postgres_server").new_database()), ()),
    "mariadb": (lambda get: Served(get("mariadb_server").new_database()), ()),
    "mysql": (lambda get: Served(get("mysql_server").new_database()), MYSQL_IN_FULL.marks),
    "spark": (lambda get: Spark(get("spark_on")(LOCAL)), pytest.mark.xdist_group("spark")),
    "clickhouse": (lambda get: Clickhouse(get("clickhouse_folder")), ()),
    "trino": (lambda get: Trino(get("trino_port")), TRINO.marks),
    "bigquery": (lambda get: Bigquery(), BIGQUERY_IN_FULL.marks),
}


@pytest.fixture
def new_database(request):
    """Makes an empty database on the engine of that name."""
    return lambda name: ENGINES[name][0](request.getfixturevalue)


@pytest.fixture(params=[pytest.param(name, marks=marks) for name, (_, marks) in ENGINES.items()])
def engine_name(request):
    return request.param


@pytest.fixture
def engine(engine_name, new_database):
    return new_database(engine_name)
