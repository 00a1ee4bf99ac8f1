"""Families over routes in memory: one pass adds each route to its bin on every ladder."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial

import numpy as np

from sqlrel import budget, kernels
from sqlrel.features.ladders import Ladder, Shape, timed
from sqlrel.features.route_arrays import RouteArrays, by_context, keep_where, sort_within
from sqlrel.features.route_bins import NO_BIN, bin_routes
from sqlrel.features.totals import from_totals
from sqlrel.language.terms import Aggregate, Attribute, Condition

_COUNT, _SUM, _LEAST, _GREATEST = range(4)
_WIDTH = 40  # contexts at a time. Five cache lines, an odd number, spread one context's bins over all the cache's sets
_NO_ORDER, _NO_REPEATS = np.empty(0, dtype=np.int64), np.empty(0, dtype=bool)


class ArrayFamilies:
    def __init__(
        self, routes: RouteArrays, ladders: list[Ladder], centres: Mapping[Attribute, float], inclusive: bool
    ) -> None:
        self._routes, self._ladders, self._centres, self._inclusive = routes, ladders, centres, inclusive
        self._bins, self._first_bins = bin_routes(routes, ladders, inclusive)
        self._is_ordered = np.array([True, *(ladder.shape is not Shape.EACH for ladder in ladders)])
        self._inheritance = lru_cache(maxsize=4)(partial(_inheritance, ladders, self._first_bins.tolist()))

    def refine(self, aggregates: Sequence[Aggregate], only_time: bool) -> Iterator[tuple[Aggregate, np.ndarray]]:
        """Each aggregate by condition and context, as `RouteStore.refine` describes."""
        n_ladders = len(timed(self._ladders) if only_time else self._ladders)
        routes = self._routes

        @lru_cache(maxsize=64 if only_time else 6)
        def shared(conditions: tuple[Condition, ...], measure: Attribute | None, name: str) -> np.ndarray:
            return self._total(conditions, measure, name, n_ladders)

        def total(aggregate: Aggregate, name: str) -> np.ndarray:
            measure = aggregate.measure
            if name == "known" and measure and not np.isnan(routes.column(measure)).any():
                measure = None
            if name == "n":
                name = aggregate.function if aggregate.function in ("instances", "count_distinct") else "known"
            return shared(tuple(aggregate.conditions), measure, name)

        for aggregate in dict.fromkeys(aggregates):
            centre = self._centres.get(aggregate.measure, 0.0) if aggregate.measure else 0.0
            yield aggregate, from_totals(aggregate.function, partial(total, aggregate), centre)

    def _total(
        self, conditions: Sequence[Condition], measure: Attribute | None, name: str, n_ladders: int
    ) -> np.ndarray:
        routes = self._routes
        selected = routes.column(measure) if measure else np.ones(len(routes))
        if measure and name == "squares":
            selected = (selected - self._centres.get(measure, 0.0)) ** 2
        elif measure and conditions:
            selected = selected.copy()
        for condition in conditions:
            place, operator, constant = routes.comparison(condition, self._inclusive)
            keep_where(selected, routes.values[place], operator, constant)
        order, starts = _NO_ORDER, routes.starts
        is_new = _NO_REPEATS if name in ("instances", "min", "max") else routes.is_new_row
        if name == "count_distinct":  # equal values take the place of routes to one row
            chosen = np.flatnonzero(~np.isnan(selected))
            key = (selected[chosen] + 0.0).view(np.int64)
            order, starts = by_context(routes.contexts[chosen], len(starts) - 1)
            is_new = sort_within(order, starts, key)
            order = chosen[order]
        how = {"sum": _SUM, "squares": _SUM, "min": _LEAST, "max": _GREATEST}.get(name, _COUNT)
        n_bins = int(self._first_bins[n_ladders])
        inheritance = self._inheritance(n_ladders, n_bins if len(is_new) else 0)
        result = np.empty((len(inheritance), len(starts) - 1))
        given = (
            self._bins,
            self._is_ordered[: 1 + n_ladders],
            n_bins,
            selected,
            order,
            is_new,
            starts,
            inheritance,
            how,
        )
        n_steps = len(routes) * (1 + n_ladders) + result.size
        budget.in_parts(lambda start, stop: _totals(*given, start, stop, result), result.shape[1], n_steps)
        return result


def _inheritance(ladders: list[Ladder], first_bins: list[int], n_ladders: int, highest: int) -> np.ndarray:
    """Per row of a result, in the order to fill them: the row, its tightest bin, and the row with its other bins.

    "Over" a threshold reads the bins that lie `highest` further on.
    """
    entries, row = [(0, 1, -1)], 1
    for ladder, first in zip(ladders[:n_ladders], first_bins, strict=False):
        n = len(ladder.tests) - (ladder.shape is Shape.THRESHOLDS)
        entries += [(row + i, first + i, row + i - 1 if i and ladder.shape is not Shape.EACH else -1) for i in range(n)]
        row += n
        if ladder.shape is Shape.THRESHOLDS:
            entries += [(row + i, highest + first + i + 1, row + i + 1 if i < n - 1 else -1) for i in range(n)[::-1]]
            row += n
    return np.array(entries, dtype=np.int64)


@kernels.kernel
def _totals(
    bins: np.ndarray,
    is_ordered: np.ndarray,
    n_bins: int,
    selected: np.ndarray,
    order: np.ndarray,
    is_new: np.ndarray,
    starts: np.ndarray,
    inheritance: np.ndarray,
    how: int,
    start: int,
    stop: int,
    result: np.ndarray,
) -> None:
    """Fills in the contexts from `start` to `stop`. `selected` has each route's value, or NaN to skip it."""
    cells = np.empty((2 * n_bins if len(is_new) else n_bins, _WIDTH))
    flat, n_ladders = cells.reshape(cells.size), len(is_ordered)
    seen, extremes = np.full(n_bins, -1, np.int64), np.empty((2, n_ladders), np.int64)
    sign = -1.0 if how == _LEAST else 1.0
    for first in range(start, stop, _WIDTH):
        width = min(_WIDTH, stop - first)
        flat[:] = 0.0 if how <= _SUM else -np.inf
        for lane in range(width):
            low, high = starts[first + lane], starts[first + lane + 1]
            if len(is_new):
                _add_rows(bins, is_ordered, selected, order, is_new, low, high, how, cells, lane, seen, extremes)
                continue
            for route in range(low, high):
                if selected[route] == selected[route]:
                    value, mine = 1.0 if how == _COUNT else sign * selected[route], bins[route]
                    if how <= _SUM:
                        for ladder in range(n_ladders):
                            flat[np.uint64(mine[ladder]) * np.uint64(_WIDTH) + np.uint64(lane)] += value
                    else:
                        for ladder in range(n_ladders):
                            cell = np.uint64(mine[ladder]) * np.uint64(_WIDTH) + np.uint64(lane)
                            flat[cell] = value if value > flat[cell] else flat[cell]
        for entry in range(len(inheritance)):
            row, own, looser = inheritance[entry, 0], cells[inheritance[entry, 1]], inheritance[entry, 2]
            out = result[row, first : first + width]
            if how > _SUM:
                for lane in range(width):
                    own_value = own[lane]
                    out[lane] = sign * own_value if own_value > -np.inf else np.nan
                if looser >= 0:
                    inherited = result[looser, first : first + width]
                    for lane in range(width):
                        if not sign * out[lane] >= sign * inherited[lane] and inherited[lane] == inherited[lane]:
                            out[lane] = inherited[lane]
            elif looser >= 0:
                inherited = result[looser, first : first + width]
                for lane in range(width):
                    out[lane] = own[lane] + inherited[lane]
            else:
                for lane in range(width):
                    out[lane] = own[lane]


