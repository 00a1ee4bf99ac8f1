"""A history that the engine joins and hands over, to be aggregated by compiled kernels."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial

import numpy as np

from sqlrel.compute.arrays.binning import bin_once, bin_rows
from sqlrel.compute.arrays.statistics import statistics_by_owner
from sqlrel.compute.bins import Histogram
from sqlrel.compute.examples import Examples
from sqlrel.compute.history import Cells, Column, History, Request, finish
from sqlrel.compute.joining import join_rows
from sqlrel.compute.rows import Rows, keep_where, sort_by_group, sort_within
from sqlrel.language.functions import Statistic
from sqlrel.language.terms import Aggregate, Attribute, Path


class TooManyRows(Exception):
    pass


def max_rows(n_bytes: float, n_attributes: int) -> int:
    """How many fit at the peak, when they are held both as they came and sorted."""
    return max(0, int(n_bytes / (80 + 20 * n_attributes)))


class ArrayHistory(History):
    """Raises `TooManyRows` rather than hold more than `limit`."""

    def __init__(
        self, examples: Examples, path: Path, attributes: Sequence[Attribute], shared: bool, limit: int
    ) -> None:
        if not (joined := join_rows(examples, path, attributes, shared, limit)):
            raise TooManyRows
        super().__init__(examples, path, attributes, joined.query, joined.examples)
        rows = self.rows = self._arranged(joined.rows, joined.query.order, joined.query.recency)
        self._bins = cache(partial(bin_rows, rows, inclusive=self.problem.inclusive))
        self._is_complete = cache(lambda attribute: not np.isnan(rows.column(attribute)).any())
        self._start_timeline(rows, lambda _: rows)

    @property
    def n_bytes(self) -> int:
        """With what the timeline holds of each row and example."""
        return self.rows.values.nbytes + 64 * (len(self.rows) + len(self.owner_of))

    def close(self) -> None:
        """It can still be asked afterwards."""
        if self.timeline:
            self.timeline.spans.cache_clear()

    def sample(self, max_rows: int) -> tuple[Rows, np.ndarray]:
        return self.rows, self._sampled_owners(np.diff(self.rows.starts), max_rows)

    def _aggregate_unshared(self, aggregates: Sequence[Aggregate]) -> list[Column]:
        needs = [self._requests(aggregate) for aggregate in aggregates]
        requests = list(dict.fromkeys(each for need in needs for each, _ in need))
        found = dict(zip(requests, statistics_by_owner(self.rows, requests, self.problem.inclusive), strict=True))
        return [
            finish(aggregate, [found[each] for each, _ in need], self.rows.categories.get(aggregate.measure or ""))
            for aggregate, need in zip(aggregates, needs, strict=True)
        ]

    def _is_always_known(self, attribute: Attribute) -> bool:
        return self._is_complete(attribute)

    def _cells(self, requests: Sequence[Request], histogram: Histogram) -> Iterator[Cells]:
        rows, select = self.rows, lru_cache(maxsize=1)(self._selected)
        for request in requests:
            selected, bins, kept = select(request.selection), self._bins(histogram), None
            if self._merges_first(request):
                order, is_new = self._alike(selected, request.statistic is Statistic.DISTINCT)
                kept, bins = bin_once(bins, histogram, order, is_new)
                selected = selected[kept]
            if request.statistic in (Statistic.VARIANCE, Statistic.SLOPE):
                times = rows.column(request.age)[slice(None) if kept is None else kept] if request.age else selected
                states = np.zeros((len(selected), 5))
                states[:, 0], states[:, 1], states[:, 2] = selected * 0 + 1, selected, times
            elif request.statistic is Statistic.COUNT or (request.statistic is Statistic.DISTINCT and kept is not None):
                states = selected * 0 + 1 if request.measure else selected
            else:
                states = selected
            # Only their owner matters for rows that were merged, and they may be out of order within it.
            places = None if kept is None else rows.starts[rows.owners[kept]]
            yield Cells(states, bins, places, kept is not None, rows.categories.get(request.measure or ""))

    def _selected(self, selection: tuple) -> np.ndarray:
        """Each row's value, or NaN where it fails a condition."""
        (measure, conditions, branches, _), rows = selection, self.rows
        selected = rows.column(measure) if measure else np.ones(len(rows))
        selected = selected.copy() if measure and (conditions or branches) else selected
        for branch in branches:
            selected *= rows.column(branch)
        for condition in conditions:
            place, operator, constant = rows.comparison(condition, self.problem.inclusive)
            keep_where(selected, rows.values[place], operator, constant)
        return selected

    def _alike(self, selected: np.ndarray, by_value: bool) -> tuple[np.ndarray, np.ndarray]:
        """The selected rows with those that count as one side by side, and where each such set starts."""
        chosen = np.flatnonzero(selected == selected)
        if not by_value:
            return chosen, np.diff(self.rows.stored_rows[chosen], prepend=-1) != 0
        order, starts = sort_by_group(self.rows.owners[chosen], len(self.rows.starts) - 1)
        is_new = sort_within(order, starts, (selected[chosen] + 0.0).view(np.int64))
        return chosen[order], is_new
