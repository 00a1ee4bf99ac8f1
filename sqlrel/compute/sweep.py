"""Merges the statistics of rows into those of the examples that see them, for every bin at once.

A run of rows is seen by a range of groups. Ranges of similar length that share a point are taken together: each is
added at its two ends, and running totals carry it inward to that point. Nothing is ever subtracted, so a row leaves no
trace outside its range, and time grows with rows plus groups.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from sqlrel import budget, kernels
from sqlrel.compute.bins import Histogram
from sqlrel.compute.rows import sort_by_group
from sqlrel.kernels import larger, smaller

ADD, GREATEST, MOMENTS = range(3)
N_MOMENTS = 5  # the count, the means of a value and a time, the time's squared deviations, and the products of both
_TILE = 32  # groups that are rolled up side by side


def _nothing() -> np.ndarray:
    return np.empty((0, 0))


@dataclass(frozen=True)
class Spans:
    """The rows from `low` up to `high` are seen by the groups from `first` up to `end`. Sorted by `first`."""

    low: np.ndarray
    high: np.ndarray
    first: np.ndarray
    end: np.ndarray
    owners: np.ndarray  # each owner's first group, and at the end their number
    place_of: np.ndarray | None = None  # each group's place, where they were sorted anew
    # Comparisons with the example, by span and by group: a group sees a span only if all the former are greater.
    values: np.ndarray = field(default_factory=_nothing)
    limits: np.ndarray = field(default_factory=_nothing)

    @cached_property
    def schedule(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Blocks of whole owners, by their first groups and first spans; and each block's spans, shortest first."""
        n_groups = self.owners[-1]
        blocks = np.unique(
            np.append(self.owners[np.searchsorted(self.owners, np.arange(0, n_groups, _TILE))], n_groups)
        )
        first_spans, n_bits = np.searchsorted(self.first, blocks), np.frexp(self.end - self.first)[1]
        block_of = np.repeat(np.arange(len(blocks) - 1), np.diff(first_spans))
        return blocks, first_spans, sort_by_group(block_of * 32 + n_bits, len(blocks) * 32)[0]

    @cached_property
    def widest_block(self) -> int:
        return int(np.diff(self.schedule[0]).max(initial=0))

    def among(self, rows: np.ndarray) -> "Spans":
        """The same spans over a sorted list of some rows, each of which may recur."""
        return replace(self, low=np.searchsorted(rows, self.low), high=np.searchsorted(rows, self.high))

    def once(self, codes: np.ndarray) -> "Spans":
        """Cut so that no group sees two rows with the same code, nor any with a negative one."""
        found, covered = (
            np.empty((3, (self.high - self.low).sum()), np.int64),
            np.zeros(codes.max(initial=0) + 1, np.int64),
        )
        low, first, end = found[
            :, : _first_of_each_code(self.low, self.high, self.first, self.end, codes, covered, found)
        ]
        order = np.argsort(first, kind="stable")
        return replace(self, low=low[order], high=low[order] + 1, first=first[order], end=end[order])

    def tallies(self, codes: np.ndarray, weights: np.ndarray) -> tuple["Spans", np.ndarray, np.ndarray]:
        """New rows, with a code and its total weight each, and the groups for which that is the total."""
        rows, spans = ranges(self.low, self.high)
        rows, spans = rows[codes[rows] >= 0], spans[codes[rows] >= 0]
        stride = self.owners[-1] + 1
        events = np.concatenate([codes[rows] * stride + border[spans] for border in (self.first, self.end)])
        events, which = np.unique(events, return_inverse=True)
        totals = np.bincount(which, np.concatenate([weights[rows], -weights[rows]]), len(events)).cumsum()
        kept = np.flatnonzero(totals)
        kept = kept[np.argsort(events[kept] % stride, kind="stable")]
        low, (code, first) = np.arange(len(kept)), np.divmod(events[kept], stride)
        return replace(self, low=low, high=low + 1, first=first, end=events[kept + 1] % stride), code, totals[kept]


