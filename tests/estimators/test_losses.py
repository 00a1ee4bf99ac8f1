"""Losses for counts, spend and quantiles, and all that reads a model whose score is a log."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance, r2_score

import sqlrel
from sqlrel.trees.losses import PinballLoss, Tweedie

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

N_SEEN = 2000


@pytest.fixture(scope="module")
def world():
    """A task whose causes multiply; its rows; and each row's true mean."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.uniform(-1, 1, (3 * N_SEEN, 3)), columns=list("abc"))
    mean = np.exp(1.5 * rows.sum(axis=1))
    rows["id"], rows["orders"] = rows.index, random.poisson(mean)
    return sqlrel.Task(sqlrel.connect({"shop": rows}, threads=1), "shop", "orders"), rows, mean


def fit(world, y=None, **options):
    task, rows, _ = world
    y = rows.orders if y is None else y
    return sqlrel.BoostedTreesRegressor(task, random_state=0, **options).fit(rows[:N_SEEN], y[:N_SEEN])


@pytest.fixture(scope="module")
def poisson(world):
    return fit(world, loss="poisson")


@pytest.mark.parametrize("power", [1, 1.2, 1.9])
def test_the_deviance_is_scikit_learns_and_the_gradient_is_its_slope(power):
    targets, scores = np.array([[0], [0.5], [1], [1.5]]), np.array([[0.3], [-2], [0], [1]])
    loss = Tweedie(power, targets)
    assert loss.of(targets, scores).mean() == pytest.approx(mean_tweedie_deviance(targets, np.exp(scores), power=power))
    slopes = (loss.of(targets, scores - 1e-5) - loss.of(targets, scores + 1e-5)) / 4e-5
    assert loss.gradients(targets, scores)[0][:, 0] == pytest.approx(slopes, abs=1e-5)


def test_the_quantile_loss_is_twice_the_pinball_loss():
    targets, scores = np.arange(1.0, 101)[:, None], np.full((100, 1), 30.0)
    assert PinballLoss(0.9, targets).of(targets, scores).mean() == pytest.approx(
        2 * mean_pinball_loss(targets, scores, alpha=0.9)
    )
    assert PinballLoss(0.895, targets).base(targets, np.ones(100)) == [90]


def test_a_leaf_steps_to_its_mean_unless_that_is_very_far():
    targets, scores = np.array([[5.0], [0], [1e9]]), np.zeros((3, 1))
    loss = Tweedie(1.5, targets)
    steps = loss.steps(np.arange(3), np.hstack(loss.gradients(targets, scores)), targets, scores, np.ones(3), 0.0)
    assert steps[:, 0] == pytest.approx([np.log(5), -3, 3])


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5)])
def test_a_log_link_beats_squared_error_on_its_own_deviance(world, loss, power):
    _, rows, mean = world
    y = rows.orders if loss == "poisson" else pd.Series(np.random.default_rng(1).gamma(rows.orders, 1.0))
    ours, plain = (fit(world, y, loss=each).predict(rows[N_SEEN:]) for each in (loss, "squared_error"))
    best, found, other = (
        mean_tweedie_deviance(y[N_SEEN:], each, power=power) for each in (mean[N_SEEN:], ours, plain.clip(0.05))
    )
    assert found < other and found < 1.15 * best
    assert ours.mean() == pytest.approx(y[N_SEEN:].mean(), rel=0.1)


def test_the_unit_of_the_target_does_not_matter(world):
    rows = world[1]
    small, large = (fit(world, rows.orders * unit, loss="tweedie", n_estimators=20) for unit in (2.0**-20, 2.0**20))
    np.testing.assert_allclose(small.predict(rows) * 2.0**40, large.predict(rows), rtol=1e-6)


@pytest.mark.parametrize("largest", [0, 1e12])
def test_zeros_and_one_huge_target_give_predictions_in_their_range(world, largest):
    rows = world[1]
    predicted = fit(world, (rows.id == 7) * largest, loss="poisson", learning_rate=1, n_estimators=50).predict(rows)
    assert predicted.min() > 0 and predicted.max() < 2 * largest + 1e-9


