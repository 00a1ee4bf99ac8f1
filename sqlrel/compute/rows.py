"""A path's joined rows as arrays of doubles, owner after owner and the latest first."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlrel import budget, kernels
from sqlrel.compute.encoding import encoded
from sqlrel.kernels import smaller
from sqlrel.language.terms import Attribute, Condition, Own

EQUAL, OVER, AT_MOST, UNDER, MISSING = range(5)
_FEW_CATEGORIES = 200
_OPERATORS = {"=": EQUAL, ">": OVER, "<=": AT_MOST, "missing": MISSING}

Key = Attribute | str  # times and marks go by their column's name
Encoding = tuple[pa.Array, np.ndarray]  # the sorted categories, and each row's place among them


@dataclass(frozen=True)
class Rows:
    values: np.ndarray  # column by row. NaN is NULL, and a category is its place among `categories`
    places: dict[Key, int]
    categories: dict[Key, pa.Array]  # sorted
    starts: np.ndarray  # per owner its first row, and at the end their number
    is_new_row: np.ndarray  # False where a joined row ends at the same stored row as the last; empty if none can
    _codes: dict[Attribute, dict[object, int]] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.values.shape[1]

    def column(self, key: Key) -> np.ndarray:
        return self.values[self.places[key]]

    @cached_property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @cached_property
    def stored_rows(self) -> np.ndarray:
        """Numbers that are equal where an owner's joined rows end at the same stored row."""
        return np.cumsum(self.is_new_row) - 1 if len(self.is_new_row) else np.arange(len(self))

    def comparison(self, condition: Condition, inclusive: bool) -> tuple[int, int, float]:
        """The attribute's place, an operator and a constant."""
        attribute, test = condition.attribute, condition.test
        operator = (UNDER if inclusive else AT_MOST) if test.operator == "within" else _OPERATORS[test.operator]
        if isinstance(test.operand, Own):
            return self.places[attribute], EQUAL, 1.0
        if test.operand is None:
            return self.places[attribute], operator, 0.0
        constant = self.code_of(attribute, test.operand) if attribute in self.categories else test.operand
        return self.places[attribute], operator, float(constant)

    def code_of(self, attribute: Attribute, category: object) -> int:
        """-1, which no row has, for one that is not there."""
        known = self.categories[attribute]
        if len(known) <= _FEW_CATEGORIES:
            if attribute not in self._codes:
                self._codes[attribute] = {value: code for code, value in enumerate(known.to_pylist())}
            return self._codes[attribute].get(category, -1)
        try:
            return known.index(pa.scalar(category, known.type)).as_py()
        except (pa.ArrowInvalid, OverflowError):  # the column has become too narrow to hold it
            return -1


def arrange(
    owners: np.ndarray,
    n_owners: int,
    columns: Mapping[Key, pa.ChunkedArray],
    categorical: Collection[Key],
    order_by: Sequence[pa.ChunkedArray],
    repeats_rows: bool,
    recency: Attribute | None,
) -> Rows:
    """Sorts each owner's rows by `order_by`, descending. Where the path repeats rows, it must tell them apart."""
    # A category may order the rows too, and is then encoded only once.
    encodings: dict[int, Encoding | None] = {id(columns[key]): None for key in columns if key in categorical}

    def encode(column: pa.ChunkedArray) -> Encoding:
        found = encodings.get(id(column)) or encoded(column)
        if id(column) in encodings:
            encodings[id(column)] = found
        return found

    jobs: list[Callable[[], Any]] = [
        partial(sort_by_group, owners, n_owners),
        *(partial(_descending_ranks, each, encode) for each in order_by),
    ]
    done = budget.in_parts(lambda a, b: [job() for job in jobs[a:b]], len(jobs), 10 * len(jobs) * len(owners))
    (order, starts), *ranked = chain(*done)
    is_new = sort_within(order, starts, _one_key(ranked))
    del done, ranked
    keys = list(columns)
    values, categories = np.empty((len(keys) + bool(recency), len(order))), {}

    def fill(start: int, stop: int) -> None:
        for key, row in zip(keys[start:stop], values[start:stop], strict=True):
            if key in categorical:
                categories[key], codes = encodings.pop(id(columns[key]), None) or encoded(columns[key])
                row[:] = codes.take(order, mode="clip")
                np.copyto(row, np.nan, where=row < 0)
            else:
                columns[key].to_numpy().astype(np.float64, copy=False).take(order, out=row, mode="clip")

    budget.in_parts(fill, len(keys), 10 * values.size)
    is_new_row = is_new if repeats_rows else np.empty(0, dtype=bool)
    if recency:
        _number_rows(starts, is_new_row, values[-1])
    places = {key: place for place, key in enumerate(keys + ([recency] if recency else []))}
    return Rows(values, places, categories, starts, is_new_row)


