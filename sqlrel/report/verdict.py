"""The two things that a reader is told first: how well the model does, and whether to trust it."""

from dataclasses import dataclass
from enum import StrEnum

from sqlrel.findings import Severity
from sqlrel.models.model import Model
from sqlrel.report import phrases
from sqlrel.report.cautions import Cautions
from sqlrel.report.performance import Performance
from sqlrel.report.question import Asked
from sqlrel.report.rivals import Rival, rival_named
from sqlrel.validation.standing import Standing
from sqlrel.validation.yardsticks import OneQuantile, Ranges

_OFF_AIM = 0.1  # in the share of outcomes that a range or a quantile covers
_NO_LEAK = "No check found that it sees the future"


@dataclass(frozen=True)
class Bar:
    name: str
    value: float
    text: str


@dataclass(frozen=True)
class Headline:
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


def result_of(model: Model, measured: Performance, asked: Asked) -> Headline:
    if not model.ensemble.features:
        return Headline("It is no better than guessing", f"it predicts the same for every {asked.one}.", "", [])
    assessment, metric = measured.assessment, measured.metric
    guess = "the popular items" if model.ranking else "guessing" + " the average" * (metric == "mae")
    named = [("This model", "", assessment.scores), (guess.capitalize(), guess, assessment.baseline)]
    if (rival := _rival(measured, asked)) and measured.rule:
        named.insert(1, (rival.label, rival.phrase, assessment.baselines[measured.rule]))
    values = [scores[metric] for *_, scores in named]
    texts = phrases.told_apart(values, are_shares=measured.yardstick.is_ranked)
    caption, figure = _in_words(measured, asked, texts[0])
    others = " and ".join(f"{text} for {phrase}" for (_, phrase, _), text in zip(named[1:], texts[1:], strict=True))
    bars = [Bar(label, value, text) for (label, *_), value, text in zip(named, values, texts, strict=True)]
    remark = _remark(measured, asked)
    conclusion = _conclusion(measured, "the popular items" if model.ranking else "guessing")
    return Headline(conclusion, f"{figure}, against {others}. {remark}".rstrip(), caption, bars)


def _remark(measured: Performance, asked: Asked) -> str:
    assessment = measured.assessment
    if measured.classes[2:] and measured.metric != "accuracy":
        others = {"always naming the commonest class": assessment.baseline["accuracy"]}
        others |= {"that rule": assessment.baselines[measured.rule]["accuracy"]} if measured.rule else {}
        best = max(others, key=lambda name: others[name])
        own, other = map(phrases.fine_percent, (assessment.scores["accuracy"], others[best]))
        return f"It names the right class {own} of the time, against {other} for {best}."
    remark = measured.yardstick.remark(assessment.scores)
    return f"{remark} Only {asked.many} that had some item are counted." if measured.model.ranking else remark


def _rival(measured: Performance, asked: Asked) -> Rival | None:
    return rival_named(measured.rule, measured.assessment, asked) if measured.rule else None


def _in_words(measured: Performance, asked: Asked, figure: str) -> tuple[str, str]:
    """What the metric measures: as a caption, and as a statement of the model's figure."""
    examples = "new examples" if measured.is_held_out else "examples that it learned from"
    match measured.metric:
        case "roc_auc":
            one, other = (
                ("of a given class", "not") if measured.classes[2:] else map(asked.quoted, measured.classes[::-1])
            )
            said = f"shown two {examples}, one {one} and one {other}, it tells which is which {figure} of the time"
            return "How often it tells which is which", said
        case "map":
            return (
                "The score of its lists: longer is better",
                f"on {examples}, its lists get {figure} of a perfect score",
            )
        case "concordance":
            said = f"shown two {examples}, it tells whose wait ends first {figure} of the time"
            return "How often it tells whose wait ends first", said
        case "accuracy":
            return "How often it is right", f"it picks the right class for {figure} of {examples}"
        case "pinball":
            said = f"on {examples} its misses, weighted for its aim, average {figure}"
            return "Its weighted misses: shorter is better", said
    return "How far off it is on average: shorter is better", f"on {examples} it is off by {figure} on average"


