"""The SQL for long histories on every engine, against the plain join in Python."""

import random
from datetime import datetime, timedelta
from itertools import product

import numpy as np
import pyarrow as pa
import pytest

import sqlrel
from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.terms import Age, Attribute, Condition, Field, Holds, Own, Recency, Step, Test, aggregates_in, over
from sqlrel.sql.spans import has_spans
from tests.deployment.agreement import assert_close, by_key
from tests.deployment.club import club_on, estimator_of

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

START = datetime(2024, 1, 1)
SCHEMA = """
[task]
table = "review"
cutoff = "asked"
target = "good"

[tables.review]
key = "id"
time = false
links = [{ columns = "sale", to = "sale", at_cutoff = true }]

[tables.sale]
key = "id"
time = "sold"
links = [{ columns = "store", to = "store" }]
numeric = ["amount", "refund"]
categorical = ["kind"]
late = { refund = "settled" }

[tables.store]
key = "id"
time = false
links = []
"""


def sales(n):
    """Two stores. A sale is reviewed at once or days later, and is then among the rows that its review can see."""
    rng = random.Random(0)
    sold = [START + timedelta(hours=6 * rng.randrange(160)) for _ in range(n)]
    sale = {
        "id": range(n),
        "store": [rng.randrange(2) for _ in sold],
        "sold": sold,
        "settled": [rng.choice([None, *(each + timedelta(days=days) for days in (0, 1, 9))]) for each in sold],
        "amount": [rng.choice([None, 1e6 + 0.25, 1e6 + 2.5, 1e6 - rng.randrange(50)]) for _ in sold],
        "refund": [rng.choice([None, 0.1, rng.random()]) for _ in sold],
        "kind": [rng.choice(["a", "A", "b", None]) for _ in sold],
    }
    asked = [each + timedelta(days=rng.choice([0, 0.25, 5])) for each in sold]
    review = {"id": range(n), "sale": range(n), "asked": asked, "good": [i % 2 == 0 for i in range(n)]}
    return {"store": pa.table({"id": range(2)}), "sale": pa.table(sale), "review": pa.table(review)}


def task_and_path(folder, tables):
    (folder / "sales.toml").write_text(SCHEMA)
    task = sqlrel.Task(sqlrel.connect(tables, folder / "sales.toml"))
    link = {each.table: each for each in task._problem.schema.links}
    return task, (Step(link["review"], True), Step(link["sale"], True), Step(link["sale"], False))


def aggregate(path, function, value, *tests):
    found = over(path, function, Attribute(2, value) if FUNCTIONS[function].takes else None)
    for test in tests:
        found = found.where(Condition(2, test))
    return found


def window(days):
    return Test(Age("sold"), "within", days)


def exported(engine, task, features):
    paths = tuple({each.path for feature in features for each in aggregates_in(feature)})
    sql = estimator_of(task, features, long_histories=paths).to_sql(engine.dialect, "features")
    assert "_history" in sql
    return by_key(engine.query(sql))


def assert_as_the_plain_join(engine, task, features):
    assert_close(*exported(engine, task, features), estimator_of(task, features)._values(task._rows()))


@pytest.mark.parametrize("cutoff_type", [pa.timestamp("us", "Asia/Kolkata"), pa.date32()], ids=["zoned", "date"])
def test_every_function_on_an_examples_own_history(engine, tmp_path, cutoff_type):
    model = club_on(engine, tmp_path, cutoff_type=cutoff_type)
    assert_as_the_plain_join(engine, model.task, model.features_)


def test_every_function_on_a_shared_history_without_the_examples_own_row(engine, tmp_path):
    engine.load(tables := sales(120))
    task, path = task_and_path(tmp_path, tables)
    selections = [(), (window(7),), (Test(Recency(), "<=", 3),), (window(7), Test(Field("refund"), "missing"))]
    features = [
        aggregate(path, name, Field(column), *tests)
        for name in FUNCTIONS.keys() - {"mode"}
        for column, tests in [("refund", (window(7),)), *(("amount", each) for each in selections)]
    ]
    same_kind = Test(Field("kind"), "=", Own(Field("kind", path[:1])))
    features += [aggregate(path, "min", Age("sold")), aggregate(path, "avg", Field("refund"), same_kind)]
    for name, tests in product(("latest", "mode"), selections):
        features += [Holds(Test(aggregate(path, name, Field("kind"), *tests), "=", kind)) for kind in "aA"]
    assert all(has_spans(task._problem, each) for feature in features for each in aggregates_in(feature))
    assert_as_the_plain_join(engine, task, sorted(set(features), key=str))


def test_a_huge_value_outside_the_window_or_in_the_own_row_leaves_no_trace(engine, tmp_path):
    days, amounts = [0, 50, 51, 52], [[huge, 1.25, 2.5, huge] for huge in (9_999_999_999_999.99, 1e17)]
    tables = sales(8)
    changed = {"store": [0] * 4 + [1] * 4, "sold": [START + timedelta(days=d) for d in days * 2]}
    tables["sale"] = pa.table(tables["sale"].to_pydict() | changed | {"amount": [*amounts[0], *amounts[1]]})
    # The earlier reviews have the old row in their windows, and the last two belong to the second huge row.
    asked = [START + timedelta(days=d) for d in (2, 2, 60, 60)]
    tables["review"] = pa.table({"id": range(4), "sale": [1, 5, 3, 7], "asked": asked, "good": [True, False] * 2})
    engine.load(tables)
    task, path = task_and_path(tmp_path, tables)
    features = [aggregate(path, name, Field("amount"), window(30)) for name in ("sum", "avg", "stddev", "trend")]
    _, rows = exported(engine, task, features)
    for row in rows[2:]:
        assert row[1:3] == (3.75, 1.875)
        np.testing.assert_allclose(row[3:], [1.25 / 2**0.5, 1.25], rtol=1e-14)


def test_more_windows_add_no_steps_or_joins(tmp_path):
    task, path = task_and_path(tmp_path, sales(20))

    def size(n):
        tests = [each for i in range(1, n + 1) for each in (window(i), Test(Recency(), "<=", i))]
        features = [aggregate(path, name, Field("amount"), test) for name in ("avg", "trend") for test in tests]
        sql = estimator_of(task, features, long_histories=(path,)).to_sql("duckdb", "features")
        return sql.count("SELECT"), sql.count("JOIN")

    assert size(17) == size(1)
