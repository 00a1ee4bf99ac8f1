"""What a model stores of its training."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

import sqlrel
from sqlrel import SqlrelError
from sqlrel.compute import values as computing
from sqlrel.compute.arrays import history
from sqlrel.models.file import read_model, write_model
from sqlrel.models.model import Ensemble, Model
from sqlrel.monitoring import distributions
from sqlrel.monitoring.distributions import _summed_up, memberships
from sqlrel.monitoring.drift import Reference, compare
from sqlrel.monitoring.recording import record_training, training_day
from tests.extent import IS_FULL
from tests.language.test_twin import examples_of
from tests.monitoring.shops import quietly
from tests.worlds import Features, make_world, numeric

pytestmark = quietly


def test_a_fit_records_its_examples_and_the_spread_of_its_features(churn):
    model = churn.model(*churn.earlier)
    (X, y), training = model.task.examples(), model._model.training
    assert (training.n_examples, training.n_entities) == (len(X), X.customer_id.nunique())
    assert training.cutoffs == (str(X.cutoff.min()), str(X.cutoff.max()))
    assert training.usual == pytest.approx((1 - y.mean(), y.mean()), abs=1e-5)
    first, values = training.distributions[0], model.transform(X).iloc[:, 0]
    assert first.value == model.features_[0] and first.points
    assert first.shares[2::2] == pytest.approx([(values <= point).mean() for point in first.points], abs=0.006)


def test_the_day_is_today_unless_it_is_pinned(monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    assert training_day() == "1970-01-02"
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "today")
    with pytest.raises(SqlrelError, match="SOURCE_DATE_EPOCH"):
        training_day()
    monkeypatch.delenv("SOURCE_DATE_EPOCH")
    assert datetime.now(UTC).date().isoformat() <= training_day() <= datetime.now(UTC).date().isoformat()


def test_no_value_of_a_few_entities_is_stored_however_many_examples_they_have():
    entities = np.r_[np.arange(100), np.full(100, 100)]
    salaries = np.r_[np.linspace(30_001.23, 60_004.56, 100), np.full(100, 987_654.0)]
    points = _summed_up(None, salaries, entities, [], []).points
    assert len(points) >= 4 and all(30_001.23 < point < 60_004.56 and point % 100 == 0 for point in points)
    names = np.array(["ann"] * 4 + ["north", "south"] * 48 + ["bob"] * 100, dtype=object)
    found = _summed_up(None, names, entities, [], [])
    assert (found.points, found.shares) == (("north", "south"), (0, 0.24, 0.24, 0.52))


def test_the_order_of_a_sum_s_terms_changes_no_distribution():
    random = np.random.default_rng(0)
    for scale in (1e-4, 1, 1e9):
        values = np.r_[np.zeros(50), random.integers(1000, 1100, 150) / 10 * scale]
        noisy = values * (1 + random.normal(0, 1e-15, 200)) + random.normal(0, 1e-16 * scale, 200)
        exact, other = (_summed_up(None, each, np.arange(200), [], []) for each in (values, noisy))
        assert exact == other and memberships(noisy, exact.points)[2].sum() == 50


@pytest.mark.full
def test_a_summary_keeps_the_record_but_not_the_full_model_s_score(churn, tmp_path):
    full = sqlrel.retrain(churn.model(), sample=400).model
    full.summarize(*full.task.examples(400), held_out=False).save(tmp_path / "summary.json")
    training = sqlrel.load(tmp_path / "summary.json")._model.training
    assert full._model.training.held_out and not training.held_out
    assert training.cutoffs == full._model.training.cutoffs


@pytest.mark.parametrize(
    "damage",
    [
        {"cutoffs": [1.0, 2.0]},
        {"cutoffs": ["2023-01-01", "soon"]},
        {"cutoffs": []},
        {"day": "today"},
        {"n_entities": 0},
        {"usual": [1.0]},
        {"withheld": ["nothing"]},
        {"distributions": [{"value": {"is": "calendar", "part": "day"}, "points": [1.0], "shares": [0.5]}]},
        {"distributions": [{"value": {"is": "field", "column": "x"}, "points": [], "shares": [0.0]}]},
        {"held_out": {"method": "", "scores": {}, "baseline": {}, "interval": [0.5]}},
    ],
)
def test_a_damaged_record_is_refused(churn, tmp_path, damage):
    document = json.loads(churn.file.read_text())
    (tmp_path / "model.json").write_text(json.dumps({**document, "training": document["training"] | damage}))
    with pytest.raises(SqlrelError, match="damaged"):
        sqlrel.load(tmp_path / "model.json")


@pytest.mark.parametrize("seed", range(80 if IS_FULL else 2))
def test_any_features_can_be_recorded_and_do_not_drift_from_their_own_record(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(distributions, "FEWEST_ENTITIES", 1)
    monkeypatch.setattr(distributions, "_SHARING", 1)
    world = make_world(seed)
    problem, examples = world.problem, examples_of(world)
    features = tuple(dict.fromkeys(numeric(problem, each) for each in Features(problem, seed).draw(8)))
    ensemble = Ensemble(features, (0.1,) * len(features))
    training = record_training("2024-01-01", examples, np.zeros((len(examples), 1)), (), ensemble, ())
    write_model(Model("FeatureLearner", problem, ensemble, training=training), tmp_path / "model.json")
    model = read_model(tmp_path / "model.json")
    assert training.distributions and model.training == training
    assert compare(model, Reference(training.distributions, 2000, 0), examples) == ([], [])


def test_the_record_is_the_same_from_the_fits_own_histories_with_fewer_joins(churn, monkeypatch):
    task, joined, join = churn.model(*churn.earlier).task, [], history.join_rows
    monkeypatch.setattr(history, "join_rows", lambda *given: joined.append(given[1]) or join(*given))
    X, y = task.examples()

    def record_and_joins():
        joined.clear()
        model = sqlrel.BoostedTreesClassifier(task, search_examples=len(X) // 2, random_state=0).fit(X, y)
        return model._model.training.distributions, len(joined)

    reused, n_with_kept = record_and_joins()
    monkeypatch.setattr(computing, "COSTS", replace(computing.COSTS, keeping_examples=0))
    afresh, n_without = record_and_joins()
    assert reused and reused == afresh and n_with_kept < n_without
