"""Where a model did badly on held-out examples, in sentences."""

import math
from collections.abc import Iterator

import numpy as np

from sqlrel import progress
from sqlrel.language.ranges import Range
from sqlrel.language.terms import Weight, walk
from sqlrel.report.effects import ranges_of
from sqlrel.report.performance import Performance, Refits
from sqlrel.report.phrases import number, percent, told_apart
from sqlrel.report.question import Asked
from sqlrel.report.rivals import rival_named
from sqlrel.report.scored_sample import MAX_SAMPLE, ScoredSample
from sqlrel.search.sampling import evenly
from sqlrel.validation.baselines import SINGLE
from sqlrel.wording.english import describe_value

_FEWEST = 10  # examples of a class, to say how it fares
_FEWEST_IN_GROUP = 30
_MISSED = 0.2  # of a class's examples
_N_CLASSES = 3
_N_FEATURES = 5
_WORSE = 1.25  # times the error of all other examples
_ERRORS = 4  # standard errors. It is many, as the worst of several groups is picked, and their cuts are fitted
_OFF_LEVEL = 0.1  # of the outcome's standard deviation
_WIDE = {"roc_auc": 0.1, "mae": 0.3}  # an interval's width; for an error, as a share of it


def find_weaknesses(sample: ScoredSample, tested: Performance, refits: Refits, asked: Asked) -> list[str]:
    if not sample.model.ensemble.features:
        return []
    unbeaten = [*_unbeaten_rules(tested, asked)]
    if tested.quantile or sample.model.ensemble.hazard or sample.model.ranking:
        return unbeaten
    progress.report("Looking for weak spots")
    found = [*_missed_classes(tested, asked)] if tested.classes else [*_large_misses(tested)]
    found += [*_worst_group(sample, tested, refits), *_wrong_level(sample, tested, asked), *_small_test(tested)]
    return unbeaten + found


def _unbeaten_rules(tested: Performance, asked: Asked) -> Iterator[str]:
    assessment, metric = tested.assessment, tested.metric
    for name in sorted(assessment.not_beaten, key=lambda name: name != tested.rule):
        rival, scores = rival_named(name, assessment, asked), [assessment.scores, assessment.baselines[name]]
        own, other = told_apart([each[metric] for each in scores], tested.yardstick.is_ranked)
        phrase = f"going only by “{assessment.single_feature}”" if name == SINGLE else rival.phrase
        measure = "a score" if tested.yardstick.is_ranked else "an error"
        yield f"It was {assessment.standings[name].beside(phrase)}, with {measure} of {own} against {other}."


def _missed_classes(tested: Performance, asked: Asked) -> Iterator[str]:
    sizes = np.bincount(tested.truth, minlength=len(tested.classes))
    missed = np.bincount(tested.truth, tested.errors, len(sizes))
    weak = np.flatnonzero((sizes >= _FEWEST) & (missed >= _MISSED * sizes))
    for k in sorted(weak, key=lambda k: -missed[k] / sizes[k])[:_N_CLASSES]:
        name, it = asked.quoted(tested.classes[k]), "It" if tested.model.threshold is None else "At its threshold, it"
        if not (tested.decided == k).any():
            yield f"{it} never predicted {name}, which {percent(sizes[k] / sizes.sum())} of the examples were."
            continue
        instead = tested.classes[np.bincount(tested.decided[(tested.truth == k) & (tested.decided != k)]).argmax()]
        taken = f", and most often took them for {asked.quoted(instead)}" * (len(sizes) > 2)
        yield f"{it} missed {percent(missed[k] / sizes[k])} of the examples that turned out {name}{taken}."
    if n_more := len(weak[_N_CLASSES:]):
        yield f"It missed at least {percent(_MISSED)} of {n_more:,} more class{'es' * (n_more > 1)}."
    if rare := [asked.quoted(tested.classes[k]) for k in np.flatnonzero(sizes < _FEWEST)]:
        named = " and ".join(rare) if len(rare) <= 2 else f"each of {len(rare):,} classes"
        yield f"The test held fewer than {_FEWEST} examples of {named}, which is too few to judge by."


