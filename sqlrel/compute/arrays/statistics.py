"""Statistics of each owner's rows. Each means what its SQL in `sqlrel.sql.compile.functions` does."""

from collections.abc import Sequence

import numpy as np

from sqlrel import budget, kernels
from sqlrel.compute.history import Request
from sqlrel.compute.rows import Rows, keep_where
from sqlrel.kernels import larger
from sqlrel.language.functions import Statistic

_CODES = dict(zip(Statistic, range(len(Statistic)), strict=True))
_COUNT, _INSTANCES, _SUM, _MIN, _MAX, _LATEST, _FIRST, _MEDIAN, _VARIANCE, _SLOPE, _DISTINCT, _MODE = _CODES.values()
_TIMES = -1  # in place of an operator: multiplies by the attribute
_CHUNK = 2048  # rows that stay in the cache while every statistic reads them


def statistics_by_owner(rows: Rows, requests: Sequence[Request], inclusive: bool) -> np.ndarray:
    """Request by owner."""
    plans = []
    steps: list[tuple[int, int, float]] = []
    for i, request in enumerate(requests):
        first, is_as_before = len(steps), i and request.selection == requests[i - 1].selection
        steps += [rows.comparison(condition, inclusive) for condition in request.conditions]
        steps += [(rows.places[branch], _TIMES, 0.0) for branch in request.branches]
        places = (rows.places[each] if each else -1 for each in (request.measure, request.age))
        plans.append((_CODES[request.statistic], *places, -1 if is_as_before else first, len(steps)))
    plan_table, step_table = np.array(plans, dtype=np.int64).reshape(-1, 5), np.array(steps, dtype=float).reshape(-1, 3)
    tables = plan_table, step_table[:, :2].astype(np.int64), step_table[:, 2].copy()
    result = np.empty((len(requests), len(rows.starts) - 1))

    def run(start: int, stop: int) -> None:
        most = max(_CHUNK, np.diff(rows.starts[start : stop + 1]).max(initial=0))
        scratch = np.empty(most), np.empty(4 * most), np.empty(4 * most, np.int64)
        _statistics(rows.values, rows.starts, rows.is_new_row, *tables, start, stop, *scratch, result)

    budget.in_parts(run, result.shape[1], len(requests) * len(rows))
    return result


@kernels.kernel
def _statistics(
    values: np.ndarray,
    starts: np.ndarray,
    is_new_row: np.ndarray,
    plans: np.ndarray,
    steps: np.ndarray,
    constants: np.ndarray,
    first: int,
    stop: int,
    chunk: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
    result: np.ndarray,
) -> None:
    while first < stop:
        last = first + 1
        while last < stop and starts[last + 1] - starts[first] <= _CHUNK:
            last += 1
        low, high = starts[first], starts[last]
        selected = chunk[: high - low]
        for which in range(len(plans)):
            statistic, measure, age = plans[which, 0], plans[which, 1], plans[which, 2]
            if plans[which, 3] >= 0:
                source = values[measure, low:high] if measure >= 0 else selected
                for i in range(len(selected)):
                    selected[i] = source[i] if measure >= 0 else 1.0
                for step in range(plans[which, 3], plans[which, 4]):
                    column, operator = values[steps[step, 0], low:high], steps[step, 1]
                    if operator == _TIMES:
                        for i in range(len(selected)):
                            selected[i] *= column[i]
                    else:
                        keep_where(selected, column, operator, constants[step])
                if len(is_new_row) and statistic != _INSTANCES:
                    _once_per_row(selected, is_new_row[low:high])
            ages = values[age, low:high] if age >= 0 else selected
            _reduce(statistic, selected, ages, starts[first : last + 1], keys, counts, result[which, first:last])
        first = last


@kernels.part
def _once_per_row(selected: np.ndarray, is_new_row: np.ndarray) -> None:
    """Leaves each row's highest selected value on the first way to it."""
    for i in range(len(selected) - 1, 0, -1):
        if not is_new_row[i]:
            if not selected[i - 1] >= selected[i] and selected[i] == selected[i]:
                selected[i - 1] = selected[i]
            selected[i] = np.nan


