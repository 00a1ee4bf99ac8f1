"""What an analyst would write by hand: peers, pairs, seasons and siblings. All data is synthetic."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error, roc_auc_score

import sqlrel
from sqlrel.language.terms import Season, aggregates_in, walk
from tests.learners.planted import CUTOFF

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

TASK = '[task]\ntable = "examples"\ntarget = "target"\ncutoff = "date"\n'


def days(numbers):
    return pd.Timestamp(CUTOFF) + pd.to_timedelta(numbers, "D")


@pytest.fixture
def learn(tmp_path):
    """Fits the earliest three quarters of the examples, and gives the model and the rest."""

    def learn(tables, schema, kind=sqlrel.BoostedTreesClassifier, **options):
        (tmp_path / "schema.toml").write_text(TASK + schema)
        frames = {name: pd.DataFrame(columns) for name, columns in tables.items()}
        task = sqlrel.Task(sqlrel.connect(frames, tmp_path / "schema.toml"))
        X, y = task.examples()
        is_late = np.asarray(X.date > X.date.quantile(0.75))
        return kind(task, random_state=0, **options).fit(X[~is_late], y[~is_late]), X[is_late], y[is_late]

    return learn


def auc(model, X, y):
    return roc_auc_score(y, model.predict_proba(X)[:, 1])


def pupils(rng, n=6000):
    """The times are in nanoseconds, and each example is at the very moment of its own answer."""
    pupil, item, when = rng.integers(0, 60, n), rng.integers(0, 200, n), days(np.sort(rng.uniform(0, 300, n)))
    skill = np.arange(200) % 5
    knows = (rng.random((60, 5)) < 0.5)[pupil, skill[item]]
    correct = (rng.random(n) < np.where(knows, 0.85, 0.15)).astype(int)
    links = 'links = [{ columns = "pupil_id", to = "pupils" }, { columns = "item_id", to = "items" }]\n'
    tables = {
        "pupils": {"pupil_id": range(60)},
        "items": {"item_id": range(200), "skill": np.char.add("s", skill.astype(str))},
        "answers": {"pupil_id": pupil, "item_id": item, "given_at": when, "correct": correct},
        "examples": {"pupil_id": pupil, "item_id": item, "date": when, "target": correct},
    }
    schema = '[tables.pupils]\nkey = "pupil_id"\n[tables.items]\nkey = "item_id"\n'
    return tables, f'{schema}[tables.examples]\n{links}[tables.answers]\ntime = "given_at"\n{links}'


@pytest.mark.parametrize("kind", [sqlrel.BoostedTreesClassifier, sqlrel.ForestClassifier, sqlrel.RuleBoostClassifier])
@pytest.mark.sampled
def test_this_pupil_on_this_skill_and_never_the_answer_at_the_cutoff(learn, kind):
    model, X, y = learn(*pupils(np.random.default_rng(0), 3000), kind)
    assert 0.78 < auc(model, X, y) < 0.88  # knowing the truth gives .85
    assert all(word in str(model.features_[0]) for word in ("the same", "skill", "pupil"))


def test_the_papers_language_has_no_matches(learn):
    model, _, _ = learn(
        *pupils(np.random.default_rng(0), 600), sqlrel.ForestClassifier, language="papers", n_estimators=10
    )
    parts = [part for feature in model.features_ for part in aggregates_in(feature)]
    assert parts and not any(part.path[0].is_match for part in parts)


def test_the_reverse_pair(learn):
    rng, n = np.random.default_rng(0), 2000
    first, second = np.divmod(rng.choice(300 * 300, n, replace=False), 300)
    rating, day = rng.choice([-1, 1], n), np.sort(rng.integers(0, 300, n))
    links = 'links = [{ columns = "rater", to = "users" }, { columns = "ratee", to = "users" }]\n'
    tables = {
        "users": {"user_id": range(300)},
        "ratings": {"rater": first, "ratee": second, "rated_on": days(day), "rating": rating},
        "examples": {"rater": second, "ratee": first, "date": days(day + 1), "target": rating > 0},
    }
    schema = f'[tables.users]\nkey = "user_id"\n[tables.examples]\n{links}[tables.ratings]\ntime = "rated_on"\n{links}'
    model, X, y = learn(tables, schema)
    assert auc(model, X, y) > 0.99
    assert len(next(aggregates_in(model.features_[0])).path[0].shared) == 2


@pytest.mark.parametrize("dated_by", ["MS", "ME"], ids=["first day", "last day"])
def test_a_small_towns_level_times_the_season_of_all_towns(learn, dated_by):
    rng, n_towns, n_months = np.random.default_rng(0), 40, 84
    town, month = (each.ravel() for each in np.indices((n_towns, n_months)))
    expected = rng.lognormal(4, 1, n_towns)[town] * rng.uniform(0.5, 1.5, 12)[month % 12] * 1.01**month
    sales = expected * rng.lognormal(0, 0.1, len(town))
    first, dated = (pd.date_range("2010-01-01", periods=n_months, freq=each)[month] for each in ("MS", dated_by))
    link = 'links = [{ columns = "town_id", to = "towns" }]\n'
    tables = {
        "towns": {"town_id": range(n_towns)},
        "market": {"town_id": town, "month": dated, "sales": sales},
        "examples": pd.DataFrame({"town_id": town, "date": first, "target": sales})[month >= 16],
    }
    schema = 'horizon = "1 month"\n[tables.towns]\nkey = "town_id"\n'
    schema += f'[tables.examples]\n{link}[tables.market]\ntime = "month"\n{link}'
    model, X, y = learn(tables, schema, sqlrel.BoostedTreesRegressor, loss="absolute_error")
    is_late = first >= X.date.min()
    assert mean_absolute_error(y, model.predict(X)) < 1.35 * mean_absolute_error(sales[is_late], expected[is_late])
    assert any(isinstance(term, Season) for term in walk(model.features_[0]))


def test_a_price_against_those_of_its_siblings_at_the_same_moment(learn):
    rng, n_auctions = np.random.default_rng(0), 600
    auction = np.repeat(np.arange(n_auctions), rng.integers(3, 8, n_auctions))
    price = rng.lognormal(3, 1, n_auctions)[auction] * rng.lognormal(0, 0.1, len(auction))
    is_cheap = price < (np.bincount(auction, price)[auction] - price) / (np.bincount(auction)[auction] - 1)
    tables = {
        "auctions": {"auction_id": range(n_auctions), "held_on": days(np.arange(n_auctions))},
        "examples": {
            "bid_id": range(len(price)),
            "auction_id": auction,
            "price": price,
            "date": days(auction),
            "target": is_cheap,
        },
    }
    link = 'links = [{ columns = "auction_id", to = "auctions", at_cutoff = true }]\n'
    schema = '[tables.auctions]\nkey = "auction_id"\ntime = "held_on"\n'
    schema += f'[tables.examples]\nkey = "bid_id"\ntime = "date"\n{link}'
    model, X, y = learn(tables, schema)
    assert auc(model, X, y) > 0.99
    assert str(model.features_[0]).startswith("price divided by (average price of the auction's other")
