"""Puts each joined row in one bin per attribute: that of the first test that it passes."""

import numpy as np

from sqlrel import budget, kernels
from sqlrel.compute.bins import EVERY_ROW, NO_BIN, Histogram, Shape
from sqlrel.compute.rows import AT_MOST, EQUAL, MISSING, OVER, UNDER, Rows
from sqlrel.kernels import larger
from sqlrel.language.terms import Condition

_EACH, _WINDOWS, _THRESHOLDS = range(3)
_CHUNK = 1024  # rows that stay in the fastest cache while every constant is compared with them


def bin_rows(rows: Rows, histogram: Histogram, inclusive: bool) -> np.ndarray:
    """Row by attribute, after a first column that has every row in one bin."""
    bins = np.full((1 + len(histogram.parts), len(rows)), EVERY_ROW, dtype=np.uint16)

    def place(start: int, stop: int) -> None:
        for i in range(start, stop):
            part, first = histogram.parts[i], int(histogram.first_bins[i])
            tests = [rows.comparison(Condition(part.position, test), inclusive) for test in part.tests]
            column, operator = rows.values[tests[0][0]], tests[0][1]
            constants = np.array([constant for _, each, constant in tests if each != OVER])
            if operator in (AT_MOST, UNDER, EQUAL):
                constants = np.nextafter(constants, -np.inf) if operator == UNDER else constants
                _place(column, constants, operator == EQUAL, first, first + len(tests), bins[1 + i])
            else:
                assert operator == MISSING
                bins[1 + i] = np.isnan(column) * first

    budget.in_parts(place, len(histogram.parts), 5 * bins.size)
    return np.ascontiguousarray(bins.T)


def bin_once(
    bins: np.ndarray, histogram: Histogram, order: np.ndarray, is_new: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Merges the rows in `order` that count as one, up to where `is_new`. Gives the rows that remain, and their bins.

    The first of them gets their lowest and highest bin of each ordered attribute, and each category is kept once.
    """
    shapes = np.array([_WINDOWS, *(list(Shape).index(part.shape) for part in histogram.parts)])
    ordered, two_sided, unordered = (
        np.flatnonzero(each) for each in (shapes != _EACH, shapes == _THRESHOLDS, shapes == _EACH)
    )
    rows, merged = np.empty(len(order), np.int64), np.zeros((len(order) + 1, len(shapes) + len(two_sided)), np.uint16)
    n = _bin_once(bins, ordered, two_sided, unordered, order, is_new, np.full(histogram.n_bins, -1), rows, merged)
    return rows[:n], merged[:n]


@kernels.kernel
def _bin_once(
    bins: np.ndarray,
    ordered: np.ndarray,
    two_sided: np.ndarray,
    unordered: np.ndarray,
    order: np.ndarray,
    is_new: np.ndarray,
    seen: np.ndarray,
    rows: np.ndarray,
    merged: np.ndarray,
) -> int:
    highs, categories, n_bins, n, leader = len(ordered), len(ordered) + len(two_sided), len(seen), 0, 0
    for at, row in enumerate(order):
        leader = n if is_new[at] else leader
        for i, column in enumerate(ordered):
            if bins[row, column] != NO_BIN and not NO_BIN < merged[leader, i] <= bins[row, column]:
                merged[leader, i] = bins[row, column]
        for i, column in enumerate(two_sided):
            merged[leader, highs + i] = larger(merged[leader, highs + i], n_bins + bins[row, column])
        is_needed = is_new[at]
        for i, column in enumerate(unordered):
            is_first = seen[bins[row, column]] != leader
            merged[n, categories + i], seen[bins[row, column]] = bins[row, column] * is_first, leader
            is_needed |= is_first
        rows[n] = row
        n += is_needed
    return n


@kernels.kernel
def _place(
    column: np.ndarray, constants: np.ndarray, is_equality: bool, first: int, end: int, bins: np.ndarray
) -> None:
    """Into the bin of the equal constant, or else of the first that the value is not over."""
    for start in range(0, len(column), _CHUNK):
        chunk, out = column[start : start + _CHUNK], bins[start : start + _CHUNK]
        for i in range(len(chunk)):
            out[i] = NO_BIN if is_equality else first
        for which in range(len(constants)):
            constant, place = constants[which], first + which
            if is_equality:
                for i in range(len(chunk)):
                    out[i] += place * (chunk[i] == constant)
            else:
                for i in range(len(chunk)):
                    out[i] += chunk[i] > constant
        for i in range(len(chunk)):
            out[i] *= (chunk[i] == chunk[i]) & (out[i] < end)
