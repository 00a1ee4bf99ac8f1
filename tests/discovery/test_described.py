"""Discovery changes nothing in a database that its schema file describes."""

from pathlib import Path

import duckdb
import pytest

from sqlrel.engines.duckdb import Session
from sqlrel.schema.file import read_schema_file
from sqlrel.schema.merge import merge_links, merge_tables
from sqlrel.sources.catalog import read_catalog
from tests.datasets import require
from tests.discovery.support import CountingSession, discovered

SCHEMA_FILES = sorted((Path(__file__).parents[2] / "schemas").glob("*.toml"))


@pytest.mark.parametrize("path", SCHEMA_FILES, ids=lambda path: path.stem)
def test_a_public_schema_file_needs_no_guess_and_no_query(path):
    folder = require(path.stem.split("-")[0])
    connection = duckdb.connect()
    for file in [*folder.glob("tables/*.parquet"), *folder.glob("tasks/*.parquet")]:
        connection.read_parquet(str(file)).create(f'"{file.stem}"')
    settings, session = read_schema_file(path), CountingSession(connection)
    discovery = discovered(connection, settings, session)
    assert discovery.schema == merge_links(merge_tables(read_catalog(Session(connection)), settings), settings)
    assert discovery.ambiguities == ()
    # A number that is named as a time is still measured, to learn its unit.
    assert session.n_queries <= (10 if path.stem in ("icu", "nycflights13") else 0)
