"""What X, y, weights and options may be, and scoring another table or moment."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sqlrel
from sqlrel import SqlrelError, Task
from sqlrel.language.terms import Age, Field, Holds, Test
from tests.estimators.support import assert_sql_agrees, fitted, given, outputs, run_sql, saved, small


@pytest.fixture(scope="module")
def model(shop_task):
    return fitted(shop_task)


@pytest.fixture(scope="module")
def examples(shop_task):
    return shop_task.examples()


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    """A transformer that gives a row's own columns back, and one valid row."""
    path = tmp_path_factory.mktemp("typed") / "typed.duckdb"
    run_sql(path, "CREATE TABLE t (id BIGINT PRIMARY KEY, n INT, code TEXT, flag BOOL, born DATE, day DATE, y INT)")
    task = Task(sqlrel.connect(path), "t", "y", "day")
    tests = [Test(Field("code"), "=", "007"), Test(Field("flag"), "=", "true"), Test(Field("id"), "=", 2**53 + 1)]
    row = {"id": 2**53 + 1, "n": 2, "code": "007", "flag": True, "born": date(2024, 1, 1), "day": date(2024, 1, 11)}
    return given(task, Field("n"), Age("born"), *map(Holds, tests)), row


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        ("n", 2.5, [2.5, 10, 1, 1, 1]),
        ("n", Decimal("2.5"), [2.5, 10, 1, 1, 1]),
        ("n", "2.5", [2.5, 10, 1, 1, 1]),
        ("n", np.inf, [np.nan, 10, 1, 1, 1]),
        ("id", str(2**53 + 1), [2, 10, 1, 1, 1]),
        ("code", "unseen", [2, 10, 0, 1, 1]),
        ("flag", 0, [2, 10, 1, 0, 1]),
        ("flag", "false", [2, 10, 1, 0, 1]),
        ("born", "2024-01-02", [2, 9, 1, 1, 1]),
        ("born", pd.Timestamp("2024-01-02 23:00"), [2, 9, 1, 1, 1]),
        *[("n", missing, [np.nan, 10, 1, 1, 1]) for missing in (None, np.nan, pd.NA, pd.NaT)],
        *[("born", missing, [2, np.nan, 1, 1, 1]) for missing in (None, np.nan, pd.NaT)],
        ("code", np.nan, [2, 10, 0, 1, 1]),
    ],
)
def test_a_value_of_another_type_is_read_rightly(typed, column, value, expected):
    model, row = typed
    np.testing.assert_array_equal(model.transform(pd.DataFrame([{**row, column: value}])), [expected])


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("n", "two"),
        ("n", date(2024, 1, 1)),
        ("n", [1]),
        ("id", float(2**53 + 1)),
        ("id", "2.5"),
        ("code", 7),
        ("code", 7.0),
        ("code", ["007"]),
        ("flag", 0.4),
        ("flag", "maybe"),
        ("born", 20240101),
        ("born", "01/02/2024"),
        ("day", "infinity"),
    ],
)
def test_a_value_that_would_be_misread_is_refused(typed, column, value):
    model, row = typed
    with pytest.raises(SqlrelError, match=f"'{column}' of X|cutoff t.{column}"):
        model.transform(pd.DataFrame([{**row, column: value}]))


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, lambda X: X.convert_dtypes(dtype_backend="pyarrow")]
)
@pytest.mark.sampled
def test_polars_and_arrow_give_the_same_model_and_predictions(model, examples, tmp_path, convert):
    X, y = examples
    other = small("ForestClassifier", model.task).fit(convert(X), pl.from_pandas(y))
    assert saved(other, tmp_path) == saved(model, tmp_path)
    np.testing.assert_allclose(outputs(other, convert(X)), outputs(model, X))


@pytest.mark.parametrize("code", [pl.String, pl.Categorical, pl.Enum(["1", "007"])])
def test_polars_text_and_categories_are_read(typed, code):
    model, row = typed
    assert model.transform(pl.DataFrame([row]).cast({"code": code})).iloc[0].tolist() == [2, 10, 1, 1, 1]


def test_other_columns_their_order_and_the_index_do_not_matter(model, examples):
    X = examples[0].head(3)
    odd = X[X.columns[::-1]].assign(junk=[object(), 1, "a"]).set_axis(["c", "a", "c"])
    pd.testing.assert_frame_equal(model.transform(odd), model.transform(X).set_axis(odd.index))
    assert model.predict_proba(X.head(0)).shape == (0, 2)


