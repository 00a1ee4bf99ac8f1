"""Computed columns, versions and implied entities mean the same on every engine."""

from datetime import timedelta

import numpy as np
import pytest

import sqlrel
from tests.deployment.agreement import assert_close, by_key
from tests.estimators.support import given
from tests.stored.warehouse import START, arrow, count_along, features_and_values, in_force, make_rows, open_task

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")
DATED = ("sale", "ping", "call", "trip")


def test_every_stored_form_is_exported(engine, tmp_path):
    rows = make_rows()
    engine.load(arrow(rows))
    task = open_task(arrow(rows), tmp_path)
    features, expected = features_and_values(task, rows)
    assert_close(*by_key(engine.query(given(task, *features).to_sql(engine.dialect, "features"))), expected)

    day = START + timedelta(days=1)
    seen = sorted({row["device_id"] for name in DATED for row in rows[name] if row["at"] < day} - {None})
    current = [customer for customer in range(1, 8) if in_force(rows, customer, day.date())]
    for entity, keys in (("device", seen), ("customer", current)):
        question = sqlrel.Task(task.db, entity, "count(sale.*) > 0", horizon="3 days")
        query = given(question, count_along(question, "sale")).to_sql(engine.dialect, "features", cutoff=day)
        names, found = by_key(engine.query(query))
        counts = [sum(row[f"{entity}_id"] == key and row["at"] < day for row in rows["sale"]) for key in keys]
        assert [row[0] for row in found] == keys != []
        assert_close(names, found, np.array([counts], float))
