"""A model's linear start: its contributions, its text, its summary and its file."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sqlrel
from sqlrel.language.terms import Field
from sqlrel.models.model import Ensemble, Output
from sqlrel.models.start import Factor, LinearTerm, Start
from sqlrel.models.trees import LEAF, Tree
from tests.deployment.starts import KINDS, adopted, with_start

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

FEATURES = tuple(map(Field, ("size", "age", "price", "spare")))
TERMS = (LinearTerm(0, (2.0,), 10.0, 12.0, 0.0, 30.0), LinearTerm(1, (-1.0,), 5.0, 5.0))
FACTOR = Factor(20.0, 4.0, divided=(2,))
# Is price over 2? The root has 0.25, so with a base of 1 the trees start at 1.25.
STUMP = Tree(*map(np.array, ([2, LEAF, LEAF], [2.0, 0, 0], [False] * 3, [1, 0, 0], [[0.25], [0], [0.75]], [3, 2, 1])))


@pytest.fixture(scope="module")
def task():
    rng = np.random.default_rng(0)
    items = pd.DataFrame(
        {field.column: rng.uniform(0, high, 400) for field, high in zip(FEATURES, (40, 10, 150, 1), strict=True)}
    )
    items.loc[::9, "size"] = np.nan
    return sqlrel.Task(sqlrel.connect({"item": items.assign(id=range(400), y=items.price)}), "item", target="y")


def by_hand(task, factor=FACTOR, output=Output.SUM, trees=(STUMP,)):
    return adopted(task, Ensemble(FEATURES, (0.5, 0.3, 0.2, 0.0), trees, (1.0,), output, Start(TERMS, factor)))


@pytest.mark.parametrize("n_trees", [0, 30])
@pytest.mark.parametrize("kind", KINDS)
def test_the_base_and_the_contributions_add_up_to_the_score(task, kind, n_trees):
    model, (X, _) = with_start(task, FEATURES, kind, n_trees), task.examples()
    explanations, scores = model.explain(X), model.fitted_model().ensemble.scores(model.feature_values(X))
    totals = [why.base + sum(reason.contribution for reason in why.reasons) for why in explanations]
    np.testing.assert_allclose(totals, scores.max(axis=1), rtol=1e-12, atol=1e-12)
    assert explanations.contributions["size"].any()  # which no tree tests


@pytest.mark.parametrize(
    ("options", "row", "base", "added"),
    [
        ({"factor": None}, (15, 7, 3), 1.25, (10, -2, 0.5)),
        # The start is 28, so the price is under twice that, and then over.
        ({}, (15, 7, 50), 25, (12.5, -2.5, -0.25 * 28)),
        ({}, (15, 7, 60), 25, (12.5, -2.5, 0.5 * 28)),
        # The terms are -20 and -12, and the floor leaves half of each.
        ({}, (-5, 17, 0), 25, (-12.5, -7.5, -1)),
        ({"output": Output.EXP}, (15, 7, 60), 1.25 + np.log(20), (np.log(1.4) * 1.25, np.log(1.4) * -0.25, 0.5)),
        # The terms cancel, and each keeps its effect at the margin.
        ({"output": Output.EXP}, (np.nan, 9, 0), 1.25 + np.log(20), (0.2, -0.2, -0.25)),
        ({"factor": Factor(2.0, 4.0)}, (10, 5, 0), 5, (0, 0, -1)),
    ],
)
def test_each_part_goes_to_its_feature(task, options, row, base, added):
    X = pd.DataFrame([(*row, 0.0)], columns=[field.column for field in FEATURES], dtype=float).assign(id=0)
    explanations = by_hand(task, **options).explain(X)
    assert explanations[0].base == pytest.approx(base)
    assert explanations.contributions.iloc[0].tolist() == pytest.approx([*added, 0])
    assert explanations[0].score == pytest.approx(base + sum(added))


def test_the_text_has_the_terms_before_the_trees(task):
    assert by_hand(task).to_text().splitlines() == [
        "Start: 20 plus these terms, and at least 4",
        "  size",
        "    +2 per unit over 10 (taken as at least 0, at most 30, 12 if missing)",
        "  age",
        "    -1 per unit over 5 (taken as 5 if missing)",
        "The prediction is the start times (1 plus the trees)",
        "Tree 1 of 1",
        "  price divided by the start is over 2?",
        "    yes: +0.75 for the factor",
        "    no: 0",
    ]
    added = by_hand(task, factor=None).to_text()
    assert "+2 for the prediction per unit over 10" in added and "  price is over 2?" in added
    assert "the start times exp(1 plus the trees)" in by_hand(task, output=Output.EXP).to_text()
    assert "Linear terms: 2" in by_hand(task, trees=())._repr_html_()


def test_the_clauses_define_the_start_that_the_trees_divide_by(task):
    assert by_hand(task).to_clauses().splitlines() == [
        "% The score is model_start times (base plus the sum of the trees); a missing leaf is 0.",
        "base(X,1).",
        "term_1(X,T) :- (size(X,V) -> V2 is min(max(V,0),30) ; V2 = 12), T is 2*(V2 - 10).",
        "term_2(X,T) :- (age(X,V) -> V2 is V ; V2 = 5), T is -1*(V2 - 5).",
        "model_start(X,S) :- term_1(X,T1), term_2(X,T2), S is max(20 + T1 + T2,4).",
        "tree_1(X,0.75) :- price(X,V), model_start(X,V2), V2 =\\= 0, V3 is V/V2, V3 > 2.",
    ]


@pytest.mark.parametrize("options", [{"trees": ()}, {"factor": None}, {}])
def test_a_summary_cuts_the_features_that_have_no_thresholds_of_their_own(task, options):
    model, (X, y) = by_hand(task, **options), task.examples()
    summary = model.summarize(X, y, held_out=(X, y))
    assert summary.agreement_ > 0.9 and summary.fitted_model().ensemble.start is None
    assert Field("size") in summary.features_ and Field("spare") not in summary.features_


def test_a_threshold_on_a_multiple_of_the_start_is_not_taken_for_one_on_the_feature(task):
    ensemble = by_hand(task).fitted_model().ensemble
    flat = Start((replace(TERMS[0], slopes=(0.0,)),), FACTOR)
    [rule, *_] = adopted(task, replace(ensemble, start=flat)).summarize(*task.examples(), held_out=False).rules_
    [condition] = rule.conditions
    assert condition.value == Field("price") and 30 <= min(abs(condition.low), abs(condition.high)) <= 50


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_start_gives_the_same_scores(task, kind, tmp_path):
    (model := with_start(task, FEATURES, kind)).save(tmp_path / "model.json")
    values = model.feature_values(task.examples()[0])
    saved, loaded = (each.fitted_model().ensemble for each in (model, sqlrel.load(tmp_path / "model.json")))
    assert loaded.start == saved.start and np.array_equal(loaded.scores(values), saved.scores(values))


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("sum", lambda start: start.update(terms=[]), "needs terms"),
        ("softmax", lambda start: start["terms"][1].update(slopes=[1.0]), "a slope for every score"),
        ("sum", lambda start: start["terms"][0].update(feature=4), "a feature that it does not have"),
        ("sum", lambda start: start["terms"][0].update(feature=-1), "a feature that it does not have"),
        ("sum", lambda start: start["terms"][0].update(low=2, high=1), "low limit above"),
        ("sum", lambda start: start["terms"][0].update(centre=float("inf")), "damaged"),
        ("factor", lambda start: start["factor"].update(divided=[4]), "a feature that it does not have"),
        ("factor", lambda start: start["factor"].update(floor=0), "no floor above 0"),
        ("logit", lambda start: start.update(factor={"level": 1, "floor": 1}), "only a number"),
    ],
)
def test_a_damaged_start_is_refused(task, tmp_path, kind, change, message):
    with_start(task, FEATURES, kind).save(file := tmp_path / "model.json")
    document = json.loads(file.read_text())
    change(document["ensemble"]["start"])
    file.write_text(json.dumps(document))
    with pytest.raises(sqlrel.SqlrelError, match=message):
        sqlrel.load(file)