@kernels.part
def _add_rows(
    bins: np.ndarray,
    is_ordered: np.ndarray,
    selected: np.ndarray,
    order: np.ndarray,
    is_new: np.ndarray,
    low: int,
    high: int,
    how: int,
    cells: np.ndarray,
    lane: int,
    seen: np.ndarray,
    extremes: np.ndarray,
) -> None:
    """Adds each row once however many routes reach it: to each of its categories, and to its lowest and highest rung.

    It is under a threshold if the first is, and over one if the second is.
    """
    n_bins, row, value = len(seen), -1, 0.0
    for at in range(low, high):
        route = order[at] if len(order) else at
        if selected[route] == selected[route]:
            if row < 0:
                row, value = at, 1.0 if how == _COUNT else selected[route]
                for ladder in range(len(is_ordered)):
                    extremes[0, ladder], extremes[1, ladder] = n_bins, NO_BIN
            for ladder in range(len(is_ordered)):
                place = bins[route, ladder]
                if not is_ordered[ladder]:
                    cells[place, lane] += value if seen[place] != row else 0.0
                    seen[place] = row
                elif place != NO_BIN:
                    extremes[0, ladder] = min(extremes[0, ladder], place)
                    extremes[1, ladder] = max(extremes[1, ladder], place)
        if row >= 0 and (at + 1 == high or is_new[at + 1]):
            for ladder in range(len(is_ordered)):
                if extremes[1, ladder] != NO_BIN:
                    cells[extremes[0, ladder], lane] += value
                    cells[n_bins + extremes[1, ladder], lane] += value
            row = -1