def _conclusion(measured: Performance, guess: str) -> str:
    over_guessing, standing = measured.assessment.over_guessing, measured.standing
    if not measured.is_held_out:
        return "It has not been tested on new examples"
    if over_guessing is None:
        return "Too few examples were tested to judge it"
    beside_guess = f"It is {over_guessing.beside(guess, is_strict=True)}"
    if not over_guessing.is_better:
        return beside_guess + f", and {Standing.WORSE.beside('a simple rule')}" * (standing is Standing.WORSE)
    return f"It is {standing.beside('the best simple rule')}" if standing else beside_guess


def trust_in(model: Model, measured: Performance | None, cautions: Cautions, asked: Asked) -> Trust:
    """The gravest reason decides. A `FeatureLearner` is not `measured`."""
    severities = {each.finding.severity for each in cautions.doubts}
    tested = measured if measured and measured.is_held_out else None
    if not model.ensemble.features:
        return Trust(Level.UNFIT, "Do not use it", "It learned nothing from the data.")
    if Severity.LEAK in severities:
        grounds = "It may see things that will not be known when it is used, and would then do worse than it does here."
        return Trust(Level.UNFIT, "Do not rely on it yet", grounds)
    found_signal = tested.assessment.found_signal if tested else None
    standing, rival = (tested.standing, _rival(tested, asked)) if tested else (None, None)
    if (found_signal is False and not model.ranking) or (
        not found_signal and any(each.kind == "no_signal" for each in model.findings)
    ):
        worse = f" It did worse than {rival.phrase}." if rival and standing is Standing.WORSE else ""
        return Trust(Level.UNFIT, "Do not rely on it", f"What it found in the data may all be luck.{worse}")
    if rival and standing is Standing.WORSE:
        grounds = f"In the test, the model did worse than {rival.phrase}, by more than luck explains."
        return Trust(Level.UNFIT, "Use the simple rule instead", grounds)
    if Severity.QUESTION in severities:
        grounds = "The data does not show whether all that it reads will be known when it is used."
        return Trust(Level.DOUBTFUL, "Ask its author before you rely on it", grounds)
    if not measured:
        return Trust(Level.SOUND, "No check found that they see the future", "Features alone have no score.")
    if not tested:
        grounds = "A model does better on the examples that it learned from. Ask for a report with a test on new ones."
        return Trust(Level.DOUBTFUL, "Do not rely on these figures", grounds)
    if found_signal is None:
        return Trust(Level.DOUBTFUL, "Wait for a larger test", "So few examples cannot show whether it works.")
    if isinstance(aimed := tested.yardstick, Ranges) and tested.assessment.scores["coverage"] < aimed.aim - _OFF_AIM:
        return Trust(Level.DOUBTFUL, "Its range is too narrow", aimed.remark(tested.assessment.scores))
    if isinstance(aimed, OneQuantile) and tested.assessment.scores["coverage"] < aimed.aim - _OFF_AIM:
        return Trust(Level.DOUBTFUL, "It falls short of its aim", aimed.remark(tested.assessment.scores))
    if not found_signal:  # popular items are a pattern too
        return Trust(Level.DOUBTFUL, "Something simpler may do", f"{_NO_LEAK}, but the popular items would serve.")
    if rival and standing is Standing.SAME:
        gap = f"it trails {rival.phrase}, by a gap that" if tested.trails_rule else f"any lead over {rival.phrase}"
        return Trust(Level.DOUBTFUL, "Something simpler may do", f"{_NO_LEAK}, but {gap} could be luck.")
    if any(each.kind == "no_horizon" and each.severity is not Severity.HANDLED for each in model.findings):
        grounds = "Its lead is unlikely to be luck, but what it learned from may overlap what it was tested on."
        return Trust(Level.DOUBTFUL, "It may do worse in use", grounds)
    return Trust(Level.SOUND, "It passed its checks", f"{_NO_LEAK}, and its lead is unlikely to be luck.")