@kernels.summing_part
def _reduce(
    statistic: int,
    selected: np.ndarray,
    ages: np.ndarray,
    starts: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
    result: np.ndarray,
) -> None:
    for owner in range(len(result)):
        low, high = np.uint64(starts[owner] - starts[0]), np.uint64(starts[owner + 1] - starts[0])
        n, total = 0, 0.0
        if statistic == _LATEST:
            while low < high and selected[low] != selected[low]:
                low += np.uint64(1)
            result[owner] = selected[low] if low < high else np.nan
            continue
        if statistic == _FIRST:
            while low < high and selected[high - np.uint64(1)] != selected[high - np.uint64(1)]:
                high -= np.uint64(1)
            result[owner] = selected[high - np.uint64(1)] if low < high else np.nan
            continue
        for i in range(low, high):
            is_known = selected[i] == selected[i]
            n += is_known
            total += selected[i] if is_known else 0.0
        if statistic == _COUNT:
            result[owner] = n
        elif statistic in (_INSTANCES, _SUM):
            result[owner] = total
        elif n == 0:
            result[owner] = 0.0 if statistic == _DISTINCT else np.nan
        elif statistic in (_MIN, _MAX):
            sign, extreme = 1.0 if statistic == _MAX else -1.0, -np.inf
            for i in range(low, high):
                extreme = sign * selected[i] if sign * selected[i] > extreme else extreme
            result[owner] = sign * extreme
        elif statistic == _MEDIAN:
            result[owner] = _median(selected[low:high], n, keys)
        elif statistic in (_VARIANCE, _SLOPE):
            result[owner] = _spread(selected[low:high], ages[low:high], n, statistic == _SLOPE)
        else:
            n_distinct, commonest = _tally(selected[low:high], n, keys, counts)
            result[owner] = commonest if statistic == _MODE else n_distinct


@kernels.part
def _median(values: np.ndarray, n: int, known: np.ndarray) -> float:
    """By Hoare's selection, which compiles in a fraction of the time that NumPy's sorting does."""
    at = 0
    for value in values:
        known[at] = value
        at += value == value
    low, high, middle = 0, n - 1, n // 2
    while low < high:
        pivot, i, j = known[middle], low, high
        while i <= j:
            while known[i] < pivot:
                i += 1
            while known[j] > pivot:
                j -= 1
            if i <= j:
                known[i], known[j] = known[j], known[i]
                i, j = i + 1, j - 1
        low, high = i if j < middle else low, j if middle < i else high
    below = known[middle] if n % 2 else -np.inf
    for i in range(middle):
        below = larger(below, known[i])
    return (below + known[middle]) / 2


@kernels.part
def _spread(values: np.ndarray, ages: np.ndarray, n: int, as_slope: bool) -> float:
    """The variance, for which `ages` is `values`, or the slope over time."""
    known = 0
    while values[known] != values[known]:
        known += 1
    # Measured from one of the rows, equal values have no spread at all.
    value_origin, age_origin, value_mean, age_mean = values[known], ages[known], 0.0, 0.0
    for i in range(len(values)):
        is_known = values[i] == values[i]
        value_mean += values[i] - value_origin if is_known else 0.0
        age_mean += ages[i] - age_origin if is_known else 0.0
    value_mean, age_mean, squares, products = value_mean / n, age_mean / n, 0.0, 0.0
    for i in range(len(values)):
        is_known, age = values[i] == values[i], ages[i] - age_origin - age_mean
        squares += age * age if is_known else 0.0
        products += age * (values[i] - value_origin - value_mean) if is_known else 0.0
    if as_slope:
        return -products / squares if squares > 0 else np.nan
    return squares / (n - 1) if n > 1 else np.nan


@kernels.part
def _tally(values: np.ndarray, n: int, keys: np.ndarray, counts: np.ndarray) -> tuple[int, float]:
    """The number of different values, and the lowest of the commonest, from a hash table."""
    bits = 2
    while 1 << bits < 2 * n:
        bits += 1
    for i in range(1 << bits):
        counts[i] = 0
    n_distinct, commonest, most = 0, np.nan, 0
    for value in values:
        if value == value:
            pattern = np.float64(value + 0.0).view(np.uint64)
            slot = np.int64(
                ((pattern ^ (pattern >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - bits)
            )
            while counts[slot] and keys[slot] != value:
                slot = (slot + 1) & ((1 << bits) - 1)
            n_distinct += counts[slot] == 0
            keys[slot] = value
            counts[slot] += 1
            if counts[slot] > most or (counts[slot] == most and value < commonest):
                commonest, most = value, counts[slot]
    return n_distinct, commonest