@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_a_quantile_covers_its_share_of_unseen_targets_at_either_end(world, quantile):
    rows = world[1]
    y = 3 * rows.a + (2 + rows.a) * np.random.default_rng(1).normal(size=len(rows))
    is_covered = (y <= fit(world, y, loss="quantile", quantile=quantile).predict(rows))[N_SEEN:]
    assert is_covered.groupby(rows.a > 0).mean().tolist() == pytest.approx([quantile] * 2, abs=0.04)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "poisson"}, "loss='poisson' needs targets of 0 or more.*down to -1.*squared_error"),
        ({"loss": "tweedie"}, "loss='tweedie' needs targets of 0 or more"),
        ({"tweedie_power": 2}, "tweedie_power must be a number above 1 and below 2"),
        ({"quantile": 1}, "quantile must be a number above 0 and below 1"),
    ],
)
def test_what_a_loss_cannot_take_is_refused(world, options, message):
    with pytest.raises(sqlrel.SqlrelError, match=message):
        fit(world, world[1].orders - 1, **options)


def test_files_hold_the_predictions_and_the_options(world, tmp_path):
    task, rows, _ = world
    model = fit(world, loss="tweedie", tweedie_power=1.2, n_estimators=5)
    model.save(tmp_path / "model.json")
    stored = json.loads((tmp_path / "model.json").read_text())["options"]
    assert (stored["tweedie_power"], stored["quantile"]) == (1.2, 0.5)
    sqlrel.load(tmp_path / "model.json", task.db).write_predictions(tmp_path / "scores.parquet")
    written = pd.read_parquet(tmp_path / "scores.parquet").sort_values("id")
    np.testing.assert_allclose(written.prediction, model.predict(rows))


def test_a_classifier_whose_score_is_a_log_is_damaged(world, tmp_path):
    task, rows, _ = world
    sqlrel.BoostedTreesClassifier(task, n_estimators=1).fit(rows, rows.orders > 0).save(path := tmp_path / "model.json")
    path.write_text(path.read_text().replace('"logistic"', '"exp"'))
    with pytest.raises(sqlrel.SqlrelError, match="gives no probabilities"):
        sqlrel.load(path)


def test_reasons_add_up_to_the_log_of_the_prediction_and_say_so(world, poisson):
    rows = world[1][:5]
    for why, predicted in zip(poisson.explain(rows), poisson.predict(rows), strict=True):
        assert (why.scale, why.prediction) == ("log", pytest.approx(predicted))
        assert why.base + sum(reason.contribution for reason in why.reasons) == pytest.approx(np.log(predicted))
        assert str(why).endswith(f"in all: the log of the prediction, {predicted:.4g}")
    assert "for the log of the prediction" in poisson.to_text(1) and "exp(score)" in poisson.to_clauses(1)


def test_a_summary_imitates_the_predictions_and_not_their_logs(world, poisson):
    seen, unseen = world[1][:N_SEEN], world[1][N_SEEN:]
    summary = poisson.summarize(seen, seen.orders, held_out=(unseen, unseen.orders))
    assert summary.full_model_score_ == pytest.approx(poisson.score(unseen, unseen.orders))
    assert summary.agreement_ == pytest.approx(r2_score(poisson.predict(unseen), summary.predict(unseen)))
    assert summary.agreement_ > 0.8


def test_the_report_shows_predictions_and_not_their_logs(world, poisson, tmp_path):
    rows = world[1][:N_SEEN]
    sqlrel.write_report(poisson, tmp_path / "report.html", rows, rows.orders, refit=False)
    page = (tmp_path / "report.html").read_text()
    shown, predicted = re.findall(r"The model predicts <b>(.*?)</b>", page), poisson.predict(rows)
    for text, ends in zip(shown, ([0.8, 0.99], [0.01, 0.2]), strict=False):  # the clear cases, high and low
        low, high = np.quantile(predicted, ends)
        assert np.isclose(predicted[(predicted >= low) & (predicted <= high)], float(text), rtol=0.005).any()
    assert len(shown) == 3
    assert f"{poisson.score(rows, rows.orders):.3f}" in page and "(the log of the prediction)" in page
