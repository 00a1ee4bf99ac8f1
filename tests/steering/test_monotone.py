"""The bank's risk rises and then falls with the rate, so a model that is not held to a direction has none."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import sqlrel
from tests.extent import seeds
from tests.steering.bank import LARGE, bank_task, learn, make_bank

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

LEARNERS = [
    ("BoostedTreesClassifier", "defaults", {}),
    ("BoostedTreesRegressor", "loss", {}),
    ("BoostedTreesRegressor", "loss", {"loss": "absolute_error", "max_tree_depth": 6}),
    ("BoostedTreesRegressor", "loss", {"loss": "tweedie"}),
]


def in_python(model, X):
    return model.predict_proba(X)[:, 1] if hasattr(model, "predict_proba") else model.predict(X)


def in_sql(model, versions):
    """Version by loan: the view's scores, on each version of the tables."""
    query, found = model.to_sql(), []
    with duckdb.connect(config={"threads": 1}) as connection:
        for tables in versions:
            for name, frame in tables.items():
                connection.register(name, frame)
            found.append(connection.sql(query).df().sort_values("id").iloc[:, -1])
    return np.array(found)


def steps_along(model, X, column, values):
    return np.diff([in_python(model, X.assign(**{column: each})) for each in values], axis=0)


def along_a_feature(model, X, name):
    """The steps of the score as that feature alone takes each of its values in turn."""
    frame, ensemble = model.transform(X), model._model.ensemble
    grid = np.unique(frame[name].dropna())
    return np.diff([ensemble.scores(frame.assign(**{name: each}).to_numpy().T)[:, 0] for each in grid], axis=0)


@pytest.mark.parametrize("seed", seeds(0, 16))
@pytest.mark.sampled
def test_the_score_follows_a_column_in_python_and_in_sql(seed):
    (kind, target, options), sign, tables = LEARNERS[seed % 4], (-1) ** (seed + seed // 4), make_bank(seed % 2)
    task = bank_task(seed % 2, target=target)
    model, X = learn(task, kind, monotone={"rate": sign, "payment.amount": -sign}, **options), task.examples()[0][:60]
    rates = np.sort(np.append(np.random.default_rng(seed).uniform(1, 9, 3), [-50, 50]))
    steps = sign * steps_along(model, X, "rate", rates)
    assert steps.min() >= 0 < steps.max()
    loans, payment = tables["loan"][:60], tables["payment"]
    rises = np.random.default_rng(seed).exponential(200, len(payment))
    versions = [
        tables | {"loan": loans.assign(rate=5.0 + 3 * i), "payment": payment.assign(amount=payment.amount - i * rises)}
        for i in (-1, 0, 1)
    ]
    steps = sign * np.diff(in_sql(model, versions), axis=0)
    assert steps.min() >= 0 < steps.max()


def test_without_it_the_score_goes_both_ways():
    steps = steps_along(learn(task := bank_task()), task.examples()[0][:60], "rate", [1, 5, 9])
    assert steps.min() < -0.1 and steps.max() > 0.1


def test_a_yes_or_no_column_can_be_held_against_the_data():
    X, _ = (task := bank_task()).examples()
    free, held = (steps_along(learn(task, monotone=e), X, "insured", [False, True]) for e in (None, {"insured": -1}))
    assert free.max() > 0 >= held.max()


def test_an_own_feature_holds_the_column_that_it_copies_too():
    task = bank_task(features={"cheapness": "10 - rate"})
    model, (X, _) = learn(task, monotone={"cheapness": 1}), task.examples()
    for steps in (along_a_feature(model, X, "cheapness"), -steps_along(model, X, "rate", [1, 3, 5, 7, 9])):
        assert steps.min() >= 0 < steps.max()


def test_a_learned_feature_is_kept_and_held_even_against_the_data():
    X, _ = (task := bank_task()).examples()
    name = (free := learn(task)).get_feature_names_out()[0]
    way = int(np.sign(along_a_feature(free, X, name).sum()))
    assert (way * along_a_feature(learn(task, monotone={name: -way}), X, name)).max() <= 0 != way


def test_the_direction_of_a_wait_is_that_of_its_length():
    payment = make_bank()["payment"]
    tables = make_bank() | {"payment": payment[(payment.account_id % 2 == 0) | (payment.id % 5 == 0)]}
    asked = {"table": "account", "target": "min(payment.paid) - cutoff", "horizon": "60 days", "skip": "loan"}
    task = bank_task(tables=tables, features={"n_payments": "count(payment.*)"}, **asked)
    model = learn(task, "BoostedTreesSurvival", monotone={"n_payments": -1})
    rates = along_a_feature(model, task.examples()[0], "n_payments")
    assert rates.min() >= 0 < rates.max()


@pytest.mark.parametrize(
    ("monotone", "message"),
    [
        (["rate"], "monotone must be names with their directions"),
        ({"rate": 0}, r"must be 1 \(rises\) or -1"),
        ({"rat": 1}, "names 'rat', which is no feature or column; did you mean"),
        ({"kind": 1}, "payment.kind, which is not used as a number"),
        ({"amount": 1}, "'large' reads payment.amount, and so could undo its direction"),
    ],
)
def test_what_can_have_no_direction_is_refused(monotone, message):
    with pytest.raises(sqlrel.SqlrelError, match=message):
        learn(bank_task(features={"large": LARGE}), monotone=monotone)


def test_several_scores_are_refused():
    X, y = (task := bank_task(target="loss")).examples()
    with pytest.raises(sqlrel.SqlrelError, match="each class against the rest"):
        sqlrel.BoostedTreesClassifier(task, monotone={"rate": 1}).fit(X, pd.qcut(y, 3, labels=False))
    with pytest.raises(sqlrel.SqlrelError, match="each quantile"):
        sqlrel.BoostedTreesRegressor(task, loss="quantile", quantile=[0.1, 0.9], monotone={"rate": 1}).fit(X, y)
