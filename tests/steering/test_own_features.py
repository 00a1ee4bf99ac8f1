import json

import duckdb
import numpy as np
import pandas as pd
import pytest

import sqlrel
from sqlrel.language.terms import Aggregate, UserFeature, aggregates_in
from sqlrel.search.seeds import seeds_of
from tests.estimators.support import given, small
from tests.questions.market import Twin, Window, as_given, connect, make_market, mean, shifted, task_of
from tests.steering.bank import LARGE, bank_task, learn, make_bank

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def _days(length):
    return length.total_seconds() / 86400


MEANINGS = {
    "n_sales": ("count(sale.*)", lambda w: len(w.sales)),
    "Refunds known": ("sum(sale.refund)", lambda w: sum(w.known("refund"))),
    "usual": ("avg(amount)", lambda w: mean(w.known("amount"))),
    "worth": (
        "sum(line.n * product.price) / count(sale.*)",
        lambda w: sum(e["n"] * e["price"] for e in w.lines) / len(w.sales) if w.sales else None,
    ),
    "is_rich": ("budget > 3 AND count(sale.*) > 1", lambda w: w.customer["budget"] > 3 and len(w.sales) > 1),
    "quiet": ("cutoff - max(sale.sold)", lambda w: _days(w.end - max(w.known("sold"))) if w.sales else None),
    "lately": (
        "count(sale.*) FILTER (WHERE cutoff - sold <= INTERVAL 20 DAY)",
        lambda w: sum(each >= shifted(w.end, "20 days", -1) for each in w.known("sold")),
    ),
}
FEATURES = {name: sql for name, (sql, _) in MEANINGS.items()}


def market_features(twin):
    asked = {"horizon": twin.horizon, "where": twin.where, "lookback": twin.lookback, "inclusive": twin.inclusive}
    task = sqlrel.Task(
        connect(twin.market, more_schema="time = false"), "customer", twin.target, features=FEATURES, **asked
    )
    return task, given(task, *map(UserFeature, FEATURES))


def meant(twin, keys, cutoffs):
    customers = twin.market["customer"]
    windows = [Window(twin.market, customers[k], None, c, twin.inclusive) for k, c in zip(keys, cutoffs, strict=True)]
    return np.array([[meaning(each) for each in windows] for _, meaning in MEANINGS.values()], float)


@pytest.mark.parametrize(("clock", "inclusive"), [("date", False), ("timestamp", True)])
def test_they_see_all_history_before_the_cutoff_whatever_the_lookback(clock, inclusive):
    twin = Twin(make_market(1, clock), "count(sale.*) = 0", "20 days", inclusive, "count(sale.*) > 1", "1 month")
    task, model = market_features(twin)
    X, _ = task.examples()
    found = model.transform(X)
    assert list(found) == list(FEATURES) and (found.nunique() > 1).all()
    np.testing.assert_allclose(found.T, meant(twin, X.id, [as_given(twin, each) for each in X.cutoff]), atol=1e-8)


@pytest.mark.parametrize(
    "kind", ["BoostedTreesClassifier", "ForestClassifier", "RuleBoostClassifier", "FeatureLearner"]
)
def test_even_a_useless_one_is_kept_under_its_name_and_saved(kind, tmp_path):
    task = bank_task(features={"Large lately": LARGE, "never": "count(payment.*) < 0"})
    X, y = task.examples()
    model = small(kind, task).fit(X, y)
    assert {"Large lately", "never"} <= set(map(str, model.features_)) & set(model.get_feature_names_out())
    model.save(tmp_path / "model.json")
    loaded = sqlrel.load(tmp_path / "model.json", sqlrel.connect(make_bank()))
    pd.testing.assert_frame_equal(loaded.transform(X), model.transform(X))
    assert loaded.task.features == task.features


def test_it_is_worded_explained_down_to_rows_and_exported():
    task = bank_task(features={"large": LARGE, "is_dear": "rate > 7"})
    model, (X, _) = learn(task, exclude=["count", "sum", "avg", "ratios"]), task.examples()
    [large] = [each for each in model.features_ if str(each) == "large"]
    assert "large is over" in model.to_text() and "large(" in model.to_clauses()
    values = model.transform(X)
    explained = model.explain(X.iloc[[most := values.large.argmax()]])[0]
    assert len(rows := explained.evidence(large).rows) == values.large.iloc[most] > 3 and (rows.amount > 500).all()
    with duckdb.connect() as connection:
        for name, frame in make_bank().items():
            connection.register(name, frame)
        exported = connection.sql(model.to_sql(what="features")).df().set_index("id").loc[X.id]
    np.testing.assert_allclose(exported[["large", "is_dear"]], values[["large", "is_dear"]])


