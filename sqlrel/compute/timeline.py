"""Which examples see which rows of a shared history.

Examples that see the same rows form a group. An owner's groups are in the order of their cutoffs, so each row is seen
by a range of them: from when it becomes known, until it leaves the window or the last few rows.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlrel import budget, kernels
from sqlrel.compute.instants import passed_after
from sqlrel.compute.rows import Rows, sort_by_group
from sqlrel.compute.sweep import Spans
from sqlrel.kernels import larger, smaller
from sqlrel.language.inputs import comparison_of
from sqlrel.language.terms import Age, Attribute, Condition, Recency
from sqlrel.schema.problem import Problem
from sqlrel.sql.compile.histories import CUTOFF, Instant
from sqlrel.sql.dialect import MICROS_PER_DAY
from sqlrel.sql.search.history_query import HistoryQuery

# The conditions that depend on the example, and the attributes that a row must wait for.
Timing = frozenset[Condition | Attribute]
Pieces = tuple[np.ndarray, np.ndarray, np.ndarray]  # a row, its first group and its end, in the order of the rows


class Timeline:
    """`rows` has the times and marks. `values_of` gives the few attributes that decide who sees a row."""

    def __init__(
        self,
        problem: Problem,
        query: HistoryQuery,
        examples: pa.Table,
        owner_of: np.ndarray,
        rows: Rows,
        values_of: Callable[[Attribute], Rows],
    ) -> None:
        self._problem, self._query, self._rows, self._values_of = problem, query, rows, values_of
        self.n_rows = len(rows)
        cutoffs = examples[CUTOFF].to_numpy().astype(float) if problem.cutoff else np.zeros(len(owner_of))
        keys = [owner_of, cutoffs, *(examples[mark].to_numpy() for mark in query.marks)]
        order = np.lexsort(keys[::-1])
        is_new = np.full(len(order), bool(query.own))
        is_new[0] = True
        for key in keys:
            is_new[1:] |= key[order[1:]] != key[order[:-1]]
        self.group_of = np.empty(len(order), np.int64)
        self.group_of[order] = np.cumsum(is_new) - 1
        self._groups, self._owner_of = examples.take(order[is_new]), owner_of[order[is_new]]
        self._owners = np.searchsorted(self._owner_of, np.arange(len(rows.starts)))
        now = cutoffs[order[is_new]]
        self._now = {False: now, True: np.floor(now / MICROS_PER_DAY)}  # by whether it counts days
        self._first = self._passed(query.visible, self._owners[rows.owners])
        self._late = {
            attribute: first
            for attribute, instants in query.known.items()
            if ((first := self._passed(instants, self._first)) > self._first).any()
        }
        self._visible = self._without_own_rows((np.arange(len(rows)), self._first, self._owners[rows.owners + 1]))
        cached_rows = min(1e7, budget.memory() / 400)
        self.spans = lru_cache(maxsize=int(np.clip(cached_rows // (len(rows) + 1), 2, 256)))(self._spans)

    def decides(self, condition: Condition) -> bool:
        """Whether a row meets the condition for some examples only, and not just because its value comes late."""
        attribute, test = condition.attribute, condition.test
        is_missing_until = test.operator == "missing" and attribute in self._late
        return isinstance(test.value, Age | Recency) or comparison_of(attribute) is not None or is_missing_until

    def timing(self, conditions: Sequence[Condition], read: Iterable[Attribute | None] = ()) -> Timing:
        """`read` are further attributes that must be known."""
        decided = [each for each in conditions if self.decides(each)]
        needed = [Attribute(position, test.value) for position, test in conditions if test.operator != "missing"]
        return frozenset([*decided, *(each for each in (*needed, *read) if each in self._late)])

    def ages(self, attribute: Attribute, values: np.ndarray, groups: np.ndarray | slice = slice(None)) -> np.ndarray:
        """What the history's values of an age are to these groups."""
        return (self._now[self._query.by_day[attribute]][groups] + values) / self.unit(attribute)

    def unit(self, age: Attribute) -> float:
        return MICROS_PER_DAY if self._problem.has_calendar and not self._query.by_day[age] else 1.0

    def is_late(self, attribute: Attribute) -> bool:
        return attribute in self._late

    def seen_ages(self, attribute: Attribute, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Sorted ages at which groups see rows, and about how often.

        At most so many rows are asked, evenly spread. Each is asked of one group, picked by hash.
        """
        spans = self.spans(self.timing([], [attribute]))
        ends = np.cumsum(spans.high - spans.low)
        n_seen = int(ends[-1]) if len(ends) else 0
        asked = np.arange(0, n_seen, step := -(-n_seen // most) or 1)
        which = np.searchsorted(ends, asked, side="right")
        values = self._values_of(attribute).column(attribute)[asked + spans.high[which] - ends[which]]
        first, n = spans.first[which], spans.end[which] - spans.first[which]
        scrambled = (np.nan_to_num(values).astype(np.int64) % 1_000_003 + 7919 * first) * 2654435761 >> 8
        ages = self.ages(attribute, values, first + scrambled % n)
        distinct, which = np.unique(ages[ages == ages], return_inverse=True)
        return distinct, step * np.bincount(which, n[ages == ages], len(distinct))

    def sides(self, comparison: Attribute) -> tuple[np.ndarray, np.ndarray]:
        """What a comparison with the example reads of the rows and of the groups, as numbers that compare alike."""
        attribute, field = comparison_of(comparison)  # type: ignore[misc]
        held, own = self._values_of(attribute), self._groups[self._query.own[field]]
        if (known := held.categories.get(attribute)) is not None:
            common = known.type if known.type == own.type else pa.large_string()
            own = pc.index_in(own.cast(common), value_set=known.cast(common))
        return held.column(attribute), own.to_numpy().astype(float)

    def _passed(self, instants: Iterable[Instant], first: np.ndarray) -> np.ndarray:
        """Per row, the first group for which all these have passed."""
        for instant in instants:
            moments, or_equal = passed_after(instant, self._rows.column(instant.column))
            first = np.maximum(first, self._older_than(-moments, False, 1.0, 0.0, or_equal))
        return first

    def _older_than(self, values: np.ndarray, by_day: bool, unit: float, age: float, or_equal: bool) -> np.ndarray:
        found = np.empty(len(values), np.int64)

        def of_owners(start: int, stop: int) -> None:
            starts, owners = self._rows.starts[start : stop + 1], self._owners[start : stop + 1]
            _first_older(values, starts, self._now[by_day], owners, float(unit), age, or_equal, found)

        budget.in_parts(of_owners, len(self._owners) - 1, 10 * len(values))
        return found

    def _without_own_rows(self, pieces: Pieces) -> Pieces:
        for mark in self._query.marks:
            own, found = self._groups[mark].to_numpy(), np.empty((3, len(pieces[0])), np.int64)
            given = (*pieces, self._rows.column(mark), *sort_by_group(own, int(own.max()) + 1))
            while (n := _split_pieces(*given, found)) > found.shape[1]:
                found = np.empty((3, n), np.int64)
            pieces = found[0, :n], found[1, :n], found[2, :n]
        return pieces

    def _spans(self, timing: Timing) -> Spans:
        conditions = [each for each in timing if isinstance(each, Condition)]
        # The order of comparisons with the example decides that of the groups, and so how sums round.
        conditions.sort(key=lambda each: repr(each) if comparison_of(each.attribute) else "")
        rows, first, end = self._visible
        for _, test in conditions:
            if isinstance(test.value, Recency):
                rows, first, end = self._last_rows(int(test.operand))  # type: ignore[arg-type]
        for attribute in timing.difference(conditions):
            first = np.maximum(first, self._late[attribute][rows])  # type: ignore[index]
        keys, values, limits = [], [], []
        for condition in conditions:
            if comparison_of(condition.attribute):
                theirs, own = self.sides(condition.attribute)
                if condition.test.operator == "=":
                    keys.append((theirs[rows], own))
                else:
                    is_over = condition.test.operator == ">"
                    values.append(theirs if is_over else -theirs)
                    limits.append(own if is_over else np.nextafter(-own, -np.inf))
            elif not isinstance(condition.test.value, Recency):
                first, end = self._narrowed(condition, (rows, first, end))
        order = np.arange(len(self._owner_of))
        if keys:
            order, first, end = self._keyed(keys, self._rows.owners[rows], first, end)
        low, high, first, end = _runs((rows, first, end), len(order), may_merge=not values)
        return Spans(
            *(low, high, first, end, self._owners, np.argsort(order) if keys else None),
            np.array([each[low] for each in values]).reshape(len(values), len(low)),
            np.array([each[order] for each in limits]).reshape(len(limits), len(order)),
        )

    def _narrowed(self, condition: Condition, pieces: Pieces) -> tuple[np.ndarray, np.ndarray]:
        (rows, first, end), attribute, test = pieces, condition.attribute, condition.test
        values = self._values_of(attribute).column(attribute)
        is_missing = np.isnan(values)[rows]
        if test.operator == "missing":
            return first, np.where(is_missing, end, np.minimum(end, self._late.get(attribute, self._first)[rows]))
        or_equal = test.operator == "within" and self._problem.inclusive
        by_day, age = self._query.by_day[attribute], float(test.operand)  # type: ignore[arg-type]
        border = self._older_than(values, by_day, self.unit(attribute), age, or_equal)[rows]
        first, end = (np.maximum(first, border), end) if test.operator == ">" else (first, np.minimum(end, border))
        return first, np.where(is_missing, first, end)

    def _last_rows(self, k: int) -> Pieces:
        rows, first, end = self._visible
        n_groups, n, found = len(self._owner_of), len(rows), np.empty((3, 0), np.int64)
        while n > found.shape[1]:
            found = np.empty((3, n), np.int64)
            scratch = np.zeros(n_groups, np.int64), np.full(n_groups, -1), np.arange(n_groups + 1)
            n = _last_rows(self._rows.stored_rows[rows], first, end, k, *scratch, found)
        return rows[found[0, :n]], found[1, :n], found[2, :n]

    def _keyed(
        self, keys: list[tuple[np.ndarray, np.ndarray]], owners: np.ndarray, first: np.ndarray, end: np.ndarray
    ) -> Pieces:
        """Sorts each owner's groups by their own values, so that those that equal a row's are a range again."""
        n, of_groups = len(self._owner_of), self._owner_of
        for theirs, own in keys:
            distinct, codes = np.unique(own, return_inverse=True)
            at = np.searchsorted(distinct, theirs).clip(max=len(distinct) - 1)
            pairs, of_groups = np.unique(of_groups * len(distinct) + codes, return_inverse=True)
            wanted = owners * len(distinct) + at
            owners = np.searchsorted(pairs, wanted).clip(max=len(pairs) - 1)
            end = np.where((distinct[at] == theirs) & (pairs[owners] == wanted), end, first)
        order = np.argsort(of_groups, kind="stable")
        places = of_groups[order] * n + order
        return order, np.searchsorted(places, owners * n + first), np.searchsorted(places, owners * n + end)


@kernels.kernel
def _first_older(
    values: np.ndarray,
    starts: np.ndarray,
    now: np.ndarray,
    owners: np.ndarray,
    unit: float,
    age: float,
    or_equal: bool,
    found: np.ndarray,
) -> None:
    """Per row, the first of its owner's groups to which it is older than `age`, computed just as SQL would.

    Rows mostly come in order, so the search widens from where the last one ended.
    """
    for owner in range(len(owners) - 1):
        low = owners[owner + 1]
        for row in range(starts[owner], starts[owner + 1]):
            low, middle, high, reach = owners[owner], smaller(low, owners[owner + 1] - 1), owners[owner + 1], 1
            while low < high:
                seen = (now[middle] + values[row]) / unit
                if seen > age or (or_equal and seen == age):
                    high, middle = middle, larger(middle - reach, (low + middle) >> 1)
                else:
                    low, middle = middle + 1, smaller(middle + reach, (middle + 1 + high) >> 1)
                reach *= 2
            found[row] = low


@kernels.kernel
def _split_pieces(
    rows: np.ndarray,
    first: np.ndarray,
    end: np.ndarray,
    marks: np.ndarray,
    hidden: np.ndarray,
    starts: np.ndarray,
    found: np.ndarray,
) -> int:
    """Each group that has a row's mark ends one piece and starts the next. Returns how many `found` must hold.

    `hidden` has the groups mark by mark, and `starts` says where each mark's begin.
    """
    n = 0
    for piece in range(len(rows)):
        mark, low, at, stop = marks[rows[piece]], first[piece], 0, 0
        if mark < len(starts) - 1:  # NULL is not
            at, stop = starts[np.int64(mark)], starts[np.int64(mark) + 1]
        while low < end[piece]:
            high = smaller(hidden[at], end[piece]) if at < stop else end[piece]
            if low < high and n < found.shape[1]:
                found[0, n], found[1, n], found[2, n] = rows[piece], low, high
            n, low, at = n + (low < high), larger(low, high + 1), at + 1
    return n


def _runs(pieces: Pieces, n_groups: int, may_merge: bool) -> np.ndarray:
    """The low, high, first and end of each run of rows that the same groups see, sorted by first."""
    counts = np.zeros(n_groups, np.int64)
    _place_runs(*pieces, may_merge, counts, np.empty((4, 0), np.int64))
    runs = np.empty((4, counts.sum()), np.int64)
    _place_runs(*pieces, may_merge, np.cumsum(counts) - counts, runs)
    return runs


@kernels.kernel
def _place_runs(
    rows: np.ndarray, first: np.ndarray, end: np.ndarray, may_merge: bool, places: np.ndarray, runs: np.ndarray
) -> None:
    """`places` has the next free one for each first group. With no room in `runs`, it only counts them there."""
    at, last = 0, -1
    for piece in range(len(rows)):
        row, left, right = rows[piece], first[piece], end[piece]
        if left >= right:
            continue
        if not (may_merge and last >= 0 and rows[last] + 1 == row and first[last] == left and end[last] == right):
            at = places[left]
            places[left] += 1
            if runs.shape[1]:
                runs[0, at], runs[2, at], runs[3, at] = row, left, right
        if runs.shape[1]:
            runs[1, at] = row + 1
        last = piece


@kernels.kernel
def _last_rows(
    stored: np.ndarray,
    first: np.ndarray,
    end: np.ndarray,
    k: int,
    n_rows: np.ndarray,
    last_row: np.ndarray,
    next_open: np.ndarray,
    found: np.ndarray,
) -> int:
    """Hands the pieces, latest first, to the groups that have fewer than k rows. Returns how many `found` must hold."""
    n = 0
    for piece in range(len(first)):
        group, run_end = first[piece], -1
        while group < end[piece]:
            if next_open[group] != group:
                next_open[group] = next_open[next_open[group]]
                group = next_open[group]
            elif last_row[group] != stored[piece] and n_rows[group] == k:
                next_open[group] = group + 1
            else:
                n_rows[group] += last_row[group] != stored[piece]
                last_row[group] = stored[piece]
                n += group != run_end
                if n <= found.shape[1]:
                    found[0, n - 1], found[2, n - 1] = piece, group + 1
                    found[1, n - 1] = group if group != run_end else found[1, n - 1]
                group = run_end = group + 1
    return n
