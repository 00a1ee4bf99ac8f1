from contextlib import ExitStack

import pytest

from tests.deployment.engines import LOCAL, Duckdb, Served, Spark, Sqlite, running_spark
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


@pytest.fixture
def new_database(request, tmp_path_factory):
    """Makes an empty database on the engine of that name."""

    def make(name):
        if name in ("postgres", "mariadb", "mysql"):
            return Served(request.getfixturevalue(f"{name}_server").new_database())
        if name == "spark":
            return Spark(request.getfixturevalue("spark_on")(LOCAL))
        return {"duckdb": Duckdb, "sqlite": Sqlite}[name](tmp_path_factory.mktemp(name))

    return make


# With --dist loadgroup, one process runs all of Spark's tests, and so starts the only JVM.
_SPARK = pytest.param("spark", marks=pytest.mark.xdist_group("spark"))


@pytest.fixture(params=["duckdb", "sqlite", "postgres", "mariadb", MYSQL_IN_FULL, _SPARK])
def engine_name(request):
    return request.param


@pytest.fixture
def engine(engine_name, new_database):
    return new_database(engine_name)
