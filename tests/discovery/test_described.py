"""Discovery changes nothing in a database that its schema file describes."""

from pathlib import Path

import duckdb
import pytest

from sqlrel.engines.duckdb import Session
from sqlrel.schema.file import read_schema_file
from sqlrel.schema.merge import merge_links, merge_tables
from sqlrel.sources.catalog import read_catalog
from tests.datasets import files_of
from tests.discovery.support import CountingSession, discovered

pytestmark = pytest.mark.external

SCHEMA_FILES = sorted((Path(__file__).parents[2] / "schemas").glob("*.toml"))
# A number that is named as a time is still measured, to learn its unit.
UNIT_QUERIES = {"icu": 10, "nycflights13": 10, "effort": 2, "lahman": 16}


@pytest.mark.parametrize("path", SCHEMA_FILES, ids=lambda path: path.stem)
def test_a_public_schema_file_needs_no_guess_and_no_query(path):
    connection = duckdb.connect()
    for file in files_of(path.stem):
        connection.read_parquet(str(file)).create(f'"{file.stem}"')
    settings, session = read_schema_file(path), CountingSession(connection)
    discovery = discovered(connection, settings, session)
    assert discovery.schema == merge_links(merge_tables(read_catalog(Session(connection)), settings), settings)
    assert discovery.ambiguities == ()
    assert session.n_queries <= UNIT_QUERIES.get(path.stem, 0)
