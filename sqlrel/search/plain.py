"""The plain features: what an analyst would try first on each path, and arithmetic between those. No label is read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from sqlrel.compute.bins import Bins, Shape
from sqlrel.compute.values import worked_out
from sqlrel.language import derivations
from sqlrel.language.paths import is_category
from sqlrel.language.terms import (
    Age,
    Aggregate,
    Attribute,
    Condition,
    Day,
    Field,
    Formula,
    Holds,
    Path,
    Ratio,
    Recency,
    Test,
    Value,
    aggregates_in,
    over,
)
from sqlrel.search.config import LIMITS, TUNING
from sqlrel.search.plan import Reach
from sqlrel.search.searched_path import SearchedPath
from sqlrel.search.seasons import Rhythm, Seasons, is_large_group
from sqlrel.search.space import Space
from sqlrel.trees.block import Block


def plain_features(space: Space) -> Iterator[Block]:
    yield space.direct
    yield from map(space.steering.allowed, _of_paths(space))


def _of_paths(space: Space) -> Iterator[Block]:
    found: dict[Value, np.ndarray] = {}
    seasons = Seasons(space.problem)
    for path in space.paths_in_time():
        plain = _OfPath(space, path)
        block = space.evaluate(
            [*plain.aggregates(), *seasons.parts(path, plain.yearly() * space.has_recurring_entities, plain.rhythm)]
        )
        values = dict(zip(map(block.feature, range(len(block))), block.values, strict=True))
        yield block.take(np.flatnonzero([each not in seasons.only_parts for each in values]))
        yield _as_block(space, dict(plain.ratios(values)))
        yield from plain.by_kind()
        found |= values
    own = dict(zip(map(space.direct.feature, range(len(space.direct))), space.direct.values, strict=True))
    values = own | found
    formulas = [
        *seasons.forecasts(),
        *_against_own(space, own, found),
        *_between_roles(space, own | found),
        *_against_peers(found),
    ]
    yield _as_block(space, {each: worked_out(each, values) for each in formulas})


def _as_block(space: Space, values: Mapping[Value, np.ndarray]) -> Block:
    return space.as_block(list(values), np.array(list(values.values())).reshape(len(values), space.n_examples))


class _OfPath:
    def __init__(self, space: Space, path: Path) -> None:
        self._space, self._problem, self._path = space, space.problem, path
        self._searched: SearchedPath = space.searched(path)
        self._count, last, size = over(path), len(path) - 1, space.size_of(path)
        is_pair = len(path[0].shared) > 1
        self._is_near = (size.reach <= Reach.PARENT or is_pair) and size.per_example <= TUNING.few_rows
        self._is_chain = size.reach is Reach.CHAIN
        profile = self._searched.profile
        numbers = [each for each in profile.varying if each.position == last and each in profile.spreads]
        numbers = [each for each in numbers if not isinstance(each.value, Age | Day | Recency | Holds)]
        self._measures = [each for each in numbers if not getattr(each.value, "via", ())]
        self._age = age if (age := derivations.age_along(self._problem, path)) in profile.varying else None
        self._is_ordered = Attribute(last, Recency()) in profile.varying and size.per_example <= TUNING.few_rows
        self._is_ordered &= space.exports_cheaply(self._count.where(Condition(last, Test(Recency(), "<=", 1))))
        self.rhythm, self._windows, self._last_rows = Rhythm(0, 0, 0), list[Condition](), list[Condition]()
        if self._age and not self._is_chain:
            ages = space.evaluate([over(path, function, self._age) for function in ("min", "max", "gap")]).values
            self._windows = self._choose_windows(ages[0])
            latest, oldest, gap = map(_known_quantile, ages, (0.5, 0.75, 0.5))
            self.rhythm = Rhythm(latest, oldest, gap)
            self._last_rows = [Condition(last, Test(Recency(), "<=", k)) for k in TUNING.last_rows] * self._is_ordered

    def _choose_windows(self, latest: np.ndarray) -> list[Condition]:
        """From one in which a fair share of the examples have a row, to one that holds most rows."""
        length_of = self._searched.window_lengths
        horizon = self._problem.question.horizon
        shortest = max(_known_quantile(latest, 0.2), horizon.in_ages / 2 if horizon else 0)
        windows = [each for each, length in length_of.items() if length >= shortest] or list(length_of)[-1:]
        places = np.linspace(0, len(windows) - 1, round(TUNING.windows * max(self._space.bias.breadth, 1)) + 1)[:-1]
        return [windows[i] for i in np.unique(np.round(places)).astype(int)] if windows else []

    def aggregates(self) -> list[Aggregate]:
        path, summaries = self._path, self._space.summaries_of(self._path)
        if not self._is_near:
            summaries = [each for each in summaries if self._suits_many_rows(each)]
        found = [each for each in summaries if each.function not in ("median", "first")]
        spans = [*self._windows, *self._last_rows]
        averages = [over(path, "avg", each) for each in self._measures]
        totals = [over(path, "sum", each) for each in self._measures]
        found += [each.where(span) for each in averages for span in spans]
        found += [each.where(span) for each in (self._count, *totals * self._is_near) for span in self._windows]
        found += [*totals, *(replace(each, function="count") for each in totals)] * bool(self._windows)
        days = [each for each in summaries if each.function == "count_distinct" and isinstance(each.of, Day)]
        return list(dict.fromkeys(found + [each.where(span) for each in days for span in self._windows]))

    def _suits_many_rows(self, aggregate: Aggregate) -> bool:
        if aggregate.function == "latest":
            return self._is_ordered and aggregate.measure in self._measures
        if isinstance(aggregate.of, Age) and aggregate.function != "until":
            return self._is_ordered and aggregate.measure == self._age
        return aggregate.function in ("count", "avg", "until") or (
            self._is_chain and aggregate.function in ("min", "max")
        )

    def yearly(self) -> list[Aggregate]:
        """The amounts that may follow the seasons."""
        spreads = self._searched.profile.spreads
        amounts = [each for each in self._measures if spreads[each].is_positive]
        amounts = amounts * (len(amounts) <= TUNING.narrow_table)
        return [self._count, *(over(self._path, f, each) for each in amounts for f in ("avg", "sum"))] * bool(
            self._windows
        )

    def ratios(self, values: Mapping[Value, np.ndarray]) -> Iterator[tuple[Value, np.ndarray]]:
        """Recent against usual, shrunk means, and rates."""
        pairs = [(self._count.where(window), self._count) for window in self._windows[:2]]
        for measure in self._measures if self._windows else ():
            total, average = (over(self._path, function, measure) for function in ("sum", "avg"))
            count = replace(total, function="count")
            if self._searched.profile.spreads[measure].is_positive:
                pairs.append((average.where((self._last_rows or self._windows)[0]), average))
            if total in values and count in values and values[count].any() and self._is_ordered:
                prior = float(f"{values[total].sum() / values[count].sum():.2g}")
                shrunk = Ratio(total, count, prior, TUNING.prior_rows)
                yield shrunk, (values[total] + prior * shrunk.prior_rows) / (values[count] + shrunk.prior_rows)
        yield from self._rates(values)
        for part, whole in pairs:
            if part in values and whole in values:
                yield Ratio(part, whole), worked_out(Formula(part, "/", whole), values)

    def _rates(self, values: Mapping[Value, np.ndarray]) -> Iterator[tuple[Value, np.ndarray]]:
        """Totals per day since the first row. The shortest window is added, or a newcomer's rate would be huge."""
        if not (self._age and self._windows and self._is_near) or len(self._measures) > TUNING.narrow_table:
            return
        oldest = over(self._path, "max", self._age)
        added = max(1, round(self._searched.window_lengths[self._windows[0]]))
        for total in (self._count, *(over(self._path, "sum", each) for each in self._measures)):
            if total in values and oldest in values:
                yield Ratio(total, oldest, 0.0, added), values[total] / (values[oldest] + added)

    def by_kind(self) -> Iterator[Block]:
        """Each kind of row apart: how many, their share and their age, and a measurement's values."""
        searched, count = self._searched, self._count
        if not searched.history.has_histogram(count):
            return
        if not self._windows and not self._space.size_of(self._path).is_long:
            # With no time to tell rows apart by, what they are is all there is.
            yield from self._space.refine([count])
        else:
            kinds = list(filter(self._is_kind, searched.held_bins))
            recent = [*(self._windows[1:2] if self._is_near else self._windows[::2]), *self._last_rows[-1:]]
            ages = [over(self._path, "min", self._age)] if self._is_near else []
            wanted = [count, *map(count.where, recent), *filter(searched.history.has_histogram, ages)]
            is_own = self._space.size_of(self._path).reach is Reach.OWN
            yield from searched.by_bins(wanted, kinds, 0 if is_own else TUNING.common_kind)
        if self._is_near:
            yield from searched.by_category(list(filter(searched.history.holds, self._space.summaries_of(self._path))))

    def _is_kind(self, bins: Bins) -> bool:
        if bins.shape is not Shape.EACH:  # the tails of a rating or an amount are kinds too
            return bins.attribute in self._measures and len(self._measures) <= LIMITS.formulas
        return len(getattr(bins.attribute.value, "via", ())) < 2


