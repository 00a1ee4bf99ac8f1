"""Discovery as `connect` and `Task` use it, on files that declare nothing."""

import warnings
from pathlib import Path

import pytest

import sqlrel
from sqlrel.schema.tables import Kind
from tests.datasets import require

pytestmark = pytest.mark.external

FINANCIAL_SCHEMA = Path(__file__).parents[2] / "schemas" / "financial.toml"


def test_financial_without_its_schema_file_poses_the_same_problem_but_for_order():
    folder = require("financial") / "tables"
    with pytest.warns(sqlrel.SqlrelWarning) as caught:
        guessed = sqlrel.Task(sqlrel.connect(folder), "loan", "status IN ('B','D')", "date").problem.schema
    assert any("and 'order' have no time column" in str(warning.message) for warning in caught)
    described = sqlrel.Task(sqlrel.connect(folder, FINANCIAL_SCHEMA)).problem.schema
    assert guessed.table("order").column("account_to").kind is Kind.NONE
    guessed = guessed.keeping(set(guessed.table_names) - {"order"})
    assert guessed.links == described.links
    assert [(t.key, t.time, t.columns) for t in guessed.tables] == [
        (t.key, t.time, t.columns) for t in described.tables
    ]


def test_raw_csv_files_get_exactly_their_links():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sqlrel.SqlrelWarning)
        schema = sqlrel.connect(require("f1") / "raw").schema
    assert len(schema.links) == 14
    assert [link for link in schema.links if link.columns != link.to_columns] == []
    assert {table.name: table.time for table in schema.tables if table.time} == {"races": "date"}
