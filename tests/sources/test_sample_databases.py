"""Chinook and Northwind give the same tables and predictions from SQLite, PostgreSQL and MariaDB."""

from dataclasses import replace

import pytest

from sqlrel.schema.file import SchemaFile
from sqlrel.sources.source import open_source
from tests.datasets import require
from tests.sources.copies import connect_quietly, copied

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

SAMPLES = {
    "chinook": ("Chinook_Sqlite.sqlite", "Track", "GenreId = 1", None, 3503),
    "northwind": ("northwind.sqlite", "Orders", "ShippedDate > RequiredDate", "OrderDate", 809),
}


@pytest.fixture(scope="module", params=SAMPLES)
def sample(request, postgres_server, mariadb_server):
    """The sample's name, and the file and two URLs that hold it."""
    file = require(request.param) / "raw" / SAMPLES[request.param][0]
    db = connect_quietly(file)
    servers = [postgres_server.new_database(), mariadb_server.new_database()]
    for server in servers:
        tables = {name: copied(db, name) for name in db.schema.table_names}
        server.load(tables, open_source(file, {}, SchemaFile(), []).declared)
    return request.param, [str(file), *(server.url for server in servers)]


def contents(db):
    return {
        table.name: (
            replace(table, columns=tuple(replace(column, storage=None) for column in table.columns)),
            copied(db, table.name).sort_by([(name, "ascending") for name in table.key]),
        )
        for table in db.schema.tables
    }


def test_the_three_copies_are_equal(sample):
    name, sources = sample
    first, *others = (connect_quietly(source, table=SAMPLES[name][1]) for source in sources)
    assert len(first.schema.links) == {"chinook": 11, "northwind": 13}[name]
    for other in others:
        assert other.schema.links == first.schema.links
        assert contents(other) == contents(first)
