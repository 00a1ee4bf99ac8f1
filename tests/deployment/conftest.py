import pytest

from tests.deployment.engines import Duckdb, Served, Spark, Sqlite, running_spark
from tests.servers import mariadb, mariadb_server, postgres, postgres_server  # noqa: F401


@pytest.fixture(scope="session")
def spark_session(tmp_path_factory):
    with running_spark(tmp_path_factory.mktemp("spark")) as session:
        yield session


@pytest.fixture
def new_database(request, tmp_path_factory):
    """Makes an empty database on the engine of that name."""

    def make(name):
        if name in ("postgres", "mariadb"):
            return Served(request.getfixturevalue(f"{name}_server").new_database())
        if name == "spark":
            return Spark(request.getfixturevalue("spark_session"))
        return {"duckdb": Duckdb, "sqlite": Sqlite}[name](tmp_path_factory.mktemp(name))

    return make


# With --dist loadgroup, one process runs all of Spark's tests, and so starts the only JVM.
@pytest.fixture(
    params=["duckdb", "sqlite", "postgres", "mariadb", pytest.param("spark", marks=pytest.mark.xdist_group("spark"))]
)
def engine_name(request):
    return request.param


@pytest.fixture
def engine(engine_name, new_database):
    return new_database(engine_name)
