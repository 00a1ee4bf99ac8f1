"""The two things that a reader is told first: how well the model does, and whether to trust it."""

from dataclasses import dataclass
from enum import StrEnum

from sqlrel.findings import Severity
from sqlrel.models.model import Model
from sqlrel.report import phrases
from sqlrel.report.cautions import Cautions
from sqlrel.report.performance import Performance
from sqlrel.report.question import Asked
from sqlrel.validation.yardsticks import Ranges

_NARROW = 0.1  # a lead over the best simple rule, as a share of that over guessing
_NO_LEAK = "No check found that it sees the future"


@dataclass(frozen=True)
class Bar:
    name: str
    value: float
    text: str


@dataclass(frozen=True)
class Result:
    """One sentence in two parts, and its figures."""

    conclusion: str
    grounds: str
    caption: str
    bars: list[Bar]  # the model's first


class Level(StrEnum):
    SOUND = "sound"
    DOUBTFUL = "doubtful"
    UNFIT = "unfit"


@dataclass(frozen=True)
class Trust:
    level: Level
    conclusion: str
    grounds: str


def result_of(model: Model, measured: Performance, asked: Asked) -> Result:
    if not model.ensemble.features:
        return Result("It is no better than guessing", f"it predicts the same for every {asked.one}.", "", [])
    if measured.quantile:
        return _of_a_quantile(measured, measured.quantile)
    assessment, metric, classes = measured.assessment, measured.metric, measured.classes
    guess = (
        "guessing"
        if metric in ("roc_auc", "concordance")
        else "guessing the commonest"
        if classes
        else "guessing the average"
    )
    values = {"this model": assessment.scores[metric]}
    if (rival := measured.best_rival) is not None:
        values["the best simple rule"] = rival
    values[guess] = assessment.baseline[metric]
    texts = phrases.told_apart(list(values.values()), are_shares=measured.yardstick.is_ranked)
    examples = "new examples" if measured.is_held_out else "examples that it learned from"
    if metric == "roc_auc":
        no, yes = map(asked.quoted, classes)
        caption = "How often it tells which is which"
        figure = f"shown two {examples}, one {yes} and one {no}, it tells which is which {texts[0]} of the time"
    elif metric == "concordance":
        caption = "How often it tells whose wait ends first"
        figure = f"shown two {examples}, it tells whose wait ends first {texts[0]} of the time"
    elif classes:
        caption = "How often it is right"
        figure = f"it picks the right one of {len(model.classes):,} classes for {texts[0]} of {examples}"
    else:
        caption = "How far off it is on average: shorter is better"
        figure = f"on {examples} it is off by {texts[0]} on average"
    others = " and ".join(f"{text} for {name}" for name, text in list(zip(values, texts, strict=True))[1:])
    bars = [Bar(name.capitalize(), value, text) for (name, value), text in zip(values.items(), texts, strict=True)]
    remark = measured.yardstick.remark(assessment.scores)
    return Result(_conclusion(measured), f"{figure}, against {others}. {remark}".rstrip(), caption, bars)


def _of_a_quantile(measured: Performance, quantile: float) -> Result:
    """It misses to one side on purpose, so the size of its misses says little."""
    covered = float((measured.truth <= measured.predicted).mean())
    aimed, reached = phrases.percent(quantile), phrases.percent(covered)
    examples = "new examples" if measured.is_held_out else "the examples that it learned from"
    bars = [Bar("This model", covered, reached), Bar("Its aim", quantile, aimed)]
    conclusion = f"It aims at a value that {aimed} of outcomes stay under"
    return Result(conclusion, f"{reached} of {examples} did.", "Outcomes at or under the prediction", bars)


def _conclusion(measured: Performance) -> str:
    if not measured.is_held_out:
        return "It has not been tested on new examples"
    if measured.assessment.found_signal is None:
        return "Too few examples were tested to judge it"
    if not measured.assessment.found_signal:
        return "It is not clearly better than guessing"
    if not measured.is_ahead_of(measured.assessment.baseline[measured.metric]):
        return "It finds a pattern, but guessing is as accurate"
    if not measured.beats_rivals:
        return "It beats guessing, but a simple rule does about as well"
    if (rival := measured.best_rival) is None:
        return "It beats guessing"
    own, guess = measured.assessment.scores[measured.metric], measured.assessment.baseline[measured.metric]
    is_narrow = abs(own - rival) < _NARROW * abs(own - guess)
    return "It beats guessing, and narrowly beats simple rules" if is_narrow else "It beats guessing and simple rules"


def trust_in(model: Model, measured: Performance | None, cautions: Cautions) -> Trust:
    """The gravest reason decides. A `FeatureLearner` is not `measured`."""
    severities = {each.finding.severity for each in cautions.doubts}
    tested = measured if measured and measured.is_held_out else None
    if not model.ensemble.features:
        return Trust(Level.UNFIT, "Do not use it", "It learned nothing from the data.")
    if Severity.LEAK in severities:
        grounds = "It may see things that will not be known when it is used, and would then do worse than it does here."
        return Trust(Level.UNFIT, "Do not rely on it yet", grounds)
    # The test for a signal is by the size of the misses, which a quantile does not aim to keep small.
    found_signal = tested.assessment.found_signal if tested and not tested.quantile else None
    if found_signal is False or (not found_signal and any(each.kind == "no_signal" for each in model.findings)):
        return Trust(Level.UNFIT, "Do not rely on it", "What it found in the data may all be luck.")
    if Severity.QUESTION in severities:
        grounds = "The data does not show whether all that it reads will be known when it is used."
        return Trust(Level.DOUBTFUL, "Ask its author before you rely on it", grounds)
    if not measured:
        return Trust(Level.SOUND, "No check found that they see the future", "Features alone have no score.")
    if not tested:
        grounds = "A model does better on the examples that it learned from. Ask for a report with a test on new ones."
        return Trust(Level.DOUBTFUL, "Do not rely on these figures", grounds)
    if tested.quantile:
        grounds = f"{_NO_LEAK}, but such an aim is not compared with simple rules."
        return Trust(Level.DOUBTFUL, "Check that it meets its aim", grounds)
    if found_signal is None:
        return Trust(Level.DOUBTFUL, "Wait for a larger test", "So few examples cannot show whether it works.")
    if isinstance(aimed := tested.yardstick, Ranges) and tested.assessment.scores["coverage"] < aimed.aim - _NARROW:
        return Trust(Level.DOUBTFUL, "Its range is too narrow", aimed.remark(tested.assessment.scores))
    if not tested.beats_rivals or not tested.is_ahead_of(tested.assessment.baseline[tested.metric]):
        return Trust(Level.DOUBTFUL, "Something simpler may do", f"{_NO_LEAK}, and the pattern is unlikely to be luck.")
    if any(each.kind == "no_horizon" and each.severity is not Severity.HANDLED for each in model.findings):
        grounds = "Its lead is unlikely to be luck, but what it learned from may overlap what it was tested on."
        return Trust(Level.DOUBTFUL, "It may do worse in use", grounds)
    return Trust(Level.SOUND, "It passed its checks", f"{_NO_LEAK}, and its lead is unlikely to be luck.")
