"""The SQL for long histories on every engine, against the nested-loop twin."""

import random
from contextlib import closing
from datetime import datetime, timedelta
from itertools import product

import numpy as np
import pyarrow as pa
import pytest

import sqlrel
from sqlrel.compute.examples import load_examples
from sqlrel.compute.grouped import GroupedHistory
from sqlrel.compute.values import from_history
from sqlrel.engines import spark
from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.inputs import attributes_of
from sqlrel.language.terms import Age, Attribute, Condition, Field, Holds, Recency, Step, Test, aggregates_in, over
from sqlrel.models.model import Ensemble, Model
from sqlrel.schema.tables import Kind
from sqlrel.sql.compile.spans import has_spans
from tests.deployment.agreement import assert_close, by_key
from tests.deployment.club import club_on
from tests.extent import IS_FULL
from tests.twin import Twin
from tests.worlds import SHARED_FUNCTIONS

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
    link = {each.table: each for each in task.problem.schema.links}
    return task, (Step(link["review"], True), Step(link["sale"], True), Step(link["sale"], False))


def aggregate(path, function, value, *tests):
    found = over(path, function, Attribute(2, value) if FUNCTIONS[function].takes else None)
    for test in tests:
        found = found.where(Condition(2, test))
    return found


def window(days):
    return Test(Age("sold"), "within", days)


def as_long_histories(dialect, task, features):
    paths = tuple({each.path for feature in features for each in aggregates_in(feature)})
    model, ensemble = sqlrel.FeatureLearner(task), Ensemble(tuple(features), (0.0,) * len(features))
    model.adopt(Model("FeatureLearner", task.problem, ensemble, long_histories=paths))
    sql = model.to_sql(dialect, "features")
    assert "_history" in sql
    return sql


def exported(engine, task, features):
    return by_key(engine.query(as_long_histories(engine.dialect, task, features)))


def every_aggregate(path):
    """Each function over a window and over the last few rows, and the other kinds of condition once."""
    features = []
    for (name, function), test in product(FUNCTIONS.items(), (window(7), Test(Recency(), "<=", 3))):
        number = Age("sold") if Kind.MOMENT in function.takes else Field("refund" if test == window(7) else "amount")
        is_number = function.takes != (Kind.CATEGORY,)
        found = aggregate(path, name, number if is_number else Field("kind"), test)
        features += [found if is_number else Holds(Test(found, "=", "a"))] * (name in SHARED_FUNCTIONS)
    unsettled = aggregate(path, "sum", Field("amount"), Test(Field("refund"), "missing"))
    return [*features, unsettled, aggregate(path, "min", Age("sold"))]


def with_another_future(tables, now):
    """Changes all that is not yet known at that time."""
    changed = [
        sale
        | ({"amount": 777.0, "kind": "a"} if sale["sold"] >= now else {})
        | ({"refund": 55.0} if not sale["settled"] or sale["settled"] >= now else {})
        for sale in tables["sale"].to_pylist()
    ]
    return tables | {"sale": pa.Table.from_pylist(changed, tables["sale"].schema)}


def by_the_twin(task, tables, features):
    rows = {name: table.to_pylist() for name, table in tables.items()}
    twins = [Twin(task.problem, rows, review) for review in rows["review"]]
    return np.array([[twin.feature(feature) for twin in twins] for feature in features], dtype=float)


def expected_after_changing_the_future(engine, folder):
    """Loads changed tables. Examples from before the change must get the twin's values for the unchanged ones."""
    tables, now = sales(60), START + timedelta(days=25)
    engine.load(changed := with_another_future(tables, now))
    task, path = task_and_path(folder, changed)
    features, is_early = (
        every_aggregate(path),
        np.array([each <= now for each in tables["review"]["asked"].to_pylist()]),
    )
    before, after = (by_the_twin(task, each, features) for each in (tables, changed))
    assert is_early.sum() > 20 and np.nansum(abs(before - after) > 0.1) > 100
    return task, path, features, np.where(is_early, before, after)


def test_every_aggregate_on_a_shared_history_equals_the_twin_and_reads_no_future(engine, tmp_path):
    task, _, features, expected = expected_after_changing_the_future(engine, tmp_path)
    assert all(has_spans(task.problem, each) for feature in features for each in aggregates_in(feature))
    assert_close(*exported(engine, task, features), expected)


@pytest.mark.xdist_group("spark")
def test_so_does_the_shared_history_that_a_search_on_spark_asks(new_database, tmp_path):
    engine = new_database("spark")
    task, path, features, expected = expected_after_changing_the_future(engine, tmp_path)
    parts = [each for feature in features for each in aggregates_in(feature)]
    attributes = list(dict.fromkeys(each for part in parts for each in attributes_of(task.problem, part)))
    with spark.Engine(engine.place, {}).session() as session:
        examples = load_examples(session, task.problem, task.all_rows())
        with closing(GroupedHistory(examples, path, attributes, shared=True)) as history:
            np.testing.assert_allclose(list(from_history(history, features)), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("cutoff_type", [pa.timestamp("us", "Asia/Kolkata"), *[pa.date32()] * IS_FULL], ids=str)
def test_every_function_on_an_examples_own_history(engine, tmp_path, cutoff_type):
    model = club_on(engine, tmp_path, cutoff_type=cutoff_type)
    assert_close(*exported(engine, model.task, model.features_), model.feature_values(model.task.all_rows()))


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
        sql = as_long_histories("duckdb", task, features)
        return sql.count("SELECT"), sql.count("JOIN")

    assert size(5) == size(1)
