"""Choosing a threshold, and all that must honour it."""

import copy
import math

import numpy as np
import pytest
from sklearn import metrics

import sqlrel
from sqlrel.validation.assessment import run_trials, score_trials
from sqlrel.validation.splits import Splits
from sqlrel.validation.thresholds import Goal, choose_cut
from tests.estimators.support import THREE_CLASSES, assert_sql_agrees, fitted, open_task, small

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


@pytest.fixture(scope="module")
def learned(shop_task):
    X, y = shop_task.examples()
    is_seen = (X.customer_id % 2 == 0).to_numpy()
    return (
        small("ForestClassifier", shop_task, backend="arrays", n_estimators=10).fit(X[is_seen], y[is_seen]),
        X,
        y,
        is_seen,
    )


@pytest.fixture
def model(learned):
    return copy.copy(learned[0])


@pytest.mark.parametrize("seed", range(10))
def test_each_goal_gets_the_best_of_all_cuts(seed):
    random = np.random.default_rng(seed)
    chances = random.integers(1, 20, 200) / 20  # with many ties
    truth = random.random(200) < chances
    cuts = [chances >= each for each in (*np.unique(chances), 1)]

    def flagged(kind, value):
        cut = choose_cut(True, Goal(kind, value), truth, chances)
        flags = chances >= cut.threshold
        assert np.abs(chances - cut.threshold).min() > 0.01
        assert (cut.precision, cut.recall, cut.share, cut.n_rows) == pytest.approx(
            (metrics.precision_score(truth, flags), metrics.recall_score(truth, flags), flags.mean(), 200)
        )
        return flags, cut.cost

    precise = [flags for flags in cuts if flags.sum() >= 10 and truth[flags].mean() >= 0.7]
    flags, _ = flagged("precision", 0.7)
    assert truth[flags].mean() >= 0.7 and truth[flags].sum() == max(truth[each].sum() for each in precise)
    assert flagged("recall", 0.8)[0].sum() == min(flags.sum() for flags in cuts if flags[truth].mean() >= 0.8)
    assert flagged("share", 0.3)[0].sum() == max(flags.sum() for flags in cuts if flags.mean() <= 0.3)
    least = min(2 * (flags & ~truth).sum() + 7 * (~flags & truth).sum() for flags in cuts)
    assert flagged("costs", (2, 7))[1] == pytest.approx(least / 200)


def test_a_goal_out_of_reach_is_refused_with_the_best_that_can_be_had():
    chances, truth = np.repeat([0.9, 0.6, 0.0], [3, 27, 30]), np.arange(60) % 2 == 0
    truth[1] = True  # the first three are all right, which may be luck
    for goal, fault in (
        (Goal("precision", 0.9), r"precision of at least 90% on the 60 .* 10 rows or more is 53\.3%, on 30"),
        (Goal("recall", 0.9), r"The best is 51\.6%"),
        (Goal("share", 0.01), "at most 1% of the rows .* are 3. Ask for a higher share"),
    ):
        with pytest.raises(sqlrel.SqlrelError, match=fault):
            choose_cut(True, goal, truth, chances)
    with pytest.raises(sqlrel.SqlrelError, match="none of the 60 are True"):
        choose_cut(True, Goal("recall", 0.5), truth & False, chances)
    nobody = choose_cut(True, Goal("costs", (100, 1)), ~truth, chances)
    assert nobody.share == 0 and math.isnan(nobody.precision) and "precision of undefined" in str(nobody)


@pytest.mark.parametrize("label", [pytest.param(True, marks=pytest.mark.full), False])
def test_a_chosen_threshold_is_saved_and_honoured_everywhere(model, learned, small_shop, tmp_path, label):
    _, X, y, is_seen = learned
    shares, likeliest = model.predict_proba(X), model.predict(X)
    cut = model.choose_threshold(X[~is_seen], y[~is_seen], share=0.25 if label else 0.45, label=label)
    model.save(tmp_path / "model.json")
    loaded = sqlrel.load(tmp_path / "model.json", model.task.db)
    predicted = loaded.predict(X)
    assert loaded.threshold_ == model.threshold_ and (predicted != likeliest).any()
    assert ((predicted == label) == (shares[:, int(label)] >= cut.threshold)).all()
    assert cut.recall == metrics.recall_score(y[~is_seen], predicted[~is_seen], pos_label=label)
    assert [each.prediction for each in loaded.explain(X)] == predicted.tolist()
    assert loaded.list_predictions().prediction.sum() == predicted.sum()
    assert loaded.score(X, y) == np.mean(predicted == y)
    assert_sql_agrees(loaded, small_shop[0], X, ["customer_id", "as_of"])
    line = f"True is predicted where its probability is at least {model.threshold_:.10g}."
    assert loaded.to_text(1).endswith(line) and f"% {line}" in loaded.to_clauses(1)
    assert (loaded.set_threshold(None).predict(X) == likeliest).all()


@pytest.mark.parametrize("label", [True, False])
def test_a_probability_on_the_threshold_gets_the_label(model, label):
    decided = model.set_threshold(0.25, label).fitted_model().decide(np.array([[0.25, 0.75], [0.75, 0.25]]))
    assert model.classes_[decided].tolist() == [label, label]


def test_held_out_scores_and_summaries_keep_the_threshold_and_a_new_fit_does_not(model, learned):
    _, X, y, is_seen = learned
    predicted = model.set_threshold(0.01).predict(X[~is_seen])
    assert (predicted != learned[0].predict(X[~is_seen])).any()
    trials = run_trials(model, X, y, Splits("", [(is_seen, ~is_seen)]))
    assert score_trials("", trials).scores["accuracy"] == np.mean(predicted == y[~is_seen])
    assert trials[0].model.threshold_ == 0.01
    summary = model.summarize(X[is_seen], y[is_seen], max_rules=2, held_out=(X[~is_seen], y[~is_seen]))
    assert summary.threshold_ == 0.01 and summary.to_text().endswith("at least 0.01.")
    assert summary.agreement_ == np.mean(summary.predict(X[~is_seen]) == predicted)
    assert model.fit(X[is_seen], y[is_seen]).threshold_ is None


def test_refusals_leave_the_threshold_as_it_was(model, learned, small_shop):
    _, X, y, _ = learned
    model.set_threshold(0.4)
    for fault, call in {
        "above 0 and below 1, not 70": lambda: model.set_threshold(70),
        "no class 'gone'": lambda: model.set_threshold(0.5, "gone"),
        "exactly one of": lambda: model.choose_threshold(X, y),
        "exactly one of precision": lambda: model.choose_threshold(X, y, recall=0.5, share=0.5),
        "recall must be a share": lambda: model.choose_threshold(X, y, recall=80),
        "costs must be two numbers above 0": lambda: model.choose_threshold(X, y, costs=(1, math.inf)),
        "y holds '(True|False)'": lambda: model.choose_threshold(X, y.astype(str), recall=0.5),
        "none of the 0 are": lambda: model.choose_threshold(X[:0], y[:0], recall=0.5),
        "not fitted": lambda: sqlrel.ForestClassifier(model.task).set_threshold(0.5),
        "the target has 3 classes": lambda: fitted(open_task(*small_shop, THREE_CLASSES), max_depth=0).set_threshold(
            0.5
        ),
    }.items():
        with pytest.raises(sqlrel.SqlrelError, match=fault):
            call()
    assert model.threshold_ == 0.4
