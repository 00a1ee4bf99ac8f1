"""What the two papers specify: the miner, AdaBoost, and Tilde's trees."""

from collections import Counter

import numpy as np
import pytest

import sqlrel
from sqlrel.language.terms import Aggregate, Field, Holds
from sqlrel.learners.adaboost import Damping, fit_adaboost
from sqlrel.models.trees import LEAF
from sqlrel.trees.block import Block
from sqlrel.trees.pool import Pool
from tests.datasets import require
from tests.learners import planted

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def public_task(name):
    return sqlrel.Task(sqlrel.connect(require(name) / "tables", f"schemas/{name}.toml"))


def plain_adaboost(counts, signs, weights, n_rounds):
    """Figure 1 of the paper, over every rule, threshold and polarity."""
    stumps = [np.where(row > threshold, 1, -1) for row in counts for threshold in np.unique(row)[:-1]]
    stumps += [-stump for stump in stumps]
    margin, weights = np.zeros(len(signs)), weights / weights.sum()
    for _ in range(n_rounds):
        best = min(stumps, key=lambda stump: weights @ (stump != signs))
        error = weights @ (best != signs)
        vote = np.log((1 - error) / error) / 2
        margin += vote * best
        weights = weights * np.exp(-vote * signs * best)
        weights /= weights.sum()
    return margin


@pytest.mark.parametrize("seed", range(3))
def test_adaboost_equals_the_papers(seed):
    rng = np.random.default_rng(seed)
    counts, weights = rng.poisson(2, (12, 80)).astype(float), rng.uniform(0.5, 2, 80)
    positive = counts[0] - counts[1] + rng.normal(size=80) > 0
    pool = Pool(80)
    pool.add(Block(counts, lambda i: Field(str(i)), np.ones(12, dtype=bool), np.zeros(12)))
    ensemble = fit_adaboost(pool, positive[:, None] * 1.0, weights, 15, Damping(1.0, 1.0, rng))
    log_odds = ensemble.scores(counts[[int(feature.column) for feature in ensemble.features]])[:, 0]
    assert log_odds == pytest.approx(2 * plain_adaboost(counts, 2 * positive - 1, weights, 15))


def test_support_counts_examples_and_no_label_is_read():
    task = planted.daughters(n=200).task
    rules = {str(rule): rule.support for rule in sqlrel.mine_rules(task, min_support=20)}
    with task.db.engine.session() as session:
        [(expected,)] = session.connection.sql(
            "SELECT count(DISTINCT person_id) FROM child WHERE sex = 'female'"
        ).fetchall()
    assert rules["the person has children with female sex"] == expected
    assert min(rules.values()) >= 20
    assert not any("label" in rule for rule in rules)


def test_counting_beats_truth_where_the_concept_counts():
    concept = planted.daughters()
    X, y, X_test, y_test = concept.split()
    by_count, by_truth = (
        sqlrel.RuleBoostClassifier(concept.task, conversion=conversion, n_rounds=1).fit(X, y)
        for conversion in ("count", "truth")
    )
    assert [str(vote.test) for vote in by_count.rules_] == ["the person has at least 3 children with female sex"]
    assert by_count.score(X_test, y_test) == 1
    assert by_truth.score(X_test, y_test) < 0.85
    assert set(by_truth.transform(X).to_numpy().ravel()) == {0, 1}


@pytest.mark.external
def test_the_default_bias_has_the_fragments_of_one_and_two_atoms():
    rules = sqlrel.mine_rules(public_task("mutagenesis"))
    shapes = Counter(
        (rule.feature.path[-1].target, tuple(sorted(len(test.value.via) for _, test in rule.feature.conditions)))
        for rule in rules
        if len(rule.feature.path) == 1
        and all(isinstance(t.value, Field) and t.operator == "=" for _, t in rule.feature.conditions)
    )
    assert shapes["atom", (0,)] >= 10
    assert shapes["bond", (1, 1)] >= 20
    assert shapes["bond", (0, 1, 1)] >= 3


@pytest.mark.external
def test_eastbound_trains_have_a_short_closed_car():
    task = public_task("trains")
    X, y = task.examples()
    model = sqlrel.RuleBoostClassifier(task, conversion="truth", n_rounds=1, language="papers").fit(X, y)
    assert model.score(X, y) == 1
    assert str(model.features_[0]) == "the train has cars with short length and closed roof"


def large_web_order():
    """One and the same order must be large and from the web; each alone is common in both classes."""
    rng = np.random.default_rng(0)
    buyer = planted.children(rng, 600, 2)
    channel, size = rng.choice(["web", "shop", "phone"], len(buyer)), rng.choice(["large", "small"], len(buyer))
    tables = {
        "buyer": {"age": rng.integers(18, 80, 600)},
        "sale": {"buyer_id": buyer, "channel": channel, "size": size},
    }
    return planted.make_task(tables, np.bincount(buyer, (channel == "web") & (size == "large"), 600) > 0)


def test_a_yes_branch_shares_its_variables():
    task = large_web_order()
    X, y = task.examples()
    options = {"n_estimators": 1, "max_features": 1.0, "bootstrap": False, "aggregates": "none"}
    model = sqlrel.ForestClassifier(task, **options).fit(X, y)
    [tree] = model.fitted_model().ensemble.trees
    no, yes = tree.left[0], tree.left[0] + 1
    assert tree.feature[no] == LEAF
    assert str(model.features_[tree.feature[yes]]) == "the buyer has sales with web channel and large size"
    assert model.score(X, y) == 1
    assert "yes: the buyer has sales with web channel and large size?" in model.to_text()


@pytest.mark.parametrize("aggregates", ["none", "simple", "refined"])
def test_each_level_of_aggregates_keeps_to_its_language(aggregates):
    concept = planted.daughters(n=300)
    model = sqlrel.ForestClassifier(
        concept.task, n_estimators=11, aggregates=aggregates, language="papers", random_state=0
    )
    model.fit(*concept.task.examples())
    parts = [each.test.value if isinstance(each, Holds) else each for each in model.features_]
    summarising = [each for each in parts if isinstance(each, Aggregate) and each.function != "exists"]
    assert bool(summarising) == (aggregates != "none")
    assert any(each.conditions for each in summarising) == (aggregates == "refined")
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_the_out_of_bag_score_is_held_out():
    concept = planted.daughters(n=400)
    X, y = concept.task.examples()
    noise = np.random.default_rng(0).random(len(y)) < 0.5
    model = sqlrel.ForestClassifier(concept.task, n_estimators=30, min_samples_leaf=1, random_state=0).fit(X, noise)
    assert model.score(X, noise) > 0.95
    assert model.oob_score_ == pytest.approx(0.5, abs=0.08)
