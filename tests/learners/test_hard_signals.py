"""Signals that coarse bins, large leaves or a narrow language would lose. All data is synthetic."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import average_precision_score, mean_absolute_error, roc_auc_score

import sqlrel
from tests.extent import IS_FULL
from tests.learners.planted import CUTOFF, Planted, children, earlier_window, make_task, one_against_the_other

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def learn(task, kind=sqlrel.BoostedTreesClassifier, **options):
    """The model, and the held-out examples with their labels."""
    X, y, X_test, y_test = Planted(task, ()).split()
    return kind(task, random_state=0, **options).fit(X, y), X_test, y_test


def beside_scikit_learn(columns, label, metric):
    """The held-out scores of both on one flat table."""
    model, X_test, y_test = learn(make_task({"box": columns}, label))
    frame, held_out = pd.DataFrame(columns), np.arange(len(label)) % 4 == 0
    peer = HistGradientBoostingClassifier(random_state=0).fit(frame[~held_out], label[~held_out])
    ours, theirs = model.predict_proba(X_test)[:, 1], peer.predict_proba(frame[held_out])[:, 1]
    return metric(y_test, ours), metric(y_test, theirs), model


def noise(rng, n, n_columns=5):
    return {f"noise{i}": rng.normal(size=n) for i in range(n_columns)}


def test_a_flag_on_one_row_in_1250_is_used():
    rng, n = np.random.default_rng(0), 60_000
    flag = rng.random(n) < 0.0008
    label = rng.random(n) < np.where(flag, 0.9, 0.0004)
    ours, theirs, model = beside_scikit_learn({"flag": flag, **noise(rng, n)}, label, roc_auc_score)
    assert ours >= max(0.8, theirs - 0.03)
    assert "flag" in str(model.features_[0])


def test_positives_in_the_far_tail_of_a_column_are_found():
    rng, n = np.random.default_rng(0), 40_000
    size = rng.lognormal(size=n)
    label = rng.random(n) < np.where(size > np.quantile(size, 0.995), 0.9, 0.001)
    ours, theirs, _ = beside_scikit_learn({"size": size, **noise(rng, n)}, label, average_precision_score)
    assert ours >= max(0.67, theirs - 0.05)


def test_no_column_that_is_minus_one_on_a_few_rows_is_taken_for_a_constant():
    rng, n = np.random.default_rng(0), 30_000
    columns = {f"code{i}": -(rng.random(n) < 0.001).astype(int) for i in range(16)}
    model, X_test, y_test = learn(make_task({"box": columns}, np.any(list(columns.values()), axis=0)))
    assert {word for feature in model.features_ for word in str(feature).split()} >= set(columns)
    assert roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]) == 1


@pytest.mark.full
def test_200_classes_that_follow_the_commonest_department():
    rng, n = np.random.default_rng(0), 3000
    usual, owner = np.arange(n) // 15, np.repeat(np.arange(n), 9)
    dept = np.where(np.arange(len(owner)) % 3, usual[owner], rng.integers(0, 200, len(owner)))
    tables = {"person": noise(rng, n, 1), "visit": {"person_id": owner, "dept": np.char.add("d", dept.astype(str))}}
    task = make_task(tables, np.char.add("c", rng.permutation(200)[usual].astype(str)))
    model, X_test, y_test = learn(task, n_features=250 if IS_FULL else 1)  # comparing sizes takes most of the time
    assert model.score(X_test, y_test) >= 0.99


def test_the_latest_values_of_4_of_40_kinds_of_test():
    rng, n = np.random.default_rng(0), 1600
    patient, kind, day = (each.ravel() for each in np.indices((n, 40, 2)))
    value = rng.normal(size=(n, 40, 2))
    tables = {
        "patient": {"as_of": np.full(n, CUTOFF + 10, "datetime64[us]")},
        "result": {
            "patient_id": patient,
            "created_at": (CUTOFF + day).astype("datetime64[us]"),
            "test": np.char.add("t", kind.astype(str)),
            "value": value.ravel(),
        },
    }
    model, X_test, y_test = learn(make_task(tables, value[:, [3, 17, 22, 38], -1].sum(axis=1) > 0, "as_of"))
    assert roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]) >= 0.985
    assert len(model.features_) <= 7


def test_numbers_among_words_are_read_as_both(tmp_path):
    rng, n = np.random.default_rng(0), 800
    sugar, habit = rng.integers(70, 210, n), rng.choice(["none", "some", "heavy"], n)
    readings = {"sugar": sugar, "salt": rng.integers(130, 150, n), "drink": habit}
    readings |= {name: rng.choice(["low", "high"], n) for name in ("mood", "sleep")}
    pd.DataFrame({"person_id": range(n), "ill": (sugar > 160) | (habit == "heavy")}).to_csv(
        tmp_path / "person.csv", index=False
    )
    rows = pd.DataFrame(readings).rename_axis("person_id").reset_index().melt("person_id", var_name="code")
    rows.to_csv(tmp_path / "reading.csv", index=False)
    model, X_test, y_test = learn(sqlrel.Task(sqlrel.connect(tmp_path), "person", "ill"))
    assert roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]) >= 0.98


def test_quantity_times_price():
    rng, n = np.random.default_rng(0), 1200
    owner = children(rng, n, 4)
    quantity, price = rng.integers(1, 30, len(owner)), rng.lognormal(2, 1, len(owner)).round(2)
    tables = {"basket": noise(rng, n, 1), "line": {"basket_id": owner, "quantity": quantity, "price": price}}
    model, X_test, y_test = learn(make_task(tables, np.bincount(owner, quantity * price, n) > 600))
    assert model.score(X_test, y_test) >= 0.98
    assert all(word in str(model.features_[0]) for word in ("total", "quantity", "times", "price"))


def test_one_player_against_the_other():
    planted = one_against_the_other()
    model, X_test, y_test = learn(planted.task)
    assert model.score(X_test, y_test) >= 0.98
    assert all(word in str(model.features_[0]) for word in planted.words)


def test_a_window_that_ends_before_the_cutoff():
    planted = earlier_window()
    model, X_test, y_test = learn(planted.task)
    assert model.score(X_test, y_test) >= 0.98
    assert all(word in str(model.features_[0]) for word in planted.words)


def test_recent_examples_count_for_more_after_a_change():
    rng, n = np.random.default_rng(0), 6000
    size = rng.normal(size=n)
    label = (size > 0) == (np.arange(n) > 0.55 * n)
    as_of = (CUTOFF + np.arange(n) * 10 // n * 364).astype("datetime64[us]")
    task = make_task({"box": {"size": size, "as_of": as_of}}, label, "as_of")
    X, y = task.examples()
    model = sqlrel.BoostedTreesClassifier(task, random_state=0).fit(X[:5400], y[:5400])
    assert model.score(X[5400:], y[5400:]) >= 0.97


@pytest.mark.parametrize("loss", ["log", "absolute_error"])
def test_the_final_trees_do_as_well_as_scikit_learns_on_the_same_features(loss):
    rng, n = np.random.default_rng(0), 12_000
    a, b, c, d = rng.normal(size=(4, n))
    score = a * b + np.sin(2 * c) + (d > 1.5) * 2 + rng.normal(0, 0.5, n)
    task = make_task({"box": {"a": a, "b": b, "c": c, "d": d, **noise(rng, n)}}, score > 0 if loss == "log" else score)
    X, y, *_ = Planted(task, ()).split()
    if loss == "log":
        model, X_test, y_test = learn(task)
        peer = HistGradientBoostingClassifier(random_state=0).fit(model.transform(X), y)
        ours, theirs = model.predict_proba(X_test), peer.predict_proba(model.transform(X_test))
        assert roc_auc_score(y_test, ours[:, 1]) >= roc_auc_score(y_test, theirs[:, 1]) - 0.003
    else:
        model, X_test, y_test = learn(task, sqlrel.BoostedTreesRegressor, loss=loss)
        peer = HistGradientBoostingRegressor(loss=loss, random_state=0).fit(model.transform(X), y)
        ours, theirs = model.predict(X_test), peer.predict(model.transform(X_test))
        assert mean_absolute_error(y_test, ours) <= 1.02 * mean_absolute_error(y_test, theirs)
