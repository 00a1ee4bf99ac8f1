"""Merges the statistics of rows into those of the examples that see them, for every bin at once.

A run of rows is seen by a range of groups, which is a few nodes of a segment tree. Nothing is ever subtracted, so a
row leaves no trace outside its range, and time grows with rows plus groups.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sqlrel import budget, kernels
from sqlrel.features.bins import Histogram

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

    def among(self, rows: np.ndarray) -> "Spans":
        """The same spans over a sorted list of some rows, each of which may recur."""
        return replace(self, low=np.searchsorted(rows, self.low), high=np.searchsorted(rows, self.high))

    def once(self, codes: np.ndarray) -> "Spans":
        """Cut so that no group sees two rows with the same code, nor any with a negative one."""
        low, first, end = _first_of_each_code(
            self.low, self.high, self.first, self.end, codes, codes.max(initial=0) + 1
        )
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
    n_groups, roll_up = int(spans.owners[-1]), histogram.roll_ups[has_extremes]
    n_bins = histogram.n_bins * (1 + has_extremes)
    blocks = np.unique([*spans.owners[np.searchsorted(spans.owners, np.arange(0, n_groups, _TILE))], n_groups])
    result = np.empty((1 + (how == MOMENTS), len(roll_up), n_groups))
    runs = (spans.low, spans.high, spans.first, spans.end, spans.values, spans.limits)
    given = (how, states.reshape(-1), bins, n_bins, roll_up, *runs, blocks, np.searchsorted(spans.first, blocks))
    budget.in_parts(lambda a, b: _sweep(*given, a, b, result), len(blocks) - 1, bins.size + result.size)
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
    start: int,
    stop: int,
    result: np.ndarray,
) -> None:
    """A block is some whole owners, and has a tree of its own. Node 0 is spare, and the leaves come last."""
    width, empty = N_MOMENTS if how == MOMENTS else 1, -np.inf if how == GREATEST else 0.0
    widest = 0
    for block in range(start, stop):
        widest = max(widest, blocks[block + 1] - blocks[block])
    size = n_bins * width
    cells, nodes = np.empty(2 * widest * size), np.empty(widest + 128, np.int64)
    rolled = np.empty(len(roll_up) * _TILE * width)
    for block in range(start, stop):
        origin, n = blocks[block], blocks[block + 1] - blocks[block]
        has_tree = False
        for span in range(first_spans[block], first_spans[block + 1]):
            has_tree |= end[span] - first[span] > 1
        for i in range(0 if has_tree else n * size, 2 * n * size):
            cells[i] = empty
        for span in range(first_spans[block], first_spans[block + 1]):
            n_nodes = _cover(first[span], end[span], n - origin, values, span, limits, nodes)
            # A long run is added up in the spare node first.
            is_long = n_nodes > 1 and (high[span] - low[span]) * bins.shape[1] >= n_bins
            for which in range(1 if is_long else n_nodes):
                _add_rows(how, cells, 0 if is_long else nodes[which] * size, states, bins, low[span], high[span])
            if is_long:
                for which in range(n_nodes):
                    _merge(how, cells, nodes[which] * size, cells, 0, width, n_bins)
                for i in range(size):
                    cells[i] = empty
        for node in range(2, 2 * n if has_tree else 0):
            _merge(how, cells, node * size, cells, (node >> 1) * size, width, n_bins)
        for tile in range(0, n, _TILE):
            lanes = min(_TILE, n - tile)
            for entry in range(len(roll_up)):
                row, tighter = roll_up[entry, 0], roll_up[entry, 2]
                at, source = row * _TILE * width, np.uint64(tighter * _TILE * width)
                for i in range(np.uint64(lanes * width)):
                    rolled[np.uint64(at) + i] = rolled[source + i] if tighter >= 0 else empty
                _merge(how, rolled, at, cells, (n + tile) * size + roll_up[entry, 1] * width, size, lanes)
                _finish(how, rolled, at, result, row, origin + tile, lanes)


@kernels.part
def _cover(
    first: int, end: int, shift: int, values: np.ndarray, span: int, limits: np.ndarray, nodes: np.ndarray
) -> int:
    """Fills in the nodes that make up a range of groups, and returns how many. A group's leaf is `shift` further."""
    n = 0
    if len(values):
        for group in range(first, end):
            is_seen = True
            for comparison in range(len(values)):
                is_seen &= values[comparison, span] > limits[comparison, group]
            nodes[n] = group + shift
            n += is_seen
        return n
    left, right = first + shift, end + shift
    while left < right:
        nodes[n] = left
        n += left & 1
        nodes[n] = right - 1
        n += right & 1
        left, right = (left + 1) >> 1, right >> 1
    return n


@kernels.part
def _add_rows(
    how: int, cells: np.ndarray, node: int, states: np.ndarray, bins: np.ndarray, low: int, high: int
) -> None:
    origin = np.uint64(node)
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
    low: np.ndarray, high: np.ndarray, first: np.ndarray, end: np.ndarray, codes: np.ndarray, n_codes: int
) -> np.ndarray:
    size = 0
    for span in range(len(low)):
        size += high[span] - low[span]
    found, covered, n = np.empty((3, size), np.int64), np.zeros(n_codes, np.int64), 0
    for span in range(len(low)):
        for row in range(low[span], high[span]):
            if codes[row] >= 0 and covered[codes[row]] < end[span]:
                found[0, n], found[1, n], found[2, n] = row, max(first[span], covered[codes[row]]), end[span]
                covered[codes[row]] = end[span]
                n += 1
    return found[:, :n]