def ranges(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All the numbers of several ranges, and which range each is from."""
    which = np.repeat(np.arange(len(low)), high - low)
    return np.arange(len(which)) + (high - np.cumsum(high - low))[which], which


def sweep(
    how: int, states: np.ndarray, bins: np.ndarray, histogram: Histogram, has_extremes: bool, spans: Spans
) -> np.ndarray:
    """Condition by group; for moments, the time's variance and then the slope.

    `states` is row by statistic, with NaN first where a row is not selected. `bins` is row by attribute.
    """
    n_bins = histogram.n_bins * (1 + has_extremes)
    return _swept(how, states, bins, n_bins, histogram.roll_ups[has_extremes], spans)


def sweep_each(how: int, states: Sequence[np.ndarray], spans: Spans) -> np.ndarray:
    """Statistic by group, for ADD or GREATEST with no bins. One pass serves all, as each stands in for a bin."""
    side_by_side, each = np.column_stack(states), np.arange(len(states))
    if how == ADD:
        np.copyto(side_by_side, 0.0, where=np.isnan(side_by_side))
    roll_up = np.column_stack([each, each, np.full(len(states), -1)])
    return _swept(how, side_by_side, np.empty((len(side_by_side), 0), np.uint16), len(states), roll_up, spans)[0]


def _swept(
    how: int, states: np.ndarray, bins: np.ndarray, n_bins: int, roll_up: np.ndarray, spans: Spans
) -> np.ndarray:
    n_groups = int(spans.owners[-1])
    result = np.empty((1 + (how == MOMENTS), len(roll_up), n_groups))
    runs = (spans.low, spans.high, spans.first, spans.end, spans.values, spans.limits)
    given = (how, states.reshape(-1), bins, n_bins, roll_up, *runs, *spans.schedule)
    width, n_widest = N_MOMENTS if how == MOMENTS else 1, spans.widest_block

    def sweep_blocks(start: int, stop: int) -> None:
        edges = np.full(n_widest * n_bins * width, -np.inf if how == GREATEST else 0.0)
        _sweep(*given, start, stop, np.empty_like(edges), edges, np.empty(len(roll_up) * _TILE * width), result)

    budget.in_parts(sweep_blocks, len(spans.schedule[0]) - 1, max(bins.size, states.size) + result.size)
    return result if spans.place_of is None else result.take(spans.place_of, axis=2)


@kernels.kernel
def _sweep(
    how: int,
    states: np.ndarray,
    bins: np.ndarray,
    n_bins: int,
    roll_up: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    first: np.ndarray,
    end: np.ndarray,
    values: np.ndarray,
    limits: np.ndarray,
    blocks: np.ndarray,
    first_spans: np.ndarray,
    order: np.ndarray,
    start: int,
    stop: int,
    cells: np.ndarray,
    edges: np.ndarray,
    rolled: np.ndarray,
    result: np.ndarray,
) -> None:
    """`cells` has a state per group and bin, and `edges` the same for the ranges that are being taken together."""
    width, empty = N_MOMENTS if how == MOMENTS else 1, -np.inf if how == GREATEST else 0.0
    size = n_bins * width
    for block in range(start, stop):
        origin, n = blocks[block], blocks[block + 1] - blocks[block]
        for i in range(np.uint64(n * size)):
            cells[i] = empty
        at, last = first_spans[block], first_spans[block + 1]
        while at < last:
            span, taken = order[at], at
            left, point, right = first[span], end[span], end[span]
            if len(values) or right - left == 1:
                for group in range(left, right):
                    is_seen = True
                    for comparison in range(len(values)):
                        is_seen &= values[comparison, span] > limits[comparison, group]
                    if is_seen:
                        _add_rows(how, cells, (group - origin) * size, states, bins, n_bins, low[span], high[span])
                at += 1
                continue
            while at < last and first[order[larger(at - 1, taken)]] <= first[order[at]] < point:
                point, right, at = smaller(point, end[order[at]]), larger(right, end[order[at]]), at + 1
            for span in order[taken:at]:
                _add_rows(how, edges, (first[span] - origin) * size, states, bins, n_bins, low[span], high[span])
                if end[span] > point:
                    _add_rows(how, edges, (end[span] - 1 - origin) * size, states, bins, n_bins, low[span], high[span])
            for outer, inner, step in ((left, point - 1, 1), (right - 1, point, -1)):
                for group in range(outer, inner + step, step):
                    here = (group - origin) * size
                    _merge(how, cells, here, edges, here, width, n_bins)
                    if group != inner:
                        _merge(how, edges, here + step * size, edges, here, width, n_bins)
                    for i in range(np.uint64(here), np.uint64(here + size)):
                        edges[i] = empty
        for tile in range(0, n, _TILE):
            lanes = smaller(_TILE, n - tile)
            for entry in range(len(roll_up)):
                row, tighter = roll_up[entry, 0], roll_up[entry, 2]
                into, source = row * _TILE * width, np.uint64(tighter * _TILE * width)
                for i in range(np.uint64(lanes * width)):
                    rolled[np.uint64(into) + i] = rolled[source + i] if tighter >= 0 else empty
                _merge(how, rolled, into, cells, tile * size + roll_up[entry, 1] * width, size, lanes)
                _finish(how, rolled, into, result, row, origin + tile, lanes)


@kernels.part
def _add_rows(
    how: int, cells: np.ndarray, node: int, states: np.ndarray, bins: np.ndarray, n_bins: int, low: int, high: int
) -> None:
    origin = np.uint64(node)
    if not bins.shape[1]:  # each row has a state for every bin
        for start in range(low * n_bins, high * n_bins, n_bins):
            _merge(how, cells, node, states, start, 1, n_bins)
        return
    for row in range(np.uint64(low), np.uint64(high)):
        first_moment: Any = np.int64(row) * N_MOMENTS
        state = states[first_moment] if how == MOMENTS else states[row]
        if state != state:
            continue
        if how == ADD:
            for i in range(np.uint64(bins.shape[1])):
                cells[origin + np.uint64(bins[row, i])] += state
        elif how == GREATEST:
            for i in range(np.uint64(bins.shape[1])):
                cell = origin + np.uint64(bins[row, i])
                cells[cell] = state if state > cells[cell] else cells[cell]
        else:
            for i in range(np.uint64(bins.shape[1])):
                _merge_moments(cells, node + bins[row, i] * N_MOMENTS, states, first_moment)


@kernels.part
def _merge(how: int, into: np.ndarray, at: int, source: np.ndarray, start: int, stride: int, n: int) -> None:
    """Merges `n` states that lie `stride` apart into as many that lie side by side."""
    target, origin, step = np.uint64(at), np.uint64(start), np.uint64(stride)
    if how == ADD:
        for i in range(np.uint64(n)):
            into[target + i] += source[origin + i * step]
    elif how == GREATEST:
        for i in range(np.uint64(n)):
            other = source[origin + i * step]
            into[target + i] = other if other > into[target + i] else into[target + i]
    else:
        for j in range(n):
            _merge_moments(into, at + j * N_MOMENTS, source, start + j * stride)


@kernels.part
def _merge_moments(into: np.ndarray, at: int, source: np.ndarray, start: int) -> None:
    """After Chan, Golub and LeVeque. Sums of squares would lose their digits far from 0."""
    if source[start] > 0:
        share = source[start] / (into[at] + source[start])
        value, time, weight = source[start + 1] - into[at + 1], source[start + 2] - into[at + 2], into[at] * share
        into[at] += source[start]
        into[at + 1] += value * share
        into[at + 2] += time * share
        into[at + 3] += source[start + 3] + weight * time * time
        into[at + 4] += source[start + 4] + weight * time * value


@kernels.part
def _finish(how: int, rolled: np.ndarray, at: int, result: np.ndarray, row: int, group: int, lanes: int) -> None:
    if how == MOMENTS:
        for lane in range(lanes):
            state = at + lane * N_MOMENTS
            result[0, row, group + lane] = rolled[state + 3] / (rolled[state] - 1) if rolled[state] > 1 else np.nan
            result[1, row, group + lane] = rolled[state + 4] / rolled[state + 3] if rolled[state + 3] > 0 else np.nan
    else:
        for i in range(np.uint64(lanes)):
            value = rolled[np.uint64(at) + i]
            result[0, row, np.uint64(group) + i] = value if value > -np.inf else np.nan


@kernels.kernel
def _first_of_each_code(
    low: np.ndarray,
    high: np.ndarray,
    first: np.ndarray,
    end: np.ndarray,
    codes: np.ndarray,
    covered: np.ndarray,
    found: np.ndarray,
) -> int:
    n = 0
    for span in range(len(low)):
        for row in range(low[span], high[span]):
            if codes[row] >= 0 and covered[codes[row]] < end[span]:
                found[0, n], found[1, n], found[2, n] = row, larger(first[span], covered[codes[row]]), end[span]
                covered[codes[row]] = end[span]
                n += 1
    return n
