"""How `sqlrel evaluate` splits the examples, and what it measures."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

import sqlrel
from sqlrel.validation.assessment import Trial, run_trials, score_trials
from sqlrel.validation.intervals import weighted_metric
from sqlrel.validation.splits import Splits, make_splits
from tests.estimators.support import run_sql

EVALUATE = "evaluate calls.duckdb --schema calls.toml --learner rules --set max_depth=1 --set n_rounds=1"
VISITS = "--table visit --target left_us --cutoff day"


@pytest.mark.parametrize(
    ("options", "method", "n_splits"),
    [
        ("", "5-fold", 5),
        (VISITS, "12 examples with day from 2024-02-03 on, never learning from a row with the same person", 1),
        (f"{VISITS} --folds 2", "the 24 examples with day from 2024-02-03 on", 2),
        (f"{VISITS} --horizon 1day --folds 2", "2 rolling origins", 2),
        (f"{VISITS} --split DAY", "from 2024-02-03 on", 1),
        ("--split part", "part = test", 1),
        ("--split fold", "3 folds given by fold", 3),
    ],
)
@pytest.mark.sampled
def test_splits(run, options, method, n_splits):
    found = run(f"{EVALUATE} {options} --json").json
    assert method in found["method"] and len(found["per_split"]) == n_splits
    assert found["scores"]["roc_auc"] == found["scores"]["average_precision"] == 1
    assert found["baseline"]["balanced_accuracy"] == found["baseline"]["roc_auc"] == 0.5


def test_recurring_entities_are_split_by_time_even_if_most_examples_are_the_latest(calls):
    task = sqlrel.Task(sqlrel.connect(calls / "calls.duckdb", calls / "calls.toml"), "visit", "left_us", "day")
    X, y = task.examples()
    kept = (X.day == X.day.max()) | (X.person < 5)
    [(training, held_out)] = make_splits(task, X[kept], y[kept], None, None, 0).masks
    assert X.day[kept][training].max() < X.day[kept][held_out].min() and (training ^ held_out).all()


def test_validation_rows_are_neither_trained_on_nor_scored(calls):
    task = sqlrel.Task(sqlrel.connect(calls / "calls.duckdb", calls / "calls.toml"))
    X, y = task.examples()
    [(training, held_out)] = make_splits(task, X, y, None, "part", 0).masks
    assert (set(X.part[training]), set(X.part[held_out])) == ({"train"}, {"test"})


def test_a_column_that_joins_can_name_the_folds(run):
    run_sql("calls.duckdb", "DELETE FROM call WHERE person > 3; DELETE FROM visit WHERE person > 3")
    run_sql("calls.duckdb", "DELETE FROM person WHERE id > 3")
    assert len(run(f"{EVALUATE} --split id --json").json["per_split"]) == 4


def test_the_split_column_is_no_feature(run):
    run_sql("calls.duckdb", "UPDATE person SET fold = left_us::INT; DELETE FROM call")
    learn = EVALUATE.replace("evaluate", "learn").replace("rules", "forest").replace("n_rounds=1", "n_estimators=9")
    assert "fold" in str(run(f"{learn} --no-score --json").json["features"])
    assert "fold" not in str(run(f"{learn} --no-score --split fold --json").json["features"])


def test_a_metric_that_a_split_with_one_class_lacks_is_undefined(run):
    run_sql("calls.duckdb", "UPDATE person SET part = if(id < 3, 'test', 'train')")
    scores = run(f"{EVALUATE} --split part --json").json["scores"]
    assert (scores["accuracy"], scores["roc_auc"], scores["balanced_accuracy"]) == (1, None, None)
    assert ["roc_auc", *["undefined"] * 3] in map(str.split, run(f"{EVALUATE} --split part").out.splitlines())


def test_training_rows_of_one_class_give_the_baseline(run):
    run_sql("calls.duckdb", "UPDATE person SET part = if(left_us OR id < 9, 'test', 'train')")
    found = run(f"{EVALUATE} --split part --json").json
    assert found["scores"] == found["baseline"]


def noisy(n_classes):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.normal(size=200)})
    y = X.x + random.normal(size=200)
    training = np.arange(200) < 120
    return X, pd.Series(np.digitize(y, [1, 2][: n_classes - 1])) if n_classes else y, training, ~training


@pytest.mark.parametrize("n_classes", [2, 3])
def test_class_metrics_are_scikit_learns(n_classes):
    X, y, training, held_out = noisy(n_classes)
    model, truth = LogisticRegression().fit(X[training], y[training]), y[held_out]
    shares, predicted = model.predict_proba(X[held_out]), model.predict(X[held_out])
    ranking = shares[:, 1] if n_classes == 2 else shares
    assert score_trials("", run_trials(model, X, y, Splits("", [(training, held_out)]))).scores == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted),
            "roc_auc": metrics.roc_auc_score(truth, ranking, multi_class="ovr"),
            "average_precision": metrics.average_precision_score(truth, ranking),
            "log_loss": metrics.log_loss(truth, shares),
        }
    )


def test_number_metrics_are_scikit_learns():
    X, y, training, held_out = noisy(0)
    truth, predicted = y[held_out], LinearRegression().fit(X[training], y[training]).predict(X[held_out])
    found = score_trials("", [Trial(truth.to_numpy(), predicted, np.full(len(truth), y[training].mean()))])
    assert found.scores == pytest.approx(
        {
            "mae": metrics.mean_absolute_error(truth, predicted),
            "rmse": metrics.root_mean_squared_error(truth, predicted),
            "r2": metrics.r2_score(truth, predicted),
        }
    )
    assert found.baseline["mae"] == pytest.approx((truth - y[training].mean()).abs().mean())


@pytest.mark.parametrize("n_classes", [2, 5])
def test_the_weighted_auc_is_scikit_learns_with_ties_and_an_absent_class(n_classes):
    random = np.random.default_rng(0)
    truth, shares = random.integers(min(n_classes, 4), size=90), random.integers(6, size=(90, n_classes)) / 5
    weights, present = random.integers(3, size=90), [1] if n_classes == 2 else range(4)
    expected = np.mean([metrics.roc_auc_score(truth == k, shares[:, k], sample_weight=weights) for k in present])
    assert weighted_metric(truth, shares)(weights) == pytest.approx(expected)
    assert np.isnan(weighted_metric(truth, shares)(weights * (truth == 1)))
