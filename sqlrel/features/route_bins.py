"""Puts each route in memory in a bin of every ladder: that of the first test that it passes."""

import numpy as np

from sqlrel import budget, kernels
from sqlrel.features.ladders import Ladder
from sqlrel.features.route_arrays import AT_MOST, EQUAL, OVER, UNDER, RouteArrays
from sqlrel.language.terms import Condition

NO_BIN = 0


def bin_routes(routes: RouteArrays, ladders: list[Ladder], inclusive: bool) -> tuple[np.ndarray, np.ndarray]:
    """Route by ladder, and the number of each ladder's first bin.

    Before them all comes a ladder with every route in bin 1, which so gives the unrefined aggregate.
    """
    first_bins = np.cumsum([2, *(len(ladder.tests) for ladder in ladders)])
    bins = np.ones((1 + len(ladders), len(routes)), dtype=np.uint16 if first_bins[-1] < 2**16 else np.uint32)

    def place(start: int, stop: int) -> None:
        for i in range(start, stop):
            tests = [routes.comparison(Condition(ladders[i].position, test), inclusive) for test in ladders[i].tests]
            column, operator, first = routes.values[tests[0][0]], tests[0][1], int(first_bins[i])
            constants = np.array([constant for _, each, constant in tests if each != OVER])
            if operator in (AT_MOST, UNDER):
                _place_on_rungs(column, constants, operator == UNDER, first, first + len(tests), bins[1 + i])
            elif operator == EQUAL:
                _place_by_value(column, constants, first, bins[1 + i])
            else:
                bins[1 + i] = np.isnan(column) * first

    budget.in_parts(place, len(ladders), 5 * bins.size)
    return np.ascontiguousarray(bins.T), first_bins


@kernels.kernel
def _place_on_rungs(
    column: np.ndarray, rungs: np.ndarray, is_strict: bool, first: int, end: int, bins: np.ndarray
) -> None:
    passed = np.empty(1024, np.int64)
    for start in range(0, len(column), len(passed)):
        chunk, out = column[start : start + len(passed)], bins[start : start + len(passed)]
        passed[:] = first
        for rung in rungs:
            last_inside = np.nextafter(rung, -np.inf) if is_strict else rung
            for i in range(len(chunk)):
                passed[i] += chunk[i] > last_inside
        for i in range(len(chunk)):
            out[i] = passed[i] if chunk[i] == chunk[i] and passed[i] < end else NO_BIN


@kernels.kernel
def _place_by_value(column: np.ndarray, constants: np.ndarray, first: int, bins: np.ndarray) -> None:
    found = np.empty(1024, np.int64)
    for start in range(0, len(column), len(found)):
        chunk, out = column[start : start + len(found)], bins[start : start + len(found)]
        found[:] = NO_BIN
        for which, constant in enumerate(constants):
            for i in range(len(chunk)):
                found[i] += (first + which) * (chunk[i] == constant)
        for i in range(len(chunk)):
            out[i] = found[i]
