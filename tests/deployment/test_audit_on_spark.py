"""The leak audit's queries run on Spark."""

import pyarrow as pa
import pytest

from tests.checks.test_later_export import CHANGES, LATER, World, task_on


@pytest.mark.xdist_group("spark")
@pytest.mark.full
def test_spark_finds_the_leaks_that_duckdb_finds(new_database, tmp_path):
    tables, engine = World(0).export(LATER, CHANGES), new_database("spark")
    engine.load({name: pa.Table.from_pandas(table, preserve_index=False) for name, table in tables.items()})
    expected = task_on(tables, tmp_path).findings
    assert len(expected) > 5 and task_on(tables, tmp_path, engine.place).findings == expected