def _large_misses(tested: Performance) -> Iterator[str]:
    if large := float(np.quantile(tested.errors, 0.9)):
        yield f"One prediction in ten was off by {number(large, 2)} or more."


def _worst_group(sample: ScoredSample, tested: Performance, refits: Refits) -> Iterator[str]:
    """Among ranges of the leading features. A weight's ranges would mean nothing to the reader."""
    ensemble, chosen = sample.model.ensemble, evenly(len(tested.truth), MAX_SAMPLE)
    ranked = (ensemble.features[i] for i in np.argsort(-np.array(ensemble.importances), kind="stable"))
    plain = [each for each in ranked if not any(isinstance(term, Weight) for term in walk(each))][:_N_FEATURES]
    errors, values = tested.errors[chosen], sample.values_of(plain, refits.X.iloc[refits.held_out[chosen]])
    groups = [
        (_excess(errors, rows), feature, span, rows)
        for feature, own in zip(plain, values, strict=True)
        for span, rows in ranges_of(feature, own, errors[:, None])
    ]
    excess, feature, span, rows = max(groups, key=lambda group: group[0], default=(0.0, None, None, None))
    if feature is None or rows is None or excess < _ERRORS:
        return
    if span is None:
        where = describe_value(feature, math.nan)
    elif np.isinf(span).all():
        where = f"{feature} is known"
    else:
        where = str(Range(feature, *span))
    here, elsewhere = told_apart([errors[rows].mean(), errors[~rows].mean()], are_shares=bool(tested.classes))
    how = f"wrong {here} of the time" if tested.classes else f"off by {here} on average"
    yield f"Where {where}, it was {how}, against {elsewhere} elsewhere. That is {percent(rows.mean())} of the examples."


def _excess(errors: np.ndarray, rows: np.ndarray) -> float:
    """In standard errors, how much worse these rows fare than the others; 0 if slightly, or if they are few or most."""
    inside, outside = errors[rows], errors[~rows]
    if not _FEWEST_IN_GROUP <= len(inside) <= len(outside) or inside.mean() <= _WORSE * outside.mean():
        return 0.0
    return float((inside.mean() - outside.mean()) / errors.std() / math.sqrt(1 / len(inside) + 1 / len(outside)))


def _wrong_level(sample: ScoredSample, tested: Performance, asked: Asked) -> Iterator[str]:
    """Whether it expects too much or too little overall. A median is not meant to match the average."""
    if len(tested.classes) > 2 or sample.model.options.get("loss") in ("absolute_error", "quantile"):
        return
    predicted = tested.predicted[:, 1] if tested.classes else tested.predicted
    gaps = predicted - tested.truth
    if abs(gaps.mean()) <= max(_OFF_LEVEL * tested.truth.std(), _ERRORS * gaps.std() / math.sqrt(len(gaps))):
        return
    expected, seen = told_apart([predicted.mean(), tested.truth.mean()], are_shares=bool(tested.classes))
    way = "high" if gaps.mean() > 0 else "low"
    if tested.classes:
        name = asked.quoted(tested.classes[1])
        yield f"Its chances ran {way}: it expected {expected} of the examples to be {name}, and {seen} were."
    else:
        yield f"Its predictions ran {way}: they averaged {expected}, and the outcomes {seen}."


def _small_test(tested: Performance) -> Iterator[str]:
    interval = tested.assessment.interval
    if not interval or (metric := interval["metric"]) != tested.metric:
        return
    if interval["high"] - interval["low"] > _WIDE[metric] * (1 if tested.classes else tested.assessment.scores[metric]):
        low, high = told_apart([interval["low"], interval["high"]], are_shares=bool(tested.classes))
        yield f"The test is not precise: the figure at the top could be anywhere from {low} to {high}."
