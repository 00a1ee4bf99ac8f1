"""The counts behind `monitor`, and behind the end of the data, run on Spark."""

import pyarrow as pa
import pytest

import sqlrel
from tests.monitoring.shops import finding, quietly
from tests.monitoring.test_loads import BROKEN, learn, on, opened, trade

pytestmark = quietly


@pytest.mark.full
@pytest.mark.xdist_group("spark")
def test_spark_finds_the_same_repeated_rows(new_database, tmp_path):
    tables, engine = trade(), new_database("spark")
    file = learn(tables, tmp_path / "model.json")
    tables["sale"] = BROKEN["twice"][0](tables["sale"])
    engine.load({name: pa.Table.from_pandas(rows, preserve_index=False) for name, rows in tables.items()})
    found = sqlrel.monitor(sqlrel.load(file, sqlrel.connect(engine.place)), as_of=on(329))
    assert finding(found, "repeated_rows") == finding(sqlrel.monitor(opened(file, tables)), "repeated_rows")
