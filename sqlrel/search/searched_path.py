"""A path as a search holds it: its history, the conditions that its rows suggest, and a feature's refinements."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import cast

import numpy as np

from sqlrel.compute.bins import Bins, Histogram, Shape
from sqlrel.compute.history import ARITHMETIC, History
from sqlrel.compute.values import ratio_of
from sqlrel.language.bias import Bias
from sqlrel.language.paths import is_exact, is_whole
from sqlrel.language.refinement import refined
from sqlrel.language.terms import Aggregate, AsNumber, Attribute, Condition, Field, Ratio, Test, Value, aggregates_in
from sqlrel.search.categories import Groups
from sqlrel.search.config import LIMITS, TUNING
from sqlrel.search.profile import Spread, profile_history
from sqlrel.trees.block import Block
from sqlrel.trees.thresholds import noise_of

_VALUES_AT_ONCE = 10_000_000
_PER_CATEGORY = ("latest", "first", "avg", "min", "max", "sum")


class SearchedPath:
    """Conditions may test the attributes in `tested`; the history's others are only there to be counted."""

    def __init__(self, history: History, bias: Bias, tested: Sequence[Attribute], groups: Groups) -> None:
        self.history, self.path, self._problem = history, history.path, history.problem
        self.profile = profile_history(history, bias, list(dict.fromkeys(tested)), groups)
        timeline, self.windows = history.timeline, list[Condition]()
        # In a shared history, a condition that depends on the example is asked apart, and late columns by their times.
        self._apart: list[Condition] = []
        by_timing: dict[object, list[Bins]] = defaultdict(list)
        for bins in self.profile.bins:
            self.windows += bins.conditions if bins.shape is Shape.WINDOWS else []
            if timeline and timeline.decides(bins.conditions[0]):
                self._apart += bins.conditions
            else:
                by_timing[timeline and timeline.timing(bins.conditions[:1])].append(bins)
        self._histograms = [Histogram(parts) for parts in by_timing.values()] or [Histogram([])] * (not timeline)
        self._of_time = [Histogram([bins for bins in self.profile.bins if bins.shape is Shape.WINDOWS])] * (
            not timeline
        )
        # Each window of a shared history is a pass of its own, so over many rows the first level tries fewer.
        every = min(1 + timeline.n_rows // LIMITS.rows_per_window[0], LIMITS.rows_per_window[1]) if timeline else 1
        self._first_windows = self.windows[::every]
        self.conditions = [*self._apart, *(each for histogram in self._histograms for each in histogram.conditions)]
        self._by_timing, self.held_bins = list(by_timing.values()), list(chain(*by_timing.values()))
        self._prepare = cache(partial(history.prepare, self.held_bins))

    @property
    def window_lengths(self) -> dict[Condition, float]:
        """Of the windows that end at the cutoff, shortest first."""
        return {each: cast(float, each.test.operand) for each in self.windows if each.test.operator == "within"}

    def release(self) -> None:
        """Frees the rows once the search is over."""
        self.history.close()
        del self.history, self._prepare

    def few_kinds(self) -> list[Test]:
        """The values of those categories of the last row that have only a few."""
        own = (bins for bins in self.profile.bins if bins.position == len(self.path) - 1)
        few = (
            bins for bins in own if bins.attribute in self.profile.categories and len(bins.tests) <= TUNING.few_kinds
        )
        return [test for bins in few for test in bins.tests if test.operator == "=" and not test.value.via]  # type: ignore[attr-defined]

    def spread_of(self, aggregate: Aggregate) -> Spread | None:
        return self.profile.spreads.get(aggregate.measure) if aggregate.measure else None

    def noise(self, feature: Value) -> float:
        spread = self.spread_of(feature) if isinstance(feature, Aggregate) else None
        return 0.0 if is_exact(feature) else noise_of(spread.magnitude if spread else 1.0)

    def refinements(self, features: Sequence[Value], only_time: bool, shares: bool) -> Iterator[Block]:
        """Of features that have a histogram."""
        conditions = self._first_windows if only_time else self.conditions
        as_block = partial(self._block, conditions=conditions)

        ratios = [feature for feature in features if isinstance(feature, Ratio)]
        aggregates = list(dict.fromkeys(part for each in features for part in aggregates_in(each)))
        parts: dict[Aggregate, np.ndarray] = {}
        for aggregate, values in zip(aggregates, self._by_condition(aggregates, only_time), strict=True):
            if any(aggregate in (ratio.numerator, ratio.denominator) for ratio in ratios):
                parts[aggregate] = values
            if aggregate not in features:
                continue
            yield as_block(aggregate, values[1:])
            # Counts have a share for any condition; sums and averages of positive values, for windows.
            spread = self.spread_of(aggregate)
            if shares and aggregate.function == "count":
                yield _shares(aggregate, values, conditions)
            elif shares and aggregate.function in ("sum", "avg") and spread and spread.is_positive:
                yield _shares(aggregate, values[: 1 + len(self.windows)], conditions)
        for ratio in ratios:
            yield as_block(ratio, ratio_of(ratio, parts[ratio.numerator][1:], parts[ratio.denominator][1:]))

    def by_bins(self, aggregates: Sequence[Aggregate], chosen: Sequence[Bins], rarest: float) -> Iterator[Block]:
        """Each aggregate under each of these tests, and a count also as a share. The first must be the plain count.

        Of the thresholds it takes a few, and it leaves out a test that under the share `rarest` of the rows pass.
        """
        for parts in filter(None, ([bins for bins in alike if bins in chosen] for alike in self._by_timing)):
            self._prepare()
            histogram, kept = Histogram(parts), None
            for aggregate, values in zip(aggregates, self.history.refine(aggregates, histogram), strict=True):
                if kept is None:
                    totals = values.sum(axis=1)
                    kept = np.flatnonzero(np.append(True, _are_spread_out(parts)) & (totals >= rarest * totals[0]))
                values, conditions = values[kept], [histogram.conditions[i - 1] for i in kept[1:]]
                if aggregate.function == "count":
                    yield _shares(aggregate, values, conditions)
                if aggregate.function != "count" or not rarest or not aggregate.conditions:
                    yield self._block(aggregate, values[1:], conditions)

    def by_category(self, summaries: Sequence[Aggregate]) -> Iterator[Block]:
        """Where a row is one measurement of some kind: the aggregates of each kind's values."""
        history, last = self.history, len(self.path) - 1
        measured = [each for each in summaries if each.function in _PER_CATEGORY and _is_own_number(history, each)]
        n_measures = len({each.of for each in measured})
        kinds = [
            bins
            for bins in self.profile.bins
            if bins.position == last
            and bins.tests[1:]
            and history.is_category(bins.attribute)
            and bins.conditions[0] not in self._apart
        ]
        most_measures, most_pairs = LIMITS.per_category
        kinds = sorted(kinds, key=lambda bins: -len(bins.tests))[: most_pairs // max(n_measures, 1)]
        for bins in kinds if 0 < n_measures <= most_measures else ():
            self._prepare()
            for aggregate, values in zip(measured, history.refine(measured, Histogram([bins])), strict=True):
                yield self._block(aggregate, values[1:], bins.conditions)

    def _block(self, parent: Value, values: np.ndarray, conditions: Sequence[Condition]) -> Block:
        whole = np.full(len(values), is_whole(self._problem, self._problem.table, parent))
        noise = np.full(len(values), self.noise(parent))
        return Block(values, lambda i: refined(parent, conditions[i]), whole, noise, parent)

    def _by_condition(self, aggregates: list[Aggregate], only_time: bool) -> Iterator[np.ndarray]:
        """For each aggregate its values by example: unrefined in row 0, then under each condition."""
        history, histograms = self.history, self._of_time if only_time else self._histograms
        if histograms:
            self._prepare()
        answers = [history.refine(aggregates, histogram) for histogram in histograms]
        if not history.timeline:
            yield from answers[0]
            return
        apart = self._first_windows if only_time else self._apart
        n = 1 + len(apart)
        size = max(1, _VALUES_AT_ONCE // (n * len(history.owner_of)))
        for start in range(0, len(aggregates), size):
            some = aggregates[start : start + size]
            columns = history.aggregate([child for each in some for child in (each, *map(each.where, apart))])
            for at in range(0, len(columns), n):
                yield np.vstack([*columns[at : at + n], *(next(each)[1:] for each in answers)])

    def sampled_refinements(
        self, feature: Value, only_time: bool, shares: bool, random: np.random.Generator
    ) -> list[Value]:
        """For a feature with no histogram, whose refinements are each computed apart."""
        windows, others = self.windows, [] if only_time else self.conditions[len(self.windows) :]
        if len(others) > LIMITS.sampled_conditions:
            # Equalities are few and each is its own idea; thresholds are many and alike.
            weights = np.array([4.0 if condition.test.operator == "=" else 1.0 for condition in others])
            picked = random.choice(len(others), LIMITS.sampled_conditions, replace=False, p=weights / weights.sum())
            others = [others[i] for i in np.sort(picked)]
        first = next(aggregates_in(feature))
        if first.function == "latest" or any(test.is_about_time for _, test in first.conditions):
            windows = []  # they would say little
        found = [refined(feature, condition) for condition in (*windows, *others)]
        if shares and isinstance(feature, Aggregate) and feature.function == "count":
            found += [_share(feature, condition) for condition in (*windows, *others)]
        return found

    def retuned(self, aggregate: Aggregate) -> Iterator[Aggregate]:
        """The aggregate with one threshold moved, in finer steps than its bins take."""
        nearby = LIMITS.finer_thresholds[1]
        for condition in self.in_order(aggregate):
            position, test = condition
            spread = self.profile.spreads.get(condition.attribute)
            is_threshold = test.operator in (">", "<=") and not test.is_about_time
            if spread and is_threshold and isinstance(test.operand, int | float):
                finer = spread.finer()
                at = bisect_left(finer, test.operand)
                for constant in finer[max(0, at - nearby) : at + nearby + 1]:
                    yield aggregate.without(condition).where(Condition(position, replace(test, operand=constant)))

    def in_order(self, aggregate: Aggregate) -> list[Condition]:
        """Its conditions as the profile orders their attributes. In the clause, their names do."""
        places = {attribute: i for i, attribute in enumerate(self.profile.varying)}
        return sorted(aggregate.conditions, key=lambda each: places.get(each.attribute, -1))


def _is_own_number(history: History, aggregate: Aggregate) -> bool:
    measure = aggregate.measure
    is_own = measure and isinstance(measure.value, Field | AsNumber) and not getattr(measure.value, "via", ())
    return bool(measure and is_own and not history.is_category(measure) and history.has_histogram(aggregate))


def _are_spread_out(parts: Sequence[Bins]) -> list[bool]:
    """For each of their conditions. Of thresholds, every third one in the lower tail and then in the upper."""
    found = []
    for bins in parts:
        n = len(bins.conditions) // 2
        lower, upper = [i % 3 == 1 and 2 * i < n for i in range(n)], [i % 3 == 1 and 2 * i >= n for i in range(n)]
        found += [*lower, *upper] if bins.shape is Shape.THRESHOLDS and n > 3 else [True] * len(bins.conditions)
    return found


def _shares(parent: Aggregate, values: np.ndarray, conditions: Sequence[Condition]) -> Block:
    """`values` has the parent's in its first row, and then those under each condition."""
    whole, noise = np.zeros(len(values) - 1, dtype=bool), np.full(len(values) - 1, noise_of(1.0))
    return Block(ARITHMETIC.ratio(values[1:], values[0]), lambda i: _share(parent, conditions[i]), whole, noise, parent)


def _share(whole: Aggregate, condition: Condition) -> Ratio:
    return Ratio(whole.where(condition), whole)
