"""How a model has done on outcomes that settled after its training, by period and beside the baselines."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sqlrel import progress
from sqlrel.findings import Finding, Severity
from sqlrel.models.model import Model
from sqlrel.monitoring.bias import Outcomes, is_biased
from sqlrel.monitoring.examples import YEAR, Settled, latest, owners_of
from sqlrel.monitoring.faults import named
from sqlrel.monitoring.scores import (
    all_classes,
    as_truth,
    draws,
    forecast,
    guess,
    main_metric,
    main_score,
    measure,
)
from sqlrel.search.sampling import evenly
from sqlrel.task.coverage import show_time
from sqlrel.validation.baselines import SINGLE, from_one_feature, from_the_past
from sqlrel.validation.intervals import interval
from sqlrel.validation.standing import Standing, standing_of
from sqlrel.validation.yardsticks import Forecast, Lists, Ranges, yardstick_of

MAX_SCORED = 50_000
_MAX_PERIODS, _FEWEST_JUDGED = 12, 200
_ERRORS = 3
_LOST_SHARE, _LOST_SKILL = 0.25, 0.1  # an alarm takes the loss of more skill than both
_LOST_OF_LISTS = 0.5  # the score of lists moves more with the season, and may be far under 0.1
_NEW_CLASS_SHARE = 0.05


@dataclass(frozen=True)
class Period:
    name: str  # a cutoff, a stretch of the calendar, or a range
    n_examples: int
    actual: float  # the target's mean, or the share of the second of two classes; NaN with more classes
    predicted: float
    scores: dict[str, float]
    interval: tuple[float, float]  # the middle 95% of the main metric
    baselines: dict[str, float]  # the main metric of each


class LivePerformance:
    """`is_new` marks the examples to score. The others are what the baselines learn from."""

    def __init__(self, estimator: Any, settled: Settled, is_new: np.ndarray) -> None:
        self._estimator, self._settled, self._is_old = estimator, settled, ~is_new
        self._model: Model = estimator.fitted_model()
        self._yardstick = yardstick_of(self._model)
        self._classes = all_classes(self._model, settled.y)
        self._all_truth = as_truth(self._model, self._classes, settled.y)
        self._targets = np.eye(len(self._classes))[self._all_truth] if self._classes else self._all_truth[:, None]
        self._targets = self._yardstick.outcomes(self._targets)
        scored = np.zeros(len(is_new), dtype=bool)
        scored[np.flatnonzero(is_new)[evenly(int(is_new.sum()), MAX_SCORED)]] = True
        self._truth, self._times = self._all_truth[scored], None if settled.times is None else settled.times[scored]
        self._owners = owners_of(self._model.problem, settled.X)[scored]
        self._own = forecast(estimator, settled.X[scored], self._classes)
        progress.report("Trying baselines")
        self._rivals = self._baselines(scored)

    def _plain(self, rows: np.ndarray) -> Forecast:
        training, known = self._model.training, self._targets[self._is_old if self._is_old.any() else slice(None)]
        usual = training.usual if training else known.mean(axis=0)
        return guess(self._estimator, self._settled.X[rows], self._classes, usual)

    def _baselines(self, scored: np.ndarray) -> dict[str, Forecast]:
        found, task, X = {}, self._estimator.task, self._settled.X
        if isinstance(self._yardstick, Lists):
            found = self._yardstick.rivals(task, X[scored])
        elif self._is_old.any():
            if self._yardstick.has_past:
                found = from_the_past(task, X, self._targets, self._classes, (self._is_old, scored))
            if features := self._model.ensemble.features:
                split = self._is_old, scored  # picked on the old examples, so that new ones change no earlier period
                found[SINGLE] = from_one_feature(task, X, self._targets, features, split, judges=self._is_old)[1]
        rivals = {name: Forecast(each.reshape(self._own.predicted.shape)) for name, each in found.items()}
        return {self._yardstick.guess: self._plain(scored), **rivals}

    def periods(self) -> list[Period]:
        names = np.full(len(self._truth), "all") if self._times is None else _period_names(self._times)
        order = names if self._times is None else names[np.argsort(self._times.to_numpy(), kind="stable")]
        return [self._period(str(name), names == name) for name in pd.unique(order)]

    def _period(self, name: str, rows: np.ndarray) -> Period:
        truth, own = self._truth[rows], self._own.take(rows)
        means = np.nan, np.nan
        if len(self._model.classes) == 2:
            means = float(np.mean(truth == 1)), float(own.predicted[:, 1].mean())
        elif not self._classes and not self._model.ranking:
            means = float(self._yardstick.outcomes(truth).mean()), float(own.predicted.mean())
        rivals = {rival: main_score(self._yardstick, truth, each.take(rows)) for rival, each in self._rivals.items()}
        ends = interval(draws(self._yardstick, truth, [own], self._owners[rows])[0])
        return Period(name, len(truth), *means, measure(self._yardstick, truth, own), ends, rivals)

    def findings(self) -> Iterator[Finding]:
        """On the latest period, with as many before it as it takes to have enough examples."""
        rows = np.ones(len(self._truth), dtype=bool)
        if self._times is not None:
            names = _period_names(self._times)
            rows = np.isin(names, names[latest(self._times, _FEWEST_JUDGED)])
        truth, metric, which = self._truth[rows], main_metric(self._model), "the labelled examples"
        if self._times is not None:
            which = f"the {len(truth):,} examples from {show_time(self._times[rows].min())} on"
        yield from self._new_classes(truth, which)
        yield from self._bias(rows, which)
        yield from self._coverage(rows, which)
        own, plain, *others = draws(
            self._yardstick, truth, [f.take(rows) for f in (self._own, *self._rivals.values())], self._owners[rows]
        )
        skill = self._skill(own, plain)
        if np.isnan(skill).all():
            return
        score = f"On {which}, {metric} is {main_score(self._yardstick, truth, self._own.take(rows)):,.3f}"
        if expected := self._expected():
            least, source = expected
            lost = _LOST_OF_LISTS * least if self._model.ranking else max(_LOST_SHARE * least, _LOST_SKILL)
            if np.nanmean(skill) + _ERRORS * np.nanstd(skill) < least - lost:
                beside = "" if self._yardstick.is_ranked else f", and that of the mean {np.nanmean(plain):,.3f}"
                evidence = f"The score has dropped. {score}{beside}. {source}."
                yield Finding("score_drop", Severity.ALARM, evidence, advice="Fix any fault in the tables, or retrain.")
        standings = (standing_of(own, each, self._yardstick.is_ranked) for each in (plain, *others))
        if better := [name for name, each in zip(self._rivals, standings, strict=True) if each is Standing.WORSE]:
            yield Finding("beaten", Severity.WARNING, f"{score}. A baseline is clearly better: {'; '.join(better)}.")

    def _bias(self, rows: np.ndarray, which: str) -> Iterator[Finding]:
        """Against the periods of the training, and any that lie a year back."""
        all_times = self._settled.times
        if all_times is None or self._times is None or self._model.ranking:
            return
        is_earlier = self._is_old
        if self._model.problem.has_calendar:
            is_earlier = is_earlier | (all_times <= self._times[rows].min() - 0.9 * YEAR).to_numpy()
        if not len(old := np.flatnonzero(is_earlier)):
            return
        old = old[evenly(len(old), MAX_SCORED // 5)]
        then = forecast(self._estimator, self._settled.X.iloc[old], self._classes).predicted
        names, now = _period_names(all_times.iloc[old]), self._own.predicted[rows]
        labels, outcomes = list(enumerate(self._model.classes)), self._yardstick.outcomes
        before, is_share = outcomes(self._all_truth[old]), self._yardstick.is_ranked
        for place, label in (labels[1:] if len(labels) == 2 else labels) or [(-1, "")]:
            latest = _outcomes(outcomes(self._truth[rows]), now, place)
            earlier = [_outcomes(before[names == n], then[names == n], place) for n in np.unique(names)]
            if is_biased(latest, earlier, is_share):
                actual, predicted = (f"{each.mean():.0%}" if is_share else f"{each.mean():,.4g}" for each in latest)
                found = (
                    f"is {label} for {actual}" if labels else f"came for {actual}" if is_share else f"averages {actual}"
                )
                evidence = f"On {which}, the outcome {found}, and the model expected {predicted}."
                advice = "Fix any fault in the tables. If the change is real, retrain."
                yield Finding("outcome_shift", Severity.ALARM, evidence, advice=advice)
                return

    def _coverage(self, rows: np.ndarray, which: str) -> Iterator[Finding]:
        """An alarm takes twice the misses that a range allows, and more than luck could add."""
        if not isinstance(yardstick := self._yardstick, Ranges):
            return
        scores, allowed = yardstick.scores(self._truth[rows], self._own.take(rows)), 1 - yardstick.aim
        by_luck = _ERRORS * np.sqrt(allowed * yardstick.aim / len(np.unique(self._owners[rows])))
        if 1 - scores["coverage"] > allowed + max(min(allowed, yardstick.aim / 2), by_luck):
            evidence = f"On {which}, too many outcomes fell outside the range. {yardstick.remark(scores)}"
            yield Finding("low_coverage", Severity.ALARM, evidence, advice="Fix any fault in the tables, or retrain.")

    def _new_classes(self, truth: np.ndarray, which: str) -> Iterator[Finding]:
        if self._classes and len(new := truth[truth >= len(self._model.classes)]):
            share, counts = len(new) / len(truth), pd.Series([self._classes[each] for each in new]).value_counts()
            evidence = f"The outcome is {named(counts)}, which the model cannot predict, in {share:.1%} of {which}."
            severity = Severity.ALARM if share >= _NEW_CLASS_SHARE else Severity.WARNING
            yield Finding("new_class", severity, evidence, advice="Retrain, or check the target.")

    def _skill(self, figure: Any, plain: Any) -> Any:
        """0 for a constant and 1 for no error. Unlike a mean error, it does not grow with the season's amounts."""
        if self._model.ranking:
            return np.asarray(figure)
        with np.errstate(all="ignore"):
            skill = 2 * figure - 1 if self._yardstick.is_ranked else 1 - np.divide(figure, plain)
        return np.where(np.isfinite(skill), skill, np.nan)

    def _expected(self) -> tuple[float, str] | None:
        """The least skill that the model surely had, and a sentence on how that is known."""
        held_out, metric = self._model.training and self._model.training.held_out, main_metric(self._model)
        if held_out and held_out.interval and metric in held_out.scores and metric in held_out.baseline:
            worst = held_out.interval[0 if (is_ranked := self._yardstick.is_ranked) else 1]
            beside = "" if is_ranked else f" and {held_out.baseline[metric]:,.3f}"
            source = f"Held out, {'it was' if is_ranked else 'they were'} {held_out.scores[metric]:,.3f}{beside}"
            return float(self._skill(worst, held_out.baseline[metric])), source
        return self._expected_of_one_feature()

    def _expected_of_one_feature(self) -> tuple[float, str] | None:
        """Its score on its own examples flatters a model, so its best feature's counts if that is lower."""
        X, features = self._settled.X, self._model.ensemble.features
        old = np.flatnonzero(self._is_old)
        if len(old) < _FEWEST_JUDGED or not features:
            return None
        tried = np.zeros(len(X), dtype=bool)
        tried[old[evenly(len(old), min(len(old) // 2, MAX_SCORED // 10))]] = True
        own, truth = forecast(self._estimator, X[tried], self._classes), self._all_truth[tried]
        forecasts = [own, self._plain(tried)]
        if not self._model.ranking:
            split = self._is_old & ~tried, tried
            predicted = from_one_feature(self._estimator.task, X, self._targets, features, split)[1]
            forecasts.insert(1, Forecast(predicted.reshape(own.predicted.shape)))
        *both, plain = draws(self._yardstick, truth, forecasts, owners_of(self._model.problem, X)[tried])
        lows = [interval(self._skill(each, plain))[0] for each in both]
        figure = main_score(self._yardstick, truth, forecasts[int(np.argmin(lows))])
        beside = "" if self._yardstick.is_ranked else f", beside {np.nanmean(plain):,.3f}"
        return min(lows), f"On earlier examples it was {figure:,.3f} or better{beside}"


def _outcomes(truth: np.ndarray, predicted: np.ndarray, place: int) -> Outcomes:
    """Of the class at that place, if there are classes."""
    return Outcomes(truth, predicted) if predicted.ndim == 1 else Outcomes(1.0 * (truth == place), predicted[:, place])


def _period_names(times: pd.Series) -> np.ndarray:
    """Each cutoff if they are few, and else the finest part of the calendar that gives few periods."""
    if times.nunique() <= _MAX_PERIODS:
        return times.map({each: show_time(each) for each in times.drop_duplicates()}).to_numpy(str)
    for unit in ("D", "W", "M", "Q", "Y") if times.dtype.kind == "M" else ():
        if (periods := times.dt.to_period(unit)).nunique() <= _MAX_PERIODS:
            return periods.astype(str).str.replace("/", " to ").to_numpy(str)
    steps = times.dt.year if times.dtype.kind == "M" else times
    groups = steps.groupby((steps.rank(method="dense") - 1) // -(-steps.nunique() // _MAX_PERIODS))
    return groups.transform(lambda some: " to ".join(dict.fromkeys(map(show_time, (some.min(), some.max()))))).to_numpy(
        str
    )