def test_rows_need_not_be_stored(model):
    X = pd.DataFrame({"customer_id": [10**6, None, 3], "as_of": ["2024-01-20"] * 3})
    stranger, nobody, known = outputs(model, X)
    np.testing.assert_array_equal(stranger, nobody)
    assert not np.array_equal(stranger, known, equal_nan=True)


def test_labels_come_from_y_alone(model, examples):
    X, y = examples
    flipped = small("ForestClassifier", model.task, n_estimators=10).fit(X, np.where(y, "stays", "leaves"))
    assert flipped.classes_.tolist() == ["leaves", "stays"]
    assert (flipped.predict(X) == "stays")[y].mean() > 0.7


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.to_numpy(), "pandas, Polars or Arrow"),
        (lambda X: X.as_of, "pandas, Polars or Arrow"),
        (lambda X: pl.from_pandas(X)["as_of"], "pandas, Polars or Arrow"),
        (lambda X: pl.from_pandas(X).lazy(), "pandas, Polars or Arrow"),
        (lambda X: X.drop(columns="as_of"), "needs the column 'as_of'"),
        (lambda X: X.rename(columns={"customer_id": "Customer_ID"}), "'customer_id'.*'Customer_ID'"),
        (lambda X: pd.concat([X, X.as_of], axis=1), "more than one column 'as_of'"),
        (lambda X: X.assign(customer_id=["a", *X.customer_id[1:]]), "'customer_id' of X"),
    ],
)
def test_a_wrong_x_is_refused_in_fitting_and_scoring(model, examples, change, message):
    X, y = examples
    for call in (model.predict, lambda rows: small("ForestClassifier", model.task).fit(rows, y)):
        with pytest.raises(SqlrelError, match=message):
            call(change(X))


@pytest.mark.parametrize(
    ("labels", "weights", "message"),
    [
        (None, None, "needs labels"),
        ([0, 1], None, "one label for each"),
        ([0, 1, None, 1], None, "missing in 1 rows"),
        ([0, 1, "1", 0], None, "all text, all numbers"),
        ([0, 1, 0, 1], [1, 1], "sample_weight"),
        ([0, 1, 0, 1], [1, -1, 1, 1], "sample_weight"),
        ([0, 1, 0, 1], [0, 0, 0, 0], "sample_weight"),
        ([0, 1, 0, 1], "balanced", "sample_weight"),
    ],
)
def test_wrong_labels_or_weights_are_refused(shop_task, examples, labels, weights, message):
    with pytest.raises(SqlrelError, match=message):
        sqlrel.ForestClassifier(shop_task).fit(examples[0].head(4), labels, sample_weight=weights)


@pytest.mark.parametrize("name", ["ForestRegressor", "BoostedTreesRegressor", "RuleBoostClassifier", "FeatureLearner"])
@pytest.mark.parametrize("value", ["nonsense", -1, [1, 2], np.array([1, 2]), float("nan")], ids=repr)
def test_every_option_refuses_nonsense_by_name(shop_task, examples, name, value):
    kind = getattr(sqlrel, name)
    for option in set(kind(shop_task).get_params()) - {"task", "random_state", "bootstrap"}:
        with pytest.raises(SqlrelError, match=option):
            kind(shop_task, **{option: value}).fit(*examples)


def test_sql_scores_another_table_at_another_moment(model, small_shop):
    customers = run_sql(small_shop[0], "SELECT customer_id, joined_on FROM customer")
    keys = ["customer_id", "as_of"]
    for cutoff, moment in [
        ("2024-02-03", pd.Timestamp("2024-02-03")),
        (date(2024, 2, 3), pd.Timestamp("2024-02-03")),
        ("joined_on", customers.joined_on),
        ("now", pd.Timestamp.now("UTC")),
    ]:
        X = customers.assign(as_of=moment)
        assert_sql_agrees(model, small_shop[0], X, keys, table="customer", cutoff=cutoff)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dialect": "duck"}, "did you mean 'duckdb'"),
        ({"what": "feature"}, "did you mean 'features'"),
        ({"cutoff": "yesterday"}, "a date such as"),
        ({"table": "customer"}, "as_of"),
        ({"table": "store", "cutoff": "now"}, "'store' has no column 'customer_id'"),
    ],
)
def test_sql_that_could_not_run_is_refused(model, arguments, message):
    with pytest.raises(SqlrelError, match=message):
        model.to_sql(**arguments)
