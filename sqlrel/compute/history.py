"""A path's rows for some examples, joined once and then asked many questions.

A back end only selects rows and gives their statistics, as `Cells`. Which examples see them, how bins add up to
conditions and how statistics become an aggregate is the same for both.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlrel.compute.bins import UNREFINED, Bins, Histogram
from sqlrel.compute.examples import Examples
from sqlrel.compute.joining import join_fault
from sqlrel.compute.rows import Key, Rows, arrange
from sqlrel.compute.sweep import ADD, GREATEST, MOMENTS, Spans, sweep, sweep_each
from sqlrel.compute.timeline import Timeline, Timing
from sqlrel.language.functions import ENDS, FUNCTIONS, Statistic
from sqlrel.language.inputs import attributes_of, branches_of, can_share, is_same_on_every_way, time_attribute
from sqlrel.language.paths import is_category
from sqlrel.language.terms import Age, Aggregate, Attribute, Condition, Path
from sqlrel.sql.compile.histories import OWNER
from sqlrel.sql.search.histograms import PERIOD, RECENCY, SCRAMBLE
from sqlrel.sql.search.history_query import HistoryQuery

Column: TypeAlias = np.ndarray | pa.Array  # numbers with NaN for NULL, or categories
_IGNORE_REPEATS = (Statistic.INSTANCES, Statistic.MIN, Statistic.MAX, *ENDS)
_BY_LEAST = (Statistic.MIN, Statistic.LATEST)
_SIMPLE = dict.fromkeys((Statistic.COUNT, Statistic.INSTANCES, Statistic.SUM), ADD)
_SIMPLE |= dict.fromkeys((Statistic.MIN, Statistic.MAX, *ENDS), GREATEST)
_SWEPT_AT_ONCE = 2_000_000  # statistics times rows
_FEWEST_SAMPLED_OWNERS = 200


class Request(NamedTuple):
    """A statistic of the rows that meet conditions which do not depend on the example."""

    statistic: Statistic
    measure: Attribute | None
    conditions: tuple[Condition, ...]
    branches: tuple[Attribute, ...]
    age: Attribute | None  # for a slope
    apart: frozenset[Attribute] = frozenset()  # the timeline reads these, so rows that differ in them stay apart

    @property
    def selection(self) -> tuple:
        return self.measure, self.conditions, self.branches, self.statistic is Statistic.INSTANCES


@dataclass(frozen=True)
class Cells:
    """Sets of selected rows that are in the same bins, and that the same examples see. The latest come first."""

    states: np.ndarray  # per cell its statistic, or its moments; for distinct values and the mode, its value
    bins: np.ndarray  # cell by attribute
    rows: np.ndarray | None  # per cell one of its rows, ascending; None if each row is a cell
    has_extremes: bool = False  # whether cells have a lowest and a highest bin, as `Histogram.roll_ups` describes
    categories: pa.Array | None = None  # that the values are places among
    sizes: np.ndarray | None = None  # for the mode, how many rows each cell has; None for one each


class ArrayArithmetic:
    def difference(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left - right

    def ratio(self, numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            quotient = numerator / denominator
        # 0 / 0 is NaN already, and a mask that is seldom true is much faster.
        np.copyto(quotient, np.nan, where=np.isinf(quotient) & (denominator == 0))
        return quotient

    def less_one(self, value: np.ndarray) -> np.ndarray:
        return value - 1

    def negative(self, value: np.ndarray) -> np.ndarray:
        return 0 - value  # which is never -0

    def root(self, value: np.ndarray) -> np.ndarray:
        return np.sqrt(np.abs(value))

    def is_positive(self, value: np.ndarray) -> np.ndarray:
        return (value > 0).astype(float)


ARITHMETIC = ArrayArithmetic()


def as_numbers(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def finish(aggregate: Aggregate, statistics: Sequence[np.ndarray], categories: pa.Array | None = None) -> Column:
    function = FUNCTIONS[aggregate.function]
    values = function.finish(ARITHMETIC, *statistics)
    if function.picks and categories is not None:
        return categories.take(pa.array(values, from_pandas=True).cast(pa.int32()))
    return values


class History(ABC):
    def __init__(
        self, examples: Examples, path: Path, attributes: Sequence[Attribute], query: HistoryQuery, asked: pa.Table
    ) -> None:
        self.session, self.problem, self.path = examples.session, examples.problem, path
        self.query, self._examples, self.fault = query, asked, join_fault(path)
        self._names, self.owner_of = np.unique(self._examples[OWNER].to_numpy(), return_inverse=True)
        self._held = set(attributes)
        self._group_of = self.owner_of
        self.timeline: Timeline | None = None

    @abstractmethod
    def sample(self, max_rows: int) -> tuple[Rows, np.ndarray]:
        """Rows that hold at least those of the `_sampled_owners`, and the mask of these."""

    @abstractmethod
    def _aggregate_unshared(self, aggregates: Sequence[Aggregate]) -> list[Column]:
        """Each aggregate by owner."""

    @abstractmethod
    def _cells(self, requests: Sequence[Request], histogram: Histogram) -> Iterator[Cells]:
        """For each request in turn."""

    def prepare(self, tested: Sequence[Bins]) -> None:  # noqa: B027
        """Called once, before the first histogram over any of these."""

    def close(self) -> None:  # noqa: B027
        """Frees what the engine holds."""

    def _is_always_known(self, attribute: Attribute) -> bool:
        return False

    def holds(self, aggregate: Aggregate) -> bool:
        is_held = self._held.issuperset(attributes_of(self.problem, aggregate))
        return is_held and (not self.timeline or can_share(self.problem, aggregate))

    def has_histogram(self, aggregate: Aggregate) -> bool:
        """Whether one pass gives all the refinements of an aggregate that the history holds."""
        statistics = FUNCTIONS[aggregate.function].statistics
        needs_all_values = Statistic.MODE in statistics or Statistic.MEDIAN in statistics
        if needs_all_values or branches_of(aggregate) or not is_same_on_every_way(self.problem, aggregate):
            return False
        return not self.timeline or not any(map(self._counts_once, statistics))

    def aggregate(self, aggregates: Sequence[Aggregate]) -> list[Column]:
        """Each aggregate by example."""
        if not self.timeline:
            return [self._by_example(each) for each in self._aggregate_unshared(aggregates)]
        needs = [self._requests(aggregate) for aggregate in aggregates]
        timings: dict[Request, dict[Timing, np.ndarray]] = defaultdict(dict)
        for request, timing in (each for need in needs for each in need):
            timings[request][timing] = np.empty(0)
        categories = {}
        batch: dict[tuple[Timing, int, bytes], list[tuple[Request, Cells]]] = defaultdict(list)

        def run_batch() -> None:
            for (timing, how, _), alike in batch.items():
                spans = self._spans(*alike[0], timing)
                swept = sweep_each(how, [_signed_states(request.statistic, cells) for request, cells in alike], spans)
                for (request, cells), values in zip(alike, swept, strict=True):
                    timings[request][timing] = self._unsigned(request, cells, values)
            batch.clear()

        n_at_once = max(1, _SWEPT_AT_ONCE // max(len(self._rows), len(self._group_of)))
        for done, (request, cells) in enumerate(zip(timings, self._cells(list(timings), UNREFINED), strict=True), 1):
            categories[request] = cells.categories
            if request.statistic in _SIMPLE and cells.rows is None:
                # Rows that the path repeats count once, so only requests that select the same rows share spans.
                selected = np.packbits(np.isnan(cells.states)) if self._counts_once(request.statistic) else b""
                for timing in timings[request]:
                    batch[timing, _SIMPLE[request.statistic], bytes(selected)].append((request, cells))
            else:
                timings[request] = {
                    each: self._statistic(request, cells, each, UNREFINED)[0] for each in timings[request]
                }
            if done % n_at_once == 0 or done == len(timings):
                run_batch()
        return [
            self._by_example(finish(aggregate, [timings[a][b] for a, b in need], categories[need[0][0]]))
            for aggregate, need in zip(aggregates, needs, strict=True)
        ]

    def refine(self, aggregates: Sequence[Aggregate], histogram: Histogram) -> Iterator[np.ndarray]:
        """For each aggregate in turn, condition by example. All the conditions must wait for the same times."""
        waits = self.timeline.timing(histogram.conditions[:1]) if self.timeline else frozenset()
        needs = [[(request, timing | waits) for request, timing in self._requests(each)] for each in aggregates]
        last_use = {key: i for i, need in enumerate(needs) for key in need}
        cells, found = self._cells([request for request, _ in last_use], histogram), dict[object, np.ndarray]()
        for i, (aggregate, need) in enumerate(zip(aggregates, needs, strict=True)):
            found |= {key: self._statistic(key[0], next(cells), key[1], histogram) for key in need if key not in found}
            yield self._by_example(
                finish(aggregate, [found.pop(key) if last_use[key] == i else found[key] for key in need])
            )

    def _requests(self, aggregate: Aggregate) -> list[tuple[Request, Timing]]:
        conditions, measure, branches = aggregate.conditions, aggregate.measure, tuple(branches_of(aggregate))
        timing: Timing = frozenset()
        if self.timeline:
            timing = self.timeline.timing(conditions, [measure])
            conditions = [each for each in conditions if not self.timeline.decides(each)]
        apart, found = frozenset(each.attribute for each in timing if isinstance(each, Condition)), []
        for statistic in FUNCTIONS[aggregate.function].statistics:
            age = time_attribute(self.problem, aggregate, statistic) if statistic is Statistic.SLOPE else None
            is_plain_count = statistic is Statistic.COUNT and measure and self._is_always_known(measure)
            request = Request(statistic, None if is_plain_count else measure, tuple(conditions), branches, age, apart)
            found.append((request, timing))
        return found

    def _counts_once(self, statistic: Statistic) -> bool:
        """Whether rows must first be merged: those with one value, or the ways to one stored row."""
        return statistic is Statistic.DISTINCT or (bool(self.query.identity) and statistic not in _IGNORE_REPEATS)

    def _merges_first(self, request: Request) -> bool:
        """Whether the back end does that. In a shared history it depends on the example, and so comes later."""
        return not self.timeline and self._counts_once(request.statistic)

    def _statistic(self, request: Request, cells: Cells, timing: Timing, histogram: Histogram) -> np.ndarray:
        """Condition by group."""
        statistic, states, bins = request.statistic, cells.states, cells.bins
        spans = self._spans(request, cells, timing)

        def swept(how: int, states: np.ndarray) -> np.ndarray:
            return sweep(how, states, bins, histogram, cells.has_extremes, spans)

        if self.timeline and statistic in (Statistic.DISTINCT, Statistic.MODE):
            distinct, codes = (None, states) if cells.categories is not None else np.unique(states, return_inverse=True)
            codes = np.where(np.isnan(states), -1, codes).astype(np.int64)
            if statistic is Statistic.DISTINCT:
                spans = spans.once(codes)
                return swept(ADD, np.ones(len(codes)))[0]
            n = codes.max(initial=0) + 1
            spans, codes, votes = spans.tallies(codes, np.ones(len(codes)) if cells.sizes is None else cells.sizes)
            bins = np.ones((len(codes), 1), np.uint16)
            values = -swept(GREATEST, votes * n - codes)[0] % n
            return self._as_seen(request, values if distinct is None else _taken(distinct, values))
        if statistic in (Statistic.VARIANCE, Statistic.SLOPE):
            variance, slope = swept(MOMENTS, states)
            return slope * -(self.timeline.unit(request.age) if self.timeline else 1.0) if request.age else variance
        return self._unsigned(request, cells, swept(_SIMPLE.get(statistic, ADD), _signed_states(statistic, cells))[0])

    def _spans(self, request: Request, cells: Cells, timing: Timing) -> Spans:
        spans = self.timeline.spans(timing) if self.timeline else self._whole_owners
        spans = spans if cells.rows is None else spans.among(cells.rows)
        if self.timeline and self.query.identity and request.statistic not in (*_IGNORE_REPEATS, Statistic.DISTINCT):
            stored = self._rows.stored_rows[slice(None) if cells.rows is None else cells.rows]
            if len(stored):
                return spans.once(np.where(np.isnan(cells.states.reshape(len(stored), -1)[:, 0]), -1, stored))
        return spans

    def _unsigned(self, request: Request, cells: Cells, swept: np.ndarray) -> np.ndarray:
        """The statistic, from a sweep of its `_signed_states`."""
        if _SIMPLE.get(request.statistic) != GREATEST:
            return swept
        values = -swept if request.statistic in _BY_LEAST else swept
        return self._as_seen(request, _taken(cells.states, values) if request.statistic in ENDS else values)

    def _as_seen(self, request: Request, picked: np.ndarray) -> np.ndarray:
        is_age = request.measure and isinstance(request.measure.value, Age)
        return self.timeline.ages(request.measure, picked) if self.timeline and request.measure and is_age else picked

    def _by_example(self, values: Column) -> Column:
        if self._is_in_order:
            return values
        return values.take(self._group_of, axis=-1) if isinstance(values, np.ndarray) else values.take(self._group_of)

    @cached_property
    def _is_in_order(self) -> bool:
        return np.array_equal(self._group_of, np.arange(len(self._group_of)))

    @cached_property
    def _whole_owners(self) -> Spans:
        owners = np.arange(len(self._rows.starts))
        return Spans(self._rows.starts[:-1], self._rows.starts[1:], owners[:-1], owners[1:], owners)

    def _start_timeline(self, rows: Rows, values_of: Callable[[Attribute], Rows]) -> None:
        self._rows = rows
        if self.query.is_shared:
            self.timeline = Timeline(self.problem, self.query, self._examples, self.owner_of, rows, values_of)
            self._group_of = self.timeline.group_of

    def _arranged(self, joined: pa.Table, order: Sequence[str], recency: Attribute | None) -> Rows:
        """Of those of the query's columns that were fetched."""
        attributes = {name: attribute for attribute, name in self.query.columns.items()} | {RECENCY: self.query.recency}
        names = [name for name in joined.column_names if name != OWNER and (name in attributes or name not in order)]
        fetched = dict(zip(joined.column_names, joined.columns, strict=True))
        columns: dict[Key, pa.ChunkedArray] = {attributes.get(name) or name: fetched[name] for name in names}
        categorical = [each for each in self.query.columns if self.is_category(each)]
        owners = pc.take(self.owner_of.astype(np.int32), joined[OWNER]).to_numpy()
        keys = [fetched[name] for name in order]
        return arrange(
            owners, len(self._names), columns, categorical, keys, bool(order and self.query.identity), recency
        )

    def is_category(self, attribute: Attribute) -> bool:
        return is_category(self.problem, self.path[attribute.position].target, attribute.value)

    def _sampled_share(self, sizes: np.ndarray, max_rows: int) -> float:
        return max(max_rows / max(sizes.sum(), 1), _FEWEST_SAMPLED_OWNERS / max(int(np.count_nonzero(sizes)), 1))

    def _sampled_owners(self, sizes: np.ndarray, max_rows: int) -> np.ndarray:
        """Those that `in_sample` picks in SQL."""
        return self._names * SCRAMBLE % PERIOD < round(self._sampled_share(sizes, max_rows) * PERIOD)


def _signed_states(statistic: Statistic, cells: Cells) -> np.ndarray:
    """The least is the greatest with the sign changed, and the first or latest is found by its place."""
    states = cells.states * 0 + np.arange(len(cells.states)) if statistic in ENDS else cells.states
    return -states if statistic in _BY_LEAST else states


def _taken(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """NaN where the place is."""
    return np.append(values, np.nan)[np.nan_to_num(places, nan=-1).astype(np.int64)]