def _one_key(ranked: Sequence[tuple[np.ndarray, int]]) -> np.ndarray | None:
    """Integers that sort as several columns of ranks do, each given with its number of ranks. It overwrites them."""
    key, size = None, 1
    for ranks, n_ranks in ranked:
        if key is not None and size * n_ranks >= 2**62:
            key, size = np.unique(key, return_inverse=True)[1], len(key)
        if key is not None:
            ranks += np.multiply(key, n_ranks, out=key)
        key, size = ranks, size * n_ranks
    return key


def _descending_ranks(column: pa.ChunkedArray, encode: Callable[[pa.ChunkedArray], Encoding]) -> tuple[np.ndarray, int]:
    """With NULL last."""
    if pa.types.is_date32(column.type):
        column = column.cast(pa.int32())
    if pa.types.is_signed_integer(column.type) and len(column) and not column.null_count:
        low, high = (each.as_py() for each in pc.min_max(column).values())
        if high - low < 2**32:
            return np.subtract(high, column.to_numpy(), dtype=np.int64), high - low + 1
    distinct, codes = encode(column)
    return np.subtract(len(distinct) - 1, codes, dtype=np.int64), len(distinct) + 1


def sort_by_group(groups: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """The order of the rows by group, and where each group starts in it."""
    order, starts = np.empty(len(groups), np.int64), np.zeros(n_groups + 2, np.int64)
    _group(np.require(groups, np.int32, ["C", "W"]), order, starts)
    return order, starts[:-1]


def sort_within(order: np.ndarray, starts: np.ndarray, key: np.ndarray | None) -> np.ndarray:
    """Sorts each group's part of the order by the key, and returns where that changes."""
    is_new = np.ones(len(order), dtype=bool)
    if key is None:
        return is_new

    def sort_some(start: int, stop: int) -> None:
        some = starts[start : stop + 1]
        _sort_groups(order, some, key, is_new, np.empty((2, np.diff(some).max(initial=0), 2), np.int64))

    budget.in_parts(sort_some, len(starts) - 1, 30 * len(order))
    return is_new


@kernels.kernel
def _group(groups: np.ndarray, order: np.ndarray, starts: np.ndarray) -> None:
    """A counting sort. Each group's next free place ends up as the start of the group after it."""
    for row in range(len(groups)):
        starts[groups[row] + 2] += 1
    for group in range(2, len(starts)):
        starts[group] += starts[group - 1]
    for row in range(len(groups)):
        order[starts[groups[row] + 1]] = row
        starts[groups[row] + 1] += 1


@kernels.kernel
def _sort_groups(order: np.ndarray, starts: np.ndarray, key: np.ndarray, is_new: np.ndarray, pairs: np.ndarray) -> None:
    """A merge sort of (key, row) pairs between two scratch arrays. NumPy's own sort takes seconds to compile."""
    for group in range(len(starts) - 1):
        start, n, width, source, target = starts[group], starts[group + 1] - starts[group], 1, pairs[0], pairs[1]
        for i in range(n):
            source[i, 0], source[i, 1] = key[order[start + i]], order[start + i]
        while width < n:
            for low in range(0, n, 2 * width):
                middle, high = smaller(low + width, n), smaller(low + 2 * width, n)
                a, b = low, middle
                for i in range(np.uint64(low), np.uint64(high)):
                    is_less = source[np.uint64(smaller(b, n - 1)), 0] < source[np.uint64(smaller(a, n - 1)), 0]
                    takes_b = (a == middle) | ((b < high) & is_less)
                    at = np.uint64(b if takes_b else a)
                    target[i, 0], target[i, 1] = source[at, 0], source[at, 1]
                    a, b = a + 1 - takes_b, b + takes_b
            source, target, width = target, source, 2 * width
        for i in range(n):
            order[start + i], is_new[start + i] = source[i, 1], i == 0 or source[i, 0] != source[i - 1, 0]


@kernels.kernel
def _number_rows(starts: np.ndarray, is_new_row: np.ndarray, numbers: np.ndarray) -> None:
    for owner in range(len(starts) - 1):
        number = 0
        for row in range(starts[owner], starts[owner + 1]):
            number += is_new_row[row] if len(is_new_row) else True
            numbers[row] = number


@kernels.kernel
def keep_where(selected: np.ndarray, column: np.ndarray, operator: int, constant: float) -> None:
    """Sets `selected` to NaN where the column fails the comparison. A loop each, so that all are vectorised."""
    if operator == EQUAL:
        for i in range(len(selected)):
            selected[i] = selected[i] if column[i] == constant else np.nan
    elif operator == OVER:
        for i in range(len(selected)):
            selected[i] = selected[i] if column[i] > constant else np.nan
    elif operator == AT_MOST:
        for i in range(len(selected)):
            selected[i] = selected[i] if column[i] <= constant else np.nan
    elif operator == UNDER:
        for i in range(len(selected)):
            selected[i] = selected[i] if column[i] < constant else np.nan
    else:
        for i in range(len(selected)):
            selected[i] = selected[i] if column[i] != column[i] else np.nan
