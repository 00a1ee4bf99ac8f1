"""A summary says true things of its rules, is measured on unseen rows, and is a model like any other."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import r2_score, roc_auc_score

import sqlrel
from examples.shop import generate_shop, write_shop
from sqlrel.explain.distillation import distil
from sqlrel.language.terms import Field
from sqlrel.models.model import Ensemble
from sqlrel.models.rule_trees import Branch, rule_of, rule_tree
from tests.estimators.support import CLASSES, NUMBER, THREE_CLASSES, assert_sql_agrees, open_task, run_sql, small
from tests.explanations.test_contributions import totals
from tests.learners import planted

KEYS = ["customer_id", "as_of"]


@pytest.mark.parametrize(
    ("name", "target"),
    [("RuleBoostClassifier", CLASSES), ("ForestClassifier", THREE_CLASSES), ("BoostedTreesRegressor", NUMBER)],
)
def test_a_summary_of_a_loaded_model_is_a_model_with_true_figures(learned, small_shop, tmp_path, name, target):
    model, X, y = learned(name, target)
    model.save(tmp_path / "full.json")
    summary = sqlrel.load(tmp_path / "full.json", model.task.db).summarize(X, y, max_rules=3, held_out=(X[:50], y[:50]))
    assert 1 <= len(summary.rules_) <= 3 and summary.n_held_out_ == 50
    for rule in summary.rules_:
        covered = run_sql(small_shop[0], summary.describe(rule, "sql"))[KEYS].merge(X.assign(y=y), on=KEYS).y
        assert rule.support == len(covered)
        if target == NUMBER:
            assert rule.mean == pytest.approx(covered.mean())
        else:
            assert rule.precision == pytest.approx((covered == rule.label).mean())

    mine, theirs = summary.predict(X[:50]), model.predict(X[:50])
    if target == NUMBER:
        expected = r2_score(y[:50], mine), r2_score(theirs, mine)
    else:
        shares = summary.predict_proba(X[:50])
        auc = roc_auc_score(y[:50], shares[:, 1] if target == CLASSES else shares, multi_class="ovr")
        expected = auc, np.mean(mine == theirs)
    assert (summary.held_out_score_, summary.agreement_) == pytest.approx(expected) and summary.agreement_ > 0.7

    summary.save(tmp_path / "summary.json")
    again = sqlrel.load(tmp_path / "summary.json", model.task.db)
    assert (again.rules_, again.to_text(), again.agreement_) == (summary.rules_, summary.to_text(), summary.agreement_)
    assert_sql_agrees(again, small_shop[0], X, KEYS)
    totals(again.explain(X))


def test_the_summary_states_the_planted_rule(tmp_path):
    task = open_task(*write_shop(tmp_path, generate_shop(n_customers=600, n_stores=3)))
    X, y = task.examples()
    model = sqlrel.BoostedTreesClassifier(task, max_depth=1, random_state=0).fit(X, y)
    rule = model.summarize(X, y, held_out=False).rules_[0]
    assert str(rule) == "the customer has at least 2 purchases with late delivery in the last 90 days"
    assert rule.label is True and rule.precision > 0.9


def test_rows_that_the_full_model_has_seen_do_not_count_as_held_out():
    random = np.random.default_rng(0)
    task = planted.make_task({"box": {name: random.random(80) for name in "abcd"}}, random.random(80) < 0.5)
    X, y = task.examples()
    model = small("ForestClassifier", task, n_estimators=10, max_tree_depth=10, min_samples_leaf=1).fit(X, y)
    summary = model.summarize(X, y)
    assert roc_auc_score(y, summary.predict_proba(X)[:, 1]) > 0.9
    assert summary.held_out_score_ < 0.65 and summary.full_model_score_ < 0.65
    assert (summary.n_held_out_, summary.n_refits_) == (80, 5)
    assert not hasattr(model.summarize(X, y, held_out=False), "held_out_score_")


@pytest.mark.filterwarnings("ignore:.*nearly determines")
def test_a_clone_fits_and_bad_options_are_refused():
    size = np.arange(120) % 8
    task = planted.make_task({"box": {"size": size}}, size > 4)
    X, y = task.examples()
    summary = clone(sqlrel.SummaryClassifier(task, max_rules=2, random_state=0)).fit(X, y)
    assert [(str(rule), rule.support, rule.precision) for rule in summary.rules_] == [("size is over 4", 45, 1)]
    for message, options in {
        "max_rules must be a whole number from 1 to 10": {"max_rules": 11},
        "held_out must be": {"held_out": 0.2},
        "held_out has no rows": {"held_out": (X[:0], y[:0])},
        "none of the model's classes": {"held_out": (X, y.map(str))},
        "Summarize the full model": {},
    }.items():
        with pytest.raises(sqlrel.SqlrelError, match=message):
            summary.summarize(X, y, **options)


@pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")
def test_a_model_that_learned_nothing_has_no_rules_and_no_reasons():
    task = planted.make_task({"box": {"size": np.ones(20)}}, np.arange(20) < 5)
    X, y = task.examples()
    summary = small("BoostedTreesClassifier", task).fit(X, y).summarize(X, y, held_out=False)
    assert summary.rules_ == [] and summary.explain(X)[0].reasons == []
    assert summary.explain(X)[0].probability == pytest.approx(0.25, abs=1e-3)
    assert "log-odds" in str(summary.explain(X)[0])


@pytest.mark.parametrize(("offset", "unit"), [(0.0, 1), (1e9, 1), (0.0, 1e-9)])
def test_known_rules_come_back_with_round_constants_whatever_the_unit(offset, unit):
    values = np.random.default_rng(0).integers(0, 10, (2, 4000)) * 10.5
    values[1, ::7] = np.nan
    both = [Branch(0, 45.3, missing_right=True, right=True), Branch(1, 21.7, missing_right=True, right=False)]
    one = [Branch(1, 80.9, missing_right=True, right=True)]
    trees = tuple(rule_tree(rule, np.array([amount * unit]), values) for rule, amount in ((both, 8), (one, -3)))
    model = Ensemble((Field("a"), Field("b")), (0.5, 0.5), trees, (offset,))
    summary = distil(model, values, classify=False, max_rules=10, max_conditions=3)
    found = [sorted(map(str, rule_of(summary.features, tree)[1])) for tree in summary.trees]
    assert found == [["a is over 50", "b is at most 30"], ["b is over 80 or missing"]]
    own = values[[model.features.index(feature) for feature in summary.features]]
    np.testing.assert_allclose(summary.scores(own) - offset, model.scores(values) - offset, atol=0.05 * unit)
