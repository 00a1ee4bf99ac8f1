"""What the report concludes from a test, and the weak spots that it names."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from sqlrel.findings import Finding, Severity
from sqlrel.language.terms import Field
from sqlrel.models.model import Ensemble, Model
from sqlrel.report.cautions import Cautions, _by_meaning
from sqlrel.report.performance import Performance
from sqlrel.report.question import Asked
from sqlrel.report.verdict import Level, result_of, trust_in
from sqlrel.report.weaknesses import find_weaknesses
from sqlrel.validation.assessment import Assessment

ASKED = Asked("", "", "customer", "customers", "spend", {0: "stays", 1: "leaves", 2: "moves"})
N = 2000
AGE = np.arange(N) % 100.0


def measured(classes=(0, 1), own=0.8, rival=0.7, guess=0.5, truth=None, predicted=None, **judged):
    model = Model("", None, Ensemble((Field("age"),), (1.0,)), classes)
    own, rival, guess = (dict.fromkeys(("roc_auc", "accuracy", "mae"), each) for each in (own, rival, guess))
    assessment = Assessment("", own, guess, [], {"simple": rival}, **{"found_signal": True, **judged})
    return Performance(model, assessment, classes, truth, predicted, is_held_out=True, is_whole=True)


def trust(tested, *findings):
    doubts = _by_meaning([each for each in findings if each.is_open])
    return trust_in(replace(tested.model, findings=findings), tested, Cautions(doubts, [], [], [], []))


def weaknesses(classes, truth, predicted, **judged):
    tested = measured(classes, truth=truth, predicted=predicted, **judged)
    study = SimpleNamespace(model=tested.model, estimator=SimpleNamespace(_values=lambda X: X.to_numpy().T))
    refits = SimpleNamespace(X=pd.DataFrame({"age": AGE}), held_out=np.arange(N))
    return find_weaknesses(study, tested, refits, ASKED)


@pytest.mark.parametrize(
    ("tested", "conclusion", "level"),
    [
        (measured(), "It beats guessing and simple rules", Level.SOUND),
        (measured(rival=0.79), "It beats guessing, and narrowly beats simple rules", Level.SOUND),
        (measured(not_beaten=["simple"]), "It beats guessing, but a simple rule does about as well", Level.DOUBTFUL),
        (measured((), 3, 2, 5), "It beats guessing, but a simple rule does about as well", Level.DOUBTFUL),
        (measured((0, 1, 2), 0.9, 0.9, 0.9), "It finds a pattern, but guessing is as accurate", Level.DOUBTFUL),
        (measured(found_signal=False), "It is not clearly better than guessing", Level.UNFIT),
        (measured(found_signal=None), "Too few examples were tested to judge it", Level.DOUBTFUL),
        (replace(measured(), is_held_out=False), "It has not been tested on new examples", Level.DOUBTFUL),
    ],
)
def test_the_conclusion_follows_from_the_test(tested, conclusion, level):
    assert (result_of(tested.model, tested, ASKED).conclusion, trust(tested).level) == (conclusion, level)


def test_the_result_is_one_sentence_with_the_baselines():
    def grounds(tested):
        return result_of(tested.model, tested, ASKED).grounds

    assert grounds(measured(rival=0.798)) == (
        "shown two new examples, one “leaves” and one “stays”, it tells which is which 80.0% of the time, "
        "against 79.8% for the best simple rule and 50.0% for guessing."
    )
    assert grounds(measured((), 2.951, 3.2, 4.44)) == (
        "on new examples it is off by 2.95 on average, against 3.2 for the best simple rule and 4.44 for guessing the "
        "average."
    )
    high = measured((), 9, 3, 4, np.arange(100), np.full(100, 87), found_signal=False)
    high = replace(high, model=replace(high.model, options={"loss": "quantile", "quantile": 0.9}))
    assert grounds(high) == "88% of new examples did." and trust(high).conclusion == "Check that it meets its aim"


def test_the_gravest_finding_decides_the_trust():
    leak, question, handled, _, warning = (Finding("new_kind", severity, "") for severity in Severity)
    assert trust(measured(), warning, question, leak).conclusion == "Do not rely on it yet"
    assert trust(measured(), warning, question).conclusion == "Ask its author before you rely on it"
    assert trust(measured(), handled, warning).conclusion == "It passed its checks"
    assert trust(measured(), replace(warning, kind="no_horizon")).conclusion == "It may do worse in use"


def test_planted_weak_spots_are_named_and_even_errors_have_none():
    random = np.random.default_rng(0)
    for _ in range(10):
        truth = random.normal(50, 10, N)
        [only] = weaknesses((), truth, truth + random.normal(0, 1, N))
        assert only.startswith("One prediction in ten was off by 1.")
    assert weaknesses((), truth, truth + np.where(AGE > 85, 9, 1)) == [
        "One prediction in ten was off by 9 or more.",
        "Where age is over 85, it was off by 9 on average, against 1 elsewhere. That is 14% of the examples.",
        f"Its predictions ran high: they averaged {truth.mean() + 2.12:.3g}, and the outcomes {truth.mean():.1f}.",
    ]


def test_missed_and_rare_classes_and_a_wide_interval_are_named():
    truth = np.repeat([0, 1, 2], [1595, 400, 5])
    decided = np.where((truth == 1) & (np.arange(N) % 2 == 0), 0, truth)
    assert weaknesses((0, 1, 2), truth, np.eye(3)[decided]) == [
        "It missed 50% of the examples that turned out “leaves”, and most often took them for “stays”.",
        "The test held fewer than 10 examples of “moves”, which is too few to judge by.",
    ]
    interval = {"metric": "roc_auc", "low": 0.6, "high": 0.9}
    assert weaknesses((0, 1), (truth == 1).astype(int), np.tile([0.8, 0.2], (N, 1)), interval=interval) == [
        "It never predicted “leaves”, which 20% of the examples were.",
        "The test is not precise: the figure at the top could be anywhere from 60% to 90%.",
    ]
