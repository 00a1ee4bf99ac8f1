"""What the report concludes from a test, and the weak spots that it names."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss

from sqlrel.findings import Finding, Severity
from sqlrel.language.terms import Field
from sqlrel.models.model import Ensemble, Model
from sqlrel.report.cautions import Cautions, _by_meaning
from sqlrel.report.performance import Performance
from sqlrel.report.question import Asked
from sqlrel.report.verdict import Level, result_of, trust_in
from sqlrel.report.weaknesses import find_weaknesses
from sqlrel.validation.assessment import Assessment
from sqlrel.validation.baselines import AVERAGE, SINGLE
from sqlrel.validation.standing import Standing, hardest_rule, standing_of
from sqlrel.validation.yardsticks import Forecast

WORSE, SAME, NARROWLY_BETTER, BETTER = Standing
ASKED = Asked("", "", "customer", "customers", "spend", {0: "stays", 1: "leaves", 2: "moves"})
N = 2000
AGE = np.arange(N) % 100.0


def measured(classes=(0, 1), own=0.8, rival=0.7, guess=0.5, truth=None, predicted=None, rule=BETTER, **judged):
    model = Model("", None, Ensemble((Field("age"),), (1.0,)), classes)
    own, rival, guess = (dict.fromkeys(("roc_auc", "accuracy", "mae", "pinball"), each) for each in (own, rival, guess))
    over_guessing = judged.pop("over_guessing", BETTER)
    judged |= {"over_guessing": over_guessing, "found_signal": over_guessing and over_guessing.is_better}
    judged |= {"standings": {AVERAGE: rule}, "not_beaten": [AVERAGE] * (not rule.is_better)}
    assessment = Assessment("", own, guess, [], {AVERAGE: rival}, **judged)
    return Performance(model, assessment, classes, truth, predicted, is_held_out=True, is_whole=True)


def trust(tested, *findings):
    doubts = _by_meaning([each for each in findings if each.is_open])
    return trust_in(replace(tested.model, findings=findings), tested, Cautions(doubts, [], [], [], []), ASKED)


def weaknesses(classes, truth, predicted, **judged):
    tested = measured(classes, truth=truth, predicted=predicted, **judged)
    sample = SimpleNamespace(model=tested.model, values_of=lambda features, X: X.to_numpy().T)
    refits = SimpleNamespace(X=pd.DataFrame({"age": AGE}), held_out=np.arange(N))
    return find_weaknesses(sample, tested, refits, ASKED)


@pytest.mark.parametrize("is_ranked", [True, False])
@pytest.mark.parametrize(
    ("lead", "standing", "strictly"),
    [
        (-4, WORSE, WORSE),
        (-2.5, WORSE, SAME),
        (-1, SAME, SAME),
        (1, SAME, SAME),
        (2.5, NARROWLY_BETTER, SAME),
        (6, BETTER, BETTER),
    ],
)
def test_a_gap_counts_once_it_is_more_than_luck_whichever_way_the_metric_runs(lead, standing, strictly, is_ranked):
    random, sign = np.random.default_rng(0), 1 if is_ranked else -1
    own = random.normal(100, 30, 400)  # what both share is no doubt about their gap
    other, guess = own - sign * random.normal(lead, 1, 400), own - sign * 50
    own[0] = np.nan
    assert standing_of(own, other, is_ranked, guess) is standing
    assert standing_of(own, other, is_ranked, is_strict=True) is strictly
    assert standing_of(own, own, is_ranked) is standing_of(own * np.nan, other, is_ranked) is SAME


def test_the_rule_that_is_named_is_the_one_that_the_model_fares_worst_against():
    scores = {"a": 1, "b": 2, "c": 3}
    assert [hardest_rule(dict.fromkeys(scores, SAME), scores, is_ranked) for is_ranked in (True, False)] == ["c", "a"]
    assert hardest_rule({"a": BETTER, "b": WORSE, "c": SAME}, scores, True) == "b" and not hardest_rule({}, {}, True)


@pytest.mark.parametrize(
    ("tested", "conclusion", "level"),
    [
        (measured(), "It is better than the best simple rule", Level.SOUND),
        (measured(rule=NARROWLY_BETTER), "It is narrowly better than the best simple rule", Level.SOUND),
        (measured((0, 1, 2), rule=NARROWLY_BETTER), "It is narrowly better than the best simple rule", Level.SOUND),
        (measured(rule=SAME), "It is about the same as the best simple rule", Level.DOUBTFUL),
        (measured((), 328, 291, 406, rule=WORSE), "It is worse than the best simple rule", Level.UNFIT),
        (measured(over_guessing=SAME), "It is not clearly better than guessing", Level.UNFIT),
        (
            measured(over_guessing=WORSE, rule=WORSE),
            "It is worse than guessing, and worse than a simple rule",
            Level.UNFIT,
        ),
        (measured(over_guessing=None), "Too few examples were tested to judge it", Level.DOUBTFUL),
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
        "against 79.8% for each customer's own past average and 50.0% for guessing."
    )
    assert grounds(measured((), 2.951, 3.2, 4.44)) == (
        "on new examples it is off by 2.95 on average, against 3.2 for each customer's own past average and 4.44 for "
        "guessing the average."
    )
    assert grounds(measured((0, 1, 2), 0.636, 0.625, 0.575)).endswith("63.6% of the time, against 62.5% for that rule.")
    assert "it trails each customer's own past average" in trust(measured((), 302, 291, 406, rule=SAME)).grounds
    assert "any lead over each customer's own past average" in trust(measured((), 280, 291, 406, rule=SAME)).grounds


def test_a_loss_names_its_rule_and_each_measure_is_set_beside_the_rule_that_is_best_by_it():
    tested = measured((), 328, 291, 406, rule=WORSE)
    assert (
        "328 on average, against 291 for each customer's own past average"
        in result_of(tested.model, tested, ASKED).grounds
    )
    assert "did worse than each customer's own past average" in trust(tested).grounds
    rules = {AVERAGE: {"mae": 291, "rmse": 1048, "r2": 0.51}, SINGLE: {"mae": 311, "rmse": 974, "r2": 0.58}}
    both = replace(tested.assessment, baselines=rules, standings={AVERAGE: WORSE, SINGLE: SAME})
    assert list(map(replace(tested, assessment=both).best_of_rules, ("mae", "rmse", "r2"))) == [291, 974, 0.58]


def test_a_quantile_is_judged_by_its_own_loss():
    truth = np.random.default_rng(0).exponential(size=N)
    tested = measured((), 0.2, 0.3, 0.4)
    tested = replace(tested, model=replace(tested.model, options={"loss": "quantile", "quantile": 0.9}))
    yardstick, weights = tested.yardstick, np.ones(N)
    right, mean = yardstick.guessed(None, truth, pd.Series(truth)), np.full(N, truth.mean())
    assert yardstick.weighted(truth, right)(weights) == pytest.approx(mean_pinball_loss(truth, right, alpha=0.9))
    assert yardstick.weighted(truth, right)(weights) < yardstick.weighted(truth, mean)(weights)
    for predicted, conclusion in ((mean, "It falls short of its aim"), (right, "It passed its checks")):
        scores = yardstick.scores(truth, Forecast(predicted))
        tested = replace(tested, assessment=replace(tested.assessment, scores=scores))
        assert trust(tested).conclusion == conclusion
    assert result_of(tested.model, tested, ASKED).grounds.endswith(
        "It aims at a value that 90% of outcomes stay under, and 90.0% did."
    )


def test_the_gravest_finding_decides_the_trust():
    leak, question, handled, _, warning = (Finding("new_kind", severity, "") for severity in Severity)
    assert trust(measured(), warning, question, leak).conclusion == "Do not rely on it yet"
    assert trust(measured(), warning, question).conclusion == "Ask its author before you rely on it"
    assert trust(measured(rule=WORSE), warning, question).conclusion == "Use the simple rule instead"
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
