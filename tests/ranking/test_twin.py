"""Labels, candidates and the features of pairs, against nested loops."""

import random
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from sqlrel import budget
from sqlrel.language.validity import check_feature
from sqlrel.ranking.features import pair_features
from sqlrel.ranking.offering import offered_sources
from sqlrel.ranking.pairs import finding, pair_values
from sqlrel.sql.ranking import sources as source_sql
from sqlrel.sql.ranking.problems import pair_problem, source_columns
from tests.questions.market import CLOCKS, moment
from tests.ranking.store import TARGET, WEB_TARGET, make_store, task_of
from tests.ranking.twin import ListTwin, best
from tests.twin import Twin

SEEDS = range(6)


def random_case(seed, **sizes):
    """Every clock meets both new_only and not."""
    rng, clock = random.Random(seed), CLOCKS[seed % 3]
    store, cutoff = make_store(seed, clock, **sizes), moment(clock, rng.randrange(40, 90))
    asked = {"target": (TARGET, WEB_TARGET)[seed // 2 % 2], "new_only": seed % 2 == 1, "inclusive": seed in (1, 2)}
    allows = (lambda row: row["price"] > 2) if seed >= 3 else None
    task = task_of(store, **asked, items="price > 2" if allows else None, cutoffs=[cutoff])
    return task, ListTwin(store, cutoff, **asked, allows=allows)


def candidates_of(task, twin, sources, features=()):
    problem = task.problem
    rows = pa.table({"id": list(twin.customers), "cutoff": [twin.cutoff] * len(twin.customers)})
    with task.db.engine.session() as session, budget.spending(session.budget()), finding(session, problem) as finder:
        pairs = finder.candidates(rows, np.arange(len(rows)), sources, 1)
        return pairs.rows.to_pylist(), pair_values(session, pair_problem(problem, sources), pairs, features)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_labels_are_the_twins(seed):
    task, twin = random_case(seed)
    X, y = task.examples()
    expected = {customer: label for customer in twin.customers if (label := twin.label(customer))}
    assert dict(zip(X.id, map(list, y), strict=True)) == expected
    assert 5 < len(expected) < len(twin.customers)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.sampled
def test_every_source_offers_the_twins_items_with_the_twins_scores(seed, monkeypatch):
    task, twin = random_case(seed)
    twin.latest, twin.most_compared = 6, 600  # so that both limits bite
    monkeypatch.setattr(source_sql, "LATEST_ITEMS", twin.latest)
    monkeypatch.setattr(source_sql, "MOST_COMPARED", twin.most_compared)
    sources = [replace(each, size=3) for each in offered_sources(task.problem)]
    assert {each.kind for each in sources} == {"own", "popular", "newest", "together", "alike"}
    found = candidates_of(task, twin, sources)[0]
    for customer in twin.customers:
        rows, offered = [row for row in found if row["id"] == customer], set()
        for source, names in zip(sources, source_columns(task.problem, sources), strict=True):
            scores = twin.scores(source, customer)
            ranks = {row["code"]: row[names["rank"]] for row in rows if row[names["rank"]]}
            assert ranks == {code: i + 1 for i, code in enumerate(best(scores, 3))}, source.name
            assert [row[names["score"]] for row in rows] == pytest.approx([scores.get(row["code"]) for row in rows])
            offered |= set(ranks)
        assert [row["code"] for row in rows] == sorted(offered)


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_the_features_of_pairs_are_the_twins(seed):
    task, twin = random_case(seed, n_customers=5, n_products=12)
    sources = [replace(each, size=2) for each in offered_sources(task.problem)]
    pairs = pair_problem(task.problem, sources)
    features = pair_features(task.problem, pairs, sources)
    for feature in features:
        check_feature(pairs, feature)
    rows, values = candidates_of(task, twin, sources, features)
    for i in random.Random(seed).sample(range(len(rows)), 3):
        expected = [Twin(pairs, twin.store, rows[i]).feature(each) for each in features]
        np.testing.assert_allclose(values[:, i], np.array(expected, float))
    assert sum("with the same" in str(each) for each in features) > 20