def test_the_search_refines_it():
    task = bank_task(features={"large": LARGE})
    [seed] = seeds_of(task.problem, "large")
    model, (X, _) = learn(task), task.examples()
    pd.testing.assert_series_equal(
        given(task, seed).transform(X).iloc[:, 0], model.transform(X).large, check_names=False
    )
    best = next(each for each in model.features_ if any(aggregates_in(each)))
    assert isinstance(best, Aggregate) and set(seed.conditions) < set(best.conditions) and "cash" in str(best)


def test_a_ranker_takes_features_of_the_entity():
    twin = Twin(make_market(0, n_customers=40, n_sales=900), "list(line.product_id)", "20 days")
    task = task_of(twin, features={"n_sales": "count(sale.*)"})
    model = learn(task, "BoostedTreesRanker", top=2, n_estimators=5, monotone={"n_sales": 1}, exclude=["avg"])
    X, _ = task.examples(5)
    counts = [
        len(Window(twin.market, twin.market["customer"][k], None, c.date(), False).sales) for k, c in X.to_numpy()
    ]
    assert model.explain(X).values.n_sales.groupby(level=0).first().tolist() == counts
    assert not any("average" in str(each) for each in model.features_) and "n_sales" in model.to_sql()


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (["count(payment.*)"], "features must be names with their SQL"),
        ({'a"; DROP': "rate"}, "cannot name a feature"),
        ({"a": "rate", "A": "rate"}, "Two features are named"),
        ({"id": "rate"}, "'id' has the name of a column that identifies"),
        ({"a": 3}, "'a' must be a SQL expression"),
        ({"a": "sum(payment.amout)"}, "did you mean 'amount'"),
        ({"a": "payment.amount"}, r"'a' reads payment.amount, which has many values.*max\("),
        ({"a": "(SELECT count(*) FROM payment)"}, "may hold no subquery"),
        ({"a": "now() - granted"}, "write cutoff"),
        ({"a": "max(payment.paid)"}, r"is a time.*cutoff - max\(payment.paid\)"),
        ({"a": "max(payment.kind)"}, "is text"),
        ({"a": "upper(max(payment.kind))"}, "'a' is of type .*string"),
        ({"a": "no_such_function(rate)"}, "Cannot compute the feature 'a'"),
        ({"a": "loss * 2"}, "'a' reads 'loss', which is part of the outcome"),
    ],
)
def test_a_bad_one_is_refused_by_name_before_any_fit(features, message):
    with pytest.raises(sqlrel.SqlrelError, match=message):
        bank_task(features=features)


def test_one_that_reads_a_leak_is_refused_but_not_one_that_reads_an_ignored_column():
    tables = make_bank()
    totals = tables["payment"].groupby("account_id").amount.sum().reindex(tables["account"].id, fill_value=0)
    tables = tables | {"account": tables["account"].assign(paid_in_all=totals.to_numpy())}
    with pytest.raises(sqlrel.SqlrelError, match=r"'a' reads account.paid_in_all, .*trusted"):
        bank_task(tables=tables, features={"a": "account.paid_in_all / 2"})
    assert bank_task(features={"a": "sum(payment.amount)"}, ignore=["payment.amount"]).features


def test_one_that_counts_undated_rows_is_refused_with_the_way_out():
    with pytest.raises(sqlrel.SqlrelError, match=r"'n' reads the rows of line, .*time = false under \[tables.line\]"):
        task_of(Twin(make_market(1), "count(sale.*) = 0", "20 days"), features={"n": "count(line.*)"})


def test_one_that_reads_a_copy_of_the_target_is_refused():
    loan = make_bank()["loan"]
    tables = make_bank() | {"loan": loan.assign(notices=3 * loan.defaults)}
    with pytest.raises(sqlrel.SqlrelError, match=r"'a' reads loan.notices"):
        learn(bank_task(tables=tables, features={"a": "notices + rate / 100"}))


def test_a_model_file_cannot_smuggle_in_a_query(tmp_path):
    small("FeatureLearner", task := bank_task(features={"a": "rate"})).fit(*task.examples()).save(
        path := tmp_path / "m.json"
    )
    document = json.loads(path.read_text())
    document["problem"]["question"]["features"] = [["a", "(SELECT 1)"]]
    path.write_text(json.dumps(document))
    with pytest.raises(sqlrel.SqlrelError, match=r"is damaged: .*may hold no subquery"):
        sqlrel.load(path)