def _known_quantile(values: np.ndarray, share: float) -> float:
    return float(np.quantile(known, share)) if len(known := values[values == values]) else 0.0


def _against_own(space: Space, own: Mapping[Value, np.ndarray], found: Mapping[Value, np.ndarray]) -> Iterator[Formula]:
    """The example's number against the same column's usual and latest values, as a price against the usual price."""
    problem = space.problem
    numbers = [each for each in own if isinstance(each, Field) and not is_category(problem, problem.table, each)]
    for field in numbers:
        is_positive = not (own[field] <= 0).any()
        for usual in (each for each in found if isinstance(each, Aggregate)):
            if usual.function in ("avg", "latest") and usual.of == Field(field.column) and _has_no_window(usual):
                yield Formula(field, "/" if is_positive else "-", usual)


def _against_peers(found: Mapping[Value, np.ndarray]) -> Iterator[Formula]:
    """The entity's latest value as a multiple of a larger group's recent average, which takes out what all share."""
    aggregates = [each for each in found if isinstance(each, Aggregate) and isinstance(each.of, Field)]
    peers: dict[tuple[Path, Value | None], Aggregate] = {}
    for each in aggregates:
        if each.function == "avg" and is_large_group(each.path) and not _has_no_window(each):
            peers.setdefault((each.path, each.of), each)  # the shortest window comes first
    for own in (each for each in aggregates if each.function == "latest" and not each.path[0].is_match):
        for (path, of), usual in peers.items():
            if (path[-1].target, of) == (own.path[-1].target, own.of):
                yield Formula(own, "-" if (found[usual] <= 0).any() else "/", usual)


def _has_no_window(aggregate: Aggregate) -> bool:
    return not any(isinstance(test.value, Age) for _, test in aggregate.conditions)


def _between_roles(space: Space, values: Mapping[Value, np.ndarray]) -> Iterator[Formula]:
    """One side's value less the other's, as the home team's form less the away team's."""
    done: set[Value] = set()
    for feature in values:
        first = next(aggregates_in(feature), None)
        if isinstance(feature, Holds) or (first and first.function not in ("count", "sum", "avg", "latest")):
            continue
        done.add(feature)
        others: Sequence[Value] = list(derivations.counterparts(space.problem, feature))
        yield from (Formula(feature, "-", other) for other in others if other in values and other not in done)
